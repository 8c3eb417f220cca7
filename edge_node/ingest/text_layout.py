"""Working out, from the head of a text file, where its table starts and what its columns are."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from edge_node.ingest.channel import G_PER_UNIT, NOT_ACCELERATION, plain_name, plain_unit
from edge_node.ingest.spelling import MISSING, NUMBER, TWO_WAYS
from protocol.errors import InputError

SECONDS_PER_UNIT = {"s": 1.0, "sonds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}  # keyed by `plain_unit`

_UNITS = {*G_PER_UNIT, *NOT_ACCELERATION, *SECONDS_PER_UNIT, "v", "mv", "volt", "volts", "counts", "-", ""}
_STAMP = re.compile(r"\d+[-/:.]\d+[-/:.]\d|\d+:\d\d")
_HAS_DIGIT = re.compile(r"[^#%]*\d")
_LINE_LABEL = re.compile(r"legend|(channel|column|name|unit)s")
_SAMPLED_LINES = 200
MAX_LINE = 10_000


@dataclass(frozen=True)
class Layout:
    delimiter: str | None  # None for runs of blanks
    decimal_comma: bool
    first_line: int  # of the table's numbers, from 0
    kinds: str  # a letter a column: n for a number, s for a date or time, t for other text
    names: list[str]
    units: list[str]


def split(line: str, delimiter: str | None) -> list[str]:
    """A line's cells, without quotes, padding or trailing empty ones."""
    line = unicodedata.normalize("NFKC", line).replace("−", "-")
    if delimiter is None:
        return [
            quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+(?: [(\[][^)\]]*[)\]])?)', line)
        ]
    cells = [
        cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def kind(cell: str) -> str:
    """As in `Layout.kinds`, or ? for a cell that holds nothing."""
    if len(cell) < 64 and NUMBER.fullmatch(cell):
        return "n"
    return "?" if cell.lower() in MISSING else "s" if _STAMP.match(cell) else "t"


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and kind(cells[0]) != "?"


def fits(cells: list[str], kinds: str) -> bool:
    """Whether a line could be a row of the table. Columns of text may hold anything."""
    found = [kind(cell) for cell in cells]
    agree = all(have in (want, "?") or want in "t?" for have, want in zip(found, kinds, strict=False))
    return agree and "n" in found and "n" not in found[len(kinds) :]


def find_layout(lines: list[str]) -> Layout:
    with_digits = filter(_HAS_DIGIT.match, reversed(lines[-50 * _SAMPLED_LINES :]))
    sample = list(islice(with_digits, _SAMPLED_LINES))[::-1]
    if any(len(line) > MAX_LINE for line in sample):
        raise InputError(f"has lines of over {MAX_LINE:,} characters; write one sample a line")
    delimiter = _delimiter(sample, lines)
    rows = [split(line, delimiter) for line in sample]
    shapes = Counter("".join(map(kind, cells)) for cells in reversed(rows))
    kinds = max(shapes, key=lambda shape: shapes[shape] * shape.count("n"), default="")
    if "n" not in kinds or (len(rows) > 1 and shapes[kinds] == 1):
        raise InputError("holds no table of numbers")
    # A column that ends early is still one, as is any that is blank in most rows.
    kinds = max(
        (shape for shape in shapes if shape.startswith(kinds) and shapes[shape] > 2), key=len, default=kinds
    )
    first = _first_row(lines, delimiter, kinds)
    names, units = _headings(lines[:first], delimiter, len(kinds))
    numbers = [cell for cells in rows for cell in cells if kind(cell) == "n"]
    with_comma = [cell for cell in numbers if "," in cell]
    if with_comma and all(map(TWO_WAYS.fullmatch, with_comma)) and _has_short_integers(rows, with_comma[0]):
        raise InputError(f"{with_comma[0]!r} can be read in two ways; save it without thousands separators")
    decimal_comma = bool(with_comma) and not any("." in cell for cell in numbers)
    return Layout(delimiter, decimal_comma, first, kinds, names, units)


def _has_short_integers(rows: list[list[str]], cell: str) -> bool:
    """Whether a cell's column also holds numbers such as 420, beside which 1,420 may be a thousand."""
    column = next(cells.index(cell) for cells in rows if cell in cells)
    return any(re.fullmatch(r"-?\d{3}", cells[column]) for cells in rows if len(cells) > column)


def _delimiter(sample: list[str], lines: list[str]) -> str | None:
    bare = [re.sub(r'"[^"]*"', "q", line).strip() for line in sample]

    def usual(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in bare) > len(bare)

    for mark in ";|":
        if usual(re.escape(mark)):
            return mark
    if usual(r"[^,\s]\s*\t\s*[^,\s]") or (
        sample and all(line.startswith("\t") for line in sample) and not usual(",")
    ):
        return "\t"
    if not usual(",") or usual(r"^(?!.*,\s)(?!.*\s,)(?!.*,\d*,)[^.]*\d,\d\S*\s+[-+]?\d+,\d"):
        return None if usual(r"\S\s+\S") else ","
    numeric = [line for line in bare if not re.match(r"[^\W\d]", line)]
    pairs = [re.fullmatch(r"([-+−]?\d+)(?:,(\d+)([eE][-+]?\d+)?)?", line) for line in numeric]
    if 2 * len(numeric) <= len(bare) or sum(map(bool, pairs)) < 0.9 * len(numeric):
        return ","
    # Lines such as 12,345 hold one number or two. Only the first has -0, 012 or an exponent.
    parts = [pair.groups("") for pair in pairs if pair]
    if any(whole in ("-0", "−0") or re.match(r"0\d", tail) or power for whole, tail, power in parts):
        return ";"
    if above := [line for line in lines[:_SAMPLED_LINES] if re.search(r"[^\W\d]", line)]:
        return "," if len(split(above[-1], ",")) == 2 else ";"
    raise InputError(
        f"lines such as {bare[-1]!r} may hold one number or two; add a header line that names each"
    )


def _first_row(lines: list[str], delimiter: str | None, kinds: str) -> int:
    """Three rows together, since one line of a preamble can look like a row."""
    run: list[int] = []
    counting = [str(column) for column in range(len(kinds))]  # pandas names columns so when they have no name
    for number, line in enumerate(lines):
        cells = split(line, delimiter)
        if not cells or is_comment(cells):
            continue
        short = not run and len(cells) < len(kinds) and not line.endswith(delimiter or "\n")
        unnamed = len(kinds) > 1 and cells in (counting, ["", *counting[:-1]])
        is_heading = not run and (unnamed or _are_units(cells))
        is_row = fits(cells, kinds) or _damaged(cells, kinds, below_rows=bool(run))
        run = [*run, number] if is_row and not (short or is_heading) else []
        if len(run) == 3:
            break
    if not run:
        raise InputError("holds no table of numbers")
    return run[0]


def _damaged(cells: list[str], kinds: str, below_rows: bool) -> bool:
    """A row with a cell such as `about 3` is for the reader to name, and must not pass for a heading."""
    measured = [cell for cell, letter in zip(cells, kinds, strict=False) if letter in "ns"]
    numeric = all(kind(cell) == "?" or re.search(r"\d", cell) for cell in measured)
    worded = all(re.search(r"[^\W\d]", cell) and kind(cell) == "t" for cell in measured if cell)
    return len(cells) == len(kinds) and numeric and (not worded or (below_rows and len(kinds) == 1))


def _headings(lines: list[str], delimiter: str | None, width: int) -> tuple[list[str], list[str]]:
    """The nearest lines above the table that could be its units and its names."""
    names, units = [""] * width, [""] * width
    for line in reversed(lines):
        cells = split(line.lstrip("#% "), delimiter)
        if len(cells) == width + 1 and _LINE_LABEL.fullmatch(plain_name(cells[0])):
            cells = cells[1:]
        if not cells or (len(cells) > width and delimiter is None):
            continue
        cells = cells[:width]  # columns with nothing in them still have headings
        named = [plain_name(cell) for cell in cells if cell]
        if not any(units) and _are_units(cells):
            units = cells + [""] * (width - len(cells))
        elif len(cells) == width and 2 * len(set(named)) > len(named):
            names = cells
            break
    if not any(names):  # columns may be named `v` or `g`
        names = units
    return names, [unit or _unit_in(name) for name, unit in zip(names, units, strict=True)]


def _are_units(cells: list[str]) -> bool:
    return all(plain_unit(cell) in _UNITS or re.match(r"[(\[]\D", cell) for cell in cells)


def _unit_in(name: str) -> str:
    """`Accel (m/s²)`, `time [ms]`, `accel_g`, `vel_mm_s` or `time in s`; or a heading's other quantity."""
    words = re.sub(r"\b([cmuμ]?m|ft) (?:per )?(s(?:ec)?2?)$", r"\1/\2", name.lower().replace("_", " "))
    found = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", name) or re.search(r"\s(\S+?)$", words)
    if found and plain_unit(found[1]) in _UNITS:
        return found[1]
    return next((word for word in ("velocity", "displacement") if word in words.split()), "")
