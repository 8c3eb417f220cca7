"""Mosquitto's config and access list for a federation."""

import getpass
from pathlib import Path

from protocol.broker import AUTHORITY_FILE, CERTIFICATE_FILE, TLS_KEY_FILE
from protocol.identity import Party, Roster
from protocol.topics import AGGREGATOR, ANYONE, WATCHERS, Topic, inbox

ACL_FILE, CONFIG_FILE = "mosquitto.acl", "mosquitto.conf"


def certificate_name(party: Party) -> str:
    """It changes with the party's keys, so the access list shuts out a replaced key's certificate."""
    return f"{party.name}.{party.signing_key[:8].hex()}"


def access_list(roster: Roster) -> str:
    """Each party may publish only as itself. The bare name is for passwords and other authorities."""
    lines = []
    for party in (roster.aggregator, *roster.members):
        recipient = ANYONE if party.name == AGGREGATOR else AGGREGATOR
        reads = inbox(roster.federation, party.name) + inbox(roster.federation, WATCHERS)
        rules = [f"topic write {Topic(roster.federation, party.name, recipient)}"]
        rules += [f"topic read {topic}" for topic in reads]
        for user in (certificate_name(party), party.name):
            lines += [f"user {user}", *rules, ""]
    return "\n".join(lines)


def config(folder: Path, address: str, port: int) -> str:
    folder = folder.absolute()
    return f"""user {getpass.getuser()}
set_tcp_nodelay true
max_packet_size 131072
allow_anonymous false
acl_file {folder / ACL_FILE}

listener {port} {address}
cafile {folder / AUTHORITY_FILE}
certfile {folder / CERTIFICATE_FILE}
keyfile {folder / TLS_KEY_FILE}
require_certificate true
use_identity_as_username true
"""
