"""What the config says of machines, their measuring points, and when a finding counts."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from edge_node.ingest.sensors import Sensor
from edge_node.machinery import STOPPED_BELOW_G, Bearing
from protocol.files import Settings

Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Teeth = Annotated[int, Meta(ge=3, le=10_000)]

# Limits A/B, B/C and C/D of ISO 20816-3, as velocity RMS in mm/s.
ZONE_LIMITS = {
    (1, "rigid"): (2.3, 4.5, 7.1),
    (1, "flexible"): (3.5, 7.1, 11.0),
    (2, "rigid"): (1.4, 2.8, 4.5),
    (2, "flexible"): (2.3, 4.5, 7.1),
}


class Shaft(Settings, frozen=True, kw_only=True):
    """Facts that a machine gives to all its points, and that a point may override."""

    rpm: Positive | None = None
    bearing: str | int | None = None
    gear_teeth: Teeth | None = None

    def __post_init__(self) -> None:
        if self.bearing is not None:
            Bearing.parse(str(self.bearing))


class Point(Shaft, frozen=True):
    id: Id
    sensor: Sensor = Sensor()
    silent_after_s: Positive | None = None


class Machine(Shaft, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]{1,200}\Z")]
    points: Annotated[list[Point], Meta(min_length=1)]
    iso_group: Literal[1, 2] | None = None
    foundation: Literal["rigid", "flexible"] | None = None
    stopped_below_g: Annotated[float, Meta(ge=0, le=100)] = STOPPED_BELOW_G


class Alarms(Settings, frozen=True):
    baseline_hours: Positive = 120.0
    """Running time from which a point's baseline is learnt: a working week."""
    baseline_factor: Annotated[float, Meta(gt=1, le=100)] = 2.0
    """The least rise over the baseline that is a finding: 6 dB."""
    least_confidence: Annotated[float, Meta(ge=0, le=1)] = 0.8
    """A fault that the model is less sure of is shown, but does not count towards a case."""
    on_delay_s: Annotated[float, Meta(ge=0, le=1e9)] = 600.0
    """How long a finding must last to open a case."""
    period_s: Positive = 10.0
    """Windows are summed up this often, for trends and findings."""


@dataclass(frozen=True)
class Facts:
    """All that is known of one point."""

    machine: str
    point: str
    shaft_hz: float | None = None
    bearing: Bearing | None = None
    gear_teeth: int | None = None
    zone_limits: tuple[float, float, float] | None = None
    stopped_below_g: float = STOPPED_BELOW_G
    silent_after_s: float | None = None
    fixed_speed: bool = False
    """The sensor's mapping gives a number for the speed, which says nothing of whether the machine runs."""

    @classmethod
    def of(cls, machine: Machine, point: Point) -> "Facts":
        rpm, bearing = point.rpm or machine.rpm, point.bearing or machine.bearing
        return cls(
            machine.name,
            point.id,
            rpm / 60 if rpm else None,
            Bearing.parse(str(bearing)) if bearing else None,
            point.gear_teeth or machine.gear_teeth,
            ZONE_LIMITS.get((machine.iso_group or 0, machine.foundation or "")),
            machine.stopped_below_g,
            point.silent_after_s,
            isinstance(point.sensor.rpm or point.sensor.shaft_hz, int | float),
        )

    def checks_off(self, shaft_hz: float | None) -> list[str]:
        """Which checks a missing fact turns off, given the speed last seen."""
        needs = (
            (shaft_hz is not None, "no speed, so no 1×, 2×, gear-mesh or bearing lines"),
            (self.bearing, "no `bearing`, so no bearing lines"),
            (self.gear_teeth, "no `gear_teeth`, so no gear-mesh level"),
            (self.zone_limits, "no `iso_group` and `foundation`, so no ISO zone"),
        )
        return [note for known, note in needs if not known]
