"""Manifest rows for public data sets, from their files as they are published."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_node.ingest.manifest import Row
from edge_node.machinery import HEALTHY, Bearing
from protocol.errors import InputError
from simulators.datasets_cwru import cwru_rows

_DDS_NAME = re.compile(r"([a-z]+)_(\d+)_(\d+)\.csv")
_DDS_RATE_HZ = 5120.0
_DDS_LABELS = {
    "health": HEALTHY,
    "chipped": "chipped_tooth",
    "miss": "missing_tooth",
    "root": "root_crack",
    "surface": "surface_wear",
    "ball": "ball",
    "inner": "inner_race",
    "outer": "outer_race",
    "comb": "inner_and_outer_race",
}
_DDS_PARALLEL_GEARBOX = ("5", "6", "7")  # x, y and z

_PHM_NAME = re.compile(r"(spur|helical)[ _](\d)_(\d\d)hz_(high|low)_\d+\.(txt|csv)")
_PHM_RATE_HZ = 200_000 / 3
_PHM_G_PER_VOLT = 100.0
_PHM_PULSES_PER_TURN = 10
_PHM_BEARING = Bearing(8, 0.3125, 1.319)


def dds_rows(path: Path) -> Iterator[Row]:
    """Southeast University's drivetrain: `Chipped_30_2.csv` is a motor speed of 30 Hz and a load of 2 V."""
    if (name := _DDS_NAME.fullmatch(path.name.lower())) and name[1] in _DDS_LABELS:
        label, condition = _DDS_LABELS[name[1]], f"{name[2]}hz_{name[3]}v"
        for channel in _DDS_PARALLEL_GEARBOX:
            yield Row(0, path, label, _DDS_RATE_HZ, 60.0 * int(name[2]), channel, None, label, condition)


def phm_rows(path: Path) -> Iterator[Row]:
    """The labelled PHM 2009 gearbox: input side, output side and tachometer, in volts."""
    if name := _PHM_NAME.fullmatch(path.name.lower()):
        specimen, condition = f"{name[1]}_{name[2]}", f"{name[3]}hz_{name[4]}"
        label = HEALTHY if name[2] == "1" else specimen
        rpm = _tachometer_rpm(path, 60.0 * int(name[3]))
        row = Row(0, path, label, _PHM_RATE_HZ, rpm, "0", _PHM_BEARING, specimen, condition)
        for channel in "01":
            yield replace(row, channel=channel, g_per_unit=_PHM_G_PER_VOLT)


def _tachometer_rpm(path: Path, nominal_rpm: float) -> float:
    """The motor slips by up to 2 % under load. A tachometer that is far from nominal has failed."""
    volts = Row(0, path, rate_hz=_PHM_RATE_HZ, channel="2", end_s=0.25).load().samples
    high = volts > (volts.min() + volts.max()) / 2
    rises = np.flatnonzero(high[1:] & ~high[:-1])
    turns = (len(rises) - 1) // _PHM_PULSES_PER_TURN  # whole ones, as the marks are not quite even
    if turns < 1:
        return nominal_rpm
    rpm = 60 * turns * _PHM_RATE_HZ / float(rises[turns * _PHM_PULSES_PER_TURN] - rises[0])
    return round(rpm, 1) if abs(rpm / nominal_rpm - 1) < 0.05 else nominal_rpm


_DATA_SETS = {
    "cwru": (cwru_rows, "105.mat"),
    "dds": (dds_rows, "Health_20_0.csv"),
    "phm2009": (phm_rows, "spur 1_30hz_High_1.txt"),
}


def find_rows(
    name: str, folder: Path, track: Callable[[list[Path]], Iterable[Path]] = iter
) -> tuple[list[Row], list[Path]]:
    """The rows for all of a data set's files under a folder, and the files that are not of it."""
    rows_of, example = _DATA_SETS[name]
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    rows: list[Row] = []
    others, seen = [], dict[str, Path]()
    paths = sorted(filter(Path.is_file, folder.rglob("*")), key=_in_number_order)
    for path in track(paths):
        found = list(rows_of(path))
        rows += [replace(row, number=len(rows) + index) for index, row in enumerate(found)]
        if not found:
            others.append(path)
        elif (first := seen.setdefault(path.name.lower(), path)) != path:
            raise InputError(f"{path} repeats {first}: remove one, or two plants could hold the same samples")
    if not rows:
        raise InputError(f"{folder} holds no {name} file under its published name, such as {example!r}")
    return rows, others


def _in_number_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), str(path))
