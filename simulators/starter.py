"""Train the starter model on synthetic machines alone: `python -m simulators.starter [FILE]`."""

import sys
from pathlib import Path

import numpy as np

from edge_node.diagnosis.model import STARTER
from edge_node.learning.learner import Learner
from edge_node.learning.plan import make_plan
from edge_node.machinery import STANDARD_CLASSES
from edge_node.signal.synthetic_machines import random_machine
from simulators.in_memory import train

_PLANTS = 5


def train_starter(rounds: int = 400) -> bytes:
    # A learner needs recordings, but with a batch of one nearly all it sees are fresh synthetic machines.
    plan = make_plan(STANDARD_CLASSES, model="spectral-lines", rounds=rounds, batch=1)
    rng = np.random.default_rng(_PLANTS)
    learners = [
        Learner(plan, [random_machine(label, rng) for label in STANDARD_CLASSES * 25], seed, "cpu")
        for seed in range(_PLANTS)
    ]
    return learners[0].export(train(learners, learners[0].start_state(0)))


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else STARTER).write_bytes(train_starter())
