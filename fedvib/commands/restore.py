"""Bring a stopped gateway's store back from a backup. A store that is already there is moved aside."""

import argparse
from pathlib import Path

from fedvib.gateway_commands import add_config, load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("file", type=Path, help="written by `fedvib backup`")


def run(arguments: argparse.Namespace) -> None:
    from edge_node.store.backup import restore

    data_dir = load_config(arguments).data_dir
    aside = restore(arguments.file, data_dir)
    print(f"Restored {data_dir}." + (f" The store that was there is in {aside}." if aside else ""))
