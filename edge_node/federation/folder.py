"""What a plant keeps of its jobs, beside its keys and member list."""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import numpy as np

from protocol.errors import InputError, ProtocolError
from protocol.files import replace_file
from protocol.identity import decode
from protocol.jobs import State
from protocol.messages import Start

T = TypeVar("T")


class OwnJob(msgspec.Struct, frozen=True):
    """The founder's newest job."""

    format: Literal[1]
    serial: int
    start: Start


class NewestJob(msgspec.Struct, frozen=True):
    """The newest job that this plant has accepted, so that it refuses older ones after a restart too."""

    format: Literal[1]
    founder_key: bytes
    serial: int


class Trained(msgspec.Struct, frozen=True):
    """A model state. The next job starts from that of the last finished one."""

    format: Literal[1]
    serial: int
    step: int
    plan: bytes
    raw_state: bytes

    @property
    def state(self) -> State:
        return np.frombuffer(bytearray(self.raw_state), "<f4")


OWN_JOB, SCHEDULE = "own-job.msgpack", "schedule.msgpack"
NEWEST_JOB, LAST_MODEL, STATES = "newest-job.msgpack", "last-model.msgpack", "states"


def save(path: Path, record: msgspec.Struct) -> None:
    replace_file(path, msgspec.msgpack.encode(record))


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return decode(path.read_bytes(), kind)
    except FileNotFoundError:
        return None
    except ProtocolError as error:
        raise InputError(
            f"{path} is from a newer release, or is damaged and must be deleted: {error}"
        ) from error
