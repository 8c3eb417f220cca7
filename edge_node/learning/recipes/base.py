"""What a recipe decides: what a plant sends, and what all plants do with the weighted mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from edge_node.learning.models.base import Architecture
from edge_node.learning.replica import Replica

Vector = NDArray[np.float64]


class Recipe:
    """Unless a recipe says otherwise, a round is one batch, and the mean is added to the weights."""

    sends_gradient = False  # or else a change of the weights

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.settings = replica.plan.settings

    @classmethod
    def defaults(cls, architecture: Architecture) -> dict[str, Any]:
        """FGSM is off unless it is asked for, or the recipe's paper has it."""
        return {"rounds": 900, **architecture.defaults, "adversarial_share": 0.0}

    def weight(self) -> int:
        """This plant's weight in the mean."""
        return self.settings.batch

    def max_weight(self) -> int:
        return self.settings.batch

    def memory_size(self) -> int:
        """Values of optimiser state that all plants share. They start at zero."""
        return 0

    def update(self, rate: float) -> Tensor:
        """What this plant sends. The replica holds the global model, and may be changed."""
        raise NotImplementedError

    def step(self, weights: Vector, memory: Vector, mean: Vector, rate: float) -> None:
        """Change the first two in place, by +, −, ×, ÷ and √ alone: all plants must get the same bits."""
        weights += mean

    def batch_gradient(self) -> Tensor:
        return self.replica.gradient(*self.replica.draw(self.settings.batch))
