"""A job's history as files, one for each checkpoint and sum."""

import fcntl
from collections.abc import Iterator, MutableMapping
from pathlib import Path

from protocol.errors import InputError
from protocol.files import replace_file

FORMAT = "1"


class FolderShelf(MutableMapping[str, bytes]):
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "history"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker = data_dir / "format"
        if not marker.exists():
            replace_file(marker, FORMAT.encode())
        self._lock = marker.open()
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another aggregator is using {data_dir}") from None
        if (found := self._lock.read().strip()) != FORMAT:
            raise InputError(f"{data_dir} has format {found!r}, and this release reads format {FORMAT}")

    def __getitem__(self, key: str) -> bytes:
        try:
            return (self._folder / key).read_bytes()
        except FileNotFoundError:
            raise KeyError(key) from None

    def __setitem__(self, key: str, data: bytes) -> None:
        # Sums that a power cut takes cost only the steps since the last checkpoint.
        replace_file(self._folder / key, data, durable=not key.startswith("sum"))

    def __delitem__(self, key: str) -> None:
        (self._folder / key).unlink()

    def __iter__(self) -> Iterator[str]:
        return (path.name for path in self._folder.iterdir())

    def __len__(self) -> int:
        return sum(1 for _ in self)
