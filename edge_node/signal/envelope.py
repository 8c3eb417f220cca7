"""Envelope spectra, and the search in them for a bearing's lines."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from edge_node.signal.features import Floats

RATE_HZ = 12_000.0
WINDOW = 8192
BIN_HZ = RATE_HZ / WINDOW
STEP_HZ = BIN_HZ / 2  # envelope spectra are padded twofold, so that no line falls between two points
POINTS = 2048
HARMONICS = 5
SPEEDS = np.linspace(0.935, 1.065, 53, dtype=np.float32)  # true over stated: 5 % error, and slip
_SHAFT_HARMONICS = 12
_WIDTH = 1024  # bins in a demodulated band: 1.5 kHz
_BAND_STARTS = (256, 1024, 1728, 2368)
_BLOCK = 64
_HANN = np.hanning(_WIDTH * 2).astype(np.float32) ** 0.5


def _floor(power: Floats) -> Floats:
    """The level of the noise under the lines: a geometric mean over blocks, joined by straight lines."""
    blocks = np.log(power).reshape(*power.shape[:-1], -1, _BLOCK).mean(axis=-1)
    return np.repeat(np.exp(blocks + 0.577), _BLOCK, axis=-1)


def envelope_spectra(spectrum: NDArray[np.complexfloating], power: Floats) -> Floats:
    """(n, bands, POINTS) of log(1 + power over the floor), from windows' spectra."""
    white = spectrum / np.sqrt(power + 2 * _floor(power))
    bands = np.stack([white[:, start : start + _WIDTH] for start in _BAND_STARTS], axis=1)
    envelopes = np.abs(fft.ifft(bands, 2 * _WIDTH))
    envelopes = np.concatenate([envelopes, envelopes.sum(axis=1, keepdims=True)], axis=1)
    envelopes -= (envelopes @ (_HANN / _HANN.sum()))[..., None]
    lines = np.abs(fft.rfft(envelopes * _HANN, 4 * _WIDTH)[..., :POINTS]) ** 2 + 1e-20
    return np.log1p(lines / _floor(lines))


def fault_lines(spectra: Floats, shaft_hz: Floats, orders: Floats) -> tuple[Floats, Floats]:
    """For inner race, outer race, ball and shaft: (n, 4) speed ratios and (n, 4, HARMONICS) levels."""
    count = len(spectra)
    line_hz = shaft_hz[:, None] * np.column_stack([orders[:, :3], np.ones(count)])
    harmonics = np.arange(1, HARMONICS + 1)
    at = (line_hz[:, :, None, None] * SPEEDS[:, None] * harmonics / STEP_HZ + 0.5).astype(np.intp)
    levels = spectra.max(axis=1)[np.arange(count)[:, None, None, None], np.minimum(at, POINTS - 1)]
    best = levels.sum(axis=-1).argmax(axis=-1)
    return SPEEDS[best], np.take_along_axis(levels, best[..., None, None], axis=2)[:, :, 0]
