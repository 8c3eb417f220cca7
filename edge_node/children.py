"""Keeps the training process and the page running beside the gateway, at a lower priority."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

log = logging.getLogger(__name__)

_MAX_BACKOFF_S = 60.0


def end_with_gateway() -> None:
    """For the child to call. Every file is replaced whole, so there is nothing to finish."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


class Supervisor(threading.Thread):
    def __init__(self, name: str, module: str, config_file: Path) -> None:
        super().__init__(name=name)
        self._command = [sys.executable, "-m", module, str(config_file)]
        self.running = False
        self.stopping = threading.Event()

    def run(self) -> None:
        wait_s = 0.5
        while not self.stopping.is_set():
            started = time.monotonic()
            try:
                ending = f"ended with status {self._run_once()}"
            except OSError as error:
                ending = f"did not start: {error}"
            self.running = False
            wait_s = 1.0 if time.monotonic() - started > _MAX_BACKOFF_S else min(2 * wait_s, _MAX_BACKOFF_S)
            if not self.stopping.is_set():
                log.warning("the %s process %s; starting it again in %g s", self.name, ending, wait_s)
            self.stopping.wait(wait_s)

    def _run_once(self) -> int:
        # It ends when its input closes, so it cannot outlive us even if we are killed outright.
        # In a group of its own it does not see the terminal's Ctrl-C.
        with subprocess.Popen(self._command, stdin=subprocess.PIPE, process_group=0) as child:
            self.running = True
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + 5)
            while child.poll() is None and not self.stopping.wait(0.2):
                pass
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)
            child.kill()
        return child.returncode
