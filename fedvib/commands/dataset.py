"""Write the manifest for a folder of a public data set's files, under the names they were published with."""

import argparse
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=("cwru", "dds", "phm2009"))
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="searched with its subfolders")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: FOLDER/manifest.csv")
    parser.add_argument("--overwrite", action="store_true", help="replace a manifest that is already there")
    cwru = parser.add_argument_group("cwru only")
    cwru.add_argument("--fault-types", action="store_true", help="label by fault type, without its size")
    cwru.add_argument(
        "--download", action="store_true", help="first fetch the 40 files of the usual ten classes"
    )
    cwru.add_argument("--download-all", action="store_true", help="first fetch all 161 files")
    cwru.add_argument("--source", metavar="URL", help="a mirror to fetch from, in place of the publisher")


def run(arguments: argparse.Namespace) -> None:
    from edge_node.ingest.manifest import write_manifest
    from fedvib.progress import stages
    from simulators.datasets import find_rows
    from simulators.datasets_cwru import CATALOGUE, PUBLISHER, TEN_CLASSES, download

    out = arguments.out or arguments.folder / "manifest.csv"
    downloading = arguments.download or arguments.download_all
    if arguments.name != "cwru" and (downloading or arguments.fault_types):
        raise InputError("--download and --fault-types are for cwru only")
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} is already there; give --overwrite, or another --out")
    numbers = list(CATALOGUE) if arguments.download_all else TEN_CLASSES if downloading else []
    with stages() as show:
        for number in show.track("Downloading", numbers):
            download(number, arguments.folder, arguments.source or PUBLISHER)
        rows, others = find_rows(arguments.name, arguments.folder, partial(show.track, "Reading"))
    if arguments.fault_types:
        rows = [replace(row, label=re.sub(r"_\d+$", "", str(row.label))) for row in rows]
    out.parent.mkdir(parents=True, exist_ok=True)
    write_manifest(out, rows)
    print(f"{out}: {len(rows)} rows of {len({row.label for row in rows})} classes")
    if names := [path.name for path in others if path != out]:
        print(f"Left out {len(names)} files that are not of this set: {', '.join(names[:5])}")
