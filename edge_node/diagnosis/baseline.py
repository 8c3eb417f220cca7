"""What is usual for one point at each speed. Learnt once and then fixed, it cannot follow a fault up."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from edge_node.diagnosis.machines import Alarms
from edge_node.diagnosis.screening import QUIET_G
from edge_node.signal.indicators import Indicators

_MOST_SAMPLES, _FEWEST_SAMPLES = 256, 20
_PROVISIONAL_FROM = 0.2
_SAME_SPEED = 0.05  # as a log ratio
# Below these a doubling says nothing about the machine.
_LEAST_LIMITS = Indicators(0.7, 0.02, 0.02, 0.1, 0.0, 0.0, 0.5, 0.5, 0.02)
_GROWS_WITH_SPEED = np.array([name not in ("crest_factor", "kurtosis") for name in Indicators._fields])


class Usual(NamedTuple):
    levels: Indicators
    limits: Indicators


class _Learnt(msgspec.Struct):
    share: float = 0.0
    samples: list[list[float | None]] = []
    """Shaft speed, then the indicators. JSON has null for NaN."""


class Baseline:
    def __init__(self, alarms: Alarms, saved: bytes | None = None) -> None:
        self._alarms = alarms
        learnt = msgspec.json.decode(saved or b"{}", type=_Learnt)
        self.share = learnt.share
        """How much of the learning time has passed, up to 1."""
        self._samples = np.array(learnt.samples, float).reshape(-1, 1 + len(Indicators._fields))
        self._by_speed: dict[int | None, Usual] = {}

    def encode(self) -> bytes:
        return msgspec.json.encode(_Learnt(self.share, self._samples.tolist()))

    def learn(self, indicators: Indicators, shaft_hz: float | None, seconds: float) -> bool:
        """Count `seconds` of running at these levels. True if there is something new to save."""
        if self.share >= 1:
            return False
        # The bound keeps a jump of the clock, or a long silence, from passing for experience.
        step = min(seconds / (3600 * self._alarms.baseline_hours), 1 / _FEWEST_SAMPLES)
        before, self.share = self.share, min(1.0, self.share + step)
        if before > 0 and int(before * _MOST_SAMPLES) == int(self.share * _MOST_SAMPLES):
            return False
        self._samples = np.vstack([self._samples, [shaft_hz or math.nan, *indicators]])
        self._by_speed.clear()
        return True

    def usual(self, shaft_hz: float | None) -> Usual | None:
        """None until enough is learnt."""
        if self.share < _PROVISIONAL_FROM or len(self._samples) < _FEWEST_SAMPLES:
            return None
        step = round(math.log(shaft_hz) / _SAME_SPEED) if shaft_hz else None
        if step not in self._by_speed:
            self._by_speed[step] = self._estimate(math.nan if step is None else step * _SAME_SPEED)
        usual = self._by_speed[step]
        # What is so quiet may be a machine that has not started yet, whose start must be learnt, not found.
        return None if self.share < 1 and usual.levels.acceleration_g < QUIET_G else usual

    def _estimate(self, log_speed: float) -> Usual:
        distance = np.nan_to_num(np.abs(np.log(self._samples[:, 0]) - log_speed))
        near = distance <= max(_SAME_SPEED, np.sort(distance)[_FEWEST_SAMPLES - 1])
        levels = self._samples[near, 1:]
        # Unbalance grows with the square of speed, and a resonance may lie either way, so a sample from
        # another speed allows that much more.
        allowance = np.exp(2 * np.maximum(distance[near] - _SAME_SPEED, 0))[:, None] ** _GROWS_WITH_SPEED
        allowed = levels * allowance
        # The upper quantile makes room for loads and speeds that the gateway is not told of.
        limits = np.maximum(
            self._alarms.baseline_factor * quantile(allowed, 0.5), 1.5 * quantile(allowed, 0.9)
        )
        limits = np.maximum(limits * (1 if self.share >= 1 else 2), _LEAST_LIMITS)
        return Usual(Indicators(*quantile(levels, 0.5).tolist()), Indicators(*limits.tolist()))


def quantile(rows: np.ndarray, share: float) -> np.ndarray:
    """Of each column, leaving NaN out. `np.nanquantile` is too slow for the live path."""
    known = np.count_nonzero(rows == rows, axis=0)
    return np.sort(rows, axis=0)[((known - 1) * share).astype(int), np.arange(rows.shape[1])]
