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

KEPT_SAMPLES = 2**25  # 128 MB stays resampled in memory; the rest is resampled a window at a time
CHUNK = 256  # windows that are held at once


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
            elif self._length(recording) < features.window:
                self.left_out[f"shorter than a window of {features.window / features.rate_hz:.3g} s"] += 1
            else:
                self._recordings.append(recording)
        usable = self._recordings
        self._lengths = np.array([self._length(r) for r in usable], np.int64)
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
        return self._gather(which, generator.integers(self._lengths[which] - self._features.window + 1))

    def in_order(self, hop: int | None = None) -> Iterator[Drawn]:
        """Every window, a chunk at a time. They lie end to end unless `hop` says otherwise."""
        window = self._features.window
        for index, length in enumerate(self._lengths):
            every = np.arange(0, length - window + 1, hop or window)
            for starts in np.split(every, range(CHUNK, len(every), CHUNK)):
                yield self._gather(np.full(len(starts), index), starts)

    def _length(self, recording: Recording) -> int:
        return math.floor(len(recording.samples) * self._features.rate_hz / recording.rate_hz)

    def _gather(self, which: np.ndarray, starts: np.ndarray) -> Drawn:
        windows = np.stack([self._window(*at) for at in zip(which.tolist(), starts.tolist(), strict=True)])
        return Drawn(windows, self._shaft_hz[which], self._orders[which], self._labels[which])

    def _window(self, index: int, start: int) -> Samples:
        recording, rate_hz, window = self._recordings[index], self._features.rate_hz, self._features.window
        if recording.rate_hz == rate_hz:
            return recording.samples[start : start + window]
        if index in self._to_keep:
            self._to_keep.remove(index)
            samples = resample(recording.samples, recording.rate_hz, rate_hz)
            self._recordings[index] = replace(recording, samples=samples, rate_hz=rate_hz)
            return self._window(index, start)
        ratio = recording.rate_hz / rate_hz
        stretch = recording.samples[math.floor(start * ratio) : math.ceil((start + window) * ratio)]
        return resample(stretch, recording.rate_hz, rate_hz, window)
