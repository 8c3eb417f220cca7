"""Past its capacity a gateway diagnoses every point less often, so that none is starved or late."""

import math

_BURST_S = 1.2  # so much backlog is worked off, as when all points store their first waveform at once
_LATE_S = 0.3
_LEAST_SPACING_S, _MOST_SPACING_S, _RELAX_S = 0.7, 10.0, 4.0


class Shedder:
    def __init__(self) -> None:
        self.shed = 0
        self.spacing_s = 0.0
        """The least time between two diagnoses of a point. 0 while the gateway keeps up."""
        self.worst_lag_s = 0.0
        self._lag_s = self._acted_at_lag_s = self._now_s = 0.0
        self._behind_s = 0.0  # recent time with a backlog, which a moment without one does not clear
        self._admitted_s: dict[str, float] = {}

    def turn(self, busy_s: float, backlog: bool, now_s: float) -> None:
        """After each turn of the loop. `backlog` says that it left messages unread."""
        self._lag_s += busy_s
        self.worst_lag_s = max(self.worst_lag_s, self._lag_s)
        fading = math.exp((self._now_s - now_s) / _RELAX_S)
        self._behind_s = self._behind_s * fading + busy_s * backlog
        if not backlog:
            self._lag_s = self._acted_at_lag_s = 0.0
            self.spacing_s *= fading
            self.spacing_s *= self.spacing_s >= _LEAST_SPACING_S / 2
        elif self._lag_s > self._acted_at_lag_s + _LATE_S and self._behind_s > _BURST_S:
            self._acted_at_lag_s = self._lag_s
            self.spacing_s = min(max(_LEAST_SPACING_S, 1.5 * self.spacing_s), _MOST_SPACING_S)
        self._now_s = now_s

    def admit(self, point: str, windows: int, now_s: float) -> bool:
        if now_s - self._admitted_s.get(point, -math.inf) < self.spacing_s:
            self.shed += windows
            return False
        self._admitted_s[point] = now_s
        return True
