"""FSCL's network: a Gramian angular field, DenseNet-BC (Huang et al.), a projection and a classifier."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edge_node.learning.models.base import Network

# FSCL's settings. "The range of the momentum coefficient is between 0.9 and 0.99" is read as Adam's betas.
PAPER_SETTINGS = {"batch": 8, "learning_rate": 0.001, "beta2": 0.99}


def gramian_field(series: Tensor) -> Tensor:
    """(n, points) in [0, 1] to (n, 1, points, points): cos(φᵢ + φⱼ) = cos φᵢ cos φⱼ − sin φᵢ sin φⱼ."""
    cos = series.clamp(0, 1)  # FGSM may step outside
    sin = ((1 - cos) * (1 + cos)).clamp(min=1e-14).sqrt()  # the root has no finite slope at 0
    return (cos[:, :, None] * cos[:, None, :] - sin[:, :, None] * sin[:, None, :])[:, None]


def _unit(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), convolution]


class _DenseLayer(nn.Sequential):
    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__(*_unit(inputs, 4 * growth, 1), *_unit(4 * growth, growth, 3))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], dim=1)


class GafDenseNet(Network):
    def __init__(self, classes: int, blocks: Sequence[int], growth: int, projection: int) -> None:
        super().__init__()
        width = 2 * growth
        self.stem = nn.Conv2d(1, width, 7, stride=2, padding=3, bias=False)
        layers: list[nn.Module] = [nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        for number, depth in enumerate(blocks):
            if number:
                layers += [*_unit(width, width // 2, 1), nn.AvgPool2d(2)]
                width //= 2
            for _ in range(depth):
                layers.append(_DenseLayer(width, growth))
                width += growth
        layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        self.backbone = nn.Sequential(*layers)
        self.projection = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, projection))
        self.classifier = nn.Linear(projection, classes)

    def represent(self, x: Tensor) -> Tensor:
        maps = self.stem(gramian_field(x)).contiguous(memory_format=torch.channels_last)
        return self.projection(self.backbone(maps))

    def classify(self, v: Tensor) -> Tensor:
        return self.classifier(v)
