"""Vibration from physics: impacts that ring a structure, gear mesh, and the tones of a running machine.

Everything is at `RATE_HZ`, and `count` is a number of samples.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from edge_node.machinery import FaultOrders, Samples
from edge_node.signal.envelope import RATE_HZ
from edge_node.signal.features import Floats


def unit(samples: Floats) -> Samples:
    """Scaled to an RMS of 1."""
    return (samples / float(samples @ samples / len(samples) + 1e-30) ** 0.5).astype(np.float32, copy=False)


def response(count: int, modes_hz: Floats, widths_hz: Floats, gains: Floats) -> NDArray[np.complex64]:
    """A structure's frequency response as a sum of modes: H = Σ g / (1 + j·(f − mode) / half-width)."""
    hz = np.arange(count // 2 + 1, dtype=np.float32) * (RATE_HZ / count)
    modes_hz, widths_hz, gains = np.array([modes_hz, widths_hz, gains], np.float32)
    detuning = (hz - modes_hz[:, None]) * (2 / widths_hz[:, None])
    share = 1 / (1 + detuning**2)
    return gains @ share - 1j * (gains @ (share * detuning))


def ring(force: Samples, modes_hz: Floats, damping: Floats, gains: Floats) -> Samples:
    """The structure's acceleration under a force, at an RMS of 1."""
    path = response(len(force), modes_hz, 2 * damping * modes_hz, gains)
    return unit(fft.irfft(fft.rfft(force) * path, len(force)))


def strikes(count: int, rate_hz: float, jitter: float, rng: Generator) -> Floats:
    """Times in seconds. Each interval errs by `jitter` of itself, and the errors add up, as slip does."""
    intervals = 1 + jitter * rng.standard_normal(int(count / RATE_HZ * rate_hz * 1.1) + 3)
    return (np.cumsum(intervals) - 1 - rng.random()) / rate_hz


def impulses(count: int, seconds: Floats, heights: Floats) -> Samples:
    """A force of sharp impacts."""
    at = np.rint(seconds * RATE_HZ).astype(np.intp)
    inside = (at >= 0) & (at < count)
    return np.bincount(at[inside], heights[inside], count).astype(np.float32)


def load_zone(seconds: Floats, passes_hz: float, sharpness: float, rng: Generator) -> Floats:
    """The load, from 0 to 1, on a spot that is carried through the loaded side of the bearing."""
    return np.exp(sharpness * (np.cos(2 * np.pi * (passes_hz * seconds + rng.random())) - 1))


def spall(
    count: int,
    fault: str,
    shaft_hz: float,
    orders: FaultOrders,
    rng: Generator,
    *,
    jitter: float,
    zone: float,
) -> tuple[Floats, Floats]:
    """The times and heights of its impacts. `zone` is the sharpness of the load zone, 0 for an even load."""
    seconds = strikes(count, getattr(orders, fault) * shaft_hz, jitter, rng)
    # An inner-race spall turns with the shaft and a ball's with the cage. An outer-race spall stands still,
    # and only unbalance varies its load.
    heights = load_zone(seconds, shaft_hz * (orders.cage if fault == "ball" else 1), zone, rng)
    if fault == "ball":
        heights[rng.integers(2) :: 2] *= rng.uniform(0.3, 1)  # it strikes the two races in turn,
        heights *= load_zone(seconds, rng.uniform(0.5, 4), rng.uniform(0, 1.5), rng)  # and spins off track
    return seconds, heights * rng.lognormal(0, rng.uniform(0.1, 0.7), len(seconds))


def tones(count: int, frequencies_hz: Floats, heights: Floats, rng: Generator) -> Samples:
    """A sum of sines in random phase. Those above half the rate are left out."""
    # sin(a + b) = sin a·cos b + cos a·sin b, for every 128th sample a and the offsets b: two matrix products.
    turns = frequencies_hz / RATE_HZ
    coarse = np.outer(np.arange(0, count, 128), turns) + rng.random(len(turns))
    a, b = ((2 * np.pi * (t - np.floor(t))).astype(np.float32) for t in (coarse, np.outer(turns, range(128))))
    heights = (heights * (turns < 0.5)).astype(np.float32)
    return ((heights * np.sin(a)) @ np.cos(b) + (heights * np.cos(a)) @ np.sin(b)).ravel()[:count]


def gear_mesh(
    count: int, shaft_hz: float, teeth: int, heights: Floats, depth: float, rng: Generator
) -> Samples:
    """Harmonics of the mesh. Eccentricity modulates them once a turn by `depth`, which makes sidebands."""
    mesh = tones(count, teeth * shaft_hz * np.arange(1, len(heights) + 1), heights, rng)
    return mesh * (1 + tones(count, np.array([shaft_hz]), np.array([depth]), rng))
