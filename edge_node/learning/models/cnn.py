"""REFL's 2-D CNN, on a standardised window folded into 32 × 32.

It has no batch normalisation, which fails when each plant's batches hold different classes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from edge_node.learning.models.base import Architecture, Network


class Cnn(Network):
    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 32, (1, 15), stride=(1, 4), padding=(0, 7))  # a row is consecutive samples
        self.rest = nn.Sequential(
            *(nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 64), nn.ReLU()),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)
        self.classifier = nn.Linear(64, len(classes))

    def represent(self, x: Tensor) -> Tensor:
        # Pooling is several times as fast on a CPU when channels lie side by side.
        return self.rest(self.first(x).contiguous(memory_format=torch.channels_last))

    def classify(self, v: Tensor) -> Tensor:
        return self.classifier(v)


ARCHITECTURE = Architecture("cnn", "square-1", Cnn)
