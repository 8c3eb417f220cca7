"""How far a window lies from those that a model was trained on, learnt by gradient like everything else."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_COVERED = 0.98  # the share of training windows inside the learnt limit
_BLUR = 0.05  # every value is taken to vary by this much more than it did in training


class Novelty(nn.Module):
    """A Gaussian for each group, with its own mean and size, and one shape that all groups share.

    The shape is a Cholesky factor: each value is predicted from those before it, and what is left is scaled.
    """

    places: Tensor

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(groups, width))
        self.predictors = nn.Parameter(torch.zeros(width * (width - 1) // 2))
        self.log_scales = nn.Parameter(torch.zeros(width))
        self.log_group_scales = nn.Parameter(torch.zeros(groups, 1))
        self.log_limit = nn.Parameter(torch.zeros(1))
        places = torch.zeros(width, width, dtype=torch.long)  # in `predictors`, from 1
        places[tuple(torch.triu_indices(width, width, 1))] = torch.arange(1, len(self.predictors) + 1)
        self.register_buffer("places", places, persistent=False)

    def _measure(self, offsets: Tensor, groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each row and per value: the squared Mahalanobis distance, what blur adds, and the log scale."""
        predictors = torch.cat([self.predictors[:1] * 0, self.predictors])[self.places] / 2
        log_scales = 2 * self.log_scales + self.log_group_scales[groups]
        weights = (2 * log_scales).exp()
        distance = (weights * (offsets - offsets @ predictors).square()).mean(dim=1) + 1e-9
        blur = _BLUR**2 * (weights * (1 + predictors.square().sum(dim=0))).mean(dim=1)
        return distance, blur, log_scales.mean(dim=1)

    def forward(self, values: Tensor, groups: Tensor) -> Tensor:
        """The logarithm of the distance from the group over the limit."""
        return self._measure(values - self.means[groups], groups)[0].log() - self.log_limit

    def loss(self, values: Tensor, groups: Tensor) -> Tensor:
        """For each row: squared error for the mean, likelihood for the shape, and pinball for the limit."""
        offsets = values - self.means[groups]
        distance, blur, log_scale = self._measure(offsets.detach(), groups)
        beyond = (distance + blur).detach().log() - self.log_limit
        pinball = functional.relu(beyond) - (1 - _COVERED) * beyond
        return offsets.square().mean(dim=1) + (distance + blur) / 2 - log_scale + pinball
