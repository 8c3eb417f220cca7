"""The default model: a small network on band powers and envelope lines."""

from collections.abc import Sequence

from torch import Tensor, nn

from edge_node.learning.models.base import Architecture, Network
from edge_node.signal.spectral import SPECTRAL


class Spectral(Network):
    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.hidden = nn.Linear(SPECTRAL.shape[0], 32)
        self.output = nn.Linear(32, len(classes))

    def represent(self, x: Tensor) -> Tensor:
        return self.hidden(x).relu()

    def classify(self, v: Tensor) -> Tensor:
        return self.output(v)


ARCHITECTURE = Architecture(
    "spectral",
    SPECTRAL.name,
    Spectral,
    {"rounds": 200, "batch": 32, "learning_rate": 0.01, "schedule": "linear"},
)
