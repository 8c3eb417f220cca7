"""The SQLite file under the store. Times are nanoseconds since 1970, UTC."""

import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from protocol.errors import InputError

FILE = "store.sqlite"
FORMAT = 1
_RESERVE_BYTES = 200e6  # for cases and waiting results
_SCHEMA = (
    """CREATE TABLE waveforms (id INTEGER PRIMARY KEY AUTOINCREMENT, machine TEXT, point TEXT,
        start_ns INTEGER, end_ns INTEGER, state TEXT, rate_hz REAL, shaft_hz REAL, bearing TEXT,
        gear_teeth INTEGER, count INTEGER, label TEXT, held_back INTEGER, evidence INTEGER,
        reference INTEGER, serial INTEGER, digest TEXT UNIQUE)""",
    "CREATE INDEX waveforms_by_point ON waveforms (point, serial)",
    "CREATE INDEX waveforms_by_time ON waveforms (point, start_ns)",
    "CREATE INDEX waveforms_by_label ON waveforms (label, point, serial) WHERE label IS NOT NULL",
    "CREATE INDEX waveforms_to_digest ON waveforms (count, digest) WHERE label IS NOT NULL",
    "CREATE INDEX reference_waveforms ON waveforms (point, reference) WHERE reference",
    """CREATE TABLE labels (id INTEGER PRIMARY KEY, point TEXT, start_ns INTEGER, end_ns INTEGER, label TEXT,
        note TEXT, case_id INTEGER)""",
    "CREATE INDEX labels_by_point ON labels (point)",
    "CREATE INDEX labels_by_case ON labels (case_id)",
    "CREATE TABLE cases (id INTEGER PRIMARY KEY, machine TEXT, status TEXT, body BLOB)",
    "CREATE UNIQUE INDEX one_case_a_machine ON cases (machine) WHERE status != 'closed'",
    "CREATE INDEX cases_by_machine ON cases (machine)",
    "CREATE INDEX cases_by_status ON cases (status)",
    """CREATE TABLE models (version TEXT PRIMARY KEY, origin TEXT, offered_ns INTEGER, status TEXT,
        reason TEXT, score REAL, turn INTEGER)""",
    "CREATE INDEX models_by_status ON models (status)",
    """CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT, end_byte INTEGER,
        body BLOB)""",
    "CREATE INDEX outbox_by_destination ON outbox (destination)",
    "CREATE TABLE documents (kind TEXT, name TEXT, body BLOB, PRIMARY KEY (kind, name))",
)


class Database:
    """One connection a thread. SQLite's failures, such as a full disk, are raised as OSError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._local = threading.local()
        if self._format() == 0:
            with self.transaction():
                if self._format() == 0:
                    for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT}"):
                        self.run(statement)
        if self._format() > FORMAT:
            raise InputError(f"{folder} was written by a newer fedvib (store format {self._format()})")

    def _format(self) -> int:
        return self.value("PRAGMA user_version")

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self.folder / FILE, timeout=30, isolation_level=None)
            connection.row_factory = sqlite3.Row
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16000000")
            self._local.connection = connection
        return self._local.connection

    def need_room(self, size_bytes: int, outcome: str) -> None:
        if shutil.disk_usage(self.folder).free - size_bytes < _RESERVE_BYTES:
            raise OSError(f"the disk is nearly full, so {outcome}")

    def close(self) -> None:
        """This thread's connection."""
        self._connection.close()
        del self._local.connection

    def run(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise OSError(f"{self.folder / FILE}: {error}") from error

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(statement, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One inside another can fail alone, and commits with the outer one."""
        inner = hasattr(self._local, "connection") and self._connection.in_transaction
        self.run("SAVEPOINT part" if inner else "BEGIN IMMEDIATE")
        try:
            yield
            self.run("RELEASE part" if inner else "COMMIT")
        except BaseException:
            if self._connection.in_transaction:
                for statement in ("ROLLBACK TO part", "RELEASE part") if inner else ("ROLLBACK",):
                    self.run(statement)
            raise
