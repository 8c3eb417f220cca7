"""Signs that a window says nothing of a running machine, whatever a model makes of it."""

import math
from functools import cache

import numpy as np
import scipy.fft

from edge_node.machinery import STOPPED_BELOW_G, Samples
from edge_node.signal.indicators import Indicators

STOPPED_HZ = 0.5
QUIET_G = 0.05  # a MEMS sensor's own noise, or a neighbour, can give this much on a standing machine
_STOPPED_MM_S = 0.5
_FASTEST_MOTOR_HZ = 60.0
_BANDS = 8


def is_still(raw: Samples, rate_hz: float, levels: Indicators, below_g: float = STOPPED_BELOW_G) -> bool:
    """Too faint for a running machine, or quiet and no more than the sensor's own noise."""
    quiet = levels.acceleration_g < min(QUIET_G, 5 * below_g)
    return is_under(levels, below_g) or (quiet and levels.kurtosis < 4 and is_hiss(raw, rate_hz))


def is_under(levels: Indicators, level_g: float) -> bool:
    return levels.acceleration_g < level_g and not levels.velocity_mm_s > _STOPPED_MM_S


def is_hiss(raw: Samples, rate_hz: float) -> bool:
    """Electrical noise is flat until the sensor's filter cuts it. A machine adds tones or resonances."""
    size = 2 ** int(math.log2(len(raw)))
    spectrum = scipy.fft.rfft((raw[:size] - raw[:size].mean()) * _taper(size))
    power = np.abs(spectrum[max(2, int(min(5 / rate_hz, 0.1) * size)) :]) ** 2
    # A bin of noise is exponential: its median is ln 2 of its mean, and the largest of n is about ln n.
    floor, width = np.median(power[: len(power) // 2]) / math.log(2), len(power) // _BANDS
    bands = power[: _BANDS * width].reshape(_BANDS, width).mean(axis=1)
    tone = power.max() > floor * (math.log(len(power)) + 10)
    return not tone and bands.max() < floor * (1.5 + 8 / math.sqrt(width))


@cache
def _taper(size: int) -> Samples:
    return np.hanning(size).astype(np.float32)


def blindness(rate_hz: float, shaft_hz: float | None) -> str | None:
    """Why a sensor's quiet proves nothing, if it is too slow to see even 1×."""
    if rate_hz > 2.2 * (shaft_hz or _FASTEST_MOTOR_HZ):
        return None
    shaft = f"a shaft at {shaft_hz:.3g} Hz" if shaft_hz else "every motor's shaft, and the speed is not known"
    return f"{rate_hz:g} Hz is too slow to see {shaft}"


def is_clipped(raw: Samples) -> bool:
    """At any scale: samples pile up at an extreme, as those of a coarse converter or a pure tone do not."""
    for extreme, inward in ((raw.max(), np.max), (raw.min(), np.min)):
        count = np.count_nonzero(at := raw == extreme)
        if 5 <= count < len(raw) and count > 3 * np.count_nonzero(raw == inward(raw[~at])):
            return True
    return False


def drifts(raw: Samples, rate_hz: float) -> bool:
    """At any scale: most of the power is in the means of tenths of a second, so under about 4 Hz."""
    length = max(8, round(rate_hz / 10))
    if (parts := len(raw) // length) < 3:
        return False
    centred = raw[: parts * length] - raw[0]
    means = centred.reshape(parts, length) @ np.full(length, 1 / length, np.float32)
    slow, mean = float(means @ means) / parts, float(means.sum()) / parts
    return 2 * (slow - mean * mean) > float(centred @ centred) / len(centred) - mean * mean
