"""FedAvg (McMahan et al.): local epochs of Adam, then w = Σ (n_k / n)·w_k."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from edge_node.learning.adam import adam_size, adam_step
from edge_node.learning.models.base import Architecture
from edge_node.learning.recipes.base import Recipe

Gradient = Callable[[Tensor], Tensor]  # from the rows of a batch


class FedAvg(Recipe):
    @classmethod
    def defaults(cls, architecture: Architecture) -> dict[str, Any]:
        return super().defaults(architecture) | {"rounds": 30, **architecture.epoch_defaults}

    def weight(self) -> int:
        return self.replica.plan.sample_count(self.replica.dataset.seconds)

    def max_weight(self) -> int:
        return self.settings.max_windows

    def objective(self, x: Tensor, y: Tensor) -> Gradient:
        """The gradient of this round's local loss. Called while the replica is still the global model."""
        return lambda rows: self.replica.gradient(x[rows], y[rows])

    def update(self, rate: float) -> Tensor:
        weights, settings = self.replica.weights, self.settings
        start = weights.clone()
        x, y = self.replica.draw(self.weight())
        gradient = self.objective(x, y)
        moments = weights.new_zeros(adam_size(len(weights)))
        batches = max(1, round(self.weight() / settings.batch))  # of even size, so none is a lone window
        for _ in range(settings.local_epochs):
            for rows in self.replica.shuffled(len(x)).tensor_split(batches):
                adam_step(weights, moments, gradient(rows), rate, settings)
        return weights - start


RECIPE = FedAvg
