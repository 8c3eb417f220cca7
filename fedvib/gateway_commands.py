"""What the commands that work on one gateway have in common."""

import argparse
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from protocol.errors import InputError

if TYPE_CHECKING:
    from edge_node.config import EdgeConfig
    from edge_node.store import Store
    from edge_node.store.models import ModelRecord

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # in a note, these would break its row or steer the terminal


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the gateway's TOML file")


def add_actions(parser: argparse.ArgumentParser, **summaries: str) -> list[argparse.ArgumentParser]:
    """A sub-command for each, which takes `--config`. Its name arrives as `action`."""
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    parsers = [actions.add_parser(name, help=text, description=text) for name, text in summaries.items()]
    for each in parsers:
        add_config(each)
    return parsers


def load_config(arguments: argparse.Namespace) -> "EdgeConfig":
    from edge_node.config import EdgeConfig
    from protocol.files import load_settings

    return load_settings(arguments.config, EdgeConfig)


def add_new_class(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--new-class", action="store_true", help="the label is a kind of fault not known yet")


def open_store(arguments: argparse.Namespace, create: bool = False) -> "tuple[EdgeConfig, Store]":
    """An empty store in a mistyped `data_dir` would pass for a plant with nothing to report or to save."""
    from edge_node.store import Store
    from edge_node.store.database import FILE

    config = load_config(arguments)
    if not (create or (config.data_dir / FILE).exists()):
        raise InputError(
            f"there is no store in {config.data_dir}: see `data_dir`, or start the gateway first"
        )
    return config, Store(config.data_dir)


def print_verdict(model: "ModelRecord") -> int:
    """Returns the command's exit status."""
    print(model)
    return int(model.status not in ("active", "waiting"))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    """Plain columns, never wrapped or cut, so that they can be piped."""
    table = [heads, *(["" if cell is None else _CONTROL.sub(" ", str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    print("\n".join(lines) if len(table) > 1 else if_empty)
