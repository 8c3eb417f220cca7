"""The founder makes a job, and leaves it where its gateway will find it and hand it to the aggregator."""

import time
from pathlib import Path

import numpy as np

from edge_node.federation import folder as files
from protocol.identity import load_party
from protocol.jobs import State, create_job
from protocol.terms import Terms

STOP_NOTICE = "The job stops when your running gateway tells the aggregator: check with `fedvib status`."


def found_job(folder: Path, terms: Terms, plan: bytes, state: State) -> int:
    """Returns the serial. It is the time, so it still rises after the folder is restored from a backup."""
    identity, roster = load_party(folder)
    last = files.load(folder / files.OWN_JOB, files.OwnJob)
    serial = max(int(time.time()), last.serial + 1 if last else 0)
    start = create_job(identity, roster, serial, terms, plan, state)
    files.save(folder / files.OWN_JOB, files.OwnJob(1, serial, start))
    return serial


def stop_job(folder: Path) -> bool:
    """Replace the founder's last job with one of no steps. False if there has been none."""
    if not (folder / files.OWN_JOB).exists():
        return False
    found_job(folder, Terms(size=1, steps=0, max_weight=1, cipher="aes"), b"", np.zeros(1, np.float32))
    return True
