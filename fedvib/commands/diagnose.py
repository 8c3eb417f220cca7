"""Diagnose a recording (MAT, WAV, NPY, TDMS, UFF 58 or text), or every row of a manifest.

A row that cannot be diagnosed is named on stderr, and the others go on. The exit status is 1 if a row could
not be read, and 2 if nothing was diagnosed. A manifest's labels are never read.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from protocol.errors import InputError

if TYPE_CHECKING:
    from edge_node.ingest.files import Cursors
    from edge_node.ingest.manifest import Row
    from fedvib.api import Model, WindowDiagnosis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("input", nargs="?", type=Path, metavar="INPUT", help="a recording")
    source.add_argument("--manifest", type=Path, metavar="FILE", help="a CSV file that lists recordings")
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="an ONNX file (default: the starter model)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line for each window")
    facts = parser.add_argument_group("facts about the recording, or about rows that lack them")
    facts.add_argument("--rate-hz", "--rate", type=float, metavar="HZ", help="sample rate")
    facts.add_argument("--rpm", type=float, help="shaft speed")
    facts.add_argument("--bearing", help="6205, 6203, or balls/ball diameter/pitch diameter[/contact angle]")
    facts.add_argument(
        "--channel", help="variable, dotted struct field, column name, or column number from 0"
    )
    facts.add_argument("--g-per-unit", type=float, metavar="G", help="1 if the values are in g")
    facts.add_argument("--start-s", type=float, metavar="S", help="use only what follows this second")
    facts.add_argument("--end-s", type=float, metavar="S", help="use only what precedes this second")


def run(arguments: argparse.Namespace) -> int:
    from edge_node.ingest.manifest import in_turn
    from fedvib.api import TooShort, load_model

    rows, model = _rows(arguments), load_model(arguments.model)
    diagnosed = unreadable = 0
    for row, cursors in in_turn(rows):
        where = f"row {row.number}: " if arguments.manifest else ""
        windows = _diagnose(model, row, cursors, where)
        try:
            if arguments.json:
                _print_lines(row, windows, model.version)
            else:
                _print_summary(row, windows, where)
            diagnosed += 1
        except TooShort as error:
            _note(f"{where}{row.path}: not diagnosed: {error}")
        except InputError as error:
            _note(f"{where}{error}")
            unreadable += 1
    if len(rows) > 1 and diagnosed < len(rows):
        _note(f"{len(rows) - diagnosed} of {len(rows)} rows were not diagnosed")
    if diagnosed and not (arguments.model or arguments.json):
        _note("this was the starter model, which knows only synthetic machines; give your own with --model")
    return int(unreadable > 0) if diagnosed else 2


def _rows(arguments: argparse.Namespace) -> list[Row]:
    from edge_node.ingest.manifest import Row, read_manifest
    from edge_node.machinery import Bearing

    names = "rate_hz", "rpm", "channel", "start_s", "end_s", "g_per_unit"
    facts = {name: getattr(arguments, name) for name in names}
    facts["bearing"] = Bearing.parse(arguments.bearing) if arguments.bearing else None
    rows = (
        read_manifest(arguments.manifest, labelled=False) if arguments.manifest else [Row(0, arguments.input)]
    )
    return [
        replace(row, **{name: facts[name] for name in facts if getattr(row, name) is None}) for row in rows
    ]


def _diagnose(model: Model, row: Row, cursors: Cursors, where: str) -> Iterator[WindowDiagnosis]:
    from fedvib.api import diagnose_stream

    with row.open(cursors) as stream:
        if stream.rate_hz < model.min_rate_hz:
            _note(
                f"{where}{row.path}: {stream.rate_hz:g} Hz is too slow for the model, which needs "
                f"{model.min_rate_hz:g}, so the state is unknown"
            )
        yield from diagnose_stream(model, stream, row.bearing)


def _print_lines(row: Row, windows: Iterable[WindowDiagnosis], version: str) -> None:
    import msgspec

    source = {
        "path": str(row.path).encode(errors="replace").decode(),
        "row": row.number,
        "channel": row.channel,
    }
    for window in windows:
        line = source | msgspec.structs.asdict(window) | {"model": version}
        sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
    sys.stdout.buffer.flush()


def _print_summary(row: Row, windows: Iterable[WindowDiagnosis], where: str) -> None:
    """A line for each finding, commonest first, with the envelope lines of its most confident window."""
    counts: Counter[str] = Counter()
    confidence: dict[str, float] = defaultdict(float)
    first_s: dict[str, float] = {}
    best: dict[str, WindowDiagnosis] = {}
    for window in windows:
        finding = f"{window.state}: {window.label}" if window.state in ("ok", "fault") else window.state
        counts[finding] += 1
        confidence[finding] += window.confidence
        first_s.setdefault(finding, window.start_s)
        if window.confidence >= best.setdefault(finding, window).confidence:
            best[finding] = window
        if counts.total() % 1000 == 0 and sys.stderr.isatty():
            print(f"{window.end_s:,.0f} s", end="\r", file=sys.stderr)
    print(_printable(f"{where}{row.path}" + (f" [{row.channel}]" if row.channel else "")))
    for finding, count in counts.most_common():
        text = f"  {finding:<24} {count:>5} of {counts.total()} windows, from {first_s[finding]:.1f} s"
        if best[finding].state in ("ok", "fault"):
            text += f", confidence {confidence[finding] / count:.2f}"
        elif reason := best[finding].reason:
            text += f": {reason}"
        if best[finding].state == "fault":
            text += "".join(
                f"; {line.name} {line.frequency_hz:.1f} Hz {line.db:+.0f} dB"
                for line in best[finding].evidence[:2]
            )
        print(_printable(text), flush=True)


def _note(text: str) -> None:
    print(f"fedvib: {_printable(text)}", file=sys.stderr)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
