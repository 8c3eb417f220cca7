"""Show the federation's job, its round, who is present, and what it is waiting for."""

import argparse
import time
from pathlib import Path

from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, required=True, metavar="FILE", help="a gateway's or the aggregator's"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--timeout", type=float, default=5, metavar="SECONDS", help="default: 5")


def run(arguments: argparse.Namespace) -> None:
    import msgspec

    from protocol.broker import Broker
    from protocol.files import load_settings
    from protocol.identity import load_roster
    from protocol.status import StatusWatch

    class Place(msgspec.Struct):
        """The little that both kinds of config have in common."""

        broker: Broker = Broker()
        folder: Path | None = None

    class Config(Place):
        federation: Place | None = None

    config = load_settings(arguments.config, Config)
    if not (place := config.federation or config).folder:
        raise InputError(f"{arguments.config} has no [federation] table with a `folder`")
    roster = load_roster(place.folder)
    with StatusWatch(place.broker.enrolled(place.folder), roster) as watch:
        watch.post.link.connect(arguments.timeout)
        deadline = time.monotonic() + arguments.timeout
        while (status := watch.next(0.2)) is None:
            if time.monotonic() > deadline:
                raise InputError(
                    f"the broker answers, but the aggregator of {roster.federation} is silent: it is not "
                    "running, or the access list or the approved member list is out of date"
                )
    if arguments.json:
        print(msgspec.json.encode(msgspec.structs.asdict(status)).decode())
        return
    job = f"job {status.serial}: step {status.step} of {status.steps}, round {status.round}"
    print(f"Federation {roster.federation}, {job if status.serial else 'no job'}")
    print(f"Waiting for {status.waiting_for}")
    width = max(map(len, status.members), default=0)
    for name, doing in sorted(status.members.items(), key=lambda item: item[1] == "ready"):
        print(f"  {name:{width}}  {doing}")
