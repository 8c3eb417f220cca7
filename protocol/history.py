"""What the aggregator remembers of a job: encrypted checkpoints, and the sums since."""

import re
import zlib
from collections.abc import MutableMapping
from typing import Self, TypeVar

import msgspec

from protocol.identity import Party, Signed, Statement, decode
from protocol.jobs import Job, job_id, read_job
from protocol.messages import Checkpoint, Invitation, Start, Sum

T = TypeVar("T", bound=Statement)

Shelf = MutableMapping[str, bytes]
"""Keys are `job`, `checkpoint-<serial>-<step>` and `sum-<serial>-<step>`. A value ends in its CRC-32."""

_CHECKPOINTS_KEPT = 2  # the aggregator cannot tell whether a checkpoint will open, so it keeps a spare


class History:
    def __init__(self, shelf: Shelf, signed: Signed, job: Job) -> None:
        self.signed, self.job, self.id = signed, job, job_id(signed)
        self.step = self.last_round = 0
        self.checkpoints: dict[int, bytes] = {}
        """Their digests, by step."""
        self.digests: dict[int, bytes] = {}
        """Of the state before each sum that is kept."""
        self._shelf = shelf

    @classmethod
    def begin(cls, shelf: Shelf, start: Start, job: Job) -> Self:
        history = cls(shelf, start.job, job)
        history.add_checkpoint(Checkpoint(history.id, 0, job.start_digest, start.state))
        _write(shelf, "job", Invitation(start.job))
        history._prune()
        return history

    @classmethod
    def resume(cls, shelf: Shelf, founder: Party) -> Self | None:
        """Goes on from the last sum that can be read. None if there is no job, or nothing to start from."""
        if not (stored := _read(shelf, "job", Invitation)):
            return None
        history = cls(shelf, stored.job, read_job(stored.job, founder))
        pattern = re.compile(history._key("checkpoint", "([0-9]+)"))
        for step in sorted(int(match[1]) for key in shelf if (match := pattern.fullmatch(key))):
            if checkpoint := history.checkpoint(step):
                history.checkpoints[step] = checkpoint.digest
        if not history.checkpoints:
            return None
        for first in history.checkpoints:
            history.step = max(history.step, first)
            while total := history.sum(history.step):
                history._note(total)
        history._prune()
        return history

    def checkpoint(self, step: int) -> Checkpoint | None:
        return _read(self._shelf, self._key("checkpoint", step), Checkpoint)

    def sum(self, step: int) -> Sum | None:
        return _read(self._shelf, self._key("sum", step), Sum)

    def add_sum(self, total: Sum) -> None:
        _write(self._shelf, self._key("sum", total.step), total)
        self._note(total)

    def drop_last_sum(self) -> None:
        """Takes effect at the next `resume`."""
        self._shelf.pop(self._key("sum", self.step - 1), None)

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        _write(self._shelf, self._key("checkpoint", checkpoint.step), checkpoint)
        self.checkpoints[checkpoint.step] = checkpoint.digest
        if len(self.checkpoints) > _CHECKPOINTS_KEPT:
            self.checkpoints = dict(sorted(self.checkpoints.items())[-_CHECKPOINTS_KEPT:])
            self._prune()

    def _key(self, kind: str, step: int | str) -> str:
        return f"{kind}-{self.job.serial}-{step}"

    def _note(self, total: Sum) -> None:
        self.digests[total.step] = total.digest
        self.step, self.last_round = total.step + 1, total.round

    def _prune(self) -> None:
        self.digests = {
            step: digest for step, digest in self.digests.items() if step >= min(self.checkpoints)
        }
        kept = {self._key("checkpoint", step) for step in self.checkpoints}
        kept |= {"job"} | {self._key("sum", step) for step in self.digests}
        for key in set(self._shelf) - kept:
            del self._shelf[key]


def _write(shelf: Shelf, key: str, message: Statement) -> None:
    data = msgspec.msgpack.encode(message)
    shelf[key] = data + zlib.crc32(data).to_bytes(4)


def _read(shelf: Shelf, key: str, kind: type[T]) -> T | None:
    """None if it is missing or damaged."""
    data = memoryview(shelf.get(key, b""))
    return (
        decode(data[:-4], kind) if len(data) > 4 and data[-4:] == zlib.crc32(data[:-4]).to_bytes(4) else None
    )
