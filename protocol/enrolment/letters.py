"""The two files that travel: a party's request to the founder, and the founder's welcome in return."""

import re
from typing import Annotated, Literal

import msgspec

from protocol.errors import InputError
from protocol.files import Settings
from protocol.identity import Party, Roster, fingerprint

Host = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9.:-]{1,253}\Z")]


class Request(Settings, frozen=True):
    format: Literal[1]
    party: Party
    certificate_request: str
    hosts: tuple[Host, ...] = ()
    """The broker's names and addresses."""

    @property
    def fingerprint(self) -> str:
        return fingerprint(self)


class Welcome(Settings, frozen=True):
    format: Literal[1]
    roster: Roster
    authority: str
    certificate: str
    signature: bytes
    """The founder's, over both certificates, so that the member list's fingerprint covers them too."""


def confirm(what: str, actual: str, given: str) -> None:
    """The actual fingerprint is not shown on a mismatch: pasting it back would defeat the check."""
    if re.sub(r"[\s:-]", "", given.lower()) != actual.replace("-", ""):
        raise InputError(
            f"that is not the fingerprint of {what}: it is mistyped, or the file is not the one sent"
        )
