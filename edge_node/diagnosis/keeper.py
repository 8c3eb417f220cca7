"""Puts period summaries in the store: cases, what each point has learnt, and now and then a waveform."""

from collections.abc import Sequence

from edge_node.diagnosis.watch import Summary
from edge_node.store import Store
from edge_node.store.cases import Finding
from edge_node.store.status import PointStatus
from edge_node.store.waveforms import Waveform

_SILENCE_FOR_A_CASE_S = 72 * 3600  # some sensors are switched off with their machine for the weekend


class Keeper:
    def __init__(self, store: Store, waveform_every_s: float, cap_bytes: float) -> None:
        self._store, self._every_ns, self._cap_bytes = store, 1e9 * waveform_every_s, cap_bytes
        self._captured_ns: dict[str, int] = {}
        self._unchecked_bytes = cap_bytes
        # These outlast a failed write, since each comes only when it has changed.
        self._baselines: dict[str, bytes] = {}
        self._findings: dict[str, bytes] = {}
        self._failed: dict[tuple[str, str], tuple[float, int]] = {}

    def keep(self, summaries: Sequence[Summary], now_ns: int) -> None:
        """Raises OSError if the disk is full or nearly so. Waveforms give way first."""
        self._baselines |= {each.facts.point: each.baseline for each in summaries if each.baseline}
        self._findings |= {each.facts.point: each.findings for each in summaries if each.findings}
        if self._baselines or self._findings:
            with self._store.database.transaction():
                self._store.status.remember("baseline", self._baselines)
                self._store.status.remember("findings", self._findings)
                for summary in summaries:
                    if summary.lasting:
                        self._store.cases.report(summary.facts.machine, summary.lasting, now_ns)
            self._baselines, self._findings = {}, {}
        if due := [summary for summary in summaries if self._due(summary)]:
            self._store.database.need_room(0, "no waveforms are kept: make room, or lower `waveforms_gb`")
            with self._store.database.transaction():
                for summary in due:
                    self._capture(summary)
        if self._unchecked_bytes > self._cap_bytes / 50:
            self._store.waveforms.thin(0.98 * self._cap_bytes)
            self._unchecked_bytes = 0

    def watch_sensors(
        self, points: Sequence[PointStatus], on_delay_s: float, now_s: float, now_ns: int
    ) -> None:
        """A sensor that stays faulty or silent leaves its machine unwatched, which is a finding too."""
        failed = {(p.point, p.state): p for p in points if p.state in ("sensor_fault", "no_data")}
        self._failed = {key: self._failed.get(key, (now_s, now_ns)) for key in failed}
        due = []
        for key, each in failed.items():
            since_s, since_ns = self._failed[key]
            delay_s = max(on_delay_s, each.silent_after_s, _SILENCE_FOR_A_CASE_S * (each.state == "no_data"))
            if now_s - since_s >= delay_s:
                text = f"check the sensor: {each.reason}"
                due.append(
                    (each.machine, Finding(each.point, "sensor", each.state, text, 1, 0, since_ns, now_ns))
                )
        if due:
            with self._store.database.transaction():  # in a shutdown that is every point, at every report
                for machine, finding in due:
                    self._store.cases.report(machine, [finding], now_ns)

    def _due(self, summary: Summary) -> bool:
        point, time_ns = summary.facts.point, summary.stretch.start_ns
        waited = abs(time_ns - self._captured_ns.get(point, 0)) >= 0.95 * self._every_ns
        if due := waited or summary.newly_lasting or summary.reference:
            self._captured_ns[point] = time_ns
        return due

    def _capture(self, summary: Summary) -> None:
        facts, stretch = summary.facts, summary.stretch
        waveform = Waveform(
            machine=facts.machine,
            point=facts.point,
            start_ns=stretch.start_ns,
            end_ns=stretch.end_ns,
            state=summary.state,
            rate_hz=stretch.rate_hz,
            shaft_hz=stretch.shaft_hz,
            bearing=str(facts.bearing) if facts.bearing else None,
            gear_teeth=facts.gear_teeth,
            count=len(stretch.raw),
            evidence=bool(summary.lasting),
            reference=summary.reference,
        )
        self._store.waveforms.capture(waveform, stretch.raw)
        self._unchecked_bytes += stretch.raw.nbytes + 4096
