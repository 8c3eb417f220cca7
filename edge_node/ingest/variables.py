"""Files of named arrays: MATLAB's (4 to 7.3) and NumPy's."""

import math
import mmap
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.lib import format as npy

from edge_node.ingest.channel import PIECE, TIME_NAME, Channel, Seekable, choose, choose_column, plain_name
from protocol.errors import InputError

_WHOLE_BYTES = 1 << 20  # a larger array of an NPZ file is read in pieces

# Not `rate`, which some rigs use for the shaft.
_RATE_NAME = re.compile(r"fs|sr|ratehz|sampl(e|ing)(rate|freq|frequency)(hz)?")
_RPM_NAME = re.compile(r"(x\d+)?rpm")  # CWRU's is X105RPM


def read_mat(path: Path, wanted: str | None) -> Iterator[Channel]:
    with path.open("rb") as file:
        version_7_3 = b"\x89HDF" in (file.read(4), file.read(512)[-4:])
    if version_7_3:
        import h5py

        with h5py.File(path, "r") as variables:
            yield _pick(dict(_flatten(variables)), wanted)
    else:
        from scipy.io import loadmat

        yield _pick(dict(_flatten(loadmat(path, simplify_cells=True))), wanted)


def read_npz(path: Path, wanted: str | None) -> Iterator[Channel]:
    with np.load(path) as variables, ExitStack() as stack:
        arrays = {}
        for entry in variables.zip.infolist():
            name, array = entry.filename.removesuffix(".npy"), None
            if entry.file_size > _WHOLE_BYTES and name != entry.filename:
                array = _Zipped(stack.enter_context(variables.zip.open(entry)))
            arrays[name] = array if array and array.dtype.kind in "fiu" else variables[name]
        yield _pick(dict(_flatten(arrays)), wanted)


class _Zipped:
    """An array in a zip file, read only where it is indexed: by numbers and one slice."""

    def __init__(self, file: IO[bytes]) -> None:
        old = npy.read_magic(file) == (1, 0)
        shape, by_columns, self.dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
            file
        )
        self.shape, self._file, self._start = shape, file, file.tell()
        self._steps = [
            math.prod(shape[:axis] if by_columns else shape[axis + 1 :]) for axis in range(len(shape))
        ]

    def __getitem__(self, index: tuple[int | slice, ...]) -> np.ndarray:
        first = 0
        for at, axis_step in zip(index, self._steps, strict=True):
            if isinstance(at, slice):
                step, count = axis_step, min(at.stop - at.start, max(1, PIECE // axis_step))
            first += axis_step * (at.start if isinstance(at, slice) else at)
        self._file.seek(self._start + first * self.dtype.itemsize)
        span = (count - 1) * step + 1
        return np.frombuffer(self._file.read(span * self.dtype.itemsize), self.dtype, span)[::step]


def read_npy(path: Path, wanted: str | None) -> Iterator[Channel]:
    array = npy.open_memmap(path, "r")
    channel = (
        _pick(dict(_flatten(array)), wanted) if array.dtype.names else Channel(choose_column(array, wanted))
    )
    mapped = cast(Seekable, channel.samples)

    def read(start: int, stop: int) -> np.ndarray:
        if hasattr(mmap, "MADV_DONTNEED"):  # or pages once read would stay in this process's memory
            cast(mmap.mmap, array.base).madvise(mmap.MADV_DONTNEED)
        return mapped.read(start, stop)

    yield channel._replace(samples=Seekable(mapped.count, read))


def _flatten(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every array of real numbers, under its dotted name."""
    fields: Any = None
    if isinstance(value, Mapping):
        fields = ((key, value[key]) for key in value if not key.startswith(("__", "#")))
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        fields = enumerate(np.atleast_1d(value) if isinstance(value, np.ndarray) else value)
    elif isinstance(value, np.ndarray) and value.dtype.names:
        fields = ((key, value[key]) for key in value.dtype.names)
    if fields is not None:
        for key, field in fields if depth < 16 else ():
            yield from _flatten(field, f"{name}.{key}" if name else str(key), depth + 1)
    elif getattr(value, "attrs", {}).get("MATLAB_class") != b"char":
        array = value if hasattr(value, "dtype") else np.asarray(value)
        if array.dtype.kind in "fiu":
            yield name, array


def _pick(arrays: dict[str, Any], wanted: str | None) -> Channel:
    """`wanted` is a variable, a column of the only one, or both, as in `data.2`."""
    names = [name for name, array in arrays.items() if math.prod(array.shape) > 1]
    if not names:
        raise InputError("holds no signal")
    signals = [index for index, name in enumerate(names) if not TIME_NAME.fullmatch(_leaf(name))] or [0]
    column = None
    if wanted is not None and wanted not in names:
        stem, _, number = wanted.rpartition(".")
        only_matrix = len(signals) == 1 and (wanted == "0" or _is_matrix(arrays[names[signals[0]]]))
        if number.isdecimal() and (stem or only_matrix):
            wanted, column = stem or None, number
    name = names[choose(names, wanted, signals)]

    def fact(pattern: re.Pattern[str]) -> float | None:
        """A scalar beside the signal, or else anywhere in the file, if there is no doubt which."""
        found = {
            key: float(np.ravel(array[()])[0])
            for key, array in arrays.items()
            if math.prod(array.shape) == 1 and pattern.fullmatch(_leaf(key))
        }
        beside = {value for key, value in found.items() if key.split(".")[:-1] == name.split(".")[:-1]}
        values = beside or set(found.values())
        return values.pop() if len(values) == 1 else None

    if column is None and _is_matrix(arrays[name]):
        raise InputError(
            f"{name} has shape {arrays[name].shape}; name a column with `channel`, as in {name}.0"
        )
    return Channel(choose_column(arrays[name], column), fact(_RATE_NAME), fact(_RPM_NAME))


def _is_matrix(array: Any) -> bool:
    return sum(size > 1 for size in array.shape) == 2


def _leaf(name: str) -> str:
    return plain_name(name.rpartition(".")[2])
