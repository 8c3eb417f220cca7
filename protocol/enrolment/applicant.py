"""What each party does on its own machine: make keys and a request, then approve the founder's answer."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from protocol.broker import AUTHORITY_FILE, CERTIFICATE_FILE, TLS_KEY_FILE
from protocol.enrolment import certificates, mosquitto
from protocol.enrolment.letters import Request, Welcome, check_applicant, confirm
from protocol.errors import InputError, ProtocolError
from protocol.files import replace_file, save_settings
from protocol.identity import KEYS_FILE, MEMBERS_FILE, Identity
from protocol.topics import BROKER


def make_request(folder: Path, name: str, hosts: Sequence[str] = ()) -> Request:
    """Makes the keys, unless the folder has them: a key is never overwritten."""
    check_applicant(name, hosts)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / KEYS_FILE).exists():
        Identity(name).save(folder / KEYS_FILE)
    if (identity := Identity.load(folder / KEYS_FILE)).name != name:
        raise InputError(f"{folder} already holds the keys of {identity.name}")
    if not (folder / TLS_KEY_FILE).exists():
        replace_file(folder / TLS_KEY_FILE, certificates.new_key())
    asked = certificates.signing_request((folder / TLS_KEY_FILE).read_bytes(), name)
    try:
        return msgspec.convert(msgspec.to_builtins(Request(1, identity.party, asked, tuple(hosts))), Request)
    except msgspec.ValidationError:
        raise InputError(f"a host is neither a name nor an address: {', '.join(hosts)}") from None


def approve(folder: Path, welcome: Welcome, fingerprint: str, listen: tuple[str, int] | None = None) -> str:
    """Trust this member list from now on. Returns our own name."""
    roster, party = welcome.roster, Identity.load(folder / KEYS_FILE).party
    confirm("this member list", roster.fingerprint, fingerprint)
    try:
        roster.founder.verify(
            "welcome", (welcome.authority + welcome.certificate).encode(), welcome.signature
        )
    except ProtocolError as error:
        raise InputError(f"the certificates in the file are {error}") from error
    listed = party.name == BROKER or party in (roster.aggregator, *roster.members)
    if not (listed and certificates.certifies(welcome.certificate, (folder / TLS_KEY_FILE).read_bytes())):
        raise InputError(f"the file is not for {party.name} with the keys in {folder}")
    replace_file(folder / AUTHORITY_FILE, welcome.authority.encode())
    replace_file(folder / CERTIFICATE_FILE, welcome.certificate.encode())
    if party.name == BROKER:
        replace_file(folder / mosquitto.ACL_FILE, mosquitto.access_list(roster).encode())
        if listen or not (folder / mosquitto.CONFIG_FILE).exists():
            config = mosquitto.config(folder, *(listen or ("127.0.0.1", 8883)))
            replace_file(folder / mosquitto.CONFIG_FILE, config.encode())
    save_settings(folder / MEMBERS_FILE, roster)
    return party.name
