"""Reading one channel of a file of any supported kind, in pieces where the kind allows."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from edge_node.ingest.channel import PIECE, Channel, Seekable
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
def open_channel(path: Path, wanted: str | None, find_rate: bool) -> Iterator[Channel]:
    reader = _READERS.get(path.suffix.lower(), partial(read_text, find_rate=find_rate))
    opened = reader(path, wanted)  # a generator, which holds the file open until it is closed
    try:
        with _blaming(path):
            if not path.stat().st_size:
                raise InputError("is empty")
            channel = next(opened)
        yield channel
    finally:
        opened.close()


def read_stretch(
    path: Path, samples: Seekable | Iterable[np.ndarray], first: int, end: int, rate_hz: float, scale: float
) -> Iterator[Samples]:
    """Samples `first` to `end`, or as many as there are, scaled and in pieces of float32."""
    with _blaming(path):
        position = min(first, samples.count) if isinstance(samples, Seekable) else 0
        for piece in _from(samples, position, end) if isinstance(samples, Seekable) else samples:
            yield from scaled_pieces(piece[max(0, first - position) : end - position], scale)
            position += len(piece)
            if position >= end:
                return
        if position <= first:
            raise InputError(f"ends at {position / rate_hz:g} s, so has no samples to use")


def _from(samples: Seekable, position: int, end: int) -> Iterator[np.ndarray]:
    end = min(end, samples.count)
    while position < end and len(piece := samples.read(position, min(position + PIECE, end))):
        position += len(piece)
        yield piece


def scaled_pieces(samples: np.ndarray, scale: float) -> Iterator[Samples]:
    for start in range(0, len(samples), PIECE):
        with np.errstate(over="ignore", invalid="ignore"):
            piece = np.multiply(samples[start : start + PIECE], scale, dtype=np.float32)
        yield piece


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
