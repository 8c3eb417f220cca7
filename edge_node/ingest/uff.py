"""Universal File Format, data set 58, as text or binary.

pyuff reads the headers. Its own reading of samples takes the whole file at once, a value at a time, and does
not notice one that is cut short, so evenly spaced samples are read here.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from edge_node.ingest.channel import PIECE, Channel, Seekable, choose, rate_from_step
from edge_node.ingest.text_numbers import from_fields
from protocol.errors import InputError

_MARK = b"    -1"  # opens and closes a data set
_CLOSING = re.compile(rb"    -1[ \t\r]*(?:\n|\Z)")
_HEADER_LINES = 11
_TIME_RESPONSE, _GENERAL, _TIME_AXIS = 1, 0, 17
_REAL = {2: ("f4", 13), 4: ("f8", 20)}  # by ordinate type: as binary, and its width as text


class _Function(NamedTuple):
    header: dict[str, Any]
    start: int
    body: int
    end: int


def read_uff(path: Path, wanted: str | None) -> Iterator[Channel]:
    with path.open("rb") as file:
        functions = list(_functions(file))
        signals = [
            index
            for index, (header, *_) in enumerate(functions)
            if header["ord_data_type"] in _REAL
            and (
                header["func_type"] == _TIME_RESPONSE
                or (header["func_type"], header["abscissa_spec_data_type"]) == (_GENERAL, _TIME_AXIS)
            )
        ]
        index = choose([function.header["id1"] for function in functions], wanted, signals or None)
        header, start, body, end = functions[index]
        if index not in signals:
            raise InputError(
                f"{header['id1']!r} is a spectrum or the like (type {header['func_type']}), not a time signal"
            )
        unit = header["ordinate_axis_units_lab"]
        if header["abscissa_spacing"]:
            samples = (_binary_samples if header["binary"] else _text_samples)(file, header, body, end)
            yield Channel(samples, rate_from_step(header["abscissa_inc"]), unit=unit)
            return
        file.seek(start)
        function = _extract(file.read(end - start), header_only=False)
        steps = np.diff(function["x"])
        if np.ptp(steps) > steps.mean() / 2:
            raise InputError("is not evenly sampled")
        yield Channel(iter([function["data"]]), rate_from_step(steps.mean()), unit=unit)


def _extract(data: bytes, header_only: bool) -> dict[str, Any]:
    from pyuff.datasets.dataset_58 import _extract58

    return _extract58(data, header_only=header_only)


def _functions(file: BinaryIO) -> Iterator[_Function]:
    for mark in file:
        if not _is_mark(mark):
            continue
        start, kind, header = file.tell() - len(mark), file.readline(), None
        if kind[:6].strip() == b"58":
            header = _extract(b"".join([mark, kind, *islice(file, _HEADER_LINES)]), header_only=True)
        body = file.tell()
        if header and header["binary"]:
            file.seek(body + header["n_bytes"])
        end = _find_closing(file)
        if header:
            yield _Function(header, start, body, end)


def _find_closing(file: BinaryIO) -> int:
    """Where the next mark starts, or the file ends. The file is left after that mark."""
    while lines := _lines(file, PIECE):
        for found in _CLOSING.finditer(lines):
            if not found.start() or lines[found.start() - 1] == ord("\n"):
                return file.seek(found.end() - len(lines), os.SEEK_CUR) - len(found[0])
    return file.tell()


def _lines(file: BinaryIO, size: int) -> bytes:
    """Whole lines, up to the one that holds the last of so many bytes."""
    return file.read(size - 1) + file.readline() if size > 0 else b""


def _is_mark(line: bytes) -> bool:
    return line.removeprefix(b"\xef\xbb\xbf").rstrip() == _MARK


def _binary_samples(file: BinaryIO, header: dict[str, Any], body: int, end: int) -> Seekable:
    dtype = np.dtype(("<" if header["byte_ordering"] == 1 else ">") + _REAL[header["ord_data_type"]][0])
    there = (min(end, os.fstat(file.fileno()).st_size) - body) // dtype.itemsize

    def read(start: int, stop: int) -> np.ndarray:
        if start >= there:
            raise _cut_short(header, there)
        file.seek(body + start * dtype.itemsize)
        return np.frombuffer(file.read((min(stop, there) - start) * dtype.itemsize), dtype)

    return Seekable(header["num_pts"], read)


def _text_samples(file: BinaryIO, header: dict[str, Any], body: int, end: int) -> Iterator[np.ndarray]:
    width, done = _REAL[header["ord_data_type"]][1], 0
    file.seek(body)
    while done < header["num_pts"]:
        rows = list(map(bytes.rstrip, _lines(file, min(PIECE, end - file.tell())).split(b"\n")))
        if any(length % width for length in set(map(len, rows))):
            rows = [row + b" " * (-len(row) % width) for row in rows]
        if not (fields := b"".join(rows).replace(b"D", b"E")):
            raise _cut_short(header, done)
        padded = np.empty((len(fields) // width, width + 1), np.uint8)
        padded[:, :width] = np.frombuffer(fields, np.uint8).reshape(-1, width)
        try:
            values = from_fields(padded)
        except ValueError:
            values = np.frombuffer(fields, f"S{width}").astype(np.float32)
        yield values[: header["num_pts"] - done]
        done += len(values)


def _cut_short(header: dict[str, Any], count: int) -> InputError:
    return InputError(
        f"is cut short: {header['num_pts'] - count} of its {header['num_pts']} samples are missing"
    )
