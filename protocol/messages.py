"""Every message of the federation. They are frozen, and checked as they are decoded.

A *round* is one attempt to gather updates; a *step* is one sum applied. A voided round makes no step.
"""

import hashlib
from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from protocol.identity import MAX_MEMBERS, Bytes32, Name, Signed, Statement

VERSION = 1
MAX_MESSAGE_BYTES = 240 << 20
SUMS_AT_ONCE = 16
"""The most that one hello from a plant that is behind is answered with."""

Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Id = Annotated[bytes, Meta(max_length=32)]
"""A hash, or empty for none."""
Note = Annotated[str, Meta(max_length=500, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]
Names = Annotated[tuple[Name, ...], Meta(max_length=MAX_MEMBERS)]


class MaskKey(Statement, frozen=True):
    """The public half of a key that lives in one training process's memory."""

    key: Bytes32


class Position(Statement, frozen=True):
    """A plant's word that it held this model state."""

    job: Bytes32
    step: Count
    digest: Bytes32


class Start(Statement, frozen=True):
    """From the founder: a job and its encrypted starting state."""

    job: Signed
    state: bytes


class Hello(Statement, frozen=True):
    """A plant's heartbeat. The aggregator answers with whatever it shows the plant to lack."""

    mask_key: Signed
    count: Count
    """Rises with each hello under one mask key."""
    serial: Count
    """Of the newest job that the plant knows of."""
    job: Id = b""
    step: Count | None = None
    digest: Id = b""
    round: Count = 0
    """The highest that it has seen opened."""
    willing: bool = False
    min_cohort: Count = 0
    only: Annotated[tuple[Names, ...], Meta(max_length=8)] | None = None
    """The cohorts that it will still join for this model state, once it has reached its limit."""
    refused: Id = b""
    """The id of a job or a sum, or the digest of a checkpoint, that it could not accept."""
    busy: bool = False
    """It is receiving a large message, so needs nothing more for now."""
    note: Note = ""
    """Why it does not take part."""


class Upload(Statement, frozen=True):
    job: Bytes32
    round: Count
    cohort: Bytes32
    digest: Bytes32
    position: Signed
    data: bytes


class Checkpoint(Statement, frozen=True):
    job: Bytes32
    step: Count
    digest: Bytes32
    state: bytes
    witnesses: dict[Name, Signed] = msgspec.field(default_factory=dict)
    """The positions of a whole cohort, which the aggregator adds."""


class WantJob(Statement, frozen=True):
    """To the founder, whose job the aggregator lacks."""


class Invitation(Statement, frozen=True):
    job: Signed


class Cohort(Statement, frozen=True):
    members: Names
    mask_keys: Sequence[Signed]

    @property
    def id(self) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode(self)).digest()


class Sum(Statement, frozen=True):
    job: Bytes32
    round: Count
    step: Count
    digest: Bytes32
    """Of the state that it applies to."""
    cohorts: list[tuple[Bytes32, Annotated[int, Meta(ge=1, le=MAX_MEMBERS)]]]
    """Each one's id and size."""
    data: bytes

    @property
    def id(self) -> bytes:
        return hashlib.sha256(self.data).digest()


class Round(Statement, frozen=True):
    """Opens a round for these cohorts (none, if training waits or is over), with the last round's sum."""

    job: Bytes32
    number: Count
    step: Count
    cohorts: list[Bytes32]
    checkpoint_from: Name | None = None
    sum: Sum | None = None


class Forget(Statement, frozen=True):
    """That state is not in the job's history, as after the aggregator is restored from a backup."""

    digest: Bytes32


class Status(Statement, frozen=True):
    serial: Count
    round: Count
    step: Count
    steps: Count
    waiting_for: Note
    members: dict[Name, Note]
    """What each is doing, or why it is not."""


class Offer(Statement, frozen=True):
    """Stands for a large message: its size, and its chunks' hashes."""

    size: Count
    chunks: list[Bytes32]


class Pull(Statement, frozen=True):
    chunks: Annotated[list[Bytes32], Meta(max_length=64)]


FromPlant = Start | Hello | Upload | Checkpoint
FromAggregator = WantJob | Invitation | Cohort | Round | Sum | Checkpoint | Forget | Status
