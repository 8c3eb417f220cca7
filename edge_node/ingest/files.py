"""Reading one channel of a file of any supported kind, in pieces where the kind allows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from edge_node.ingest.channel import PIECE, Channel, Seekable, scaled
from edge_node.ingest.instruments import read_tdms, read_wav
from edge_node.ingest.text import read_text
from edge_node.ingest.uff import read_uff
from edge_node.ingest.variables import read_mat, read_npy, read_npz
from edge_node.machinery import Samples
from protocol.errors import InputError

_MOST_KEPT = 16
_NOTHING = np.empty(0)
_READERS = {
    **dict.fromkeys((".mat", ".h5", ".hdf5"), read_mat),
    **dict.fromkeys((".wav", ".rf64", ".w64", ".flac"), read_wav),
    **dict.fromkeys((".uff", ".unv", ".uff58", ".uf"), read_uff),
    ".npy": read_npy,
    ".npz": read_npz,
    ".tdms": read_tdms,
}


class Cursor:
    """An open channel, read a stretch at a time."""

    def __init__(self, path: Path, wanted: str | None, find_rate: bool) -> None:
        reader = _READERS.get(path.suffix.lower(), partial(read_text, find_rate=find_rate))
        self._path, self._reader = path, partial(reader, path, wanted)
        with _blaming(path):
            if not path.stat().st_size:
                raise InputError("is empty")
            self._open()

    def _open(self) -> None:
        self._opened = self._reader()  # a generator, which holds the file open until it is closed
        self.channel: Channel = next(self._opened)
        self._piece, self._position = _NOTHING, 0

    def close(self) -> None:
        self._opened.close()

    def stretch(self, first: int, end: int, rate_hz: float, scale: float) -> Iterator[Samples]:
        """Samples `first` to `end`, or as many as there are, scaled and in pieces of float32."""
        with _blaming(self._path):
            start = first
            while start < end and len(piece := self._read(start, min(start + PIECE, end))):
                yield scaled(piece, scale)
                start += len(piece)
            if start == first < end:
                raise InputError(f"ends at {self._position / rate_hz:g} s, so has no samples to use")

    def _read(self, start: int, stop: int) -> np.ndarray:
        """When that is nothing, `_position` is the channel's length."""
        if start < self._position and not isinstance(self.channel.samples, Seekable):
            self.close()
            self._open()
        if isinstance(samples := self.channel.samples, Seekable):
            self._position = samples.count
            return samples.read(start, min(stop, samples.count)) if start < samples.count else _NOTHING
        while start >= (after := self._position + len(self._piece)):
            self._position = sys.maxsize  # if the reader fails, the next stretch must start it again
            piece = next(samples, None)
            self._piece, self._position = _NOTHING if piece is None else piece, after
            if piece is None:
                break
        return self._piece[start - self._position : stop - self._position]


class Cursors:
    """Keeps the last file's channels open, so that rows which go forward through it read it only once."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Path, str | None, bool], Cursor] = {}

    def at(self, path: Path, wanted: str | None, find_rate: bool) -> Cursor:
        if (key := (path, wanted, find_rate)) not in self._kept:
            if len(self._kept) == _MOST_KEPT or any(path != other for other, *_ in self._kept):
                self.close()
            self._kept[key] = Cursor(*key)
        return self._kept[key]

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()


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
