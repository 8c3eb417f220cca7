"""Manifests: CSV files with one row for each recording's channel."""

import csv
import io
import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_node.ingest.block import MAX_RATE_HZ, MAX_SHAFT_HZ, MIN_RATE_HZ
from edge_node.ingest.channel import G_PER_UNIT, NOT_ACCELERATION, plain_name, plain_unit
from edge_node.ingest.files import Cursors
from edge_node.ingest.spelling import MISSING, TWO_WAYS, to_number
from edge_node.machinery import Bearing, Recording, Samples, standard_label
from protocol.errors import InputError
from protocol.files import replace_file

MAX_MANIFEST_BYTES = 64 << 20
_IN_MEMORY_BYTES = 16 << 20  # a longer recording is mapped from a temporary file
_FORMULA = re.compile(r"'*[=+\-@\t\r]")  # what a spreadsheet would run
_LIMITS = {
    "rate_hz": (MIN_RATE_HZ, MAX_RATE_HZ),
    "rpm": (0, 60 * MAX_SHAFT_HZ),
    "start_s": (0, 1e9),
    "end_s": (0, 1e9),
    "g_per_unit": (1e-12, 1e12),
}
_UNITS = {"rate_hz": "hz", "rpm": "rpm", "start_s": "s", "end_s": "s"}


class Stream(NamedTuple):
    """A row's stretch of signal, in pieces."""

    pieces: Iterator[Samples]
    rate_hz: float
    shaft_hz: float | None
    start_s: float
    in_g: bool  # or else in some unknown unit


@dataclass(frozen=True)
class Row:
    number: int  # from 0
    path: Path
    label: str | None = None
    rate_hz: float | None = None
    rpm: float | None = None
    channel: str | None = None
    bearing: Bearing | None = None
    specimen: str | None = None
    condition: str | None = None
    plant: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    g_per_unit: float | None = None

    def __post_init__(self) -> None:
        for name in _LIMITS:
            check_range(name, getattr(self, name))
        if self.end_s is not None and self.end_s <= (self.start_s or 0):
            raise InputError(f"end_s ({self.end_s:g}) must be after start_s ({self.start_s or 0:g})")

    @contextmanager
    def open(self, cursors: Cursors | None = None) -> Iterator[Stream]:
        """What the row gives overrides what the file states. For `cursors`, see `in_turn`."""
        with closing(Cursors()) as own:
            cursor = (cursors or own).at(self.path, self.channel, find_rate=self.rate_hz is None)
            channel, unit = cursor.channel, plain_unit(cursor.channel.unit)
            if unit in NOT_ACCELERATION and self.g_per_unit is None:
                raise InputError(
                    f"{self.path}: the channel is in {channel.unit.strip()}, which is not acceleration"
                )
            scale = self.g_per_unit or G_PER_UNIT.get(unit)
            rate_hz, rpm = self.rate_hz or channel.rate_hz, channel.rpm if self.rpm is None else self.rpm
            if rate_hz is None:
                raise InputError(f"{self.path}: does not state its sample rate; give `rate_hz`")
            check_range("rate_hz", rate_hz, f"{self.path}: ")
            check_range("rpm", rpm, f"{self.path}: ")
            first = round((self.start_s or 0) * rate_hz)
            end = sys.maxsize if self.end_s is None else round(self.end_s * rate_hz)
            pieces = cursor.stretch(first, end, rate_hz, scale or 1)
            yield Stream(pieces, float(rate_hz), rpm / 60 if rpm else None, first / rate_hz, bool(scale))

    def load(self, cursors: Cursors | None = None) -> Recording:
        with self.open(cursors) as stream, tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
            size = sum(spool.write(piece.data) for piece in stream.pieces)
            spool.seek(0)
            if size > _IN_MEMORY_BYTES:
                samples: Samples = np.memmap(spool, np.float32, "r")
            else:
                samples = np.frombuffer(bytearray(spool.read()), np.float32)
        return Recording(samples, stream.rate_hz, stream.shaft_hz, self.bearing, self.label)


_COLUMNS = [field.name for field in fields(Row)][1:]


def in_turn(rows: Iterable[Row]) -> Iterator[tuple[Row, Cursors]]:
    """Each row, with cursors to open it by, which keep a file open for the rows that follow."""
    with closing(Cursors()) as cursors:
        for row in rows:
            yield row, cursors


def load_rows(rows: Iterable[Row]) -> Iterator[Recording]:
    """For callers that need every row, and stop at the first bad one."""
    for row, cursors in in_turn(rows):
        try:
            yield row.load(cursors)
        except InputError as error:
            raise InputError(f"the manifest's row {row.number}: {error}") from error


def check_range(name: str, value: float | None, where: str = "") -> None:
    low, high = _LIMITS[name]
    if value is not None and not low <= value <= high:
        raise InputError(f"{where}{name} is {value:g}, but must be from {low:g} to {high:g}")


def read_manifest(path: Path, *, labelled: bool) -> list[Row]:
    """With `labelled`, every row needs a label. Without, the label column is never looked at."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise InputError(f"is larger than {MAX_MANIFEST_BYTES >> 20} MB, the limit for a manifest")
        return _rows(path.read_text(encoding="utf-8-sig"), path.parent, labelled)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text (byte {error.start}); save it as CSV UTF-8") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _rows(text: str, folder: Path, labelled: bool) -> list[Row]:
    lines = io.StringIO(text).readlines()
    top, delimiter, header = _header(lines)
    names = {plain_name(name): name for name in _COLUMNS if labelled or name != "label"}
    columns = {
        index: names[plain_name(cell)] for index, cell in enumerate(header) if plain_name(cell) in names
    }
    missing = [name for name in names.values() if name not in columns.values()]
    for index, cell in enumerate(header):
        if index in columns and list(columns.values()).count(columns[index]) > 1:
            raise InputError(f"has two columns named {columns[index]}")
        # Other columns are the user's own, but a misspelt one would be lost without a word.
        if index not in columns and (meant := get_close_matches(cell.strip().lower(), missing, 1, 0.85)):
            raise InputError(f"has a column {cell.strip()!r}; name it {meant[0]}, or something less like it")
    if labelled and "label" in missing:
        raise InputError("has no label column, which training and scoring need")

    rows: list[Row] = []
    spellings: dict[tuple[str, str], str] = {}
    reader = csv.reader(lines[top + 1 :], delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        cells = [cell.strip() for cell in record]
        if (
            not any(cells)
            or (cells[0].startswith("#") and not (folder / cells[0]).is_file())
            or record == header
        ):
            continue
        try:
            if any(cells[len(header) :]):
                raise InputError(
                    f"has more cells than the header; put quotes round any that holds {delimiter!r}"
                )
            given = {
                name: cells[index] for index, name in columns.items() if index < len(cells) and cells[index]
            }
            if (
                not rows
                and given
                and all(plain_unit(given[name]) in (_UNITS.get(name), "-") for name in given)
            ):
                continue  # a row of units
            for name in ("path", "label") if labelled else ("path",):
                if name not in given:
                    raise InputError(f"has no {name}")
            values = {name: _value(name, cell, folder, delimiter) for name, cell in given.items()}
            for name in values.keys() & {"label", "specimen", "condition", "plant"}:
                values[name] = spellings.setdefault(
                    (name, unicodedata.normalize("NFKC", values[name]).casefold()), values[name]
                )
            rows.append(Row(len(rows), **values))
        except InputError as error:
            raise InputError(f"row {len(rows)} (line {top + 1 + reader.line_num}): {error}") from None
    if not rows:
        raise InputError("lists no recordings")
    return rows


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:100]):
        splits = [
            (mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])) for mark in ",;\t|"
        ]
        headers = [(mark, cells) for mark, cells in splits if "path" in map(plain_name, cells)]
        if headers:
            return number, *max(headers, key=lambda header: len(header[1]))
    raise InputError("is not a manifest: none of its first 100 lines is a header with a `path` column")


def _value(name: str, cell: str, folder: Path, delimiter: str) -> Any:
    if cell.startswith("'") and _FORMULA.match(cell):
        cell = cell[1:]
    if re.search(r"[\x00-\x08\x0e-\x1f]", cell):
        raise InputError(f"{name} {cell!r} holds a control character")
    if name == "path":
        as_written = folder / os.path.expanduser(cell)  # noqa: PTH111 (Path's raises on an unknown user)
        return as_written if "\\" not in cell or as_written.exists() else folder / cell.replace("\\", "/")
    if name == "label":
        return standard_label(cell)
    if name in ("specimen", "condition", "plant"):
        return cell
    if cell.lower() in (*MISSING, "nan", "unknown") and not cell.endswith("!"):  # a formula's error is named
        return None
    if name in _LIMITS:
        return _number(name, cell, delimiter)
    whole = re.sub(r"^(\d+)[.,]0+$", r"\1", cell)  # a column with blanks is saved as floats
    return Bearing.parse(whole) if name == "bearing" else whole


def _number(name: str, cell: str, delimiter: str) -> float:
    text = unicodedata.normalize("NFKC", cell).lower()
    factor = 1000 if name == "rate_hz" and text.endswith("khz") else 1
    text = text.removesuffix("khz" if factor > 1 else _UNITS.get(name, "")).strip()
    # In a file of commas a point is the decimal mark; and no shaft turns 100,000 times a minute.
    certain = factor > 1 or (delimiter == "," and "." in text) or (name == "rpm" and len(text) > 6)
    if name in ("rate_hz", "rpm") and TWO_WAYS.fullmatch(text) and not certain:
        grouped = re.sub("[.,]", "", text)
        if name == "rpm" or len(text) > 6:
            raise InputError(f"{name} {cell!r} can be read in two ways; write {grouped} or {text}0")
        text = grouped  # nor is vibration sampled 12 times a second
    try:
        return to_number(text[:64]) * factor
    except ValueError:
        raise InputError(f"{name} {cell!r} is not a number") from None


def write_manifest(path: Path, rows: Iterable[Row]) -> None:
    """Paths under the manifest's folder are written relative to it, so the folder can be moved."""
    folder = path.absolute().parent

    def cell(value: object) -> str:
        if isinstance(value, Path):
            value = value.absolute()
            value = value.relative_to(folder).as_posix() if value.is_relative_to(folder) else value
            value = f"./{value}" if str(value).startswith("#") else value  # not a comment
        if isinstance(value, float):
            return repr(float(value)).removesuffix(".0")
        text = "" if value is None else str(value)
        return "'" + text if _FORMULA.match(text) else text

    table = [{name: cell(getattr(row, name)) for name in _COLUMNS} for row in rows]
    used = [name for name in _COLUMNS if name == "path" or any(row[name] for row in table)]
    text = io.StringIO()
    writer = csv.DictWriter(text, used, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
    replace_file(path, text.getvalue().encode())
