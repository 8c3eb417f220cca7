"""Set up a federation with small files that can go by email. Fingerprints go another way, such as a call."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from protocol.errors import InputError

if TYPE_CHECKING:
    from protocol.enrolment.register import Register
    from protocol.identity import Roster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    parsers = {}
    for action in (found, request, admit, remove, approve, members):
        parsers[action] = each = actions.add_parser(
            action.__name__, help=action.__doc__, description=action.__doc__
        )
        each.set_defaults(action=action)
        each.add_argument(
            "--folder", type=Path, default=Path("federation"), help="your keys; default: federation"
        )
    parsers[found].add_argument("federation", help="its name, such as bearings")
    for action in (found, request):
        parsers[action].add_argument(
            "--name", required=True, help="your plant's name, or aggregator, or broker"
        )
    parsers[request].add_argument(
        "--host", action="append", default=[], help="each name or address of the broker"
    )
    for action in (admit, approve):
        parsers[action].add_argument("file", type=Path)
        parsers[action].add_argument("--fingerprint", required=True, help="as the file's sender told you")
    parsers[admit].add_argument("--replace", action="store_true", help="take new keys for an admitted name")
    parsers[remove].add_argument("name")
    for action in (admit, remove):
        parsers[action].add_argument("--out", type=Path, default=Path("welcomes"), help="default: welcomes")
    parsers[approve].add_argument(
        "--listen", metavar="ADDRESS:PORT", help="the broker's; default: 127.0.0.1:8883"
    )


def run(arguments: argparse.Namespace) -> None:
    arguments.action(arguments)


def found(arguments: argparse.Namespace) -> None:
    """founder: make your keys and the federation's certificate authority"""
    from protocol.enrolment.register import Register

    Register.found(arguments.folder, arguments.federation, arguments.name)
    print(f"Founded {arguments.federation}. Next, admit the aggregator, the broker and the other plants.")


def request(arguments: argparse.Namespace) -> None:
    """plant, aggregator or broker: make your keys and a request to join"""
    from protocol.enrolment.applicant import make_request
    from protocol.files import save_settings

    letter = make_request(arguments.folder, arguments.name, arguments.host)
    save_settings(path := Path(f"{arguments.name}.request"), letter)
    print(f"Send {path} to the founder, and tell them its fingerprint another way:\n{letter.fingerprint}")


def admit(arguments: argparse.Namespace) -> None:
    """founder: admit the sender of a request"""
    from protocol.enrolment.letters import Request, read_letter
    from protocol.enrolment.register import Register

    register, letter = Register(arguments.folder), read_letter(arguments.file, Request)
    before = register.roster()
    register.admit(letter, arguments.fingerprint, replace=arguments.replace)
    _publish(register, before, arguments, " ".join(["Admitted", letter.party.name, *letter.hosts]))


def remove(arguments: argparse.Namespace) -> None:
    """founder: take a plant off the member list"""
    from protocol.enrolment.register import Register

    register = Register(arguments.folder)
    before = register.roster()
    register.remove(arguments.name)
    (arguments.out / f"{arguments.name}.welcome").unlink(missing_ok=True)
    _publish(register, before, arguments, f"Removed {arguments.name}")


def approve(arguments: argparse.Namespace) -> None:
    """plant, aggregator or broker: trust the member list in the founder's welcome"""
    from protocol.broker import Address
    from protocol.enrolment import applicant, mosquitto
    from protocol.enrolment.letters import Welcome, read_letter
    from protocol.topics import BROKER

    if arguments.listen and not re.fullmatch(r".+:\d+", arguments.listen):
        raise InputError(f"--listen is ADDRESS:PORT, such as 0.0.0.0:8883, and not {arguments.listen!r}")
    listen = Address.parse(f"mqtts://{arguments.listen}")[:2] if arguments.listen else None
    welcome = read_letter(arguments.file, Welcome)
    name = applicant.approve(arguments.folder, welcome, arguments.fingerprint, listen)
    _show(welcome.roster)
    if name == BROKER:
        print(f"Start, or restart: mosquitto -c {arguments.folder / mosquitto.CONFIG_FILE}")


def members(arguments: argparse.Namespace) -> None:
    """anyone: show the approved member list and its fingerprint"""
    from protocol.identity import load_roster

    _show(load_roster(arguments.folder))


def _show(roster: "Roster") -> None:
    print(f"Federation {roster.federation}, of {', '.join(roster.by_name)}. The first is the founder.")
    print(f"The member list's fingerprint:\n{roster.fingerprint}")


def _publish(register: "Register", before: "Roster | None", arguments: argparse.Namespace, done: str) -> None:
    from edge_node.federation.founding import STOP_NOTICE, stop_job

    if (roster := register.publish(arguments.out)) is None:
        print(f"{done}. Welcomes are written once the aggregator is admitted.")
        return
    print(f"{done}. When all are admitted, send each party its own file from {arguments.out}/.")
    if roster != before and stop_job(arguments.folder):
        print(STOP_NOTICE, "Start a new one once all have approved the new list.")
    _show(roster)
