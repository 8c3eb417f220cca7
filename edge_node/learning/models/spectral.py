"""The default model. Its bands tell a federation's own machines apart, and its lines carry over to others."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_node.learning.models.base import Architecture, Network
from edge_node.learning.models.spectral_examples import (
    LABEL,
    MEASURED,
    NOISY,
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
from edge_node.signal.envelope_lines import FAULTS, HARMONIC_CLUES, MODULATOR_CLUES, SIDEBAND_CLUES
from edge_node.signal.spectral import BANDS, FLOOR, KIND, KINDS, MODULATION, ORDERS, SHAFT, SPECTRAL, SPREAD

_HIDDEN, _FLOOR_BANDS = 36, 16
_SMOOTHING = 0.05  # of labels: it gathers each class tightly, which helps in noise and at a new speed
_SHARPENING = 2.5  # smoothing and jitter leave the logits too doubtful; chosen on validation windows
# Logarithms of one squared distance over another.
_CLEARLY_NEARER = -0.9
_ANOTHER_MACHINE = 2.0  # a new bearing in a known machine stays under this


class Bands(Network):
    """One hidden layer over all that was measured, and where each class's windows usually lie in it."""

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.hidden = nn.Linear(SHAFT.stop + 7 * len(FAULTS) + 1, _HIDDEN)
        # If training never knows a speed or bearing, these stay 0, and stating one later does no harm.
        nn.init.zeros_(self.hidden.weight[:, ORDERS.start :])
        self.output = nn.Linear(_HIDDEN, len(classes))
        self.novelty = Novelty(
            _HIDDEN + _FLOOR_BANDS, 2 * len(classes)
        )  # each class as recorded, and with added noise
        self.usual_nearness = nn.Parameter(torch.zeros(len(classes)))

    def local_pace(self, name: str) -> float:
        """At full pace each plant's `Novelty` would settle on its own windows, and their mean fit none."""
        return 0.07 if "novelty" in name or "usual" in name else 1.0

    def represent(self, x: Tensor) -> Tensor:
        clues, speed = by_fault(x), x[:, KIND][:, 2:]
        inputs = [
            x[:, FLOOR],
            # Tones move with speed, so they count for more only as noise flattens the floor.
            x[:, BANDS] * (-x[:, SPREAD][:, :1].clamp(-1.5, 1)).exp(),
            x[:, SPREAD.start : ORDERS.stop],
            2 * x[:, MODULATION],
            x[:, SHAFT],
            clues[..., HARMONIC_CLUES].flatten(1),
            clues[..., SIDEBAND_CLUES][..., :2].flatten(1),
            clues[..., MODULATOR_CLUES][..., :2].flatten(1),
            (speed > 0.5) * (speed - 44) / 2.5,  # about 0 at 2,200 rpm
        ]
        # All layers share one learning rate, so the factors here and in `classify` set each one's pace.
        return functional.silu(self.hidden(torch.cat(inputs, dim=1) / 3))

    def classify(self, v: Tensor) -> Tensor:
        return self.output(2 * v)

    def loss(self, x: Tensor, y: Tensor, v: Tensor) -> Tensor:
        return functional.cross_entropy(
            self.classify(v), y[:, LABEL].long(), label_smoothing=_SMOOTHING
        ) + self.novelty_loss(y)

    def novelty_loss(self, y: Tensor) -> Tensor:
        labels, source = y[:, LABEL].long(), y[:, SOURCE]
        with torch.no_grad():
            place = self._place(y[:, MEASURED], self.represent(y[:, MEASURED]))
            nearness = self._distances(place, labels)[1]
        recorded = (source == RECORDED).float()
        losses = self.novelty.loss(place, 2 * labels + (source == NOISY), recorded)
        losses = losses + recorded * (nearness - self.usual_nearness[labels]).square()
        return (losses * (source != SYNTHETIC)).mean()

    def _place(self, x: Tensor, v: Tensor) -> Tensor:
        """The hidden layer keeps only what tells classes apart, so the floor's shape is added."""
        return torch.cat([v / 4, floor_levels(x, _FLOOR_BANDS)], dim=1)

    def _distances(self, place: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logarithms of the distance from that class: over the usual one, and over the nearest other's."""
        distances = self.novelty(place).reshape(-1, self.output.out_features, 2).amin(dim=2)
        own = distances.gather(1, labels[:, None])[:, 0]
        return own, own - distances.scatter(1, labels[:, None], 99.0).amin(dim=1)

    def strangeness(self, x: Tensor, v: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """With the distance. A new load moves a window too, but unlike a new state, towards no other class.

        Where two classes overlap neither is clearly nearer, so a window may also be as training's were.
        """
        labels = logits.argmax(dim=1)
        distance, nearness = self._distances(self._place(x, v), labels)
        unusual = torch.maximum(distance - 1, nearness - self.usual_nearness[labels] - 0.4)
        return 4 * torch.minimum(unusual, nearness - _CLEARLY_NEARER), distance

    def serve(self, x: Tensor) -> tuple[Tensor, Tensor]:
        v = self.represent(x)
        logits = self.classify(v)
        return verdict(_SHARPENING * logits, self.strangeness(x, v, logits)[0])


class BandsAndLines(Network):
    """Bands mislead on a stranger, so they count only for bearings and speeds that were recorded."""

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.lines = Lines(classes)
        self.bands = Bands(classes)
        self.recorded = nn.Parameter(torch.zeros(3 * KINDS))
        self._widths = [len(classes), 1, _HIDDEN]

    def local_pace(self, name: str) -> float:
        return self.bands.local_pace(name)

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
        is_speed = torch.arange(3, device=kinds.device) == 2
        reach = torch.where(is_speed, 1.0, 0.4)  # about 8 % in speed, and 1 % in orders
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
        by_lines, _, hidden = v.split(self._widths, dim=1)
        own, distance = self.bands.strangeness(x, hidden, logits)
        stranger = (own > 0) & (distance > _ANOTHER_MACHINE) & readable(x)  # though of a familiar kind
        # Being like a synthetic machine counts only for a class that the lines give by themselves. It never
        # clears a window in which the bands find something.
        label = by_lines.argmax(dim=1)
        vouched = (label == logits.argmax(dim=1)) | (stranger & (label != self.lines.healthy))
        either = torch.minimum(own, self.lines.strangeness(x, by_lines))
        return verdict(
            torch.where(stranger[:, None], by_lines, logits), torch.where(vouched & readable(x), either, own)
        )


def _build(classes: Sequence[str]) -> Network:
    return BandsAndLines(classes) if has_bearing_classes(classes) else Bands(classes)


ARCHITECTURE = Architecture("spectral", SPECTRAL.name, _build, DEFAULTS, EPOCH_DEFAULTS, Examples)
