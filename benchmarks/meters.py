"""Time and memory, of a call and of a process."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

# A go-between starts the command, since a child's peak memory begins at its parent's size.
_GO_BETWEEN = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    megabytes: float


def cost_of(*command, cwd=None) -> Cost:
    """A command's times and peak memory. One that fails has no cost worth knowing, so it raises."""
    words = [str(word) for word in command]
    done = subprocess.run(
        [sys.executable, "-c", _GO_BETWEEN, *words], capture_output=True, text=True, cwd=cwd
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return Cost(*map(float, done.stdout.split()))


def median_s(action, repeats, clock=time.perf_counter) -> float:
    """After one call that warms it up."""
    times = []
    for _ in range(repeats + 1):
        started = clock()
        action()
        times.append(clock() - started)
    return median(times[1:])


def cpu_s(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
