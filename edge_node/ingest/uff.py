"""Universal File Format, data set 58, as text or binary.

pyuff reads the headers. Its own reading of samples takes the whole file at once, a value at a time, and does
not notice one that is cut short, so evenly spaced samples are read here.
"""

from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from edge_node.ingest.channel import PIECE, Channel, choose, rate_from_step
from protocol.errors import InputError

_MARK = b"    -1"  # opens and closes a data set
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
            file.seek(body)
            yield Channel(_samples(file, header, end), rate_from_step(header["abscissa_inc"]), unit=unit)
            return
        file.seek(start)
        function = _extract(file.read(end - start), header_only=False)
        steps = np.diff(function["x"])
        if np.ptp(steps) > steps.mean() / 2:
            raise InputError("is not evenly sampled")
        yield Channel([function["data"]], rate_from_step(steps.mean()), unit=unit)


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
        closing = next((line for line in file if line.startswith(_MARK) and _is_mark(line)), b"")
        if header:
            yield _Function(header, start, body, file.tell() - len(closing))


def _is_mark(line: bytes) -> bool:
    return line.removeprefix(b"\xef\xbb\xbf").rstrip() == _MARK


def _samples(file: BinaryIO, header: dict[str, Any], end: int) -> Iterator[np.ndarray]:
    (code, width), left = _REAL[header["ord_data_type"]], header["num_pts"]
    while left > 0:
        if header["binary"]:
            dtype = np.dtype(("<" if header["byte_ordering"] == 1 else ">") + code)
            data = file.read(max(0, min(min(left, PIECE) * dtype.itemsize, end - file.tell())))
            values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
        else:
            lines = file.readlines(min(PIECE, end - file.tell())) if file.tell() < end else []
            rows = takewhile(_MARK.__ne__, map(bytes.rstrip, lines))
            text = b"".join(row + b" " * (-len(row) % width) for row in rows).replace(b"D", b"E")
            values = np.frombuffer(text, f"S{width}").astype(np.float32)
        if not len(values):
            raise InputError(f"is cut short: {left} of its {header['num_pts']} samples are missing")
        yield values[:left]
        left -= len(values)
