"""Vibration from physics: impacts that ring a structure, gear mesh, and the tones of a running machine.

Everything is at `RATE_HZ`, and `count` is a number of samples.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft

from edge_node.machinery import FaultOrders, Samples
from edge_node.signal.envelope import RATE_HZ
from edge_node.signal.features import Floats


def unit(samples: Floats) -> Samples:
    """Scaled to an RMS of 1."""
    return (samples / np.sqrt(samples @ samples / len(samples) + 1e-30)).astype(np.float32, copy=False)


def ring(force: Samples, modes_hz: Floats, damping: Floats, gains: Floats) -> Samples:
    """A structure's acceleration under a force: H = Σ g·2ζr / (1 − r² + 2jζr), with r = f / mode."""
    ratio = fft.rfftfreq(len(force), 1 / RATE_HZ).astype(np.float32)[1:] / np.float32(modes_hz)[:, None]
    detuning = (ratio - 1 / ratio) / np.float32(2 * damping)[:, None]
    share = 1 / (1 + detuning**2)
    spectrum = fft.rfft(force)
    spectrum[0] = 0
    spectrum[1:] *= np.float32(gains) @ share - 1j * (np.float32(gains) @ (share * detuning))
    return unit(fft.irfft(spectrum, len(force)))


def strikes(count: int, rate_hz: float, jitter: float, rng: Generator) -> Floats:
    """Times in seconds. Each interval errs by `jitter` of itself, and the errors add up, as slip does."""
    intervals = 1 + jitter * rng.standard_normal(int(count / RATE_HZ * rate_hz * 1.1) + 3)
    return (np.cumsum(intervals) - 1 - rng.random()) / rate_hz


def impulses(count: int, seconds: Floats, heights: Floats) -> Samples:
    at = np.rint(seconds * RATE_HZ).astype(np.intp)
    inside = (at >= 0) & (at < count)
    force = np.zeros(count, np.float32)
    force[at[inside]] = heights[inside]
    return force


def load_zone(seconds: Floats, passes_hz: float, sharpness: float, rng: Generator) -> Floats:
    """The load, from 0 to 1, on a spot that is carried through the loaded side of the bearing."""
    return np.exp(sharpness * (np.cos(2 * np.pi * (passes_hz * seconds + rng.random())) - 1))


def bearing_force(
    count: int,
    fault: str,
    shaft_hz: float,
    orders: FaultOrders,
    rng: Generator,
    *,
    jitter: float,
    zone: float,
) -> Samples:
    """The impacts of one spall. `zone` is the sharpness of the load zone, 0 for an even load."""
    seconds = strikes(count, getattr(orders, fault) * shaft_hz, jitter, rng)
    # An inner-race spall turns with the shaft and a ball's with the cage. An outer-race spall stands still,
    # and only unbalance varies its load.
    heights = load_zone(seconds, shaft_hz * (orders.cage if fault == "ball" else 1), zone, rng)
    heights *= rng.lognormal(0, rng.uniform(0.1, 0.6), len(seconds))
    if fault == "ball":
        heights[rng.integers(2) :: 2] *= rng.uniform(0.3, 1)  # it strikes the two races in turn
        heights *= load_zone(
            seconds, rng.uniform(0.5, 4), rng.uniform(0, 1.5), rng
        )  # and spins off the track
    return impulses(count, seconds, heights)


def tones(count: int, frequencies_hz: Floats, heights: Floats, rng: Generator) -> Samples:
    """A sum of sines in random phase. Those above half the rate are left out."""
    turns = np.outer(frequencies_hz / RATE_HZ, np.arange(count)) + rng.random((len(heights), 1))
    phases = (turns - np.floor(turns)).astype(np.float32) * np.float32(2 * np.pi)
    return np.float32(heights * (frequencies_hz < RATE_HZ / 2)) @ np.sin(phases)


def gear_mesh(
    count: int, shaft_hz: float, teeth: int, heights: Floats, depth: float, rng: Generator
) -> Samples:
    """Harmonics of the mesh. Eccentricity modulates them once a turn by `depth`, which makes sidebands."""
    mesh = tones(count, teeth * shaft_hz * np.arange(1, len(heights) + 1), heights, rng)
    return mesh * (1 + tones(count, np.array([shaft_hz]), np.array([depth]), rng))
