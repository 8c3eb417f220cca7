"""How far a window lies from those that a model was trained on, learnt by gradient like everything else."""

import torch
from torch import Tensor, nn

_BLUR = 0.05  # every value is taken to vary by this much more than it did in training


class Novelty(nn.Module):
    """A Gaussian for each group, with its own mean, and one shape that all groups share.

    The shape is a Cholesky factor: each value is predicted from those before it, and what is left is scaled.
    """

    places: Tensor
    eye: Tensor

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(groups, width))
        self.predictors = nn.Parameter(torch.zeros(width * (width - 1) // 2))
        self.log_scales = nn.Parameter(torch.zeros(width))
        self.usual = nn.Parameter(torch.zeros(1))  # the mean logarithm of the distance
        places = torch.zeros(width, width, dtype=torch.long)  # in `predictors`, from 1
        places[tuple(torch.triu_indices(width, width, 1))] = torch.arange(1, len(self.predictors) + 1)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("eye", torch.eye(width), persistent=False)

    def _whitener(self) -> Tensor:
        predictors = torch.cat([self.predictors[:1] * 0, self.predictors])[self.places] / 2
        return (self.eye - predictors) * (2 * self.log_scales).exp()

    def forward(self, values: Tensor) -> Tensor:
        """(n, groups): the logarithm of the squared Mahalanobis distance over the usual one."""
        whitener = self._whitener()
        offsets = (values @ whitener)[:, None] - self.means @ whitener
        return (offsets.square().mean(dim=2) + 1e-9).log() - self.usual

    def loss(self, values: Tensor, groups: Tensor, typical: Tensor | float = 1.0) -> Tensor:
        """For each row: squared error for the mean and, if `typical` is 1, terms for the rest."""
        offsets, whitener = values - self.means[groups], self._whitener()
        distance = (offsets.detach() @ whitener).square().mean(dim=1)
        distance = distance + _BLUR**2 * whitener.square().sum(dim=0).mean()
        shape = distance / 2 - 2 * self.log_scales.mean()  # the negative log likelihood, for each value
        usual = (distance.detach().log() - self.usual).square()
        return offsets.square().mean(dim=1) + typical * (shape + usual)
