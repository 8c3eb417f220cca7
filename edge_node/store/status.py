"""The latest word on the gateway, its machines and their points, and what each point has learnt."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from edge_node.signal.line import Line
from edge_node.store.cases import Case
from edge_node.store.database import Database

State = Literal["fault", "sensor_fault", "no_data", "unknown", "ok", "stopped"]
STATES: tuple[State, ...] = ("fault", "sensor_fault", "no_data", "unknown", "ok", "stopped")
"""Worst first."""


class Trend(msgspec.Struct, frozen=True):
    """A period's medians, for a running machine. An indicator that cannot be had is left out."""

    time_ns: int
    shaft_hz: float | None
    indicators: dict[str, float]
    baseline: dict[str, float]
    limits: dict[str, float]
    zone: str | None
    zone_limits: tuple[float, float, float] | None
    probabilities: dict[str, float]
    lines: tuple[Line, ...]


class PointStatus(msgspec.Struct, frozen=True):
    machine: str
    point: str
    state: State = "no_data"
    label: str | None = None
    """Only with `ok` and `fault`. A fault that the indicators alone show has none."""
    confidence: float | None = None
    reason: str | None = None
    age_s: float | None = None
    """Since the last window, as of the gateway's report."""
    baseline_learnt: float = 0.0
    """From 0 to 1."""
    checks_off: tuple[str, ...] = ()
    trend: Trend | None = None
    silent_after_s: float = 0.0
    """The age at which it becomes `no_data`."""

    def without_data(self, reason: str, older_s: float = 0.0) -> "PointStatus":
        age_s = None if self.age_s is None else self.age_s + older_s
        return replace(self, state="no_data", label=None, confidence=None, reason=reason, age_s=age_s)


class MachineStatus(msgspec.Struct, frozen=True):
    machine: str
    state: State
    label: str | None
    reason: str | None
    age_s: float | None
    points: dict[str, State]
    case: int | None


class GatewayStatus(msgspec.Struct, frozen=True):
    """Counts are since the gateway started; latencies and lag are since its last report."""

    gateway: str
    time_ns: int
    report_every_s: float
    listening: bool
    model: str
    training: Literal["off", "running", "restarting"]
    counts: dict[str, int]
    rejects: dict[str, dict[str, int]]
    """By point, then by reason."""
    latency_ms: dict[str, dict[str, float]]
    """By stage: p50, p95, p99 and max."""
    lag_s: float
    """The longest that the gateway was behind with its messages."""
    data_age_s: float | None
    """How old the last window was, by its own time, when it was diagnosed."""
    backlog_bytes: dict[str, int]
    troubles: dict[str, str]
    format: int = 1

    def alive(self, now_ns: int) -> bool:
        return abs(now_ns - self.time_ns) / 1e9 < max(10, 3 * self.report_every_s)


def by_machine(points: Iterable[PointStatus], unclosed: Iterable[Case]) -> list[MachineStatus]:
    """A machine is in the state of its worst point. The worst machine comes first."""
    groups: dict[str, list[PointStatus]] = {}
    for point in sorted(points, key=lambda point: (STATES.index(point.state), point.label is None)):
        groups.setdefault(point.machine, []).append(point)
    cases = {case.machine: case.id for case in unclosed}
    return [
        MachineStatus(
            name,
            worst.state,
            worst.label,
            worst.reason,
            worst.age_s,
            {p.point: p.state for p in group},
            cases.get(name),
        )
        for name, group in groups.items()
        for worst in group[:1]
    ]


class Status:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, gateway: GatewayStatus, points: Sequence[PointStatus]) -> None:
        self._put("status", {"gateway": msgspec.json.encode(gateway), "points": msgspec.json.encode(points)})

    def gateway(self) -> GatewayStatus | None:
        return msgspec.json.decode(self._get("gateway") or b"null", type=GatewayStatus | None)

    def points(self, now_ns: int) -> list[PointStatus]:
        """Every point. All are `no_data` once the gateway has stopped reporting."""
        gateway = self.gateway()
        points = msgspec.json.decode(self._get("points") or b"[]", type=list[PointStatus])
        if gateway is None or gateway.alive(now_ns):
            return points
        stale_s = max(0, now_ns - gateway.time_ns) / 1e9
        return [point.without_data("the gateway is not running", stale_s) for point in points]

    def remember(self, kind: Literal["baseline", "findings"], by_point: Mapping[str, bytes]) -> None:
        self._put(kind, by_point)

    def recall(self, kind: Literal["baseline", "findings"]) -> dict[str, bytes]:
        return {
            row[0]: row[1] for row in self._db.run("SELECT name, body FROM documents WHERE kind = ?", kind)
        }

    def _get(self, name: str) -> bytes | None:
        return self._db.value("SELECT body FROM documents WHERE kind = 'status' AND name = ?", name)

    def _put(self, kind: str, bodies: Mapping[str, bytes]) -> None:
        with self._db.transaction():
            for name, body in bodies.items():
                self._db.run("REPLACE INTO documents VALUES (?, ?, ?)", kind, name, body)
