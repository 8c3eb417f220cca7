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
        self.first = nn.Conv2d(1, 8, 5, padding=2)
        self.rest = nn.Sequential(
            *(nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(8, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 4 * 4, 32), nn.ReLU()),
        )
        self.classifier = nn.Linear(32, len(classes))

    def represent(self, x: Tensor) -> Tensor:
        # Pooling is several times as fast on a CPU when channels lie side by side.
        return self.rest(self.first(x).contiguous(memory_format=torch.channels_last))

    def classify(self, v: Tensor) -> Tensor:
        return self.classifier(v)


ARCHITECTURE = Architecture("cnn", "square-1", Cnn, epoch_defaults={"learning_rate": 0.001})
