"""One point's blocks, cut for the model where they suit it, and watched for a sensor that has gone wrong."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from edge_node.diagnosis.machines import Facts
from edge_node.diagnosis.model import Model
from edge_node.diagnosis.screening import STOPPED_HZ
from edge_node.ingest.block import Block
from edge_node.machinery import Samples
from edge_node.signal.indicators import VELOCITY_BAND_HZ
from edge_node.signal.windows import Windower, raw_length

_FEWEST_SAMPLES = 64
_SLOW_WINDOW = 512  # samples, or a second if that is more
_YEAR_2000_NS, _DAY_NS = 946_684_800 * 10**9, 86_400 * 10**9
_CLOCK_TOLERANCE_NS = 900 * 10**9  # more than a slow radio takes, and less than any time zone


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
    reported_hz: float | None = None
    """The speed that the sensor or its companion gave. Even 0 may be stale."""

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
        self.last: Block | None = None
        self.clock_error: str | None = None
        self._timed_ns: tuple[int, int] | None = None
        self._repeated = False
        self._unfit: str | None = None

    def push(self, block: Block, arrived_ns: int, model: Model, defect: str | None) -> list[Stretch]:
        point, last, count = self._facts.point, self.last, len(block.samples)
        if block.snapshot and count < _FEWEST_SAMPLES:
            self._rejected[point, "too short"] += 1
            return []
        self._repeated |= last is not None and _same_samples(last, block)
        self.last = block
        self._fit(block, model)
        if not (windows := self.windower.push(block, arrived_ns)):
            return []
        defect = defect or ("the sensor repeats its samples" if self._repeated else None)
        self._repeated = False
        self._check_clock(windows[-1].end_ns, arrived_ns)
        shift_ns = arrived_ns - windows[-1].end_ns if self.clock_error else 0
        shaft_hz = block.shaft_hz if (block.shaft_hz or 0) >= STOPPED_HZ else self._facts.shaft_hz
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
                None if self._facts.fixed_speed else block.shaft_hz,
            )
            for window in windows
        ]

    def _check_clock(self, end_ns: int, arrived_ns: int) -> None:
        """A wrong clock still shows gaps, but cannot date a result. A backlog is late too, but catches up."""
        before, self._timed_ns, late_ns = self._timed_ns, (end_ns, arrived_ns), arrived_ns - end_ns
        if abs(late_ns) <= _CLOCK_TOLERANCE_NS or arrived_ns < _YEAR_2000_NS < end_ns:
            self.clock_error = None
            return
        if before and not self.clock_error and late_ns > -_DAY_NS:
            its_ns, ours_ns = end_ns - before[0], arrived_ns - before[1]
            jumped = its_ns < 0 or (late_ns < 0 and its_ns - ours_ns > _CLOCK_TOLERANCE_NS)
            if not jumped and abs(its_ns - ours_ns) > 0.1 * ours_ns:
                return
        self.clock_error = (
            f"the sensor's clock is {abs(late_ns) / 3.6e12:.1f} h {'behind' if late_ns > 0 else 'ahead'} "
            "(a time with no zone is read as UTC), so results carry the gateway's time"
        )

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
        notes = [note for note in (self._unfit, self.clock_error) if note]
        if self.last and self.last.rate_hz < 2 * VELOCITY_BAND_HZ[1]:
            notes.append(f"velocity is measured only up to {self.last.rate_hz / 2:g} Hz, so it may read low")
        return notes


def _same_samples(last: Block, block: Block) -> bool:
    # Very short blocks of a quiet machine can be equal by chance.
    if len(block.samples) < 16 or last.samples[0] != block.samples[0]:
        return False
    return np.array_equal(last.samples, block.samples)
