"""A whole federation on this machine: the real services, each in a process and a folder of its own."""

import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import msgspec

from cloud_aggregator.config import AggregatorConfig
from edge_node.config import EdgeConfig, Page
from edge_node.federation import folder as files
from edge_node.federation.config import Membership
from protocol.broker import Broker
from protocol.errors import InputError
from protocol.files import save_settings
from protocol.identity import KEYS_FILE, MEMBERS_FILE, Identity, Roster
from protocol.messages import Status
from protocol.plant_rounds import NOT_FINITE
from protocol.status import StatusWatch
from protocol.topics import AGGREGATOR
from simulators.processes import Child

FEDVIB = [sys.executable, "-m", "fedvib"]


class Fleet:
    """Enrols the plants at once. `add_…` then give each party its service, and `start` runs them."""

    def __init__(self, folder: Path, logs: Path, broker: Broker, plants: Sequence[str]) -> None:
        self.folder, self.logs, self.broker, self.plants = folder, logs, broker, plants
        self.children: dict[str, Child] = {}
        aggregator, *members = identities = [Identity(name) for name in (AGGREGATOR, *plants)]
        # A name of its own keeps this run apart from any other on the same broker.
        name = f"sim-{secrets.token_hex(4)}"
        self.roster = Roster(1, name, aggregator.party, tuple(member.party for member in members))
        members_file = msgspec.toml.encode(self.roster)
        logs.mkdir(parents=True, exist_ok=True)
        for identity in identities:
            (keys := self.keys(identity.name)).mkdir(mode=0o700, parents=True)
            identity.save(keys / KEYS_FILE)
            (keys / MEMBERS_FILE).write_bytes(members_file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            for child in self.children.values():
                stack.callback(child.stop)
                child.ask_to_stop()

    def gateway(self, name: str) -> str:
        return f"{self.roster.federation}-{name}"

    def keys(self, name: str) -> Path:
        return self.folder / name / "federation"

    def data(self, name: str) -> Path:
        return self.folder / name / "data"

    def config_file(self, name: str) -> Path:
        return self.folder / name / "config.toml"

    def membership(self, name: str, **options: Any) -> Membership:
        return Membership(self.broker, self.keys(name), **options)

    def add_aggregator(self, **options: Any) -> None:
        config = AggregatorConfig(self.keys(AGGREGATOR), self.data(AGGREGATOR), self.broker, **options)
        save_settings(self.config_file(AGGREGATOR), config)
        self.add(AGGREGATOR, [*FEDVIB, "aggregator", "--config", self.config_file(AGGREGATOR)])

    def add_gateway(self, name: str, membership: Membership, **options: Any) -> None:
        options.setdefault("page", Page(enabled=False))
        config = EdgeConfig(
            self.gateway(name), self.data(name), self.broker, federation=membership, **options
        )
        save_settings(self.config_file(name), config)
        self.add(name, [*FEDVIB, "edge", "--config", self.config_file(name)])

    def add(self, name: str, command: Sequence[str | Path]) -> None:
        (log_file := self.logs / f"{name}.log").unlink(missing_ok=True)
        self.children[name] = Child(command, log_file)

    def start(self) -> None:
        """Start each service that is not running, as a supervisor would one that was killed."""
        for child in self.children.values():
            if child.process and (child.process.poll() or 0) < 0:
                child.kill()
            if child.process is None:
                child.start()
            child.check()

    def finish(self, serial: int, on_status: Callable[[Status], None]) -> list[files.Trained]:
        """Each plant's final state of that job, once all have it."""
        with StatusWatch(self.broker, self.roster) as watch:
            watch.post.link.connect()
            done: dict[str, files.Trained] = {}
            while len(done) < len(self.plants):
                self.start()
                if status := watch.next(0.1):
                    self._check(status)
                    on_status(status)
                for name in set(self.plants) - done.keys():
                    trained = files.load(self.keys(name) / files.LAST_MODEL, files.Trained)
                    if trained and trained.serial == serial:
                        done[name] = trained
        return [done[name] for name in self.plants]

    def _check(self, status: Status) -> None:
        """A real gateway would try again for ever; a simulation should stop and say why."""
        for name, child in self.children.items():
            if status.members.get(name) == NOT_FINITE:
                raise InputError(f"training diverged at step {status.step}: {name}'s update was not finite")
            text = (log_file := child.log_file).read_text(errors="replace")
            if text.count("the training process ended with status 1") > 1 or "refuses job" in text:
                raise InputError(f"{name} cannot train. {log_file}:\n{text[-2000:]}")
