"""Light gateways: the real protocol and cryptography with made-up updates, many to a process.

`python -m simulators.light BROKER DROPOUT FOLDER...` runs one for each folder of keys.
"""

import contextlib
import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_node.federation import folder as files
from edge_node.federation.config import Membership
from edge_node.federation.founding import found_job
from edge_node.federation.participant import Participant
from protocol.broker import Broker
from protocol.identity import KEYS_FILE, Identity, load_party
from protocol.jobs import MemberJob, State
from protocol.logs import log_to_stderr
from protocol.plant_rounds import Advanced
from protocol.terms import Terms
from simulators.fleet import Fleet


class LightTrainer:
    """Each update is all ones, so after n steps every value of the state is −n."""

    weight, excuse = 1, ""

    def __init__(self, folder: Path, dropout: float) -> None:
        self.silent_until = 0.0
        self._folder, self._dropout = folder, dropout

    def prepare(self, job: MemberJob) -> "LightTrainer":
        self._update = np.ones(job.public.terms.size, np.float32)
        return self

    def update(self, state: State) -> NDArray:
        return self._update

    def scale(self, state: State) -> float:
        return 1.0

    def step(self, state: State, mean: NDArray[np.float64], step: int) -> State:
        return np.subtract(state, mean, dtype=np.float32)

    def advanced(self, progress: Advanced) -> None:
        job = progress.job.public
        if progress.step == job.terms.steps:
            trained = files.Trained(1, job.serial, progress.step, b"", progress.state.tobytes())
            files.save(self._folder / files.LAST_MODEL, trained)
        elif random.random() < self._dropout:
            self.silent_until = time.monotonic() + job.terms.deadline_s


def start_light_job(fleet: Fleet, terms: Terms, processes: int, dropout: float = 0.0) -> int:
    """Share the fleet's plants between that many processes, and give them a job. Returns its serial."""
    urls = fleet.broker.url if isinstance(fleet.broker.url, str) else ",".join(fleet.broker.url)
    for number in range(processes):
        folders = [fleet.keys(name) for name in fleet.plants[number::processes]]
        fleet.add(f"light-{number}", [sys.executable, "-m", "simulators.light", urls, str(dropout), *folders])
    return found_job(fleet.keys(fleet.plants[0]), terms, b"", np.zeros(terms.size, np.float32))


def _run(broker: Broker, dropout: float, folders: list[Path]) -> None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    roster, worker, gateways = load_party(folders[0])[1], ThreadPoolExecutor(1), []
    for folder in folders:
        trainer, identity = LightTrainer(folder, dropout), Identity.load(folder / KEYS_FILE)
        gateways.append((trainer, Participant(Membership(broker, folder), identity, roster, trainer, worker)))
    while True:
        for trainer, participant in gateways:
            if trainer.silent_until <= time.monotonic():
                participant.turn(0.2 if len(gateways) == 1 else 0.0)
        if len(gateways) > 1 or gateways[0][0].silent_until > time.monotonic():
            time.sleep(0.0005 * len(gateways))


if __name__ == "__main__":
    log_to_stderr()
    with contextlib.suppress(KeyboardInterrupt):
        _run(Broker(sys.argv[1].split(",")), float(sys.argv[2]), [Path(text) for text in sys.argv[3:]])
