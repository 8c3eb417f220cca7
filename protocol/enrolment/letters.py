"""The two files that travel: a party's request to the founder, and the founder's welcome in return."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from protocol.enrolment.certificates import requested_key
from protocol.errors import InputError
from protocol.files import Settings, load_settings
from protocol.identity import Party, Roster, fingerprint
from protocol.topics import BROKER, EVERYONE, WATCHERS, check_name

T = TypeVar("T")

Host = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9.:-]{1,253}\Z")]


class Request(Settings, frozen=True):
    format: Literal[1]
    party: Party
    certificate_request: str
    hosts: tuple[Host, ...] = ()
    """The broker's names and addresses."""

    @property
    def fingerprint(self) -> str:
        """The same whenever the same keys ask again."""
        point = requested_key(self.certificate_request).public_bytes(
            Encoding.DER, PublicFormat.SubjectPublicKeyInfo
        )
        return fingerprint((self.party, point, self.hosts))


class Welcome(Settings, frozen=True):
    format: Literal[1]
    roster: Roster
    authority: str
    certificate: str
    signature: bytes
    """The founder's, over both certificates, so that the member list's fingerprint covers them too."""


def check_applicant(name: str, hosts: Sequence[str]) -> None:
    if check_name(name) in (EVERYONE, WATCHERS):
        raise InputError(f"the name {name} is reserved")
    if (name == BROKER) != bool(hosts):
        raise InputError(
            f"the party named {BROKER}, and no other, needs the hosts that plants will connect to"
        )


def read_letter(path: Path, kind: type[T]) -> T:
    try:
        return load_settings(path, kind)
    except InputError as error:
        raise InputError(f"expected a .{kind.__name__.lower()} file. {error}") from error


def confirm(what: str, actual: str, given: str) -> None:
    """The actual fingerprint is not shown on a mismatch: pasting it back would defeat the check."""
    if re.sub(r"[\s:-]", "", given.lower()) != actual.replace("-", ""):
        raise InputError(
            f"that is not the fingerprint of {what}: it is mistyped, or the file is not the one sent"
        )
