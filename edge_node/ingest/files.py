"""Reading one channel of a file of any supported kind, in pieces where the kind allows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from edge_node.ingest.channel import G_PER_UNIT, NOT_ACCELERATION, PIECE, Channel, plain_unit
from edge_node.ingest.instruments import read_tdms, read_wav
from edge_node.ingest.text import read_text
from edge_node.ingest.uff import read_uff
from edge_node.ingest.variables import read_mat, read_npy, read_npz
from edge_node.machinery import Samples
from protocol.errors import InputError

_READERS = {
    **dict.fromkeys((".mat", ".h5", ".hdf5"), read_mat),
    **dict.fromkeys((".wav", ".rf64", ".w64", ".flac"), read_wav),
    **dict.fromkeys((".uff", ".unv", ".uff58", ".uf"), read_uff),
    ".npy": read_npy,
    ".npz": read_npz,
    ".tdms": read_tdms,
}


@contextmanager
def open_channel(
    path: Path, wanted: str | None = None, rate_hz: float | None = None, g_per_unit: float | None = None
) -> Iterator[Channel]:
    """Pieces are float32, and `unit` is "g" if theirs is known. What is given overrides the file."""
    reader = _READERS.get(path.suffix.lower(), partial(read_text, find_rate=rate_hz is None))
    opened = reader(path, wanted)  # a generator, which holds the file open until it is closed
    try:
        with _blaming(path):
            if not path.stat().st_size:
                raise InputError("is empty")
            channel = next(opened)
            unit = plain_unit(channel.unit)
            if unit in NOT_ACCELERATION and g_per_unit is None:
                raise InputError(f"the channel is in {channel.unit.strip()}, which is not acceleration")
        pieces = _in_g(path, channel.pieces, g_per_unit or G_PER_UNIT.get(unit, 1.0))
        unit = "g" if g_per_unit or unit in G_PER_UNIT else ""
        yield channel._replace(pieces=pieces, rate_hz=rate_hz or channel.rate_hz, unit=unit)
    finally:
        opened.close()


def _in_g(path: Path, pieces: Iterable[np.ndarray], scale: float) -> Iterator[Samples]:
    with _blaming(path):
        for piece in pieces:
            for start in range(0, len(piece), PIECE):
                with np.errstate(over="ignore", invalid="ignore"):
                    samples = np.ascontiguousarray(piece[start : start + PIECE], np.float32)
                    samples = samples if scale == 1 else samples * np.float32(scale)
                yield samples


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each library has its own errors for a damaged file, some of them bare
        cause = (
            getattr(error, "strerror", None) or f"cannot be read as a {path.suffix or 'text'} file ({error})"
        )
        raise InputError(f"{path}: {cause}") from error
