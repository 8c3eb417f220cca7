"""The levels that analysts trend, which need no labels, and the signs of a broken sensor."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from edge_node.machinery import Samples

MM_S2_PER_G = 9806.65
VELOCITY_BAND_HZ = (10.0, 1000.0)
_HIGH_BAND_HZ = 2000.0
_DRIFT_HZ = 5.0


class Indicators(NamedTuple):
    """RMS values, but for the peak and the two ratios. NaN where a fact is missing or the sensor too slow."""

    velocity_mm_s: float
    acceleration_g: float
    high_band_g: float
    peak_g: float
    crest_factor: float
    kurtosis: float
    order_1_mm_s: float
    order_2_mm_s: float
    gear_mesh_g: float


class Measurement(NamedTuple):
    indicators: Indicators
    defect: str | None
    """Why the sensor is not to be believed."""
    clipped: bool


def measure(
    raw: Samples, rate_hz: float, shaft_hz: Sequence[float | None], gear_teeth: Sequence[int | None]
) -> list[Measurement]:
    """For each row of (n, samples) in g."""
    count = raw.shape[1]
    size = _fast_size(count)
    step_hz = rate_hz / size
    taper, to_velocity = _weights(size, rate_hz)
    with np.errstate(all="ignore"):
        mean = np.add.reduce(raw, axis=1) / count
        centred = raw - mean[:, None]
        squares = centred * centred
        moments = np.vecdot(centred, centred), np.vecdot(squares, squares)
        columns = np.array([mean, np.minimum.reduce(raw, axis=1), np.maximum.reduce(raw, axis=1), *moments])
        tapered = centred[:, :size]
        tapered *= taper
        spectra = scipy.fft.rfft(tapered, overwrite_x=True)
        velocities = spectra[:, : len(to_velocity)] * to_velocity

        def band(spectrum: np.ndarray, from_hz: float, to_hz: float) -> float:
            part = spectrum[max(1, math.ceil(from_hz / step_hz - 1e-6)) : int(to_hz / step_hz + 1e-6) + 1]
            return math.sqrt(np.vdot(part, part).real) if len(part) else math.nan

        def tone(spectrum: np.ndarray, hz: float) -> float:
            # The taper spreads a tone over two bins each way, and a nameplate speed is a few percent off.
            width = max(2 * step_hz, 0.03 * hz)
            resolved = 4 * step_hz <= hz < (len(spectrum) - 1) * step_hz
            return band(spectrum, hz - width, hz + width) if resolved else math.nan

        results = []
        for row, (bias, least, most, second, fourth) in enumerate(columns.T.tolist()):
            rms, peak = math.sqrt(second / count), max(most - bias, bias - least)
            crest, kurtosis = (peak / rms, count * fourth / second**2) if second else (math.nan, math.nan)
            shaft, velocity = shaft_hz[row] or 0.0, band(velocities[row], *VELOCITY_BAND_HZ)
            indicators = Indicators(
                velocity,
                rms,
                band(spectra[row], _HIGH_BAND_HZ, rate_hz),
                peak,
                crest,
                kurtosis,
                tone(velocities[row], shaft),
                tone(velocities[row], 2 * shaft),
                tone(spectra[row], shaft * (gear_teeth[row] or 0)),
            )
            defect = None
            if least == most:
                defect = "the signal is flat"
            elif not math.isfinite(rms + kurtosis):
                defect = "the samples are out of range"
            elif band(velocities[row], 0, _DRIFT_HZ) > max(50.0, 10 * velocity):
                defect = "the bias drifts"
            # No accelerometer's range is under 2 g, and noise does not reach one extreme value five times.
            limit = most if most > -least else least
            clipped = abs(limit) > 1.9 and np.count_nonzero(raw[row] == np.float32(limit)) >= 5
            results.append(Measurement(indicators, defect, bool(clipped)))
    return results


@lru_cache(maxsize=256)
def _fast_size(count: int) -> int:
    return int(scipy.fft.prev_fast_len(count, real=True))


@lru_cache(maxsize=16)
def _weights(size: int, rate_hz: float) -> tuple[Samples, Samples]:
    """A Hann taper, scaled so that the bins' squares add up to the mean square; and 1/ω, for velocity."""
    taper = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    taper *= math.sqrt(2 / (size * (taper @ taper)))
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    hz = hz[1 : np.searchsorted(hz, 1.1 * VELOCITY_BAND_HZ[1])]
    return taper.astype(np.float32), np.append(0, MM_S2_PER_G / (2 * np.pi * hz)).astype(np.float32)
