"""The default model's features: band powers, and the envelope spectrum at a bearing's lines."""

import numpy as np
from scipy import fft

from edge_node.machinery import Samples
from edge_node.signal.envelope import HARMONICS, RATE_HZ, WINDOW, envelope_spectra, fault_lines
from edge_node.signal.features import FeatureSet, Floats

BANDS = 64
_TOP = 3392  # bins below 5 kHz: above it, recorders' filters differ more than machines do
_TAPER = np.minimum(1, 20 * np.hanning(WINDOW)).astype(np.float32)


def _compute(windows: Samples, shaft_hz: Floats, orders: Floats) -> Floats:
    spectrum = fft.rfft((windows - windows.mean(axis=1, keepdims=True)) * _TAPER)[:, :_TOP]
    power = np.abs(spectrum) ** 2 + 1e-20
    bands = np.log(power.reshape(-1, BANDS, _TOP // BANDS).mean(axis=-1))
    known = (shaft_hz > 0) & np.isfinite(orders[:, 0])
    _, levels = fault_lines(envelope_spectra(spectrum, power), np.nan_to_num(shaft_hz), np.nan_to_num(orders))
    lines = (levels - 1.5).reshape(len(windows), -1) * known[:, None]
    return np.column_stack([(bands - bands.mean(axis=1, keepdims=True)) / 2, lines, known])


SPECTRAL = FeatureSet("spectral-1", RATE_HZ, WINDOW, (BANDS + 4 * HARMONICS + 1,), 3000.0, _compute)
FEATURE_SETS = (SPECTRAL,)
