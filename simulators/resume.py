"""The results of long runs, one file each, so that an interrupted command goes on where it stopped."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import msgspec

from edge_node.ingest.manifest import Row
from edge_node.machinery import Recording
from protocol.files import replace_file

T = TypeVar("T")


def data_digest(rows: Iterable[Row], recordings: Iterable[Recording]) -> str:
    """It stays the same when the data's folder moves."""
    digest = hashlib.sha256()
    for row, recording in zip(rows, recordings, strict=True):
        digest.update(repr(replace(row, path=Path(row.path.name))).encode())
        digest.update(recording.samples.data)
    return digest.hexdigest()


class RunFolder:
    """`settings` is anything that JSON can hold, and must be all that decides the run's result."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._release = folder, version("fedvib")

    def path(self, settings: object) -> Path:
        key = hashlib.sha256(msgspec.json.encode([self._release, settings], order="sorted"))
        return self._folder / f"{key.hexdigest()[:20]}.json"

    def result(self, settings: object, kind: type[T], run: Callable[[], T]) -> T:
        """The kept result or, if it is missing or damaged, that of `run`."""
        path = self.path(settings)
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            self._folder.mkdir(parents=True, exist_ok=True)
        result = run()
        replace_file(path, msgspec.json.encode(result))
        return result
