"""Who the parties are: long-term keys, the member list, and signed statements."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from protocol.errors import InputError, ProtocolError
from protocol.files import Settings, load_settings, save_settings
from protocol.topics import AGGREGATOR, NAME_PATTERN, RESERVED

T = TypeVar("T")

MAX_MEMBERS = 2000
KEYS_FILE, MEMBERS_FILE = "keys.toml", "members.toml"
Name = Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]
Bytes32 = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Statement(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """Something that can be signed. Its type's name is signed with it, so it cannot pass for another."""


class Signed(msgspec.Struct, frozen=True, array_like=True):
    """A statement that can be passed on, and checked by a third party."""

    body: bytes
    signature: bytes


def decode(data: bytes | memoryview, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ProtocolError(f"malformed: {error}") from error


class Party(Settings, frozen=True):
    """A name and its public keys."""

    name: Name
    signing_key: Bytes32
    sealing_key: Bytes32

    def verify(self, purpose: str, body: bytes | memoryview, signature: bytes) -> None:
        try:
            Ed25519PublicKey.from_public_bytes(self.signing_key).verify(signature, _to_sign(purpose, body))
        except InvalidSignature:
            raise ProtocolError(f"not signed by {self.name}") from None

    def read(self, signed: Signed, kind: type[T]) -> T:
        self.verify("statement", signed.body, signed.signature)
        return decode(signed.body, kind)


class Roster(Settings, frozen=True, dict=True):
    """A federation's member list. The first member is the founder, who signs jobs."""

    format: Literal[1]
    federation: Name
    aggregator: Party
    members: Annotated[tuple[Party, ...], msgspec.Meta(min_length=1, max_length=MAX_MEMBERS)]

    def __post_init__(self) -> None:
        parties = (self.aggregator, *self.members)
        if self.aggregator.name != AGGREGATOR or RESERVED & self.by_name.keys():
            raise InputError(
                f"the aggregator is named {AGGREGATOR}, and no plant {' or '.join(sorted(RESERVED))}"
            )
        for trait in ("name", "signing_key", "sealing_key"):
            if len({getattr(party, trait) for party in parties}) < len(parties):
                raise InputError(f"two parties have the same {trait}")

    @cached_property
    def by_name(self) -> dict[str, Party]:
        return {member.name: member for member in self.members}

    @property
    def founder(self) -> Party:
        return self.members[0]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self)


class _KeyFile(Settings, frozen=True):
    format: Literal[1]
    name: Name
    private_signing_key: Bytes32
    private_sealing_key: Bytes32


@dataclass(frozen=True)
class Identity:
    """A party's private keys, which never leave its machine."""

    name: str
    signing: Ed25519PrivateKey = field(default_factory=Ed25519PrivateKey.generate)
    sealing: X25519PrivateKey = field(default_factory=X25519PrivateKey.generate)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            raise InputError(
                f"{path.parent} holds no keys: see `fedvib enrol request`, or name another folder"
            )
        keys = load_settings(path, _KeyFile)
        return cls(
            keys.name,
            Ed25519PrivateKey.from_private_bytes(keys.private_signing_key),
            X25519PrivateKey.from_private_bytes(keys.private_sealing_key),
        )

    def save(self, path: Path) -> None:
        keys = self.signing.private_bytes_raw(), self.sealing.private_bytes_raw()
        save_settings(path, _KeyFile(1, self.name, *keys))

    @property
    def party(self) -> Party:
        keys = self.signing.public_key().public_bytes_raw(), self.sealing.public_key().public_bytes_raw()
        return Party(self.name, *keys)

    def sign(self, purpose: str, body: bytes) -> bytes:
        return self.signing.sign(_to_sign(purpose, body))

    def state(self, statement: Statement) -> Signed:
        body = msgspec.msgpack.encode(statement)
        return Signed(body, self.sign("statement", body))


def load_roster(folder: Path) -> Roster:
    if not (folder / MEMBERS_FILE).exists():
        raise InputError(f"{folder} holds no approved member list yet: see `fedvib enrol --help`")
    return load_settings(folder / MEMBERS_FILE, Roster)


def load_party(folder: Path) -> tuple[Identity, Roster]:
    """A party's own keys, and the member list that its operator has approved."""
    identity, roster = Identity.load(folder / KEYS_FILE), load_roster(folder)
    if identity.party not in (roster.aggregator, *roster.members):
        raise InputError(f"{folder / MEMBERS_FILE} does not list {identity.name} with the keys beside it")
    return identity, roster


def _to_sign(purpose: str, body: bytes | memoryview) -> bytes:
    return b"fedvib " + hashlib.sha256(body).digest() + purpose.encode()


def fingerprint(public: object) -> str:
    """160 bits, in groups that can be read out over the telephone."""
    return hashlib.sha256(msgspec.msgpack.encode(public)).digest()[:20].hex("-", 2)
