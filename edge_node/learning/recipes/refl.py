"""REFL (Wu et al.): plants send gradients, and all take the same Adam step with g = Σ (b_k / b)·g_k.

With `adversarial_share` 0 it is the paper's EFL, and a round equals one pooled step on all the batches.
"""

from typing import Any

from torch import Tensor

from edge_node.learning.adam import adam_size, adam_step
from edge_node.learning.models.base import Architecture
from edge_node.learning.recipes.base import Recipe, Vector


class Refl(Recipe):
    sends_gradient = True

    @classmethod
    def defaults(cls, architecture: Architecture) -> dict[str, Any]:
        share = architecture.defaults.get("adversarial_share", 0.4)
        return super().defaults(architecture) | {"adversarial_share": share}

    def memory_size(self) -> int:
        return adam_size(len(self.replica.weights))

    def update(self, rate: float) -> Tensor:
        return self.batch_gradient()

    def step(self, weights: Vector, memory: Vector, mean: Vector, rate: float) -> None:
        adam_step(weights, memory, mean, rate, self.settings)


RECIPE = Refl
