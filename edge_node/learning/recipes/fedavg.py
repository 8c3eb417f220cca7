"""FedAvg (McMahan et al.): local epochs of Adam, then w = Σ (n_k / n)·w_k."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from edge_node.learning.adam import adam_size, adam_step
from edge_node.learning.models.base import Architecture
from edge_node.learning.recipes.base import Recipe

Gradient = Callable[[Tensor], Tensor]  # from the rows of a batch


class FedAvg(Recipe):
    @classmethod
    def defaults(cls, architecture: Architecture) -> dict[str, Any]:
        return super().defaults(architecture) | {"rounds": 30, **architecture.epoch_defaults}

    @cached_property
    def _paces(self) -> Tensor:
        network = self.replica.network
        paces = [
            torch.full_like(p, network.local_pace(name)).flatten() for name, p in network.named_parameters()
        ]
        return torch.cat(paces)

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
        rates = rate * self._paces
        batches = max(1, round(self.weight() / settings.batch))  # of even size, so none is a lone window
        for _ in range(settings.local_epochs):
            for rows in self.replica.shuffled(len(x)).tensor_split(batches):
                adam_step(weights, moments, gradient(rows), rates, settings)
        return weights - start


RECIPE = FedAvg
