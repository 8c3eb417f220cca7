"""A gateway's config file."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from edge_node.diagnosis.machines import Alarms, Facts, Id, Machine, Point, Positive
from edge_node.federation.config import Membership
from edge_node.ingest.sensors import Sensor
from protocol.broker import Broker, is_loopback
from protocol.errors import InputError
from protocol.files import Settings, check_web_url, read_secret
from protocol.influx import Influx

__all__ = ["Alarms", "EdgeConfig", "Machine", "Page", "Point", "Storage"]

_SHORTEST_PASSWORD = 12


class Page(Settings, frozen=True):
    enabled: bool = True
    listen: str = "127.0.0.1:8750"
    password_file: Path | None = None
    url: str | None = None
    """Where its readers find it, for links."""

    def __post_init__(self) -> None:
        check_web_url("url", self.url)
        hosts = [self.address[0], *([urlsplit(self.url).hostname] if self.url else [])]
        if self.enabled and self.password_file is None and not all(map(is_loopback, hosts)):
            raise InputError("a page that is not on loopback alone needs a `password_file`")

    @property
    def address(self) -> tuple[str, int]:
        parts = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})", self.listen)
        if not parts or int(parts[2]) > 65_535:
            raise InputError(f"`listen` is an address and a port, as in 127.0.0.1:8750, not {self.listen!r}")
        return parts[1].strip("[]"), int(parts[2])

    def password(self) -> str | None:
        password = read_secret(self.password_file)
        if password is not None and len(password) < _SHORTEST_PASSWORD:
            raise InputError(f"{self.password_file}: a password needs {_SHORTEST_PASSWORD} characters")
        return password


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
    page: Page = Page()
    machines: list[Machine] = []  # noqa: RUF012 (msgspec copies it)

    def __post_init__(self) -> None:
        points = [point.id for machine in self.machines for point in machine.points]
        for kind, names in (("machine", [machine.name for machine in self.machines]), ("point", points)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"{kind} {twice[0]!r} is named twice")
        check_web_url("webhook_url", self.webhook_url)

    @property
    def page_url_file(self) -> Path:
        """Where the page writes its address, once it listens."""
        return self.data_dir / "page.url"

    def page_url(self) -> str:
        """With no slash at the end. Empty if there is no page, or its port is not settled yet."""
        if not self.page.enabled:
            return ""
        try:
            return (self.page.url or self.page_url_file.read_text(encoding="utf-8")).rstrip("/\n")
        except FileNotFoundError:
            return ""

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
