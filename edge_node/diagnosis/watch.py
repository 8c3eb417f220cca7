"""One point over time: its periods, its baseline, which findings have lasted, and whether it is silent."""

import math
import statistics
import zlib
from collections import Counter, deque
from dataclasses import dataclass

import msgspec
import numpy as np

from edge_node.diagnosis.baseline import Baseline, quantile
from edge_node.diagnosis.intake import Stretch
from edge_node.diagnosis.machines import Alarms, Facts
from edge_node.diagnosis.model import Diagnosis
from edge_node.diagnosis.verdict import Verdict
from edge_node.signal.indicators import Indicators
from edge_node.signal.line import Line
from edge_node.store.cases import Finding
from edge_node.store.status import PointStatus, State, Trend

_FEWEST_PERIODS = 4
_LEAST_SILENCE_S, _MOST_SILENCE_S = 30.0, 36 * 3600.0  # a longer pause is more likely an outage than a habit
_MOST_WINDOWS = 256  # of a period, so that a stuck clock cannot make it endless


@dataclass(slots=True)
class Summary:
    """A period's end: what is to be stored and sent."""

    facts: Facts
    stretch: Stretch
    state: State
    trend: Trend | None = None
    """None unless the machine ran and the sensor worked."""
    lasting: tuple[Finding, ...] = ()
    newly_lasting: bool = False
    reference: bool = False
    baseline: bytes | None = None
    findings: bytes | None = None
    """With `baseline`, what the watch needs after a restart, each only when it has changed."""


class _Tally(msgspec.Struct):
    since_ns: int
    weight: float = 0.0
    lasting: bool = False


class Watch:
    def __init__(
        self, facts: Facts, alarms: Alarms, baseline: bytes | None = None, findings: bytes | None = None
    ) -> None:
        self.facts, self._alarms = facts, alarms
        self.baseline = Baseline(alarms, baseline)
        self._tallies = msgspec.json.decode(findings or b"{}", type=dict[str, _Tally])
        self._period: list[tuple[Indicators, Diagnosis | None, Verdict]] = []
        self._period_ns: int | None = None
        self._latest: tuple[Verdict, float, float | None] | None = None
        self._intervals_s: deque[float] = deque(maxlen=3)
        self._silence_s = facts.silent_after_s or _LEAST_SILENCE_S
        self._trend: Trend | None = None

    def relearn(self) -> None:
        self.baseline = Baseline(self._alarms)

    def observe(
        self,
        stretch: Stretch,
        levels: Indicators,
        diagnosis: Diagnosis | None,
        verdict: Verdict,
        now_s: float,
    ) -> Summary | None:
        """Take a judged window. `now_s` is any clock that does not jump."""
        if self._latest and now_s - self._latest[1] > stretch.seconds / 2 and not self.facts.silent_after_s:
            self._intervals_s.append(now_s - self._latest[1])
            usual_s = statistics.median_low(self._intervals_s)
            self._silence_s = min(max(_LEAST_SILENCE_S, 3 * usual_s), _MOST_SILENCE_S)
        self._latest = verdict, now_s, stretch.shaft_hz or stretch.reported_hz
        running = verdict.state not in ("stopped", "sensor_fault")
        if running:
            self._period.append((levels, diagnosis, verdict))
        period_s = self._alarms.period_s
        seconds = period_s if self._period_ns is None else (stretch.start_ns - self._period_ns) / 1e9
        # A tenth less, so that snapshots sent once a period each count, however they jitter.
        due = stretch.last and not 0 <= seconds < 0.9 * period_s
        if not due and len(self._period) < _MOST_WINDOWS:
            return None
        # Each point's second period is cut short by its own amount, so that they do not all end together.
        phase = zlib.crc32(self.facts.point.encode()) / 2**32 if self._period_ns is None else 0
        self._period_ns = stretch.start_ns - round(phase * period_s * 1e9)
        summary = Summary(self.facts, stretch, verdict.state)
        if running:
            self._sum_up(summary, seconds if seconds > 0 else period_s)
        self._period.clear()
        return summary

    def _sum_up(self, summary: Summary, seconds: float) -> None:
        stretch = summary.stretch
        levels = Indicators(*quantile(np.array([each[0] for each in self._period]), 0.5).tolist())
        diagnoses = [d for _, d, verdict in self._period if d and verdict.label is not None]
        lines = next((d.evidence for _, d, _ in reversed(self._period) if d), ())
        usual, limits = self.baseline.usual(stretch.shaft_hz), self.facts.zone_limits
        zoned = limits and levels.velocity_mm_s >= 0
        summary.trend = self._trend = Trend(
            stretch.start_ns,
            stretch.shaft_hz,
            _known(levels),
            _known(usual.levels) if usual else {},
            _known(usual.limits) if usual else {},
            "ABCD"[sum(levels.velocity_mm_s > limit for limit in limits or ())] if zoned else None,
            limits,
            diagnoses[-1].probabilities if diagnoses else {},
            tuple(Line(line.name, line.frequency_hz, line.db) for line in lines if math.isfinite(line.db)),
        )
        seen = [
            finding
            for _, _, verdict in self._period
            for finding in verdict.findings
            if finding.value >= finding.limit
        ]
        counts = Counter(finding.key for finding in seen)
        present = {finding.key: finding for finding in seen if 2 * counts[finding.key] > len(self._period)}
        if present or self._tallies:
            self._tally(summary, present, seconds, self._trend.lines)
        risen = any(finding.check == "baseline" for finding in present.values())
        if not risen and self.baseline.learn(levels, stretch.shaft_hz, seconds):
            summary.baseline = self.baseline.encode()
            # From early on, so that a fault which starts during the learning is not taken for health.
            summary.reference = summary.state != "fault" and not self._tallies and self.baseline.share <= 0.25

    def _tally(
        self, summary: Summary, present: dict[str, Finding], seconds: float, lines: tuple[Line, ...]
    ) -> None:
        """An on-delay with a deadband: presence adds weight, absence takes twice as much away.

        A finding lasts from a weight of 1 until it is back at 0. No single period can bring it there.
        """
        time_ns, step = (
            summary.stretch.start_ns,
            seconds / max(self._alarms.on_delay_s, _FEWEST_PERIODS * seconds),
        )
        for key in present:
            self._tallies.setdefault(key, _Tally(time_ns))
        for key, tally in list(self._tallies.items()):
            tally.weight = min(2.0, tally.weight + (step if key in present else -2 * step))
            if tally.weight <= 1e-9:
                del self._tallies[key]
            elif key in present and (tally.lasting or tally.weight >= 1 - 1e-9):
                summary.newly_lasting |= not tally.lasting
                tally.lasting = True
                seen = msgspec.structs.replace(
                    present[key], since_ns=tally.since_ns, last_ns=time_ns, lines=lines
                )
                summary.lasting += (seen,)
        summary.findings = msgspec.json.encode(self._tallies)

    def status(self, now_s: float, notes: list[str], defect: str | None) -> PointStatus:
        """`defect` is what is wrong with a sensor that sends blocks from which no window comes."""
        verdict, heard_s, shaft_hz = self._latest or (None, None, self.facts.shaft_hz)
        age_s = None if heard_s is None else max(0.0, now_s - heard_s)
        if defect:
            verdict = Verdict("sensor_fault", reason=defect)
        elif verdict is None or (age_s or 0) > self._silence_s:
            verdict = Verdict("no_data", reason="the sensor has gone silent" if verdict else "no window yet")
        off = (*self.facts.checks_off(shaft_hz), *notes)
        shown = self.facts.machine, self.facts.point, verdict.state, verdict.label, verdict.confidence
        return PointStatus(
            *shown, verdict.reason, age_s, self.baseline.share, off, self._trend, self._silence_s
        )


def _known(levels: Indicators) -> dict[str, float]:
    return {name: value for name, value in zip(levels._fields, levels, strict=True) if math.isfinite(value)}
