"""The InfluxDB schema. A line's tags and time identify it, so writing one again changes nothing."""

from collections.abc import Iterator, Sequence

from edge_node.diagnosis.machines import Facts
from edge_node.outputs.messages import DiagnosisMessage
from edge_node.store.cases import Case
from edge_node.store.status import STATES, GatewayStatus, MachineStatus, PointStatus, Trend
from protocol.influx import line


def diagnosis_line(message: DiagnosisMessage) -> str:
    latency = message.latency_ms
    fields = {
        "state": message.state,
        "label": message.label,
        "confidence": message.confidence,
        "model": message.model,
        "ingest_ms": latency.ingest,
        "indicators_ms": latency.indicators,
        "features_ms": latency.features,
        "inference_ms": latency.inference,
        "total_ms": latency.total,
    }
    tags = {"gateway": message.gateway, "machine": message.machine, "point": message.point}
    return line("diagnosis", tags, fields, message.start_ns)


def trend_lines(gateway: str, facts: Facts, trend: Trend) -> Iterator[str]:
    tags = {"gateway": gateway, "machine": facts.machine, "point": facts.point}
    fields = {
        **trend.indicators,
        **{f"baseline_{name}": value for name, value in trend.baseline.items()},
        **{f"limit_{name}": value for name, value in trend.limits.items()},
        **dict(zip(("zone_b_mm_s", "zone_c_mm_s", "zone_d_mm_s"), trend.zone_limits or (), strict=False)),
        "zone": trend.zone,
        "shaft_hz": trend.shaft_hz and float(trend.shaft_hz),
    }
    yield line("indicators", tags, fields, trend.time_ns)
    for label, probability in trend.probabilities.items():
        yield line("probability", tags | {"class": label}, {"probability": probability}, trend.time_ns)
    for each in trend.lines:
        values = {"db": float(each.db), "frequency_hz": float(each.frequency_hz)}
        yield line("fault_line", tags | {"line": each.name}, values, trend.time_ns)


def case_line(gateway: str, case: Case) -> str:
    event = case.events[-1]
    fields = {"status": case.status, "change": event.change, "summary": case.summary, "found": case.found}
    tags = {"gateway": gateway, "machine": case.machine, "case": str(case.id)}
    return line("case_change", tags, fields | {"note": event.note}, event.time_ns)


def status_lines(
    status: GatewayStatus,
    machines: Sequence[MachineStatus],
    points: Sequence[PointStatus],
    unclosed: Sequence[Case],
    page_url: str = "",
) -> Iterator[str]:
    tags, time_ns = {"gateway": status.gateway}, status.time_ns
    health = {
        "listening": int(status.listening),
        "model": status.model,
        "training": status.training,
        "lag_s": status.lag_s,
        "data_age_s": status.data_age_s,
        "backlog_bytes": sum(status.backlog_bytes.values()),
        "open_cases": len(unclosed),
        "troubles": "; ".join(f"{part}: {text}" for part, text in status.troubles.items()),
    }
    yield line("gateway", tags, health | status.counts, time_ns)
    for stage, percentiles in status.latency_ms.items():
        yield line(
            "latency", tags | {"stage": stage}, {f"{p}_ms": ms for p, ms in percentiles.items()}, time_ns
        )
    for point, reasons in status.rejects.items():
        for reason, count in reasons.items():
            yield line("rejects", tags | {"point": point, "reason": reason}, {"count": count}, time_ns)
    cases = {case.machine: case for case in unclosed}
    for machine in machines:
        case = cases.get(machine.machine)
        about = {
            "case_id": case.id if case else 0,
            "case_status": case.status if case else "",
            "case_summary": case.summary if case else "",
            "page_url": page_url,
        }
        yield line("machine_state", tags | {"machine": machine.machine}, _state(machine) | about, time_ns)
    for each in points:
        fields = _state(each) | {"baseline_learnt": each.baseline_learnt}
        yield line("point_state", tags | {"machine": each.machine, "point": each.point}, fields, time_ns)


def _state(of: MachineStatus | PointStatus) -> dict[str, object]:
    # Empty text and -1 stand for none, or `last()` of a missing field would bring back an older value.
    return {
        "state": of.state,
        "state_code": STATES.index(of.state),
        "label": of.label or "",
        "reason": of.reason or "",
        "age_s": -1.0 if of.age_s is None else float(of.age_s),
    }
