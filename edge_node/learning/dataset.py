"""A plant's recordings as windows at a model's rate, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edge_node.learning.models.base import Drawn
from edge_node.machinery import Recording, Samples
from edge_node.signal.features import FeatureSet, kinematics
from edge_node.signal.resample import resample
from edge_node.signal.windows import cut, raw_length

KEPT_SAMPLES = 2**25  # 128 MB stays resampled in memory; the rest is resampled a window at a time
CHUNK = 256  # windows that are held at once
_PIECE = 1 << 18  # samples


def _unbroken(recording: Recording, least: int) -> list[Recording]:
    """Its stretches of at least so many finite samples, as a single other one would spoil a gradient."""
    samples, start, stretches = recording.samples, 0, []
    for at in range(0, len(samples), _PIECE):
        if len(gaps := at + np.flatnonzero(~np.isfinite(samples[at : at + _PIECE]))):
            starts = np.append(start, gaps[:-1] + 1)
            stretches += np.column_stack([starts, gaps])[gaps - starts >= least].tolist()
            start = gaps[-1] + 1
    stretches.append([start, len(samples)])
    return [
        replace(recording, samples=samples[start:end]) for start, end in stretches if end - start >= least
    ]


class Dataset:
    """Holds the usable recordings. `left_out` counts the others by reason."""

    def __init__(self, recordings: Sequence[Recording], classes: Sequence[str], features: FeatureSet) -> None:
        self._features = features
        self.left_out: Counter[str] = Counter()
        self._recordings: list[Recording] = []
        for recording in recordings:
            if recording.label is None or recording.label not in classes:
                self.left_out[f"the label {recording.label!r} is not one of the model's classes"] += 1
            elif recording.rate_hz < features.min_rate_hz:
                self.left_out[f"sampled below {features.min_rate_hz:g} Hz"] += 1
            elif len(recording.samples) < (
                least := raw_length(features.window, features.rate_hz, recording.rate_hz)
            ):
                self.left_out[f"shorter than a window of {features.window / features.rate_hz:.3g} s"] += 1
            elif stretches := _unbroken(recording, least):
                self._recordings += stretches
            else:
                self.left_out["every window has a sample that is missing or infinite"] += 1
        usable = self._recordings
        # At the model's rate. A window's worth at the sensor's rate may round to just under a window.
        lengths = [len(r.samples) * features.rate_hz // r.rate_hz for r in usable]
        self._lengths = np.array(lengths, np.int64).clip(min=features.window)
        self._labels = np.array([classes.index(r.label) for r in usable], np.int64)
        self._shaft_hz, self._orders = kinematics([r.shaft_hz for r in usable], [r.bearing for r in usable])
        shortest_first = np.argsort(self._lengths)
        self._to_keep = set(shortest_first[np.cumsum(self._lengths[shortest_first]) <= KEPT_SAMPLES].tolist())
        self.seconds = float(self._lengths.sum() / features.rate_hz)

    def draw(self, count: int, generator: np.random.Generator, balanced: bool) -> Drawn:
        """Windows at random offsets."""
        odds = self._lengths.astype(np.float64)
        if balanced:
            odds /= np.bincount(self._labels, odds)[self._labels]
        which = generator.choice(len(odds), count, p=odds / odds.sum())
        starts = generator.integers(self._lengths[which] - self._features.window + 1)
        windows = [self._window(*at) for at in zip(which.tolist(), starts.tolist(), strict=True)]
        return self._described(np.stack(windows), which)

    def in_order(self, hop: int | None = None) -> Iterator[Drawn]:
        """The windows that diagnosis would cut, a chunk at a time: end to end, unless `hop` is given."""
        rate_hz, window = self._features.rate_hz, self._features.window
        for index, recording in enumerate(self._recordings):
            length, step = (raw_length(n, rate_hz, recording.rate_hz) for n in (window, hop or window))
            for first in range(0, len(recording.samples) - length + 1, CHUNK * step):
                stretch = recording.samples[first : first + (CHUNK - 1) * step + length]
                windows = cut(replace(recording, samples=stretch), rate_hz, window, hop)
                yield self._described(windows, np.full(len(windows), index))

    def _described(self, windows: Samples, which: np.ndarray) -> Drawn:
        return Drawn(windows, self._shaft_hz[which], self._orders[which], self._labels[which])

    def _window(self, index: int, start: int) -> Samples:
        recording, rate_hz, window = self._recordings[index], self._features.rate_hz, self._features.window
        if recording.rate_hz == rate_hz:
            return recording.samples[start : start + window]
        if index in self._to_keep:
            self._to_keep.remove(index)
            samples = resample(recording.samples, recording.rate_hz, rate_hz, int(self._lengths[index]))
            self._recordings[index] = replace(recording, samples=samples, rate_hz=rate_hz)
            return self._window(index, start)
        ratio = recording.rate_hz / rate_hz
        stretch = recording.samples[math.floor(start * ratio) : math.ceil((start + window) * ratio)]
        return resample(stretch, recording.rate_hz, rate_hz, window)
