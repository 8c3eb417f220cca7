"""Files that instruments write: WAV, TDMS and UFF 58, each through its library."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_node.ingest.channel import PIECE, Channel, choose
from protocol.errors import InputError


def read_wav(path: Path, wanted: str | None) -> Iterator[Channel]:
    """Integer samples are scaled so that full scale is 1."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        column = choose([""] * file.channels, wanted)
        blocks = file.blocks(max(1, PIECE // file.channels), dtype="float32", always_2d=True)
        yield Channel((block[:, column] for block in blocks), file.samplerate)


def read_tdms(path: Path, wanted: str | None) -> Iterator[Channel]:
    from nptdms import TdmsFile

    with TdmsFile.open(path, raw_timestamps=True) as file:
        channels = [channel for group in file.groups() for channel in group.channels()]
        signals = [
            index for index, channel in enumerate(channels) if len(channel) and channel.dtype.kind in "fiu"
        ]
        index = choose([f"{channel.group_name}/{channel.name}" for channel in channels], wanted, signals)
        channel, facts = channels[index], channels[index].properties
        if index not in signals:
            raise InputError(f"channel {channel.name!r} holds no real numbers")
        if str(facts.get("wf_xunit_string", "")).lower() == "hz":
            raise InputError(f"channel {channel.name!r} is a spectrum, not a time signal")
        pieces = (chunk[:] for chunk in channel.data_chunks())
        yield Channel(pieces, _rate_hz(facts.get("wf_increment")), unit=str(facts.get("unit_string", "")))


def read_uff(path: Path, wanted: str | None) -> Iterator[Channel]:
    import pyuff

    file = pyuff.UFF(str(path))
    places = np.flatnonzero(file.get_set_types() == 58).tolist()
    headers = [file.read_sets(place, header_only=True) for place in places]
    # Function type 1 is a time response; type 0 is "general", and abscissa type 17 is time.
    signals = [
        index
        for index, header in enumerate(headers)
        if header["func_type"] == 1 or (header["func_type"] == 0 and header["abscissa_spec_data_type"] == 17)
    ]
    index = choose([header["id1"].strip() for header in headers], wanted, signals or None)
    header = headers[index]
    if index not in signals:
        raise InputError(
            f"{header['id1'].strip()!r} is a spectrum or other function (type {header['func_type']}), "
            "not a time signal"
        )
    function = file.read_sets(places[index])
    if np.iscomplexobj(function["data"]):
        raise InputError("holds complex values, not a time signal")
    step_s = header["abscissa_inc"]
    if not header["abscissa_spacing"]:
        steps = np.diff(function["x"])
        step_s = steps.mean()
        if np.ptp(steps) > step_s / 2:
            raise InputError("is not evenly sampled")
    yield Channel([function["data"]], _rate_hz(step_s), unit=header["ordinate_axis_units_lab"])


def _rate_hz(step_s: float | None) -> float | None:
    """A step written with six digits, such as 1.52588E-05, means a whole rate where one fits it."""
    if not step_s or step_s == 1:  # LabVIEW writes 1 when it was not told
        return None
    rate_hz = 1 / float(step_s)
    return float(round(rate_hz)) if abs(round(rate_hz) / rate_hz - 1) < 5e-6 else rate_hz
