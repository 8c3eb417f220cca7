"""What is known of a machine, and a recording of one."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError

Samples = NDArray[np.float32]

HEALTHY = "healthy"
STANDARD_CLASSES = (HEALTHY, "inner_race", "outer_race", "ball")
STOPPED_BELOW_G = 0.01

_CATALOGUE = {"6203": "8/0.2656/1.122", "6205": "9/0.3126/1.537"}


_HEALTHY_WORDS = re.compile(
    r"healthy?|normal|baseline|good|fine|ok(ay)?|undamaged|false_?(alarm|positive)|(fault|defect)_?free"
    r"|no_?(fault|defect|damage|problem)s?(_found)?|nothing(_found|_wrong)?|nff"
)


def plain_label(label: str) -> str:
    """What a label means: without case and spacing, and `healthy` for every everyday word for that."""
    plain = re.sub(r"[\s_-]+", "_", label.strip().casefold())
    return HEALTHY if _HEALTHY_WORDS.fullmatch(plain) else plain


def standard_label(label: str) -> str:
    """Models know `inner_race`, so `Inner race` must not be a class of its own. `Normal` keeps its name."""
    plain = plain_label(label)
    respelt = plain in STANDARD_CLASSES and (plain != HEALTHY or label.strip().casefold() == HEALTHY)
    return plain if respelt else label.strip()


class FaultOrders(NamedTuple):
    """Where a bearing's faults show, in multiples of shaft speed."""

    inner_race: float  # BPFI
    outer_race: float  # BPFO
    ball: float  # 2 × BSF
    cage: float  # FTF


@dataclass(frozen=True)
class Bearing:
    balls: int
    ball_diameter: float
    pitch_diameter: float
    contact_angle_deg: float = 0.0

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a catalogue name, or `balls/ball diameter/pitch diameter[/contact angle]`."""
        try:
            balls, *sizes = _CATALOGUE.get(text.strip(), text).replace(",", ".").split("/")
            bearing = cls(int(balls), *map(float, sizes))
        except (TypeError, ValueError):
            raise InputError(
                f"bearing {text!r} is neither {', '.join(_CATALOGUE)} nor "
                "balls/ball diameter/pitch diameter[/contact angle]"
            ) from None
        sized = 0 < bearing.ball_diameter < bearing.pitch_diameter < math.inf
        if not (sized and 3 <= bearing.balls <= 200 and 0 <= bearing.contact_angle_deg <= 90):
            raise InputError(
                f"bearing {text!r} needs 3 to 200 balls, a ball smaller than the pitch diameter, "
                "and an angle of 0 to 90 degrees"
            )
        return bearing

    def __str__(self) -> str:
        return f"{self.balls}/{self.ball_diameter}/{self.pitch_diameter}/{self.contact_angle_deg}"

    @property
    def orders(self) -> FaultOrders:
        ratio = self.ball_diameter / self.pitch_diameter
        r = ratio * math.cos(math.radians(self.contact_angle_deg))
        return FaultOrders(
            self.balls * (1 + r) / 2, self.balls * (1 - r) / 2, (1 - r * r) / ratio, (1 - r) / 2
        )


@dataclass(frozen=True, eq=False)
class Recording:
    """One channel of acceleration with no gap in it. `samples` may be mapped from a file."""

    samples: Samples
    rate_hz: float
    shaft_hz: float | None = None
    bearing: Bearing | None = None
    label: str | None = None

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate_hz

    def part(self, start: float, end: float) -> Self:
        """The stretch between two shares of its length, such as 0.6 and 0.8."""
        count = len(self.samples)
        return replace(self, samples=self.samples[round(start * count) : round(end * count)])
