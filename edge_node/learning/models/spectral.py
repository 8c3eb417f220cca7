"""The default model. Its bands tell a federation's own machines apart, and its lines carry over to others."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_node.learning.models.base import Architecture, Network
from edge_node.learning.models.spectral_examples import (
    LABEL,
    MEASURED,
    RECORDED,
    SOURCE,
    SYNTHETIC,
    Examples,
    has_bearing_classes,
)
from edge_node.learning.models.spectral_lines import (
    DEFAULTS,
    EPOCH_DEFAULTS,
    Lines,
    by_fault,
    floor_levels,
    readable,
    verdict,
)
from edge_node.learning.models.spectral_novelty import Novelty
from edge_node.signal.envelope_lines import FAULTS
from edge_node.signal.spectral import FLOOR, KIND, KINDS, ORDERS, SHAFT, SPECTRAL

_LEVELS = [0, 1, 2, 3, 4, 6, 7]  # of each fault's clues: three harmonics, two sidebands, two of the modulator


class Bands(Network):
    """One hidden layer over all that was measured, and each class's usual noise floor."""

    def __init__(self, classes: Sequence[str], hidden: int = 22) -> None:
        super().__init__()
        self.hidden = nn.Linear(SHAFT.stop + len(FAULTS) * len(_LEVELS) + 1, hidden)
        # If training never knows a speed or bearing, these stay 0, and stating one later does no harm.
        nn.init.zeros_(self.hidden.weight[:, ORDERS.start :])
        self.output = nn.Linear(hidden, len(classes))
        self.novelty = Novelty(FLOOR.stop, len(classes))

    def represent(self, x: Tensor) -> Tensor:
        clues, speed = by_fault(x), x[:, KIND][:, 2:]
        speed = (speed > 0.5) * (speed - 44) / 5  # about 0 at 2,200 rpm
        inputs = torch.cat([x[:, : SHAFT.stop], clues[..., :5].flatten(1), clues[..., 6:8].flatten(1), speed], dim=1)
        return functional.silu(self.hidden(inputs))

    def classify(self, v: Tensor) -> Tensor:
        return self.output(v)

    def loss(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return functional.cross_entropy(self.classify(v), y[:, LABEL].long()) + self.novelty_loss(y)

    def novelty_loss(self, y: Tensor) -> Tensor:
        losses = self.novelty.loss(floor_levels(y[:, MEASURED]), y[:, LABEL].long())
        return (losses * (y[:, SOURCE] == RECORDED)).mean()

    def strangeness(self, x: Tensor, logits: Tensor) -> Tensor:
        """A new load moves the floor too, but unlike a new state it leaves no doubt of the class."""
        first_two, labels = logits.topk(2, dim=1)
        lead = first_two[:, 0] - first_two[:, 1]
        return self.novelty(floor_levels(x), labels[:, 0]) + 0.1 - 0.15 * (lead - 5).clamp(0, 10)

    def serve(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits = self(x)
        return verdict(logits, self.strangeness(x, logits))


class BandsAndLines(Network):
    """Bands mislead on a stranger, so they count only for bearings and speeds that were recorded."""

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.lines = Lines(classes)
        self.bands = Bands(classes, hidden=16)
        self.recorded = nn.Parameter(torch.zeros(3 * KINDS))
        self._widths = [len(classes), 1, 16]

    def _familiarity(self, kinds: Tensor) -> Tensor:
        """(n, 3) logits that training saw such a BPFI, such a BPFO and such a speed."""
        steps = kinds.round().clamp(0, KINDS - 1).long()
        return 30 * self.recorded[steps + KINDS * torch.arange(3, device=kinds.device)] - 8

    def represent(self, x: Tensor) -> Tensor:
        familiar = self._familiarity(x[:, KIND]).detach().amin(dim=1).sigmoid()
        say = torch.where(readable(x), familiar, 1.0)  # with no lines to read, bands are all there is
        return torch.cat([self.lines.represent(x), say[:, None], self.bands.represent(x)], dim=1)

    def classify(self, v: Tensor) -> Tensor:
        by_lines, say, hidden = v.split(self._widths, dim=1)
        # Detached, since the lines must be right by themselves, with no help from the bands.
        return by_lines.detach() + say * self.bands.classify(hidden)

    def loss(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        kinds = y[:, MEASURED][:, KIND]
        reach = 0.4 + 0.6 * (torch.arange(3, device=kinds.device) == 2)  # about 1 % in orders, and 8 % in speed
        unseen = sum(functional.softplus(-self._familiarity(kinds + side * reach)) for side in (-1, 0, 1))
        return (
            functional.cross_entropy(self.classify(v), y[:, LABEL].long())
            + self.lines.loss(x, y, v[:, : self._widths[0]])
            + self.bands.novelty_loss(y)
            + (unseen * (y[:, SOURCE, None] != SYNTHETIC)).mean()
        )

    def serve(self, x: Tensor) -> tuple[Tensor, Tensor]:
        v = self.represent(x)
        logits = self.classify(v)
        own = self.bands.strangeness(x, logits)
        # Being like a synthetic machine counts only for a class that the lines give by themselves.
        by_lines = v[:, : self._widths[0]].argmax(dim=1) == logits.argmax(dim=1)
        either = torch.minimum(own, self.lines.strangeness(x))
        return verdict(logits, torch.where(by_lines & readable(x), either, own))


def _build(classes: Sequence[str]) -> Network:
    return BandsAndLines(classes) if has_bearing_classes(classes) else Bands(classes)


ARCHITECTURE = Architecture("spectral", SPECTRAL.name, _build, DEFAULTS, EPOCH_DEFAULTS, Examples)
