"""Delimited text, as loggers and spreadsheets save it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_node.ingest.channel import Channel


def read_text(path: Path, wanted: str | None, find_rate: bool) -> Iterator[Channel]:
    yield Channel([np.loadtxt(path, ndmin=2)[:, int(wanted or 0)]])
