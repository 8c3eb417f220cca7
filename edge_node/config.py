"""A gateway's config file."""

from collections import Counter
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from edge_node.diagnosis.machines import Alarms, Facts, Id, Machine, Point, Positive
from edge_node.federation.config import Membership
from edge_node.ingest.sensors import Sensor
from protocol.errors import InputError
from protocol.files import Settings
from protocol.influx import Influx
from protocol.link import Broker

__all__ = ["Alarms", "EdgeConfig", "Machine", "Point", "Storage"]


class Storage(Settings, frozen=True):
    waveforms_gb: Positive = 10.0
    """The cap on captured waveforms."""
    waveform_every_s: Positive = 60.0
    backlog_gb: Positive = 2.0
    """The cap on results waiting for one destination."""


class EdgeConfig(Settings, frozen=True):
    name: Id
    data_dir: Path
    broker: Broker = Broker()
    influx: Influx | None = None
    federation: Membership | None = None
    model: Path | None = None
    """Installed once, when the gateway first sees this file's version."""
    webhook_url: str | None = None
    report_every_s: Annotated[float, Meta(ge=0.1, le=60)] = 5.0
    alarms: Alarms = Alarms()
    storage: Storage = Storage()
    machines: list[Machine] = []  # noqa: RUF012 (msgspec copies it)

    def __post_init__(self) -> None:
        points = [point.id for machine in self.machines for point in machine.points]
        for kind, names in (("machine", [machine.name for machine in self.machines]), ("point", points)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"{kind} {twice[0]!r} is named twice")
        if self.webhook_url is not None:
            parts = urlsplit(self.webhook_url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise InputError("`webhook_url` is not an http:// or https:// address")

    @property
    def facts(self) -> list[Facts]:
        return [Facts.of(machine, point) for machine in self.machines for point in machine.points]

    def points_of(self, machine: str) -> list[str]:
        for each in self.machines:
            if each.name == machine:
                return [point.id for point in each.points]
        raise InputError(f"the config has no machine {machine!r}")

    @property
    def sensors(self) -> dict[str, Sensor]:
        return {point.id: point.sensor for machine in self.machines for point in machine.points}
