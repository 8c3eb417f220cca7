"""What left the plant, and under whose job: one JSON line for each, written before it is sent."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from protocol.cohorts import COHORT_MEMORY_S, Joined
from protocol.jobs import Job
from protocol.messages import Checkpoint, Start, Upload


class Entry(msgspec.Struct, omit_defaults=True):
    format: Literal[1]
    time: datetime
    sent: Literal["upload", "checkpoint", "job"]
    job: int
    founder: str
    members_fingerprint: str
    cipher: str
    bytes: int
    sha256: str
    """Of the MQTT payload, which for a large message lists its chunks' hashes."""
    round: int | None = None
    model_digest: str = ""
    cohort: tuple[str, ...] = ()


class AuditLog:
    """A file for each day, in UTC."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "audit"
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def record(self, entry: Entry) -> None:
        with (self._folder / f"{entry.time.date()}.jsonl").open("a+b") as file:
            # A line that a power cut tore must not take this one with it.
            torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.write(b"\n" * torn + msgspec.json.encode(entry) + b"\n")

    def entries(self, since: datetime) -> Iterator[Entry]:
        for path in sorted(self._folder.glob("*.jsonl")):
            if path.stem >= str(since.date()):
                with path.open("rb") as file:
                    for line in file:
                        with contextlib.suppress(msgspec.DecodeError):  # a line that a power cut tore
                            if (entry := msgspec.json.decode(line, type=Entry)).time >= since:
                                yield entry

    def joined(self) -> list[Joined]:
        """The cohorts of the last hour, so that a restart does not lift the limit on them."""
        now = datetime.now(UTC)
        return [
            Joined(time.monotonic() - (now - e.time).total_seconds(), bytes.fromhex(e.model_digest), e.cohort)
            for e in self.entries(now - timedelta(seconds=COHORT_MEMORY_S))
            if e.cohort
        ]


def describe(
    message: Upload | Checkpoint | Start, job: Job, payload: bytes, size: int, cohort: tuple[str, ...]
) -> Entry:
    whose = job.serial, job.roster.founder.name, job.roster.fingerprint, job.terms.cipher
    entry = Entry(1, datetime.now(UTC), "job", *whose, size, hashlib.sha256(payload).hexdigest())
    if isinstance(message, Upload):
        entry.sent, entry.round, entry.cohort = "upload", message.round, cohort
    elif isinstance(message, Checkpoint):
        entry.sent = "checkpoint"
    entry.model_digest = "" if isinstance(message, Start) else message.digest.hex()
    return entry
