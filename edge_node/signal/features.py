"""What a network is fed. Training and serving call the same function, which a model file names."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_node.machinery import Bearing, Samples
from protocol.errors import InputError

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class FeatureSet:
    """The name ends in a version: a change to what is computed needs a new name."""

    name: str
    rate_hz: float
    window: int
    shape: tuple[int, ...]
    min_rate_hz: float  # a slower sensor misses too much of what the features read
    compute: Callable[[Samples, Floats, Floats], Floats]

    def __call__(self, windows: Samples, shaft_hz: Floats, orders: Floats) -> Samples:
        """(n, *shape) from (n, window) samples, (n,) speeds and (n, 4) fault orders, NaN where unknown."""
        if not len(windows):
            return np.zeros((0, *self.shape), np.float32)
        return np.asarray(self.compute(np.asarray(windows, np.float32), shaft_hz, orders), np.float32)


def kinematics(shaft_hz: Sequence[float | None], bearings: Sequence[Bearing | None]) -> tuple[Floats, Floats]:
    """Speeds and bearings as the arrays that a `FeatureSet` takes."""
    orders = [bearing.orders if bearing else (np.nan,) * 4 for bearing in bearings]
    return np.array(shaft_hz, float), np.array(orders, float).reshape(-1, 4)


def feature_set(name: str) -> FeatureSet:
    module = "spectral" if name.startswith("spectral") else "waveform"
    for features in importlib.import_module(f"edge_node.signal.{module}").FEATURE_SETS:
        if features.name == name:
            return features
    raise InputError(f"the features {name!r} are not known to this version of fedvib")
