"""The founder's register of who is admitted, from which the member list and the welcomes are made."""

from pathlib import Path
from typing import Literal, Self

import msgspec

from protocol.enrolment import applicant, certificates, mosquitto
from protocol.enrolment.letters import Request, Welcome, check_applicant, confirm
from protocol.errors import InputError
from protocol.files import Settings, load_settings, replace_file, save_settings
from protocol.identity import KEYS_FILE, MAX_MEMBERS, Identity, Name, Party, Roster
from protocol.topics import AGGREGATOR, BROKER, RESERVED, check_name

_REGISTER_FILE, _AUTHORITY_KEY_FILE = "register.toml", "authority.key"


class _Admitted(Settings, frozen=True):
    party: Party
    certificate: str


class _Book(Settings, frozen=True):
    format: Literal[1]
    federation: Name
    authority: str
    admitted: dict[Name, _Admitted]
    """The founder first."""


class Register:
    """Changes count once `publish` has written them."""

    def __init__(self, folder: Path) -> None:
        if not (folder / _REGISTER_FILE).exists():
            raise InputError(f"{folder} is not a founder's folder: see `fedvib enrol found`")
        self._folder, self._identity = folder, Identity.load(folder / KEYS_FILE)
        self._book = load_settings(folder / _REGISTER_FILE, _Book)

    @classmethod
    def found(cls, folder: Path, federation: str, name: str) -> Self:
        if (folder / _REGISTER_FILE).exists():
            raise InputError(f"{folder} has founded a federation already")
        if name in RESERVED:
            raise InputError(f"the founder is a plant, so it cannot be named {name}")
        authority = certificates.authority(key := certificates.new_key(), check_name(federation))
        request = applicant.make_request(folder, name)
        replace_file(folder / _AUTHORITY_KEY_FILE, key)
        save_settings(
            folder / _REGISTER_FILE,
            _Book(1, federation, authority, {name: _certify(key, authority, request)}),
        )
        return cls(folder)

    def admit(self, request: Request, fingerprint: str, *, replace: bool = False) -> None:
        """Admitting the same keys again renews their certificate."""
        confirm("this request", request.fingerprint, fingerprint)
        name, admitted = request.party.name, self._book.admitted
        check_applicant(name, request.hosts)
        if name in admitted and admitted[name].party != request.party:
            if name == self._identity.name:
                raise InputError(f"{name} is the founder's own name")
            if not replace:
                raise InputError(f"{name} is admitted with other keys; --replace takes these in their place")
        key = (self._folder / _AUTHORITY_KEY_FILE).read_bytes()
        admitted[name] = _certify(key, self._book.authority, request)

    def remove(self, name: str) -> None:
        if name in RESERVED or name == self._identity.name or name not in self._book.admitted:
            raise InputError(f"{name!r} is not an admitted plant other than the founder")
        del self._book.admitted[name]

    def roster(self) -> Roster | None:
        """None until an aggregator is admitted."""
        admitted = self._book.admitted
        members = tuple(each.party for name, each in admitted.items() if name not in (AGGREGATOR, BROKER))
        if len(members) > MAX_MEMBERS:
            raise InputError(f"a federation has {MAX_MEMBERS} plants at most")
        if AGGREGATOR not in admitted:
            return None
        return Roster(1, self._book.federation, admitted[AGGREGATOR].party, members)

    def publish(self, out: Path) -> Roster | None:
        """Save the register, approve it here, and write each other party's welcome into `out`."""
        roster, authority = self.roster(), self._book.authority
        save_settings(self._folder / _REGISTER_FILE, self._book)
        if roster is None:
            return None
        out.mkdir(parents=True, exist_ok=True)
        listed = msgspec.toml.encode({"roster": roster})  # once, as it is the bulk of every welcome
        for name, each in self._book.admitted.items():
            signature = self._identity.sign("welcome", (authority + each.certificate).encode())
            welcome = Welcome(1, roster, authority, each.certificate, signature)
            if name == self._identity.name:
                applicant.approve(self._folder, welcome, roster.fingerprint)
            else:
                head = {
                    key: value for key, value in msgspec.structs.asdict(welcome).items() if key != "roster"
                }
                (out / f"{name}.welcome").write_bytes(msgspec.toml.encode(head) + b"\n" + listed)
        return roster


def _certify(key: bytes, authority: str, request: Request) -> _Admitted:
    name = mosquitto.certificate_name(request.party)
    certificate = certificates.issue(key, authority, request.certificate_request, name, request.hosts)
    return _Admitted(request.party, certificate)
