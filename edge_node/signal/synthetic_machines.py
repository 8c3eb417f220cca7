"""Random machines, one window each. They teach what a bearing fault is, and what only looks like one."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import fft

from edge_node.machinery import HEALTHY, STANDARD_CLASSES, Bearing, FaultOrders, Recording, Samples
from edge_node.signal.envelope import RATE_HZ, WINDOW
from edge_node.signal.features import Floats
from edge_node.signal.synthetic import impulses, load_zone, response, spall, strikes, tones, unit

_HZ = fft.rfftfreq(WINDOW, 1 / RATE_HZ).astype(np.float32)
_SECONDS = WINDOW / RATE_HZ
_HARMLESS = {
    "knock": 0.27,
    "blades": 0.13,
    "hum": 0.09,
    "rectifier": 0.06,
    "drive": 0.1,
    "teeth": 0.2,
    "chance": 0.15,
}


def random_machine(label: str, rng: Generator) -> Recording:
    """In the state `label`, one of the standard classes. Its stated speed is up to 5 % off."""
    ratio = rng.uniform(0.08, 0.3)
    bearing = Bearing(max(6, round(rng.uniform(0.42, 0.75) * np.pi / ratio)), ratio, 1.0)
    shaft_hz = _log_uniform(rng, 5, 62) if rng.random() < 0.5 else rng.uniform(9, 52)
    mains_hz = (50, 60)[rng.integers(2)] * rng.normal(1, 0.001)
    orders = _slipping(bearing, rng)

    # Each source is a force, with its level in dB over the background at the resonance that it rings.
    kinds = rng.choice(
        list(_HARMLESS), rng.choice(4, p=[0.2, 0.4, 0.3, 0.1]), p=list(_HARMLESS.values())
    ).tolist()
    if rng.random() < 0.08:  # at common motor speeds, twice the mains frequency lies close to a fault's line
        shaft_hz = 2 * mains_hz / orders[rng.integers(3)] * rng.uniform(0.93, 1.07)
        kinds[:1] = ["hum"]
    sources = [(_harmless(kind, shaft_hz, mains_hz, rng), rng.uniform(-8, 18)) for kind in kinds]
    if rng.random() < 0.08:  # a pump or fan, whose count of vanes is close to a fault's order
        vanes = round(min(orders[:3], key=lambda order: abs(round(order) / order - 1) * rng.uniform(0.2, 1)))
        sources[:1] = [(_flow(vanes * shaft_hz, rng), rng.uniform(-3, 18))]
    if label != HEALTHY:
        least_db = max([-3, *(db - 6 for _, db in sources)])
        sources.append((_fault(label, shaft_hz, orders, rng), least_db + 22 * rng.random() ** 1.5))
    if rng.random() < 0.3:  # no bearing is perfect
        trace = STANDARD_CLASSES[1 + rng.choice(3, p=[0.25, 0.6, 0.15])]
        sources.append((_fault(trace, shaft_hz, orders, rng), rng.uniform(-16, -7)))
    spectrum = rng.standard_normal(2 * len(_HZ), np.float32).view(np.complex64) * (WINDOW / 2) ** 0.5
    for force, db in sources:
        gains = rng.uniform(0.3, 1, rng.integers(1, 4))
        modes_hz, widths_hz = rng.uniform(500, 5500, len(gains)), _log_uniform(rng, 200, 2500, len(gains))
        path = response(WINDOW, modes_hz, widths_hz, gains / gains.max() * 10 ** (db / 20))
        spectrum += fft.rfft(unit(force)) * path

    colour = _colour(rng)
    hz, tones_db = _tones(shaft_hz, mains_hz, rng)
    heights = 10 ** (tones_db / 20) * np.interp(hz, _HZ, colour) * 2 / WINDOW**0.5
    samples = _sensor(fft.irfft(spectrum * colour) + tones(WINDOW, hz, heights, rng), rng)
    error = rng.normal(0, 0.004) if rng.random() < 0.4 else rng.uniform(-0.052, 0.052)
    return Recording(unit(samples), RATE_HZ, shaft_hz * (1 + error), bearing, label)


def _log_uniform(rng: Generator, low: float, high: float, count: int | None = None) -> Any:
    return low * (high / low) ** rng.random(count)


def _force(seconds: Floats, heights: Floats, rate_hz: float, rng: Generator, rough: float = 0.4) -> Samples:
    """Sharp impacts or, with the chance `rough`, bursts of noise such as a worn or rubbing surface gives."""
    if rng.random() < rough:
        spread_s = min(_log_uniform(rng, 0.01, 0.2) / rate_hz, 0.01)
        grains = rng.standard_normal((2, 12, len(seconds)))
        seconds, heights = seconds + spread_s * grains[0], heights * grains[1]
    return impulses(WINDOW, seconds, heights)


def _slipping(bearing: Bearing, rng: Generator) -> FaultOrders:
    """A cage that lags lowers BPFO and raises BPFI. At times the stated geometry is itself a little wrong."""
    _, outer_race, ball, cage = bearing.orders
    keeps = 1 - rng.normal(0.002, 0.007 if rng.random() < 0.8 else 0.02)
    ball *= keeps + rng.normal(0, 0.003)
    return FaultOrders(bearing.balls - outer_race * keeps, outer_race * keeps, ball, cage * keeps)


def _fault(fault: str, shaft_hz: float, orders: FaultOrders, rng: Generator) -> Samples:
    rate_hz = getattr(orders, fault) * shaft_hz
    jitter = _log_uniform(rng, 0.001, 0.03 if fault == "ball" else 0.02)
    zone = _log_uniform(rng, *{"inner_race": (0.3, 6), "outer_race": (0.02, 0.8), "ball": (0.3, 4)}[fault])
    seconds, heights = spall(WINDOW, fault, shaft_hz, orders, rng, jitter=jitter, zone=zone)
    if fault == "outer_race" and rng.random() < 0.3:  # balls differ in size
        heights *= np.resize(rng.lognormal(0, 0.3, round(orders.outer_race / orders.cage)), len(heights))
    if rng.random() < 0.3:  # the speed drifts
        seconds *= 1 + rng.normal(0, 0.006) * (seconds / _SECONDS - 1)
    if rng.random() < 0.35:  # a long spall is struck on the way in and on the way out
        seconds = np.concatenate([seconds, seconds + rng.uniform(0.05, 0.5) / rate_hz])
        heights = np.concatenate([heights, heights * rng.uniform(0.3, 1)])
    return _force(seconds, heights, rate_hz, rng)


def _harmless(kind: str, shaft_hz: float, mains_hz: float, rng: Generator) -> Samples:
    """Impacts that a machine with sound bearings makes: a pattern of `heights` that repeats at `rate_hz`."""
    rate_hz, jitter, unevenness, rough = shaft_hz, _log_uniform(rng, 1e-4, 3e-3), rng.uniform(0.05, 0.6), 0.4
    count: int | np.integer
    match kind:
        case "knock":  # looseness, a rub or a coupling
            count, unevenness, rough = rng.integers(1, 5), 0.6, 0.6
        case "blades":
            count, rough = rng.integers(2, 13), 0.7
        case "hum" | "rectifier":
            count = 2 if kind == "hum" else rng.choice([1, 3, 6])
            rate_hz, jitter, unevenness = mains_hz, 0, rng.uniform(0, 0.2)
        case "drive":  # a belt, another shaft or the machine next door
            count = 1
            rate_hz = (
                shaft_hz * _log_uniform(rng, 0.15, 3) if rng.random() < 0.7 else _log_uniform(rng, 20, 600)
            )
        case "teeth":  # a gear on this shaft or on a slower one
            count, unevenness = rng.integers(13, 60), rng.uniform(0.2, 1.2)
            rate_hz *= 1 if rng.random() < 0.25 else rng.uniform(0.15, 0.7)
        case _:
            count = int(_log_uniform(rng, 1, 80))
            seconds = rng.uniform(0, _SECONDS, count)
            return _force(seconds, rng.lognormal(0, 0.8, count), 100, rng)
    offsets_s = (rng.random(count) if kind == "knock" else np.arange(count) / count) / rate_hz
    heights = rng.lognormal(0, unevenness, count)
    if kind == "teeth":
        heights *= load_zone(offsets_s, rate_hz, rng.uniform(0, 1.5), rng)
    seconds = strikes(WINDOW, rate_hz, jitter, rng)[:, None] + offsets_s
    heights = heights * rng.lognormal(0, rng.uniform(0.05, 0.5), seconds.shape)
    return _force(seconds.ravel(), heights.ravel(), rate_hz * count, rng, rough)


def _flow(passes_hz: float, rng: Generator) -> Samples:
    """Turbulence, which swells as each vane passes."""
    swell = load_zone(np.arange(WINDOW) / RATE_HZ, passes_hz, _log_uniform(rng, 0.2, 4), rng)
    return (swell * rng.standard_normal(WINDOW)).astype(np.float32)


def _colour(rng: Generator) -> Samples:
    """The gain of the path to the sensor: a random walk in dB, with peaks and dips."""
    knots = rng.integers(6, 40)
    db = np.cumsum(rng.normal(0, rng.uniform(5, 25) / knots**0.5, knots)) + rng.normal(
        0, rng.uniform(1, 6), knots
    )
    return np.interp(_HZ, np.linspace(0, RATE_HZ / 2, knots), 10 ** (db / 20)).astype(np.float32)


def _tones(shaft_hz: float, mains_hz: float, rng: Generator) -> tuple[Floats, Floats]:
    """Frequencies, and dB over the background: shaft, mains, and meshes or inverters with their sidebands."""
    harmonics, sides = np.arange(1, 13), np.arange(-3, 4)
    hz = [shaft_hz * harmonics, mains_hz * np.array([1, 2, 3, 6])]
    db = [rng.uniform(-10, 40) - harmonics * rng.uniform(0.5, 5) + rng.normal(0, 7, 12), rng.normal(5, 12, 4)]
    if rng.random() < 0.4:  # a quiet machine is mostly tones: high harmonics, and lines of no known cause
        hz += [shaft_hz * rng.integers(4, 100, 40), _log_uniform(rng, 50, 5000, 20)]
        db.append(rng.normal(rng.uniform(5, 20), 7, 60))
    for _ in range(rng.integers(4)):
        carrier_hz = shaft_hz * rng.integers(12, 100) if rng.random() < 0.6 else rng.uniform(400, 5000)
        supply_hz = 1.02 * shaft_hz * rng.integers(1, 4)  # an inverter's, for one to three pairs of poles
        spacings_hz = shaft_hz, shaft_hz, shaft_hz * _log_uniform(rng, 0.2, 3), 2 * mains_hz, 2 * supply_hz
        spacing_hz, sides_db = (
            spacings_hz[rng.integers(5)],
            rng.uniform(15, 45) - abs(sides) * rng.uniform(2, 12),
        )
        hz += [abs(k * carrier_hz + spacing_hz * sides) for k in (1, 2)]
        db += [sides_db + rng.normal(0, 5, len(sides)) for _ in (1, 2)]
    return np.concatenate(hz), np.concatenate(db)


def _sensor(samples: Samples, rng: Generator) -> Samples:
    """Some sensors clip, and some sample slowly."""
    if rng.random() < 0.08:
        limit = float(samples.std()) * rng.uniform(2, 5)
        samples = samples.clip(-limit, limit)
    if rng.random() < 0.15:
        samples = fft.irfft(fft.rfft(samples) * ((rng.uniform(1400, 5000) - _HZ) / 200).clip(1e-4, 1))
    return samples
