"""Plain numbers out of many lines at once. Anything else where they should be raises ValueError.

A column is handed to simdjson as a JSON list, which it reads four times as fast as NumPy reads text. JSON has
no `.5`, `007` or `nan`, so callers fall back on NumPy.
"""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import simdjson
from numpy.lib.stride_tricks import sliding_window_view

_NEWLINE, _TAB, _BLANK, _COMMA, _PLUS, _ZERO, _E = b"\n\t ,+0e"
_WIDEST = 64  # bytes of a cell


def even_columns(text: str, columns: Sequence[int], delimiter: str | None) -> list[np.ndarray]:
    """Each line is ended, and all have as many cells. With no delimiter, runs of blanks part the cells."""
    if '"' in text or not (delimiter or text.isascii()):
        raise ValueError("its cells cannot be found byte by byte")
    data = np.frombuffer((text + " " * _WIDEST).encode(), np.uint8)
    body = data[:-_WIDEST]
    at_newline = body == _NEWLINE
    count = int(np.count_nonzero(at_newline))
    if delimiter and delimiter not in text and list(columns) == [0]:
        return [_from_json(body + at_newline.view(np.uint8) * np.uint8(_COMMA - _NEWLINE), count)]
    if delimiter:
        edges = np.concatenate(([-1], np.flatnonzero(at_newline | (body == ord(delimiter)))))
        starts, ends = (edges[:-1] + 1).reshape(count, -1), edges[1:].reshape(count, -1)
        even = at_newline[ends[:, -1]].all()
    else:
        edges = np.flatnonzero(np.diff(at_newline | (body == _BLANK) | (body == _TAB), prepend=True))
        starts, ends = edges[::2].reshape(count, -1), edges[1::2].reshape(count, -1)
        newlines = np.flatnonzero(at_newline)
        even = edges.size and (ends[:, -1] <= newlines).all() and (newlines[:-1] < starts[1:, 0]).all()
    if not even or max(columns) >= ends.shape[1]:
        raise ValueError("its lines differ in their number of cells")
    return [_cut(data, starts[:, column], ends[:, column]) for column in columns]


def _cut(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lengths = ends - starts
    if (width := lengths.max() + 1) > _WIDEST:
        raise ValueError("a cell is too long for a number")
    cells = sliding_window_view(data, width).view(f"V{width}")[starts, 0].view(np.uint8).reshape(-1, width)
    # What follows each cell becomes white space.
    ceilings = np.where(np.arange(width) < np.arange(width)[:, None], 255, _BLANK).astype(np.uint8)
    return from_fields(np.minimum(cells, ceilings.take(lengths, axis=0), out=cells))


def from_fields(fields: np.ndarray) -> np.ndarray:
    """From a row of bytes for each number, with one to spare at its end."""
    fields[:, -1] = _COMMA
    return _from_json(fields.ravel(), len(fields))


def _from_json(cells: np.ndarray, count: int) -> np.ndarray:
    """From the bytes of so many numbers, each followed by a comma."""
    if (signs := cells[:-1] == _PLUS).any():  # JSON has a plus only in an exponent
        signs &= cells[1:] - np.uint8(_ZERO) < 10
        signs[1:] &= cells[:-2] | np.uint8(_BLANK) != _E
        cells[:-1] -= signs.view(np.uint8) * np.uint8(_PLUS - _BLANK)
    document = b"".join((b"[", cells[:-1].data, b"]"))
    try:
        values = np.frombuffer(cast(Any, simdjson.Parser().parse(document)).as_buffer(of_type="d"))
    except (TypeError, RuntimeError) as error:
        raise ValueError(error) from None
    if len(values) != count or document.find(b"[", 1) > 0:
        raise ValueError("a cell is not one number")
    return values


def ragged_columns(text: str, columns: Sequence[int], delimiter: str | None) -> list[np.ndarray]:
    """Lines may be empty, or differ in their other cells. With no delimiter, any blanks part them."""
    lines = text.split("\n")
    with warnings.catch_warnings(action="ignore"):  # of a text with no rows
        values = np.loadtxt(
            lines, delimiter=delimiter, usecols=columns, comments=None, quotechar='"', ndmin=2
        )
    if '"' in text and len(values) < sum(map(bool, lines)):
        raise ValueError("a stray quote has swallowed lines")
    return list(values.T)
