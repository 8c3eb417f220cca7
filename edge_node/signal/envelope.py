"""The spectrum and the envelope spectrum of a window, each measured against its own noise floor."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from edge_node.machinery import Samples

RATE_HZ = 12_000.0
WINDOW = 8192
BIN_HZ = RATE_HZ / WINDOW
BINS = 3392  # those below 5 kHz: above it, recorders' filters differ more than machines do
STEP_HZ = BIN_HZ / 2  # envelopes are padded twofold, so that no line falls between two points
POINTS = 2048  # of an envelope spectrum: 1.5 kHz

_WIDTH = 1024  # bins in a demodulated band: 1.5 kHz
_BANDS = [slice(start, start + _WIDTH) for start in (128, 896, 1664, BINS - _WIDTH)]
_BLOCK = 64
_TAPER = np.minimum(1, 20 * np.hanning(WINDOW)).astype(np.float32)
_ENVELOPE_TAPER = np.minimum(1, 8 * np.hanning(2 * _WIDTH)).astype(np.float32)  # nearly flat: sharp lines
_ENVELOPE_MEAN = _ENVELOPE_TAPER / _ENVELOPE_TAPER.sum()
_BLOCK_MEAN = np.full(_BLOCK, 1 / _BLOCK, np.float32)
# A block's points from its mean and its two neighbours', by straight lines between their centres.
_RAMPS = np.maximum(0, 1 - abs(np.arange(_BLOCK) / _BLOCK - [[-0.5], [0.5], [1.5]])).astype(np.float32)


class Spectra(NamedTuple):
    """One row a window. None of them depends on the sensor's gain or offset."""

    power: Samples  # (n, BINS), BIN_HZ apart
    over_floor: Samples  # the same, over its floor
    envelope: Samples  # (n, POINTS), STEP_HZ apart: power over the floor, in the band where that is highest
    kurtosis: Samples  # (n,)


def spectra(windows: Samples) -> Spectra:
    centred = windows - windows.sum(axis=1, keepdims=True) / WINDOW
    centred /= abs(centred).max(axis=1, keepdims=True) + np.float32(1e-30)
    squares = centred * centred
    kurtosis = WINDOW * (np.vecdot(squares, squares) + 1e-24) / (np.vecdot(centred, centred) ** 2 + 1e-24)
    spectrum = fft.rfft(centred * _TAPER)[:, :BINS]
    power = np.abs(spectrum) ** 2
    power += power.sum(axis=1, keepdims=True) * (1e-8 / BINS) + 1e-20  # an empty band's level
    floor = _floor(power)
    # Whitening lets a weak resonance count as much as a loud one, and holds tones down to the floor,
    # where their beats no longer swamp the envelope.
    white = spectrum * (1 / np.sqrt(power + 2 * floor))
    bands = np.zeros((len(windows), len(_BANDS), 2 * _WIDTH), np.complex64)
    for number, band in enumerate(_BANDS):
        bands[:, number, :_WIDTH] = white[:, band]
    envelopes = np.abs(fft.ifft(bands, overwrite_x=True))
    envelopes -= (envelopes @ _ENVELOPE_MEAN)[..., None]
    lines = fft.rfft(envelopes * _ENVELOPE_TAPER, 2 * POINTS)[..., :POINTS]
    lines = np.abs(np.concatenate([lines, lines.sum(axis=1, keepdims=True)], axis=1)) ** 2 + 1e-20
    lines[..., :2] = lines[..., 2:3]  # 0 Hz now holds only rounding, and would sink the floor
    return Spectra(power, power / floor, (lines / _floor(lines)).max(axis=1), kurtosis)


def _floor(power: Samples) -> Samples:
    """The mean of the noise under the lines, from geometric means, which a few lines hardly move."""
    blocks = np.log(power).reshape(-1, power.shape[-1] // _BLOCK, _BLOCK) @ _BLOCK_MEAN
    threes = (blocks + np.euler_gamma).take(_neighbours(blocks.shape[1]), axis=1)  # E[log p] = log E[p] − γ
    return np.exp(threes.reshape(-1, 3) @ _RAMPS).reshape(power.shape)


@cache
def _neighbours(blocks: int) -> np.ndarray:
    return (np.arange(blocks)[:, None] + (-1, 0, 1)).clip(0, blocks - 1)
