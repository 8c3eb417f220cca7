"""Each recipe against its equations, written out again with torch's own optimisers."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from edge_node.learning.learner import Learner
from edge_node.learning.plan import Training, make_plan
from edge_node.learning.recipes.fscl import contrastive_loss
from edge_node.learning.replica import Replica, build_network
from simulators.in_memory import train


def federation(tones, recipe, **settings):
    """Learners that share no class, and for each a twin that draws the same windows."""
    plan = make_plan("abc", recipe, "cnn", **settings)
    learners = [Learner(plan, [tone], seed, "cpu") for seed, tone in enumerate(tones)]
    twins = [Replica(plan, [tone], seed, "cpu") for seed, tone in enumerate(tones)]
    return learners, twins, build_network(plan, seed=7)[0]


def exact_rounds(learners):
    state = learners[0].start_state(7)
    for step in range(learners[0].plan.rounds):
        updates = [learner.update(state).astype(float) for learner in learners]
        mean = np.average(updates, axis=0, weights=[learner.weight for learner in learners])
        state = learners[0].step(state, mean, step)
    return state


def flat(network):
    return parameters_to_vector(network.parameters()).detach().numpy()


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def assert_same_weights(state, network, share=0.999):
    # Adam turns the rounding error of a gradient near zero into a whole step, so a few may differ.
    expected = flat(network)
    assert np.mean(np.abs(state[: len(expected)] - expected) < 2e-5) >= share


@pytest.mark.parametrize("settings", [{}, {"weight_decay": 0.5, "schedule": "linear"}])
def test_without_fgsm_refl_rounds_are_pooled_adam_steps(tones, settings):
    learners, twins, network = federation(tones, "refl", rounds=4, adversarial_share=0, **settings)
    adam = torch.optim.AdamW(network.parameters(), 0.001, weight_decay=settings.get("weight_decay", 0))
    for step in range(4):
        adam.param_groups[0]["lr"] = 0.001 * (1 - step / 4 if settings else 1)
        x, y = map(torch.cat, zip(*(twin.draw(32) for twin in twins), strict=True))
        descend(adam, cross_entropy(network(x), y))
    assert_same_weights(exact_rounds(learners), network)


def test_an_encrypted_round_is_one_pooled_adam_step(tones):
    learners, twins, network = federation(tones, "refl", rounds=1, adversarial_share=0)
    x, y = map(torch.cat, zip(*(twin.draw(32) for twin in twins), strict=True))
    descend(torch.optim.Adam(network.parameters(), 0.001), cross_entropy(network(x), y))
    state = train(learners, learners[0].start_state(7), cipher="paillier")
    gradient = torch.cat([p.grad.flatten() for p in network.parameters()]).numpy()
    size, quantum = len(gradient), 8 / 2**16
    np.testing.assert_allclose(state[size : 2 * size] / 0.1, gradient, atol=quantum)  # m = (1 − β₁)·g
    resolved = np.abs(gradient) > 2 * quantum
    assert resolved.mean() > 0.3
    np.testing.assert_allclose(state[:size][resolved], flat(network)[resolved], atol=1e-6)


def test_mfl_averages_local_weights_and_momenta(tones):
    learners, twins, network = federation(tones, "mfl", rounds=3, learning_rate=0.01)
    momentum = 0
    for _ in range(3):
        momenta = []
        for x, y in (twin.draw(32) for twin in twins):
            gradient = torch.autograd.grad(cross_entropy(network(x), y), list(network.parameters()))
            momenta.append(0.9 * momentum + torch.cat([part.flatten() for part in gradient]).numpy())
        momentum = np.mean(momenta, axis=0)
        load(network, np.mean([flat(network) - 0.01 * own for own in momenta], axis=0))
    assert_same_weights(exact_rounds(learners), network, share=1)


def load(network, weights):
    torch.nn.utils.vector_to_parameters(torch.tensor(weights, dtype=torch.float32), network.parameters())


def test_fl_adam_keeps_each_plants_own_moments(tones):
    learners, twins, network = federation(tones, "fl-adam", rounds=3)
    models = [copy.deepcopy(network) for _ in twins]
    adams = [torch.optim.Adam(model.parameters(), 0.001) for model in models]
    for _ in range(3):
        for model, adam, twin in zip(models, adams, twins, strict=True):
            load(model, flat(network))
            x, y = twin.draw(32)
            descend(adam, cross_entropy(model(x), y))
        load(network, np.mean([flat(model) for model in models], axis=0))
    assert_same_weights(exact_rounds(learners), network)


def no_term(*_):
    return 0


def proximal_term(x, local, shared, previous):
    pairs = zip(local.parameters(), shared.parameters(), strict=True)
    return 5 / 2 * sum(((own - other.detach()) ** 2).sum() for own, other in pairs)


def contrastive_term(x, local, shared, previous):
    if previous is None:
        return 0
    v = local.represent(x)
    near, far = (
        torch.cosine_similarity(v, m.represent(x).detach()).div(0.5).exp() for m in (shared, previous)
    )
    return 3 * -(near / (near + far)).log().mean()


@pytest.mark.parametrize(
    ("recipe", "term"), [("fedavg", no_term), ("fedprox", proximal_term), ("fscl", contrastive_term)]
)
def test_local_epochs_then_a_mean_by_sample_count(tones, recipe, term):
    settings = {
        "batch": 4,
        "windows_per_s": 4,
        "local_epochs": 2,
        "proximal_weight": 5,
        "contrastive_weight": 3,
    }
    learners, twins, shared = federation(tones, recipe, rounds=2, **settings)
    counts, models = [8, 12, 8], [None] * 3
    assert [learner.weight for learner in learners] == counts
    for _ in range(2):
        for plant, (twin, count) in enumerate(zip(twins, counts, strict=True)):
            previous, local = models[plant], copy.deepcopy(shared)
            adam, (x, y) = torch.optim.Adam(local.parameters(), 0.001), twin.draw(count)
            for rows in (rows for _ in range(2) for rows in twin.shuffled(count).split(4)):
                descend(adam, cross_entropy(local(x[rows]), y[rows]) + term(x[rows], local, shared, previous))
            models[plant] = local
        load(shared, np.average([flat(model) for model in models], axis=0, weights=counts))
    assert_same_weights(exact_rounds(learners), shared, share=0.99)


@pytest.mark.parametrize(
    ("similarity", "to_global", "to_previous"),
    [("cosine", (3 / 5, 1), (4 / 5, -1)), ("euclidean", (-math.sqrt(20), -1), (-math.sqrt(13), -3))],
)
def test_contrastive_loss_has_the_values_of_equation_1(similarity, to_global, to_previous):
    v, v_global, v_previous = torch.tensor([[[3.0, 4], [0, 2]], [[1, 0], [0, 1]], [[0, 2], [0, -1]]])
    shares = [
        math.exp(a / 0.5) / (math.exp(a / 0.5) + math.exp(b / 0.5))
        for a, b in zip(to_global, to_previous, strict=True)
    ]
    loss = contrastive_loss(v, v_global, v_previous, Training(similarity=similarity))
    assert loss.item() == pytest.approx(-np.log(shares).mean())


@pytest.mark.parametrize("similarity", ["cosine", "euclidean"])
def test_contrastive_loss_has_a_finite_slope_where_vectors_are_equal_or_zero(similarity):
    v = torch.tensor([[1.0, 2], [0, 0]], requires_grad=True)
    loss = contrastive_loss(v, v.detach(), v.detach() + 1, Training(similarity=similarity))
    assert torch.autograd.grad(loss, v)[0].isfinite().all()


def test_fgsm_moves_a_share_of_the_batch_uphill_by_epsilon(tones):
    replica = Replica(make_plan("abc", "refl", "cnn", epsilon=0.02), tones, 0, "cpu")
    x, y = replica.draw(10)
    attacked = replica.attack(x, y)
    (slope,) = torch.autograd.grad(cross_entropy(replica.network(x.requires_grad_()), y), x)
    torch.testing.assert_close(attacked[:4], x[:4] + 0.02 * slope[:4].sign())
    assert torch.equal(attacked[4:], x[4:])
    assert cross_entropy(replica.network(attacked), y) > cross_entropy(replica.network(x), y)
