"""Past its capacity a gateway diagnoses every point less often, so that none is starved or late."""

import math

_LATE_S = 0.3
_LEAST_SPACING_S, _MOST_SPACING_S, _RELAX_S = 0.7, 10.0, 4.0


class Shedder:
    def __init__(self) -> None:
        self.shed = 0
        self.spacing_s = 0.0
        """The least time between two diagnoses of a point. 0 while the gateway keeps up."""
        self.worst_lag_s = 0.0
        self._lag_s = self._acted_at_lag_s = self._now_s = 0.0
        self._admitted_s: dict[str, float] = {}

    def turn(self, busy_s: float, backlog: bool, now_s: float) -> None:
        """After each turn of the loop. `backlog` says that it left messages unread."""
        self._lag_s += busy_s
        self.worst_lag_s = max(self.worst_lag_s, self._lag_s)
        if not backlog:
            self._lag_s = self._acted_at_lag_s = 0.0
            self.spacing_s *= math.exp((self._now_s - now_s) / _RELAX_S)
            self.spacing_s *= self.spacing_s >= _LEAST_SPACING_S / 2
        elif self._lag_s > self._acted_at_lag_s + _LATE_S:
            self._acted_at_lag_s = self._lag_s
            self.spacing_s = min(max(_LEAST_SPACING_S, 1.5 * self.spacing_s), _MOST_SPACING_S)
        self._now_s = now_s

    def admit(self, point: str, windows: int, now_s: float) -> bool:
        if now_s - self._admitted_s.get(point, -math.inf) < self.spacing_s:
            self.shed += windows
            return False
        self._admitted_s[point] = now_s
        return True
