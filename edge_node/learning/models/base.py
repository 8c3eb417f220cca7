"""What a model gives to training: a network, its features, its default settings and its examples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edge_node.machinery import Samples


class Network(nn.Module):
    """Every trained value is a parameter or a float buffer, since only those cross the secure sum.

    Starting weights come from torch's global generator, which the learner seeds. A constant belongs in a
    buffer with `persistent=False`, which is not sent.
    """

    def local_pace(self, name: str) -> float:
        """The share of the learning rate that this parameter takes in local epochs."""
        return 1.0

    def represent(self, x: Tensor) -> Tensor:
        """(n, *shape) features to the (n, d) vectors v that FSCL compares."""
        raise NotImplementedError

    def classify(self, v: Tensor) -> Tensor:
        """(n, classes) logits."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.represent(x))

    def loss(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        """A mean over the batch, given v = represent(x). FGSM follows its gradient in x."""
        return functional.cross_entropy(self.classify(v), y)

    def serve(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities, and a strangeness that is above 0 for the unknown. This is traced to ONNX."""
        probabilities = self(x).softmax(dim=1)
        return probabilities, probabilities[:, 0] * 0 - 1


class Drawn(NamedTuple):
    """Windows from a plant's recordings, at the model's rate and in random order."""

    windows: Samples  # (n, window)
    shaft_hz: NDArray[np.float64]  # (n,), NaN if unknown
    orders: NDArray[np.float64]  # (n, 4) as FaultOrders, NaN if unknown
    labels: NDArray[np.int64]  # (n,) indices into the plan's classes


Examples = Callable[[Drawn, np.random.Generator], tuple[Samples, NDArray[Any]]]
"""Makes (x, y) with one row an example: at least one for each drawn window. `Network.loss` reads y."""


@dataclass(frozen=True)
class Architecture:
    name: str
    features: str  # the name of a feature set
    build: Callable[[Sequence[str]], Network]  # from the class names
    # Fields of `plan.Training`, and "rounds", for recipes whose round is one batch.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The same for recipes whose round is local epochs, laid over `defaults` and the recipe's own.
    epoch_defaults: Mapping[str, Any] = field(default_factory=dict)
    # Called once a learner with the class names, so what it returns may keep a pool of synthetic examples.
    # Without it, the examples are the drawn windows' features and labels.
    examples: Callable[[Sequence[str]], Examples] | None = None
