"""Choosing FGSM's ρ and ε on validation parts, which REFL's paper leaves open."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_node.learning.learner import Learner
from edge_node.learning.models.base import Network
from edge_node.learning.plan import find_architecture
from edge_node.learning.replica import build_network
from edge_node.signal.features import feature_set, kinematics
from simulators.evaluation import markdown
from simulators.evaluation_splits import Item, Trainer, windows_of

GRID = ((0.0, 0.0), (0.4, 0.01), (0.2, 0.03), (0.4, 0.03), (0.6, 0.03), (0.4, 0.1))
_ATTACK = 0.2  # on the network's input, as in the paper
_TOLERANCE = 0.25  # points of recall that robustness to attack may cost, clean or in noise


def attack(network: Network, x: Tensor, y: Tensor, epsilon: float, steps: int) -> Tensor:
    """FGSM with one step, and PGD with more: sign steps that stay within ε of x in every input."""
    moved = x
    for _ in range(steps):
        moved = moved.detach().requires_grad_()
        (slope,) = torch.autograd.grad(functional.cross_entropy(network(moved), y, reduction="sum"), moved)
        moved = (moved + min(1, 2.5 / steps) * epsilon * slope.sign()).clamp(x - epsilon, x + epsilon)
    return moved.detach()


def _validation(
    judge: Learner, items: Sequence[Item], snr_db: float | None, seed: int
) -> tuple[Tensor, Tensor]:
    features, x, y = feature_set(find_architecture(judge.plan.model).features), [], []
    parts = [item.validation for item in items]
    for part, windows in windows_of(parts, features.rate_hz, features.window, snr_db, seed):
        x.append(
            features(windows, *kinematics([part.shaft_hz] * len(windows), [part.bearing] * len(windows)))
        )
        y += [judge.plan.classes.index(str(part.label))] * len(windows)
    return torch.from_numpy(np.concatenate(x)), torch.tensor(y)


def _recalls(items: Sequence[Item], trainer: Trainer, seed: int, **settings: object) -> list[float]:
    judge, state = trainer.train(items, seed, **settings)
    network, values = build_network(judge.plan)
    values.set(torch.from_numpy(state[: judge.size]))
    network.eval()
    (clean, y), (noisy, _) = (_validation(judge, items, snr_db, seed) for snr_db in (None, -6))
    inputs = clean, noisy, attack(network, clean, y, _ATTACK, 1), attack(network, clean, y, _ATTACK, 10)
    hits = [(network(x).argmax(dim=1) == y).numpy() for x in inputs]
    return [100 * float(np.mean([hit[y == label].mean() for label in y.unique()])) for hit in hits]


def choose(recalls: np.ndarray) -> int:
    """Rows are (clean, noise, FGSM, PGD). The best under PGD, of those that lose little otherwise."""
    plain = recalls[:, :2].min(axis=1)
    return int(np.where(plain >= plain.max() - _TOLERANCE, recalls[:, 3], -1).argmax())


def sweep(items: Sequence[Item], model: str, seeds: int, trainer: Trainer) -> str:
    recalls = np.mean(
        [
            [
                _recalls(items, trainer, seed, model=model, adversarial_share=rho, epsilon=eps)
                for rho, eps in GRID
            ]
            for seed in range(seeds)
        ],
        axis=0,
    )
    rows = [
        [f"{rho:g}", f"{eps:g}", *(f"{r:.1f}" for r in row)]
        for (rho, eps), row in zip(GRID, recalls, strict=True)
    ]
    header = "ρ", "ε", "clean", "noise at −6 dB", f"FGSM at {_ATTACK}", f"PGD at {_ATTACK}"
    rho, epsilon = GRID[choose(recalls)]
    return f"{markdown(header, rows)}\n\nChosen: --set adversarial_share={rho:g} --set epsilon={epsilon:g}"
