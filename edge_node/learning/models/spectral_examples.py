"""What `spectral` learns from: a plant's windows, roughened, and synthetic machines."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from edge_node.learning.models.base import Drawn
from edge_node.machinery import HEALTHY, Samples, plain_label
from edge_node.signal.envelope_lines import FAULTS
from edge_node.signal.features import kinematics
from edge_node.signal.spectral import (
    BANDS,
    FLOOR,
    KIND,
    LINES,
    MODULATION,
    ORDERS,
    SHAFT,
    SPECTRAL,
    WIDTH,
    forget,
)
from edge_node.signal.synthetic_machines import random_machine

# A row of y: the class, the source, then the features as they were before jitter and FGSM.
LABEL, SOURCE, MEASURED = 0, 1, slice(2, None)
RECORDED, NOISY, SYNTHETIC = range(3)

_POOL = 8192  # synthetic machines that a plant keeps
_HEALTHY_SHARE = 0.5  # of them: the prior that decides a doubtful window on a stranger
_COLOURS = np.cos(np.pi * np.outer(range(1, 5), np.linspace(0, 1, FLOOR.stop))) / np.arange(1, 5)[:, None]
# Jitter stands in for other loads and speeds, which move tones most.
_JITTER = np.zeros(WIDTH, np.float32)
_JITTER[FLOOR], _JITTER[BANDS], _JITTER[ORDERS] = 0.6, 2, 0.2
_JITTER[MODULATION], _JITTER[SHAFT], _JITTER[LINES] = 0.35, 0.4, 0.2


def has_bearing_classes(classes: Sequence[str]) -> bool:
    meant = set(map(plain_label, classes))
    return HEALTHY in meant and not meant.isdisjoint(FAULTS)


class Examples:
    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = list(map(plain_label, classes))
        self._pool = np.empty((_POOL, MEASURED.start + WIDTH), np.float32)  # rows of y
        self._made = 0

    def __call__(self, drawn: Drawn, rng: Generator) -> tuple[Samples, Samples]:
        y = _measure(drawn, rng)
        x = _roughen(y, rng)
        if not has_bearing_classes(self._classes):
            return x, y
        count = max(96, 2 * len(x))
        self._make(count // 10 if self._made else count, rng)
        made = self._pool[rng.integers(min(self._made, _POOL), size=count)]
        posing = made[:, MEASURED].copy()
        # Some pose as the plant's own kind of machine, to show that not all of that kind sound like its own.
        kinds = y[:, MEASURED][rng.integers(len(y), size=count), KIND]
        poses = (rng.random(count) < 0.4) & (kinds[:, 0] > 0)
        posing[poses, KIND] = kinds[poses]
        return np.concatenate([x, posing]), np.concatenate([y, made])

    def _make(self, count: int, rng: Generator) -> None:
        """Add fresh machines to the pool, in place of the oldest once it is full."""
        faults = rng.choice([fault for fault in FAULTS if fault in self._classes], count)
        labels = np.where(rng.random(count) < _HEALTHY_SHARE, HEALTHY, faults).tolist()
        machines = [random_machine(label, rng) for label in labels]
        known = kinematics([each.shaft_hz for each in machines], [each.bearing for each in machines])
        x = SPECTRAL(np.stack([each.samples for each in machines]), *known)
        indices = [self._classes.index(label) for label in labels]
        self._pool[(self._made + np.arange(count)) % _POOL] = np.column_stack(
            [indices, [SYNTHETIC] * count, x]
        )
        self._made += count


def _measure(drawn: Drawn, rng: Generator) -> Samples:
    """Rows of y. Half the windows get white noise first, from −9 to 15 dB and mostly near the low end."""
    count = len(drawn.labels)
    noisy = rng.random(count) < 0.5
    windows = drawn.windows.astype(np.float32)
    for row in np.flatnonzero(noisy):
        snr_db = -9 + 24 * rng.random() ** 2
        sigma = float(windows[row].std()) * 10 ** (-snr_db / 20)
        windows[row] += sigma * rng.standard_normal(SPECTRAL.window, np.float32)
    measured = SPECTRAL(windows, drawn.shaft_hz * rng.normal(1, 0.005, count), drawn.orders)
    return np.column_stack([drawn.labels, np.where(noisy, NOISY, RECORDED), measured]).astype(np.float32)


def _roughen(y: Samples, rng: Generator) -> Samples:
    """Rows of x: jittered unless noise has done that, coloured, and at times short of a bearing or speed."""
    x = y[:, MEASURED].copy()
    x += (y[:, SOURCE, None] == RECORDED) * _JITTER * rng.standard_normal(x.shape, np.float32)
    x[:, FLOOR] += rng.normal(0, 0.3, (len(x), len(_COLOURS))) @ _COLOURS
    chance, kinds = rng.random(len(x)), x[:, KIND]
    forget(x, speed=(chance < 0.06) | (kinds[:, 2] == 0), bearing=(chance < 0.12) | (kinds[:, 0] == 0))
    return x
