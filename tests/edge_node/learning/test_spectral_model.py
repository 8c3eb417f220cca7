from dataclasses import replace

import numpy as np
import pytest
import torch

from edge_node.diagnosis.model import Model
from edge_node.learning.learner import Learner
from edge_node.learning.models.spectral_novelty import Novelty
from edge_node.learning.plan import make_plan
from edge_node.learning.replica import build_network
from edge_node.machinery import Bearing
from edge_node.signal.windows import cut
from simulators.in_memory import train
from simulators.machines import demo_stream


def federate(held, rounds):
    """One class a plant."""
    plan = make_plan([recording.label for recording in held], rounds=rounds, batch=16)
    learners = [Learner(plan, [recording], seed) for seed, recording in enumerate(held)]
    return Model(learners[0].export(train(learners, learners[0].start_state(0))))


def diagnose(model, recording):
    windows = cut(recording, model.rate_hz, model.window)
    return model.diagnose(windows, [recording.shaft_hz] * len(windows), [recording.bearing] * len(windows))


def share(model, recording, **wanted):
    return np.mean(
        [all(getattr(each, k) == v for k, v in wanted.items()) for each in diagnose(model, recording)]
    )


def noisy(recording):
    noise = np.random.default_rng(0).standard_normal(len(recording.samples), np.float32)
    return replace(recording, samples=recording.samples + recording.samples.std() * noise)


def test_novelty_learns_a_thin_cloud_and_its_usual_distance():
    generator = torch.Generator().manual_seed(0)

    def cloud(count):
        return (
            1 + torch.randn(count, 1, generator=generator) + 0.2 * torch.randn(count, 6, generator=generator)
        )

    novelty, groups = Novelty(6, 1), torch.zeros(256, dtype=torch.long)
    optimiser = torch.optim.Adam(novelty.parameters())
    for step in range(300):
        optimiser.param_groups[0]["lr"] = 0.03 * (1 - step / 300)
        optimiser.zero_grad()
        novelty.loss(cloud(256), groups).mean().backward()
        optimiser.step()
    assert abs(novelty(cloud(256)).mean()) < 0.1
    along, across = novelty(1 + torch.tensor([[1.0] * 6, [0.5, -0.5] * 3]))
    assert along < 0 and across > 1


def test_plants_that_share_no_class_learn_what_is_unknown():
    known = "healthy", "eccentric_gear", "chipped_tooth"
    model = federate([replace(demo_stream(label, 30, 0), shaft_hz=None) for label in known], rounds=100)
    for label in known:  # with a speed now, which training never had
        assert share(model, demo_stream(label, 20, 1), label=label) == 1
        assert share(model, demo_stream(label, 20, 1), state="unknown") <= 0.1
    assert share(model, demo_stream("outer_race", 20, 1), state="unknown") == 1
    for label in known:  # noise was trained on, so it is nothing new
        assert share(model, noisy(demo_stream(label, 20, 1)), label=label, state="unknown") <= 0.2


def test_local_epochs_move_novelty_slowly():
    plan = make_plan(["healthy", "chipped_tooth"], "fedavg", max_windows=16, weight_decay=0)
    learner = Learner(plan, [demo_stream("healthy", 5, 0)], 0)
    network, values = build_network(plan)
    values.set(torch.from_numpy(learner.update(learner.start_state(0))))
    # An Adam step moves a weight by about its rate at most.
    slow = 0.07 * plan.settings.learning_rate * plan.settings.local_epochs
    assert 0 < network.novelty.means.abs().max() < 1.05 * slow < network.output.bias.abs().max() / 5


def test_classes_that_overlap_are_not_unknown():
    twins = [replace(demo_stream("chipped_tooth", 30, seed), label=f"tooth {seed}") for seed in (0, 1)]
    model = federate([demo_stream("healthy", 30, 0), *twins], rounds=100)
    found = diagnose(model, demo_stream("chipped_tooth", 20, 2))
    assert np.mean([each.state == "fault" for each in found]) >= 0.85


@pytest.fixture(scope="module")
def lineless():
    """Its ball fault has a sound of its own but shows no line, as CWRU's do."""
    ball = replace(demo_stream("eccentric_gear", 20, 0), label="ball")
    normal = replace(demo_stream("healthy", 20, 0), label="Normal")  # an everyday word for healthy
    return federate([normal, demo_stream("outer_race", 20, 0), ball], rounds=80)


def test_bands_name_a_fault_without_lines_on_the_machine_that_they_know(lineless):
    own = demo_stream("eccentric_gear", 10, 1)
    assert share(lineless, own, label="ball") == 1
    assert share(lineless, replace(own, shaft_hz=None, bearing=None), label="ball") == 1


@pytest.mark.parametrize("change", [{"bearing": Bearing(13, 3.5, 25.6)}, {"shaft_hz": 14.75}])
def test_bands_do_not_condemn_a_stranger_that_sounds_the_same(lineless, change):
    assert share(lineless, replace(demo_stream("eccentric_gear", 10, 1), **change), label="Normal") >= 0.9


def test_lines_decide_on_a_stranger_with_the_same_bearing_and_speed(lineless):
    for label, meant in (("eccentric_gear", "Normal"), ("outer_race", "outer_race")):
        own = demo_stream(label, 10, 1)
        other = replace(own, samples=np.diff(own.samples, 3))  # through another structure
        assert share(lineless, other, label=meant) >= 0.9


def test_lines_carry_over_to_another_speed(lineless):
    assert share(lineless, demo_stream("outer_race", 10, 1, rpm=900), label="outer_race") == 1
    assert share(lineless, demo_stream("healthy", 10, 1, rpm=900), label="Normal", state="ok") >= 0.9
