"""A small gear drive with named faults, so that the demo needs no data."""

from pathlib import Path

import numpy as np

from edge_node.ingest.manifest import Row, write_manifest
from edge_node.machinery import HEALTHY, STANDARD_CLASSES, Bearing, Recording
from edge_node.signal import synthetic
from edge_node.signal.envelope import RATE_HZ
from edge_node.signal.features import Floats
from protocol.errors import InputError

DEMO_CLASSES = (*STANDARD_CLASSES, "chipped_tooth", "eccentric_gear")
_BEARING = Bearing.parse("6205")
TEETH = 23
_SPEEDS_RPM = (1730, 1760, 1790)
_SECONDS = 20
_HOUSING_HZ = np.array([620.0, 1450.0, 2700.0, 3900.0])
# How strongly each fault's impacts reach each mode of the housing, and the sharpness of its load zone.
_PATHS = {
    "inner_race": ([0, 0.2, 1, 0.5], 1.0),
    "outer_race": ([0, 0.1, 0.4, 1], 0.1),
    "ball": ([0, 0.6, 0.6, 0.6], 0.8),
    "chipped_tooth": ([0.7, 1, 0.1, 0], 0.0),
}


def demo_stream(label: str, seconds: float, seed: int, rpm: float = 1770) -> Recording:
    """A fresh recording of the drive in the given state."""
    if label not in DEMO_CLASSES:
        raise InputError(f"the demo's machine has no state {label!r}; it has {', '.join(DEMO_CLASSES)}")
    rng = np.random.default_rng([seed, DEMO_CLASSES.index(label), round(rpm)])
    count, shaft_hz = round(seconds * RATE_HZ), rpm / 60
    noise = rng.standard_normal((2, count), np.float32)
    samples = synthetic.ring(noise[0], _HOUSING_HZ, np.full(4, 0.1), np.array([1, 0.6, 0.3, 0.2]))
    samples += 0.2 * noise[1] + synthetic.tones(
        count, shaft_hz * np.arange(1, 4), np.array([1, 0.4, 0.2]), rng
    )
    mesh, depth = ([3.0, 2.5, 2.0], 0.8) if label == "eccentric_gear" else ([1.2, 0.5, 0.2], 0.05)
    samples += synthetic.gear_mesh(count, shaft_hz, TEETH, np.array(mesh), depth, rng)
    if label not in (HEALTHY, "eccentric_gear"):
        gains, zone = _PATHS[label]
        heights: Floats
        if label == "chipped_tooth":
            strikes = synthetic.strikes(count, shaft_hz, 0, rng)
            heights = rng.lognormal(0, 0.1, len(strikes))
        else:
            strikes, heights = synthetic.spall(
                count, label, shaft_hz, _BEARING.orders, rng, jitter=0.005, zone=zone
            )
        force = synthetic.impulses(count, strikes, heights)
        samples += 1.2 * synthetic.ring(force, _HOUSING_HZ, np.full(4, 0.04), np.array(gains))
    return Recording(0.1 * samples, RATE_HZ, shaft_hz, _BEARING, label)


def write_demo_data(folder: Path, seed: int) -> Path:
    """Write each state at three speeds, and return the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    for label in DEMO_CLASSES:
        for rpm in _SPEEDS_RPM:
            path = folder.absolute() / f"{label}_{rpm}rpm.npy"
            np.save(path, demo_stream(label, _SECONDS, seed, rpm).samples)
            rows.append(
                Row(len(rows), path, label, rate_hz=RATE_HZ, rpm=rpm, bearing=_BEARING, condition=f"{rpm}rpm")
            )
    write_manifest(folder / "manifest.csv", rows)
    return folder / "manifest.csv"
