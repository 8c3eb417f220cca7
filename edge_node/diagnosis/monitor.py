"""All of a gateway's points: blocks in, judged windows and period summaries out. No socket, disk or date."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge_node.diagnosis.intake import Intake, Stretch
from edge_node.diagnosis.machines import Alarms, Facts
from edge_node.diagnosis.model import Diagnosis, Model
from edge_node.diagnosis.verdict import Verdict, judge, screen
from edge_node.diagnosis.watch import Summary, Watch
from edge_node.ingest.block import Block
from edge_node.ingest.sensors import Sensors
from edge_node.signal.indicators import Indicators, Measurement, measure
from edge_node.store.status import PointStatus
from protocol.link import Message


class Result(NamedTuple):
    stretch: Stretch
    indicators: Indicators
    diagnosis: Diagnosis | None
    verdict: Verdict
    indicators_s: float


class Monitor:
    def __init__(
        self,
        facts: Sequence[Facts],
        alarms: Alarms,
        model: Model,
        baselines: Mapping[str, bytes] = {},
        findings: Mapping[str, bytes] = {},
    ) -> None:
        self.model = model
        """May be replaced whenever no stretch from `take` is waiting for `diagnose`."""
        self._alarms = alarms
        self._rejected: Counter[tuple[str, str]] = Counter()
        self.intakes = {each.point: Intake(each, self._rejected) for each in facts}
        self.watches = {
            f.point: Watch(f, alarms, baselines.get(f.point), findings.get(f.point)) for f in facts
        }

    def receive(
        self, sensors: Sensors, message: Message, now_s: float
    ) -> Iterator[tuple[str, list[Stretch]]]:
        """Each point at which a message completes windows, with those."""
        for point, block in sensors.decode(message.topic, message.payload, now_s):
            if message.retained:
                # The broker's copy of an old waveform says nothing of the machine now.
                self._rejected[point, "retained"] += 1
            elif stretches := self.take(point, block, message.received_ns, sensors.faults.get(point)):
                yield point, stretches

    def take(self, point: str, block: Block, arrived_ns: int, defect: str | None = None) -> list[Stretch]:
        """`defect` is what decoding has found wrong with the sensor."""
        return self.intakes[point].push(block, arrived_ns, self.model, defect)

    def diagnose(self, stretches: Sequence[Stretch]) -> list[Result]:
        started = time.perf_counter()
        watches = [self.watches[stretch.point] for stretch in stretches]
        measured = self._measure(stretches)
        indicators_s = time.perf_counter() - started
        screened = [screen(watch.facts, stretches[row], measured[row]) for row, watch in enumerate(watches)]
        windows = {
            row: stretch.for_model
            for row, stretch in enumerate(stretches)
            if stretch.for_model is not None and screened[row] is None
        }
        facts = [stretches[row].shaft_hz for row in windows], [watches[row].facts.bearing for row in windows]
        diagnoses = dict(
            zip(windows, self.model.diagnose(np.array([*windows.values()]), *facts), strict=True)
        )
        results = []
        for row, (stretch, watch) in enumerate(zip(stretches, watches, strict=True)):
            measurement, diagnosis = measured[row], diagnoses.get(row)
            verdict = screened[row] or judge(
                watch.facts, self._alarms, watch.baseline, stretch, measurement, diagnosis
            )
            results.append(Result(stretch, measurement.indicators, diagnosis, verdict, indicators_s))
        return results

    def _measure(self, stretches: Sequence[Stretch]) -> dict[int, Measurement]:
        alike = defaultdict(list)
        for row, stretch in enumerate(stretches):
            alike[len(stretch.raw), stretch.rate_hz].append(row)
        measured: dict[int, Measurement] = {}
        for (_, rate_hz), rows in alike.items():
            group = [stretches[row] for row in rows]
            raw = np.array([each.raw for each in group]) if len(group) > 1 else group[0].raw[None]
            teeth = [self.watches[each.point].facts.gear_teeth for each in group]
            measured.update(zip(rows, measure(raw, rate_hz, [e.shaft_hz for e in group], teeth), strict=True))
        return measured

    def observe(self, results: Sequence[Result], now_s: float) -> list[Summary]:
        """Move baselines and findings on. Apart from `diagnose`, so that results can be sent first."""
        summaries = (
            self.watches[each.stretch.point].observe(
                each.stretch, each.indicators, each.diagnosis, each.verdict, now_s
            )
            for each in results
        )
        return [summary for summary in summaries if summary]

    def rejects(self, sensors: Sensors) -> dict[str, dict[str, int]]:
        """Messages that gave no window, by point and reason. Another thread may call it."""
        rejects: dict[str, dict[str, int]] = {}
        for (point, reason), count in (sensors.rejected.copy() + self._rejected.copy()).items():
            rejects.setdefault(point, {})[reason] = count
        return rejects

    def statuses(self, now_s: float, defects: Mapping[str, str] = {}) -> list[PointStatus]:
        """Only reads, so another thread may call it."""
        return [
            self.watches[point].status(now_s, intake.notes(), defects.get(point))
            for point, intake in self.intakes.items()
        ]
