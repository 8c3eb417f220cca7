"""One point's blocks, cut for the model where they suit it, and watched for a sensor that has gone wrong."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from edge_node.diagnosis.machines import Facts
from edge_node.diagnosis.model import Model
from edge_node.ingest.block import Block
from edge_node.machinery import Samples
from edge_node.signal.indicators import VELOCITY_BAND_HZ
from edge_node.signal.windows import Windower, raw_length

_FEWEST_SAMPLES = 64
_SLOW_WINDOW = 512  # samples, or a second if that is more
_EARLIEST_NS, _MOST_AHEAD_NS = 946_684_800 * 10**9, 86_400 * 10**9  # the year 2000; a day


@dataclass(slots=True)
class Stretch:
    """One window of one point."""

    point: str
    raw: Samples
    rate_hz: float
    for_model: Samples | None
    start_ns: int
    shaft_hz: float | None
    arrived_ns: int
    defect: str | None
    last: bool
    """No more come from its block."""

    @property
    def seconds(self) -> float:
        return len(self.raw) / self.rate_hz

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(1e9 * self.seconds)


class Intake:
    def __init__(self, facts: Facts, rejected: Counter[tuple[str, str]]) -> None:
        self._facts, self._rejected = facts, rejected
        self.windower = Windower(1.0, 1)
        self._last: Block | None = None
        self._repeated = self._wrong_clock = False
        self._unfit: str | None = None

    def push(self, block: Block, arrived_ns: int, model: Model, defect: str | None) -> list[Stretch]:
        point, last, count = self._facts.point, self._last, len(block.samples)
        if block.snapshot and count < _FEWEST_SAMPLES:
            self._rejected[point, "too short"] += 1
            return []
        self._repeated |= last is not None and _same_samples(last, block)
        self._last = block
        self._fit(block, model)
        if not (windows := self.windower.push(block, arrived_ns)):
            return []
        defect = defect or ("the sensor repeats its samples" if self._repeated else None)
        self._repeated = False
        # A clock that was never set still shows gaps, but cannot date a result.
        start_ns = windows[0].start_ns
        self._wrong_clock = start_ns < _EARLIEST_NS or _EARLIEST_NS < arrived_ns < start_ns - _MOST_AHEAD_NS
        shift_ns = arrived_ns - windows[-1].end_ns if self._wrong_clock else 0
        shaft_hz = self._facts.shaft_hz if block.shaft_hz is None else block.shaft_hz
        return [
            Stretch(
                point,
                window.raw,
                window.raw_rate_hz,
                None if self._unfit else window.samples,
                window.start_ns + shift_ns,
                shaft_hz,
                arrived_ns,
                defect,
                window is windows[-1],
            )
            for window in windows
        ]

    def _fit(self, block: Block, model: Model) -> None:
        """Cut the model's windows if the block allows it, or else its own samples, for the indicators."""
        self._unfit = None
        if block.rate_hz < model.min_rate_hz:
            self._unfit = f"{block.rate_hz:g} Hz is too slow for the model, which needs {model.min_rate_hz:g}"
        elif block.snapshot and len(block.samples) < raw_length(model.window, model.rate_hz, block.rate_hz):
            seconds, needed_s = len(block.samples) / block.rate_hz, model.window / model.rate_hz
            self._unfit = f"{seconds:.2g} s is too short for the model, which needs {needed_s:.2g}"
        if self._unfit:
            own = len(block.samples) if block.snapshot else max(_SLOW_WINDOW, round(block.rate_hz))
            self.windower.rate_hz, self.windower.window = block.rate_hz, own
        else:
            self.windower.rate_hz, self.windower.window = model.rate_hz, model.window

    def notes(self) -> list[str]:
        notes = [self._unfit] if self._unfit else []
        if self._last and self._last.rate_hz < 2 * VELOCITY_BAND_HZ[1]:
            notes.append(f"velocity is measured only up to {self._last.rate_hz / 2:g} Hz, so it may read low")
        if self._wrong_clock:
            notes.append("the sensor's clock is wrong, so results carry the gateway's time")
        return notes


def _same_samples(last: Block, block: Block) -> bool:
    # Very short blocks of a quiet machine can be equal by chance.
    if len(block.samples) < 16 or last.samples[0] != block.samples[0]:
        return False
    return np.array_equal(last.samples, block.samples)
