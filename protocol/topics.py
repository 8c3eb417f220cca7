"""The federation's topics: `fedvib/federation/<federation>/<sender>/<recipient>`."""

import re
from typing import NamedTuple, Self

from protocol.errors import InputError, ProtocolError

NAME_PATTERN = r"\A[a-z0-9][a-z0-9_-]{0,39}\Z"
"""No dots, spaces or wildcards, which some brokers treat specially."""

AGGREGATOR, BROKER, EVERYONE, WATCHERS = "aggregator", "broker", "all", "status"
RESERVED = frozenset({AGGREGATOR, BROKER, EVERYONE, WATCHERS})
ANYONE = "+"

_ROOT = "fedvib/federation"
_TOPIC = re.compile(_ROOT + 3 * "/([a-z0-9_-]{1,40})")


class Topic(NamedTuple):
    federation: str
    sender: str
    recipient: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _TOPIC.fullmatch(text)):
            raise ProtocolError("not a federation topic")
        return cls(*match.groups())

    def __str__(self) -> str:
        return f"{_ROOT}/{self.federation}/{self.sender}/{self.recipient}"


def check_name(name: str) -> str:
    if not re.match(NAME_PATTERN, name):
        raise InputError(f"{name!r} is not a name of up to 40 small letters, digits, hyphens and underscores")
    return name


def inbox(federation: str, name: str) -> list[str]:
    """The filters that a party subscribes to. Plants talk to the aggregator alone."""
    if name == AGGREGATOR:
        return [str(Topic(federation, ANYONE, AGGREGATOR))]
    recipients = [name] if name == WATCHERS else [name, EVERYONE]
    return [str(Topic(federation, AGGREGATOR, recipient)) for recipient in recipients]
