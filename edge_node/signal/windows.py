"""Cutting streams and recordings into a model's windows.

Each window is resampled by itself, so it is ready with its last sample, and is the same live and from a file.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_node.ingest.block import Block
from edge_node.ingest.continuity import follows
from edge_node.machinery import Recording, Samples
from edge_node.signal.resample import resample


def raw_length(window: int, rate_hz: float, raw_rate_hz: float) -> int:
    """How many samples at the sensor's rate make `window` samples at the model's."""
    return max(1, int(window * raw_rate_hz / rate_hz + 1e-6))


def cut(recording: Recording, rate_hz: float, window: int, hop: int | None = None) -> Samples:
    """All whole windows of a recording, as (n, window). `hop` is in samples at `rate_hz`."""
    length = raw_length(window, rate_hz, recording.rate_hz)
    if len(recording.samples) < length:
        return np.empty((0, window), np.float32)
    step = raw_length(hop or window, rate_hz, recording.rate_hz)
    raw = sliding_window_view(recording.samples, length)[::step]
    return np.require(resample(raw, recording.rate_hz, rate_hz, window), requirements=["C", "W"])


@dataclass(frozen=True, eq=False, slots=True)
class Window:
    samples: Samples  # at the model's rate
    raw: Samples  # the same stretch at the sensor's rate
    raw_rate_hz: float
    start_ns: int
    shaft_hz: float | None

    @property
    def end_ns(self) -> int:
        return self.start_ns + round(len(self.raw) * 1e9 / self.raw_rate_hz)


class Windower:
    """One channel's buffer. `rate_hz` and `window` may be changed between blocks, and nothing is lost."""

    def __init__(self, rate_hz: float, window: int) -> None:
        self.rate_hz, self.window = rate_hz, window
        self.gaps = 0
        self._last: Block | None = None
        self._pending: list[Samples] = []
        self._count = 0

    def push(self, block: Block, arrived_ns: int) -> list[Window]:
        """`arrived_ns` dates the windows of a sensor without a clock. It never decides what is a gap."""
        last, self._last = self._last, block
        if last is not None and not follows(last, block):
            self.gaps += not (last.snapshot or block.snapshot)
            self._pending, self._count = [], 0
        self._pending.append(block.samples)
        self._count += len(block.samples)
        length = raw_length(self.window, self.rate_hz, block.rate_hz)
        if self._count < length:
            return []
        raw = np.concatenate(self._pending, dtype=np.float32)
        sample_ns = 1e9 / block.rate_hz
        if block.start_ns is None:
            start_ns = arrived_ns - round(len(raw) * sample_ns)
        else:
            start_ns = block.start_ns - round((len(raw) - len(block.samples)) * sample_ns)
        self._count %= length
        used = len(raw) - self._count
        self._pending = [raw[used:].copy()]
        rows = raw[:used].reshape(-1, length)
        resampled = resample(rows, block.rate_hz, self.rate_hz, self.window)
        return [
            Window(resampled[k], row, block.rate_hz, start_ns + round(k * length * sample_ns), block.shaft_hz)
            for k, row in enumerate(rows)
        ]
