"""A learner with nothing to learn, for tests of the protocol."""

from types import SimpleNamespace

import numpy as np

from protocol.identity import Identity, Roster
from protocol.jobs import create_job, open_job, read_job
from protocol.terms import Terms


class ToyLearner:
    """Pulls the state towards its own target, so the federation ends at the targets' weighted mean."""

    precision_bits = 17

    def __init__(self, target, weight=1, rounds=20):
        self.target, self.weight, self.size = np.float32(target), weight, len(target)
        self.plan = SimpleNamespace(rounds=rounds)

    def update(self, state):
        return state - self.target

    def scale(self, state):
        return 1.0

    def step(self, state, mean, step):
        return (state - 0.5 * mean).astype(np.float32)


class Parties:
    def __init__(self, plants):
        self.aggregator = Identity("aggregator")
        self.plants = [Identity(f"plant-{number}") for number in range(plants)]
        self.roster = Roster(1, "test", self.aggregator.party, tuple(plant.party for plant in self.plants))

    def start(self, serial=1, size=8, **terms):
        terms = Terms(**{"size": size, "steps": 5, "max_weight": 32, "cipher": "aes"} | terms)
        return create_job(self.plants[0], self.roster, serial, terms, b"the plan", np.zeros(size, np.float32))

    def opened(self, start, plant=0):
        return open_job(start.job, read_job(start.job, self.roster.founder), self.plants[plant])
