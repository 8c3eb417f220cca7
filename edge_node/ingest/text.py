"""Delimited text, as loggers and spreadsheets save it, read in pieces."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, pairwise
from pathlib import Path
from typing import TextIO

import numpy as np

from edge_node.ingest.channel import NOT_ACCELERATION, TIME_NAME, Channel, choose, plain_name, plain_unit
from edge_node.ingest.spelling import TWO_WAYS, to_number
from edge_node.ingest.text_layout import (
    MAX_LINE,
    SECONDS_PER_UNIT,
    Layout,
    find_layout,
    fits,
    is_comment,
    kind,
    split,
)
from edge_node.ingest.text_numbers import even_columns, ragged_columns
from protocol.errors import InputError

HEAD_CHARACTERS = 1 << 20  # the longest preamble, and the longest line
PIECE_CHARACTERS = 3 << 17  # with what the parser makes of it, stays in the cache
_MAX_FOOTER_LINES = 20
_FEW_LINES, _PARTS = 64, 8
_WORD_FIRST = re.compile(r'\n[ \t"]*(?!nan\b)[^\W\d]', re.IGNORECASE)
_COMMENT = re.compile(r'^[ \t"]*#', re.MULTILINE)

_COUNTER_NAME = re.compile(r"index|idx|sample|sample(no|number|index)|no|nr|n|row")
_STATED_RATE = re.compile(
    r"\W*(?:sampl(?:e|ing)[\s_]*(?:rate|freq\w*)|fs|rate_hz)[\s_]*[(\[]?(?P<before>k?hz)?\W*"
    r"(?P<rate>\d+(?:[.,]\d+)?)[\s,;\"]*(?P<after>k?hz|k?s/s)?\W*",
    re.IGNORECASE,
)


def read_text(path: Path, wanted: str | None, find_rate: bool) -> Iterator[Channel]:
    # A preamble may be in any code page; the numbers are the same in all of them.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        texts = _whole_lines(file)
        head = next(texts, "").removesuffix("\n").split("\n")
        if "\0" in "".join(head[:3]):
            raise InputError(
                "is not UTF-8 text. Save it as CSV UTF-8, or use the ending of its kind: "
                ".mat, .wav, .npy, .npz, .tdms or .uff"
            )
        if "path" in re.split(r"\W+", head[0].lower()) and re.search(
            r"\.(mat|wav|npy|tdms|uff|csv|txt)\b", head[-1]
        ):
            raise InputError("is a manifest, not a recording; give it with --manifest")
        layout = find_layout(head)
        table = head[layout.first_line :]
        clock, signals = _roles(layout, table)
        column = choose(layout.names, wanted, signals)
        if layout.kinds[column] in "st":
            raise InputError(f"column {column} holds text, not numbers")
        rate_hz = _stated_rate(head[: layout.first_line]) if find_rate else None
        step = None
        if find_rate and rate_hz is None and clock is not None:
            rate_hz, step = _clock_rate(layout, table, clock)
        columns = [column] if step is None or clock is None else [column, clock]
        pieces = _pieces(layout, chain([_joined(table)], texts), columns, step)
        yield Channel(pieces, rate_hz, unit=layout.units[column])


def _whole_lines(file: TextIO) -> Iterator[str]:
    size = HEAD_CHARACTERS
    while text := file.read(size):
        rest, size = file.readline(HEAD_CHARACTERS), PIECE_CHARACTERS
        if len(rest) == HEAD_CHARACTERS:
            raise InputError(f"has a line of over {HEAD_CHARACTERS:,} characters; write one sample a line")
        yield text + rest if (rest or text).endswith("\n") else f"{text}{rest}\n"


def _joined(lines: list[str]) -> str:
    return "\n".join([*lines, ""])


def _roles(layout: Layout, table: list[str]) -> tuple[int | None, list[int]]:
    """The column of times, if any, and the columns that could be a signal."""
    rows = [cells for line in table[:64] if len(cells := split(line, layout.delimiter)) == len(layout.kinds)]
    clocks, signals = [], []
    for column, (letter, name) in enumerate(zip(layout.kinds, layout.names, strict=True)):
        if letter == "s" or TIME_NAME.fullmatch(plain_name(name)):
            clocks.append(column)
        elif plain_unit(layout.units[column]) in NOT_ACCELERATION:
            continue
        elif letter == "n" and not _COUNTER_NAME.fullmatch(plain_name(name)):
            values = [to_number(cells[column]) for cells in rows if kind(cells[column]) == "n"]
            if column or name or len(values) < 8 or not all(a < b for a, b in pairwise(values)):
                signals.append(column)
    numeric = [column for column, letter in enumerate(layout.kinds) if letter == "n"]
    return clocks[-1] if clocks else None, signals or [c for c in numeric if c not in clocks] or numeric


def _stated_rate(preamble: list[str]) -> float | None:
    for line in preamble:
        if found := _STATED_RATE.fullmatch(line[:200]):
            kilo = (found["before"] or found["after"] or "").lower().startswith("k")
            if kilo or not TWO_WAYS.fullmatch(found["rate"]):
                return to_number(found["rate"]) * (1000 if kilo else 1)
    return None


def _clock_rate(layout: Layout, table: list[str], clock: int) -> tuple[float | None, float | None]:
    """The rate that the first rows' times give and, if those are numbers, their step."""
    if layout.kinds[clock] == "s":
        cells = [row[clock] for line in table[:8192] if len(row := split(line, layout.delimiter)) > clock]
        try:
            times = np.array(
                [datetime.fromisoformat(cell).timestamp() for cell in cells if kind(cell) == "s"]
            )
        except ValueError:
            return None, None
        unit_s: float | None = 1.0
    else:
        times = _Parser(layout, [clock]).parse(_joined(table))[0]
        unit_s = SECONDS_PER_UNIT.get(plain_unit(layout.units[clock]))
    known = np.flatnonzero(np.isfinite(times))
    times = times[known]
    if len(times) < 2 or not times[-1] > times[0]:
        return None, None
    steps = np.diff(times) / np.diff(known)
    # Rounded times step unevenly, by one last digit. A pause steps by more, and must not count.
    tick = np.median(steps[steps > 0])
    even = steps[steps < 2.5 * tick]
    step = float(np.polyfit(known, times - times[0], 1)[0] if len(even) == len(steps) else even.mean())
    if unit_s is None and step > 1e-3:  # below that, no unit but seconds gives a possible rate
        return None, None
    rate_hz = float(f"{1 / (step * (unit_s or 1)):.6g}")
    return rate_hz, max(step, float(tick)) if layout.kinds[clock] == "n" else None


def _pieces(
    layout: Layout, texts: Iterator[str], columns: list[int], step: float | None
) -> Iterator[np.ndarray]:
    parser = _Parser(layout, columns)
    last_time = np.empty(0)
    for text in texts:
        samples, *clock = parser.parse(text)
        if step is not None and len(samples):
            times = np.concatenate((last_time, *clock))
            steps = np.diff(times)
            for jump in np.flatnonzero((steps > 2.5 * step) | (steps < 0))[:1]:
                raise InputError(
                    f"its time jumps from {times[jump]:.10g} to {times[jump + 1]:.10g}, so it is not one "
                    "recording. Split it there, or give `rate_hz` to disregard the times"
                )
            last_time = times[-1:]
        yield samples


class _Parser:
    """Reads many lines at once, and only those round an untidy one singly."""

    def __init__(self, layout: Layout, columns: list[int]) -> None:
        self._layout, self._columns = layout, columns
        self._line = layout.first_line + 1
        self._footer: list[str] = []  # lines that are no rows, which is an error only if rows follow them

    def parse(self, text: str) -> list[np.ndarray]:
        """An array for each column, from lines that are each ended."""
        if not self._footer:
            with suppress(ValueError):
                return self._tidy(text)
        lines = text.removesuffix("\n").split("\n")
        if len(lines) > _FEW_LINES:
            size = -(-len(lines) // _PARTS)
            parts = [self.parse(_joined(lines[at : at + size])) for at in range(0, len(lines), size)]
            return [np.concatenate(column) for column in zip(*parts, strict=True)]
        rows = [row for number, line in enumerate(lines, self._line) if (row := self._row(line, number))]
        self._line += len(lines)
        return list(np.reshape(rows, (-1, len(self._columns))).T)

    def _tidy(self, text: str) -> list[np.ndarray]:
        """Raises ValueError unless each line is empty or a plain row."""
        layout, data = self._layout, np.frombuffer(text.encode(), np.uint8)
        last = text[-2 * MAX_LINE :].rstrip().rpartition("\n")[2]
        if not fits(split(last, layout.delimiter), layout.kinds) or ("#" in text and _COMMENT.search(text)):
            raise ValueError("a footer or a comment")
        at_newline = data == ord("\n")
        if layout.kinds[0] in "ns" and 0 not in self._columns:
            firsts = data[np.flatnonzero(at_newline[:-1]) + 1].tobytes() + data[:1].tobytes()
            if firsts.translate(None, b"0123456789+-.") and _WORD_FIRST.search("\n" + text):
                raise ValueError("a row of totals")
        if layout.decimal_comma and layout.delimiter != ",":
            text = text.replace(",", ".")
        try:
            values = even_columns(text, self._columns, layout.delimiter)
        except ValueError:
            values = ragged_columns(text, self._columns, layout.delimiter)
        self._line += int(np.count_nonzero(at_newline))
        return values

    def _row(self, line: str, number: int) -> list[float] | None:
        layout = self._layout
        cells = split(line, layout.delimiter)
        if not cells or is_comment(cells) or cells == layout.names:
            return None
        chosen = [cells[column] if column < len(cells) else "" for column in self._columns]
        kinds = "".join(map(kind, chosen))
        if kinds.strip("n?") or (kind(cells[0]) == "t" and layout.kinds[0] in "ns"):
            self._footer.append(f"line {number} is not a row of numbers: {line.strip()[:80]!r}")
            if len(self._footer) <= _MAX_FOOTER_LINES:
                return None
        if self._footer:
            raise InputError(self._footer[0])
        return [
            to_number(cell) if letter == "n" else math.nan for cell, letter in zip(chosen, kinds, strict=True)
        ]
