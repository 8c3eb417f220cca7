"""The half of `spectral` that carries over: bearing faults by their lines alone. The starter is this."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_node.learning.models.base import Architecture, Network
from edge_node.learning.models.spectral_examples import (
    LABEL,
    MEASURED,
    SOURCE,
    SYNTHETIC,
    Examples,
    has_bearing_classes,
)
from edge_node.learning.models.spectral_novelty import Novelty
from edge_node.machinery import HEALTHY, STANDARD_CLASSES, plain_label
from edge_node.signal.envelope_lines import CLUES, FAULTS
from edge_node.signal.spectral import FLOOR, KIND, LINES, ORDERS, SPECTRAL, SPREAD, TEXTURE
from protocol.errors import InputError

_HIDDEN = 24
_FAR = 1.8  # real machines reach 1.5, and a pure sine or sweep starts here
_FLAT = -1.75  # white noise gives −2: log √(1/53), for bands of 53 bins


class Lines(Network):
    """One scorer reads each fault's lines in turn, so what it learns of one fault serves the others."""

    placing: Tensor
    others: Tensor

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        if not has_bearing_classes(classes):
            raise InputError(f"spectral-lines needs the class {HEALTHY} and one of {', '.join(FAULTS)}")
        classes = list(map(plain_label, classes))
        self.healthy = classes.index(HEALTHY)
        self.hidden = nn.Linear(CLUES, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, 1)
        self.fault_biases = nn.Parameter(torch.zeros(len(FAULTS), _HIDDEN))
        self.fault_weights = nn.Parameter(torch.zeros(len(FAULTS), _HIDDEN))
        self.novelty = Novelty(14, groups=1)
        placing = torch.tensor([[float(name == fault) for name in classes] for fault in FAULTS])
        self.register_buffer("placing", placing, persistent=False)
        others = torch.tensor([0.0 if name in STANDARD_CLASSES else -6.0 for name in classes])
        self.register_buffer("others", others, persistent=False)

    def represent(self, x: Tensor) -> Tensor:
        """The logits themselves. Healthy's is 0, and where the lines cannot be read it barely leads."""
        hidden = functional.silu(self.hidden(by_fault(x)) + self.fault_biases)
        scores = 3 * (self.output(hidden)[:, :, 0] + (hidden * self.fault_weights).sum(dim=2))
        logits = scores @ self.placing + self.others
        return torch.where(readable(x)[:, None], logits, (self.others - self.placing.sum(dim=0)) / 100)

    def classify(self, v: Tensor) -> Tensor:
        return v

    def loss(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        labels, logs = y[:, LABEL].long(), v.log_softmax(dim=1)
        right = logs.gather(1, labels[:, None])[:, 0]
        # A real fault may show no line. That must not teach the scorer that no line means a fault.
        excused = torch.logaddexp(right, logs[:, self.healthy] - 0.4)
        likelihood = torch.where((y[:, SOURCE] == SYNTHETIC) | (labels == self.healthy), right, excused)
        return (self.novelty.loss(_outline(y[:, MEASURED]), 0 * labels) - likelihood).mean()

    def strangeness(self, x: Tensor, logits: Tensor) -> Tensor:
        """White noise is near enough a synthetic machine, but with no tone or line it shows no machine."""
        far = self.novelty(_outline(x))[:, 0] - _FAR
        white = (x[:, SPREAD][:, 1] < _FLAT) & (logits.argmax(dim=1) == self.healthy)
        return torch.where(readable(x) & ~white, far, 1.0)

    def serve(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits = self(x)
        return verdict(logits, self.strangeness(x, logits))


def verdict(logits: Tensor, strangeness: Tensor) -> tuple[Tensor, Tensor]:
    """The stranger a window, the less its logits are believed. The likeliest class stays the same."""
    return (logits * (-strangeness.clamp(0, 8) / 2).exp()[:, None]).softmax(dim=1), strangeness


def by_fault(x: Tensor) -> Tensor:
    return x[:, LINES].reshape(-1, len(FAULTS), CLUES)


def readable(x: Tensor) -> Tensor:
    """Whether speed and bearing are known, and put the lines where a window can show them."""
    return x[:, KIND.start] > 0.5


def floor_levels(x: Tensor, bands: int) -> Tensor:
    """The noise floor in fewer bands, with its deviation put back, in nepers of amplitude."""
    return x[:, FLOOR].reshape(-1, bands, FLOOR.stop // bands).mean(dim=2) * x[:, SPREAD][:, :1].exp() / 2


def _outline(x: Tensor) -> Tensor:
    """Few enough numbers that any running machine is like a synthetic one, and a test signal is not."""
    floor = floor_levels(x, 8) / 2
    return torch.cat([floor, x[:, SPREAD], x[:, TEXTURE], x[:, ORDERS].mean(dim=1, keepdim=True)], dim=1)


DEFAULTS = {
    "rounds": 300,
    "batch": 48,
    "learning_rate": 0.03,
    "schedule": "linear",
    "adversarial_share": 0.4,
    "epsilon": 0.03,
}
EPOCH_DEFAULTS = {
    "rounds": 140,
    "batch": 128,
    "learning_rate": 0.02,
    "weight_decay": 0.02,
    "windows_per_s": 4.0,
}
ARCHITECTURE = Architecture("spectral-lines", SPECTRAL.name, Lines, DEFAULTS, EPOCH_DEFAULTS, Examples)
