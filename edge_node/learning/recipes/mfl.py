"""Momentum federated learning: d_k = γ·d + g_k and w_k = w − η·d_k, then both are averaged.

A round is one step from shared d and w, so the two means follow exactly from the mean gradient. Sending
that halves the upload, and spares η·d_k from being quantised to nothing.
"""

from torch import Tensor

from edge_node.learning.recipes.base import Recipe, Vector


class Mfl(Recipe):
    sends_gradient = True

    def memory_size(self) -> int:
        return len(self.replica.weights)

    def update(self, rate: float) -> Tensor:
        return self.batch_gradient()

    def step(self, weights: Vector, memory: Vector, mean: Vector, rate: float) -> None:
        memory[:] = self.settings.beta1 * memory + mean
        weights -= rate * (memory + self.settings.weight_decay * weights)


RECIPE = Mfl
