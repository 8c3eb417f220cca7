"""Spectra as an analyst reads them: Hann-windowed, with a tone's line at its RMS value."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from edge_node.machinery import Recording
from edge_node.signal.indicators import MM_S2_PER_G, VELOCITY_BAND_HZ
from protocol.errors import InputError

Band = tuple[float, float]


class Curve(NamedTuple):
    """Evenly spaced from zero, in seconds or in Hz."""

    step: float
    values: np.ndarray

    def until(self, end: float) -> "Curve":
        return Curve(self.step, self.values[: int(end / self.step) + 1])


def spectrum(samples: np.ndarray, rate_hz: float) -> Curve:
    taper = np.hanning(len(samples) + 1)[:-1]
    # Padded twofold, so that a tone between two bins loses 4 % at most.
    size = fft.next_fast_len(2 * len(samples), real=True)
    lines = fft.rfft((samples - np.average(samples, weights=taper)) * taper, size)
    lines[0] = np.nan  # the mean is gone, and a zero would stretch a log scale
    return Curve(rate_hz / size, np.abs(lines) * np.sqrt(2) / taper.sum())


def velocity_spectrum(acceleration: Curve) -> Curve:
    """v = a / ω. Under 5 Hz that would only magnify the sensor's noise."""
    step_hz, values = acceleration.until(VELOCITY_BAND_HZ[1])
    hz = step_hz * np.arange(len(values))
    return Curve(step_hz, np.where(hz < 5, np.nan, values * MM_S2_PER_G / (2 * np.pi * np.maximum(hz, 5))))


def _envelope(lines: np.ndarray, rate_hz: float, band_hz: Band) -> np.ndarray:
    """The magnitude of a band's analytic signal, from the whole two-sided spectrum."""
    hz = fft.fftfreq(len(lines), 1 / rate_hz)
    return np.abs(fft.ifft(2 * lines * ((band_hz[0] <= hz) & (hz <= band_hz[1]))))


def envelope_spectrum(recording: Recording, band_hz: Band) -> Curve:
    lines = fft.fft(recording.samples.astype(float))
    curve = spectrum(_envelope(lines, recording.rate_hz, band_hz), recording.rate_hz)
    return curve.until(band_hz[1] - band_hz[0])


def impulsive_band(recording: Recording) -> Band:
    """Of a few half-overlapping bands, the one whose envelope has the highest kurtosis."""
    top_hz = recording.rate_hz / 2
    widths = [top_hz / parts for parts in (2, 4, 8) if parts == 2 or top_hz / parts >= 1400]
    bands = [
        (float(low), float(low + width))
        for width in widths
        for low in np.arange(1, round(2 * top_hz / width) - 1) * width / 2
    ]
    lines = fft.fft(recording.samples[: 1 << 16].astype(float))

    def kurtosis(band_hz: Band) -> float:
        # The transform joins the two ends, and that step would pass for an impact.
        edge = len(lines) // 20
        power = _envelope(lines, recording.rate_hz, band_hz)[edge : len(lines) - edge] ** 2 + 1e-30
        return float(np.mean(power**2) / np.mean(power) ** 2)

    return max(bands, key=kurtosis)


def check_band(band_hz: Band, rate_hz: float) -> Band:
    if not 0 < band_hz[0] < band_hz[1] <= rate_hz / 2 + 1:
        raise InputError(f"the band must rise from above 0 to at most {rate_hz / 2:g} Hz")
    return band_hz
