"""Inputs of the papers' networks, which read the waveform itself."""

import math

import numpy as np

from edge_node.machinery import Samples
from edge_node.signal.features import FeatureSet

_TINY = np.float32(1e-20)  # a flat window gives zeros


def standardise(windows: Samples) -> Samples:
    """REFL's equation 11, with the standard deviation where it prints the variance."""
    centred = windows - windows.mean(axis=1, keepdims=True)
    return centred / (centred.std(axis=1, keepdims=True) + _TINY)


def square(windows: Samples) -> Samples:
    """Standardised, and folded row by row into (n, 1, side, side)."""
    side = math.isqrt(windows.shape[1])
    return standardise(windows).reshape(-1, 1, side, side)


def series(windows: Samples, points: int) -> Samples:
    """Means of `points` nearly equal pieces, scaled to [0, 1]: what a Gramian angular field is made of."""
    edges = np.arange(points + 1) * windows.shape[1] // points
    means = np.add.reduceat(windows, edges[:-1], axis=1) / np.diff(edges).astype(np.float32)
    means -= means.min(axis=1, keepdims=True)
    return means / (means.max(axis=1, keepdims=True) + _TINY)


FEATURE_SETS = (
    FeatureSet("square-1", 12_000, 1024, (1, 32, 32), 10_000, lambda windows, *_: square(windows)),
    FeatureSet("series-224", 5_120, 1000, (224,), 2_500, lambda windows, *_: series(windows, 224)),
    FeatureSet("series-64", 5_120, 1000, (64,), 2_500, lambda windows, *_: series(windows, 64)),
)
