"""Files that instruments write: WAV and TDMS, each through its library."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_node.ingest.channel import PIECE, Channel, Seekable, choose, rate_from_step
from protocol.errors import InputError


def read_wav(path: Path, wanted: str | None) -> Iterator[Channel]:
    """Integer samples are scaled so that full scale is 1."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        column = choose([""] * file.channels, wanted)

        def read(start: int, stop: int) -> np.ndarray:
            if start != file.tell():
                file.seek(start)
            return file.read(min(stop - start, PIECE // file.channels), "float32", always_2d=True)[:, column]

        yield Channel(Seekable(file.frames, read), file.samplerate)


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
        yield Channel(
            pieces, rate_from_step(facts.get("wf_increment")), unit=str(facts.get("unit_string", ""))
        )
