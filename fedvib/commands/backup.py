"""Copy a gateway's cases, labels, baselines, waveforms and models to one file, even while it runs."""

import argparse
from functools import partial
from pathlib import Path

from fedvib.gateway_commands import add_config, open_store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("file", type=Path, help="the zip file to write")


def run(arguments: argparse.Namespace) -> None:
    from edge_node.store.backup import back_up
    from fedvib.progress import stages

    with stages() as show:
        back_up(open_store(arguments)[1], arguments.file, partial(show.track, "Backup"))
    print(f"Wrote {arguments.file}, {arguments.file.stat().st_size / 1e6:.1f} MB.")
