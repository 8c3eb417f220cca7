"""The search for the shaft's and a bearing's lines, and what tells a fault's lines from look-alikes.

A level is log(1 + power over the floor), less what noise alone gives. Arrays have one row a window.
"""

from typing import NamedTuple

import numpy as np

from edge_node.machinery import Samples
from edge_node.signal.envelope import BIN_HZ, POINTS, STEP_HZ, Spectra
from edge_node.signal.features import Floats

FAULTS = ("inner_race", "outer_race", "ball")
CLUES = 26  # numbers that describe one fault's lines
# The first nine are half the levels of three harmonics, of their sidebands, and of the modulator's harmonics.
HARMONIC_CLUES, SIDEBAND_CLUES, MODULATOR_CLUES = slice(0, 3), slice(3, 6), slice(6, 9)
SPEED_CLUE, SPEED_UNIT = 9, 1 / 15  # where the lines were found: ratio = 1 + clue × unit

_NOISE_LEVEL = 1.2
_RATIOS = np.linspace(0.935, 1.065, 66, dtype=np.float32)  # true over stated: 5 % of error, and slip
_SHAFT_HARMONICS = np.arange(1, 17, dtype=np.float32)
_HARMONICS = np.arange(1, 7, dtype=np.float32)
_HARMONIC_WEIGHTS = np.array([1.2, 1, 0.8, 0.6, 0.5, 0.4], np.float32)
_MAINS_HZ = np.array([50, 60, 100, 120, 150, 180, 200, 240, 300, 360], np.float32)
# If a line is merely tooth d of a denser comb, that comb also has teeth a third of the way to the next line.
_BETWEEN = [
    k + tooth / d for d in range(2, 25) for k in range(4) for tooth in ((d + 1) // 3, d - (d + 1) // 3)
]
# Where a comb is read, as multiples of its line and of its modulator, plus some Hz of slip.
_OF_LINE, _OF_MODULATOR, _SLIP_HZ = np.array(
    [
        *((k, 0, 0) for k in range(1, 7)),
        *((0, k, 0) for k in range(1, 4)),
        *((k, side, hz) for hz in (-STEP_HZ, 0, STEP_HZ) for side in (-1, 1, -2, 2) for k in range(1, 4)),
        *((order, 0, 0) for order in _BETWEEN),
    ],
    np.float32,
).T.copy()
_PARTS = slice(6), slice(6, 9), slice(9, 45), slice(45, None)  # those four, in turn
_EIGHTHS = np.full(8, 1 / 8, np.float32)
_COMB, _SHAFT_COMB = _RATIOS[:, None] * _HARMONICS, _RATIOS[:, None] * _SHAFT_HARMONICS
_ERRORS = abs(_RATIOS - 1)
_TEETH, _POINTS_HZ = np.arange(66, dtype=np.float32), np.arange(POINTS, dtype=np.float32) * STEP_HZ


class Levels(NamedTuple):
    envelope: Samples
    spectrum: Samples

    @classmethod
    def of(cls, spectra: Spectra) -> "Levels":
        # NumPy's `log1p` is several times slower than its `log` on a CPU without AVX-512.
        envelope = np.log(1 + spectra.envelope) - np.float32(_NOISE_LEVEL)
        spectrum = np.log(1 + spectra.over_floor) - np.float32(0.6)
        envelope[:, -1] = spectrum[:, -1] = 0  # what is read beyond the end
        return cls(envelope, spectrum)


class Shaft(NamedTuple):
    stated_hz: Samples
    ratio: Samples  # found over stated
    envelope: Samples  # (n, 16) levels of its harmonics
    spectrum: Samples


def decibels(level: Samples) -> Samples:
    """An envelope level as dB above the floor."""
    return 10 * np.log10(np.maximum(np.expm1(level + _NOISE_LEVEL), 1e-3))


def read(levels: Samples, hz: Floats, step_hz: float = STEP_HZ) -> Samples:
    """Each row's levels at that row's frequencies, which may have any shape and are not negative."""
    count, points = levels.shape
    at = np.minimum(hz * (1 / step_hz) + 0.5, points - 1).astype(np.intp)
    if count > 1:
        at += np.arange(0, count * points, points).reshape(-1, *[1] * (hz.ndim - 1))
    return levels.take(at)


def find_shaft(levels: Levels, stated_hz: Samples) -> Shaft:
    """Levels are capped, so that many harmonics outvote a few strong lines that are not the shaft's."""
    hz = stated_hz[:, None, None] * _SHAFT_COMB
    envelope, spectrum = read(levels.envelope, hz), read(levels.spectrum, hz, BIN_HZ)
    votes = (envelope.clip(0, 2) + (spectrum - 0.5).clip(0, 2.5)).sum(axis=2)
    best = (votes - 20 * _ERRORS).argmax(axis=1)
    rows = np.arange(len(best))
    return Shaft(stated_hz, _RATIOS[best], envelope[rows, best], spectrum[rows, best])


def _unexplained(envelope: Samples, shaft_hz: Samples) -> Samples:
    """The envelope spectrum with each shaft harmonic lowered by what its neighbours lead one to expect."""
    teeth = np.maximum(read(envelope, shaft_hz[:, None] * _TEETH), 0)
    teeth[:, 0] = teeth[:, 2]
    expected = np.zeros(teeth.shape, np.float32)
    expected[:, 1:-1] = np.minimum(teeth[:, 1:-1], (teeth[:, :-2] + teeth[:, 2:]) / 2)
    order = _POINTS_HZ / shaft_hz[:, None]
    on_tooth = (2 - abs(order - np.rint(order)) * (shaft_hz[:, None] / BIN_HZ)).clip(0, 1)
    return np.minimum(envelope, np.maximum(envelope - on_tooth * read(expected, order, 1), 0))


def find_faults(levels: Levels, shaft: Shaft, orders: Samples) -> Samples:
    """(n, FAULTS, CLUES): for each fault, its best comb within the search, described the same way."""
    envelope, shaft_hz = levels.envelope, (shaft.stated_hz * shaft.ratio)[:, None]
    count, stated_hz = len(envelope), shaft.stated_hz[:, None] * orders[:, :3]
    votes = (
        read(_unexplained(envelope, shaft_hz[:, 0]), stated_hz[..., None, None] * _COMB) @ _HARMONIC_WEIGHTS
    )
    ratio = _RATIOS[(votes - 10 * _ERRORS).argmax(axis=2)]
    line_hz = stated_hz * ratio
    # The load on a race's spall varies at shaft speed, and that on a ball's at cage speed.
    modulator_hz = shaft.stated_hz[:, None] * ratio
    modulator_hz[:, 2] *= orders[:, 3]
    hz = line_hz[..., None] * _OF_LINE + modulator_hz[..., None] * _OF_MODULATOR + _SLIP_HZ
    halves = read(envelope, abs(hz)) / 2
    harmonics, modulator, sidebands, between = (halves[..., part] for part in _PARTS)
    sidebands = sidebands.reshape(count, -1, 3, 4, 3).max(axis=2)  # [window, fault, side, harmonic]
    between = between.reshape(count, len(FAULTS), -1, 8) @ _EIGHTHS

    multiple = np.maximum(np.rint(line_hz / shaft_hz), 1)
    off_shaft_hz, slip = abs(line_hz - multiple * shaft_hz), ratio - shaft.ratio[:, None]
    others = _SHAFT_HARMONICS % multiple[..., None] != 0  # shaft harmonics that cannot be this fault's lines
    error = (ratio - 1) / SPEED_UNIT
    doubts = [
        error,
        sidebands[:, :, 2:].sum(axis=(2, 3)) / 6,
        between[..., 0],
        2 * between.max(axis=2),
        np.vecdot(others, shaft.envelope[:, None]) / 16,
        np.vecdot(others, shaft.spectrum[:, None]) / 16,
        np.exp(-(off_shaft_hz**2)),
        np.exp(off_shaft_hz / -3),
        np.exp(((line_hz[..., None] - _MAINS_HZ) ** 2).min(axis=2) / -0.36),
        np.minimum(abs(slip) * 20, 1),
        slip.clip(-0.03, 0.03) * 15,
        abs(error),
        (envelope[:, 6:].max(axis=1, keepdims=True) / 2 - 1).repeat(len(FAULTS), axis=1),
        np.log(line_hz / 100) / 2,
    ]
    plain = harmonics[..., :3], (sidebands[:, :, 0] + sidebands[:, :, 1]) / 2, modulator
    return np.concatenate([*plain, np.array(doubts).transpose(1, 2, 0), harmonics[..., 3:]], axis=2)
