"""Adam on flat vectors, for NumPy and torch alike.

IEEE 754 fixes the results of +, −, ×, ÷ and √, and nothing else is used, so NumPy's step is bit-identical on
every machine. (`torch.optim` would also cost each plant a second or two to import.)
"""

from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from edge_node.learning.plan import Training

Vector = TypeVar("Vector", NDArray[np.float64], torch.Tensor)


def adam_size(parameters: int) -> int:
    """Values in Adam's memory, all zero at first: m, 1 − β₁ᵗ, v and 1 − β₂ᵗ."""
    return 2 * parameters + 2


def adam_step(
    weights: Vector, memory: Vector, gradient: Vector, rate: float | Vector, settings: Training
) -> None:
    """Change `weights` and `memory` in place. The numbers are those of REFL's equations."""
    count, beta1, beta2 = len(weights), settings.beta1, settings.beta2
    first, second = memory[: count + 1], memory[count + 1 :]
    m, v = first[:-1], second[:-1]
    # 1 − βᵗ is the same running mean, taken of ones. It keeps digits that βᵗ in float32 would lose.
    first *= beta1
    second *= beta2
    m += (1 - beta1) * gradient  # (6)
    v += (1 - beta2) * gradient * gradient  # (7)
    first[-1] += 1 - beta1
    second[-1] += 1 - beta2
    spread = v / second[-1]  # (9)
    spread = np.sqrt(spread) if isinstance(spread, np.ndarray) else spread.sqrt()
    weights *= 1 - rate * settings.weight_decay
    weights -= rate / first[-1] * m / (spread + 1e-8)  # (8), and (10) with its lost square root
