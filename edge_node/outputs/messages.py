"""What a gateway publishes on the plant's broker, and where."""

from typing import Literal

import msgspec

from edge_node.diagnosis.monitor import Result
from edge_node.store.cases import Case
from edge_node.store.status import GatewayStatus, MachineStatus, State

FORMAT = 1


def topic(gateway: str, kind: Literal["diagnoses", "cases", "status"], name: object) -> str:
    """`+` for the gateway or the name makes a filter."""
    return f"fedvib/plants/{gateway}/{kind}/{name}"


def status_topic(gateway: str) -> str:
    return topic(gateway, "status", "gateway")


class Latency(msgspec.Struct, frozen=True, gc=False):
    """Milliseconds. `total` runs from reading the window's last block to handing over its diagnosis."""

    ingest: float
    indicators: float
    features: float
    inference: float
    total: float


class DiagnosisMessage(msgspec.Struct, frozen=True):
    format: int
    gateway: str
    machine: str
    point: str
    start_ns: int
    end_ns: int
    state: State
    label: str | None
    confidence: float | None
    reason: str | None
    model: str
    shaft_hz: float | None
    latency_ms: Latency


def diagnosis_message(
    gateway: str, machine: str, model: str, result: Result, started_ns: int, now_ns: int
) -> DiagnosisMessage:
    """`started_ns` is when the window's batch began to be diagnosed."""
    stretch, diagnosis = result.stretch, result.diagnosis
    latency = Latency(
        max(0, started_ns - stretch.arrived_ns) // 1000 / 1000,
        int(1e6 * result.indicators_s) / 1000,
        int(1e6 * diagnosis.features_s) / 1000 if diagnosis else 0.0,
        int(1e6 * diagnosis.inference_s) / 1000 if diagnosis else 0.0,
        max(0, now_ns - stretch.arrived_ns) // 1000 / 1000,
    )
    where = gateway, machine, stretch.point, stretch.start_ns, stretch.end_ns
    shaft_hz = stretch.reported_hz if result.verdict.state == "stopped" else stretch.shaft_hz
    return DiagnosisMessage(FORMAT, *where, *result.verdict[:4], model, shaft_hz, latency)


def machines_message(status: GatewayStatus, machines: list[MachineStatus]) -> bytes:
    head = {"format": FORMAT, "gateway": status.gateway, "time_ns": status.time_ns}
    return msgspec.json.encode(head | {"machines": machines})


def case_message(gateway: str, case: Case) -> bytes:
    """For MQTT and the webhook. `revision` rises with each change, so a receiver can tell a repeat."""
    head = {
        "format": FORMAT,
        "gateway": gateway,
        "revision": len(case.events),
        "change": case.events[-1].change,
    }
    return msgspec.json.encode(head | {"summary": case.summary} | msgspec.structs.asdict(case))
