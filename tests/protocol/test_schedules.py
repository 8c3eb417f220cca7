"""The round machines under seeded schedules of loss, repeats, reordering, restarts and restored backups."""

import os
from collections import defaultdict

import numpy as np
import pytest

from protocol import messages as m
from tests.network import Network

SCHEDULES = int(os.environ.get("FEDVIB_SCHEDULES", 2000))
BATCHES = 20


def disturb(net, events):
    random, backup, everyone = net.random, {}, ["aggregator", *net.names]
    loss, repeats, crashes = (
        random.choice([0, 0.05, 0.3]),
        random.choice([0, 0.1]),
        random.choice([0.005, 0.03]),
    )
    for _ in range(events):
        if random.random() < crashes:
            name, fate = everyone[random.integers(len(everyone))], random.integers(6)
            if fate == 0:
                backup = dict(net.shelf)
            elif fate == 1:
                net.shelf = dict(backup)
                net.restart("aggregator")
            elif fate == 2:
                net.down.add(name)
            else:
                net.restart(name)
        elif net.carried and random.random() < repeats:
            net.deliver(*net.carried[random.integers(len(net.carried))])
        elif net.wire and random.random() < 0.98:
            packet = net.wire.pop(random.integers(len(net.wire)) if random.random() < 0.3 else 0)
            if random.random() >= loss:
                net.deliver(*packet)
        else:
            net.wait(random.choice([0.5, 1.0, 3.0]))
    for name in sorted(net.down):
        net.restart(name)


def check_masks_are_used_once(net):
    uploads = defaultdict(set)
    for sender, message in net.sent:
        if isinstance(message, m.Upload):
            uploads[sender, message.round, message.cohort].add(message.data)
    assert all(len(data) == 1 for data in uploads.values())
    for joined in net.joined.values():
        cohorts = defaultdict(set)
        for each in joined:
            cohorts[each.digest].add(each.members)
        assert all(len(members) <= 3 for members in cohorts.values())


def check_only_true_sums_were_applied(net):
    known = {digest: (step, state) for _, step, state, digest in net.states}
    successors = defaultdict(list)
    for total in net.sums():
        updates = [
            pair for key, _ in total.cohorts for pair in net.updates[total.round, total.digest, key].items()
        ]
        mean = np.average([u for _, u in updates], 0, [net.learners[name].weight for name, _ in updates])
        successors[total.step + 1].append(known[total.digest][1] - 0.5 * mean)
    for step, state in known.values():
        assert step == 0 or any(np.allclose(state, true, atol=1e-5) for true in successors[step])


@pytest.mark.parametrize("batch", range(BATCHES))
def test_training_survives_any_schedule(batch):
    for seed in range(batch, SCHEDULES, BATCHES):
        plants = (3, 3, 4, 5, 3, 4, 8)[seed % 7]
        fixed = (tuple(f"plant-{n}" for n in range(plants)),) if seed % 11 == 0 else None
        net = Network(plants, size=3, seed=seed, steps=5, fixed_cohorts=fixed)
        disturb(net, events=net.random.integers(20, 40 * plants))
        assert net.run(seconds=60), f"seed {seed}: {net.aggregator.status(net.now)}"
        check_masks_are_used_once(net)
        check_only_true_sums_were_applied(net)
        assert net.run(seconds=10, until=lambda net=net: len({p.digest for p in net.plants.values()}) == 1)
