"""Every model that was offered, and which one is in use. With none in use, the gateway runs the starter."""

import time
from pathlib import Path
from typing import Any, Literal

import msgspec

from edge_node.store.database import Database
from protocol.errors import InputError
from protocol.files import replace_file

ModelStatus = Literal["active", "waiting", "refused", "retired", "rolled_back"]
_FILES_KEPT = 10  # of each status


class ModelRecord(msgspec.Struct, frozen=True):
    version: str
    origin: str
    offered_ns: int
    status: ModelStatus
    reason: str
    score: float | None
    """Mean recall over the labels of the held-back recordings, when it was offered."""

    def __str__(self) -> str:
        return f"model {self.version} is {self.status.replace('_', ' ')}: {self.reason}"


class Models:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.folder = database.folder / "models"
        self.folder.mkdir(exist_ok=True)

    def path(self, version: str) -> Path:
        return self.folder / f"{version}.onnx"

    def _where(self, condition: str, *values: Any) -> list[ModelRecord]:
        rows = self._db.run(f"SELECT * FROM models WHERE {condition}", *values)
        return [ModelRecord(*row[:6]) for row in rows]

    def all(self, most: int = -1) -> list[ModelRecord]:
        """The latest `most` and the one in use, in the order offered."""
        latest = "SELECT rowid FROM models ORDER BY rowid DESC LIMIT ?"
        in_use = "SELECT rowid FROM models WHERE status = 'active'"
        return self._where(f"rowid IN ({in_use} UNION SELECT * FROM ({latest})) ORDER BY rowid", most)

    def waiting(self) -> list[ModelRecord]:
        return self._where("status = 'waiting'")

    def get(self, version: str) -> ModelRecord | None:
        return next(iter(self._where("version = ?", version)), None)

    def active(self) -> str | None:
        return self._db.value("SELECT version FROM models WHERE status = 'active'")

    def add(
        self,
        version: str,
        onnx: bytes | None,
        origin: str,
        status: ModelStatus,
        reason: str,
        score: float | None = None,
    ) -> ModelRecord:
        """Record a verdict. The file of a model that does not load is not kept."""
        record = ModelRecord(version, origin, time.time_ns(), status, reason, score)
        if onnx is not None:
            replace_file(self.path(version), onnx)
        with self._db.transaction():
            self._db.run(
                "REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?, NULL)", *msgspec.structs.astuple(record)
            )
            if status == "active":
                self._install(version, reason)
            # Without its file a model cannot be approved, so it must not go on asking for that.
            self._db.run(
                """UPDATE models SET status = 'refused', reason = 'no one approved it before newer ones came'
                WHERE rowid IN (SELECT rowid FROM models WHERE status = 'waiting' ORDER BY rowid DESC
                LIMIT -1 OFFSET ?)""",
                _FILES_KEPT,
            )
        query = """SELECT version FROM (SELECT version, row_number() OVER
            (PARTITION BY status ORDER BY turn DESC, rowid DESC) AS age FROM models) WHERE age > ?"""
        for old in self._db.run(query, _FILES_KEPT):
            self.path(old[0]).unlink(missing_ok=True)
        return record

    def approve(self, version: str) -> None:
        """Install a model on an operator's word, whatever its test said."""
        with self._db.transaction():
            if self.get(version) is None:
                raise InputError(f"there is no model {version!r}")
            if not self.path(version).exists():
                raise InputError(f"model {version} does not load, or is so old that its file is gone")
            self._install(version, "approved by an operator")

    def roll_back(self, reason: str = "by an operator") -> str | None:
        """Go back to the model in use before this one. Returns its version, or None for the starter."""
        with self._db.transaction():
            if self.active() is None:
                raise InputError("the starter model is in use, so there is nothing to roll back")
            self._db.run(
                "UPDATE models SET status = 'rolled_back', reason = ? WHERE status = 'active'", reason
            )
            retired = self._db.run("SELECT version FROM models WHERE status = 'retired' ORDER BY turn DESC")
            before = next((row[0] for row in retired if self.path(row[0]).exists()), None)
            self._db.run("UPDATE models SET status = 'active' WHERE version = ?", before)
        return before

    def _install(self, version: str, reason: str) -> None:
        self._db.run("UPDATE models SET status = 'retired' WHERE status = 'active'")
        turn = 1 + (self._db.value("SELECT max(turn) FROM models") or 0)
        query = "UPDATE models SET status = 'active', reason = ?, turn = ? WHERE version = ?"
        self._db.run(query, reason, turn, version)
