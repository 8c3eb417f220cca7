"""What a gateway keeps: one SQLite file, with waveforms and models as files beside it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_node.store.cases import Cases
from edge_node.store.database import Database
from edge_node.store.labels import Labels, check_label
from edge_node.store.models import Models
from edge_node.store.outbox import RELEARN, Outbox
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
        self.labels = Labels(self.database, self.waveforms)
        self.recordings = Recordings(self.database, self.waveforms, self.labels)
        self.cases = Cases(self.database, self.labels, self.outbox)
        self.models = Models(self.database)
        self.status = Status(self.database)

    def relearn(self, machine: str) -> None:
        """Ask the gateway to learn a machine's baselines again, as after an overhaul."""
        self.outbox.put(RELEARN, machine.encode())

    def classes(self) -> list[str]:
        """Those of the running model, of the stored waveforms, and the standard ones."""
        trends = (point.trend for point in self.status.points(0) if point.trend)
        served = (label for trend in trends for label in trend.probabilities)
        return list(dict.fromkeys([*served, *self.labels.classes()]))

    def class_for(self, typed: str, new_class: bool = False) -> str:
        """The class that a person means. A typing mistake would become a fault, so a new one is asked for."""
        classes = self.classes()
        if (label := check_label(typed, classes)) not in classes and not new_class:
            raise InputError(
                f"{label!r} is not a known class ({', '.join(classes)}); if it is a new kind of fault, "
                "mark it as a new class (--new-class)"
            )
        return label


@contextmanager
def exclusive(data_dir: Path) -> Iterator[None]:
    """Held by the running gateway, since a second one would send every result twice, and by a restore."""
    with (data_dir / "gateway.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"a gateway is running on {data_dir}") from None
        yield
