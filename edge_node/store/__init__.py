"""What a gateway keeps: one SQLite file, with waveforms and models as files beside it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_node.store.cases import Cases
from edge_node.store.database import Database
from edge_node.store.labels import Labels
from edge_node.store.models import Models
from edge_node.store.outbox import Outbox
from edge_node.store.recordings import Recordings
from edge_node.store.status import Status
from edge_node.store.waveforms import Waveforms
from protocol.errors import InputError


class Store:
    """Safe to use from several threads and processes at once."""

    def __init__(self, data_dir: Path) -> None:
        self.folder = Path(data_dir)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.database = Database(self.folder)
        self.outbox = Outbox(self.database)
        self.waveforms = Waveforms(self.database)
        self.recordings = Recordings(self.database, self.waveforms)
        self.labels = Labels(self.database)
        self.cases = Cases(self.database, self.labels, self.outbox)
        self.models = Models(self.database)
        self.status = Status(self.database)


@contextmanager
def exclusive(data_dir: Path) -> Iterator[None]:
    """Held by the running gateway, since a second one would send every result twice, and by a restore."""
    with (data_dir / "gateway.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"a gateway is running on {data_dir}") from None
        yield
