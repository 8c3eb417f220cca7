"""The demo's live part: each plant's gateway hears machines in states that the plant has never had."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import msgspec

from edge_node.config import Machine, Point
from edge_node.machinery import HEALTHY, Recording
from edge_node.outputs.messages import DiagnosisMessage, status_topic, topic
from edge_node.store import Store
from protocol.errors import InputError
from protocol.link import Link
from simulators.fleet import Fleet
from simulators.replay import replay
from simulators.simulation import Simulation

_KINDS = "Pump", "Fan", "Conveyor", "Compressor", "Mixer"


@dataclass
class LiveMachine:
    plant: str
    name: str
    point: str
    recording: Recording
    new_to_plant: bool
    last: DiagnosisMessage | None = None
    shown: Counter[str] = field(default_factory=Counter)
    """Windows, by the class or state that the gateway showed."""
    latencies_ms: list[float] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.last is None:
            return "no_data"
        return self.last.label if self.last.label and self.last.state in ("ok", "fault") else self.last.state

    @property
    def right(self) -> bool:
        return 2 * self.shown[self.recording.label or ""] > self.shown.total()


def choose_machines(simulation: Simulation, streams: dict[str, Recording]) -> list[LiveMachine]:
    """For each plant a fault that it has no data on, where there is one, and a healthy machine."""
    machines: list[LiveMachine] = []
    faults, run = [label for label in streams if label != HEALTHY], time.time_ns() % 10**6
    for number, plant in enumerate(simulation.shares):
        own, used = simulation.labels(plant), Counter(machine.recording.label for machine in machines)
        fault = min(faults, key=lambda label: (label in own, used[label]), default=None)
        for index, label in enumerate(label for label in (fault, HEALTHY) if label in streams):
            name = f"{_KINDS[(number + index) % len(_KINDS)]} {index + 1}"
            point = f"demo{run}-{plant}-{index + 1}"
            machines.append(LiveMachine(plant, name, point, streams[label], label not in own))
    return machines


def gateway_options(machines: list[LiveMachine]) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {machine.plant: {"machines": []} for machine in machines}
    for machine in machines:
        bearing = machine.recording.bearing
        points = [Point(machine.point)]
        options[machine.plant]["machines"].append(
            Machine(machine.name, points, bearing=str(bearing) if bearing else None)
        )
    return options


def await_models(fleet: Fleet, version: str) -> list[str]:
    """Wait until each gateway runs the model that its own test chose. Returns what the others said."""
    stores = {fleet.gateway(plant): Store(fleet.data(plant)) for plant in fleet.plants}
    waiting = {status_topic(name) for name, store in stores.items() if store.models.active() == version}
    with Link(fleet.broker, f"{fleet.roster.federation}-models", sorted(waiting)) as link:
        deadline = time.monotonic() + 30
        while waiting:
            if time.monotonic() > deadline:
                raise InputError(f"a gateway did not take up the model; see {fleet.logs}")
            for message in link.receive(0.5):
                status = msgspec.json.decode(message.payload)
                if status["listening"] and status["model"] == version:
                    waiting.discard(message.topic)
    return [
        f"{plant}: {store.models.get(version)}"
        for plant, store in zip(fleet.plants, stores.values(), strict=True)
        if store.models.active() != version
    ]


def watch(
    fleet: Fleet, machines: list[LiveMachine], duration_s: float | None, show: Callable[[], None]
) -> None:
    """Replay the machines at their real speed, and gather what the gateways make of them."""
    by_topic = {topic(fleet.gateway(each.plant), "diagnoses", each.point): each for each in machines}
    streams, name, ended = {each.point: each.recording for each in machines}, fleet.roster.federation, Event()

    def stop_if_ended(_signal_s: float) -> None:
        if ended.is_set():
            raise InterruptedError

    with (
        Link(fleet.broker, f"{name}-sensors") as sensors,
        Link(fleet.broker, f"{name}-operator", list(by_topic)) as operator,
        ThreadPoolExecutor(1) as pool,
    ):
        operator.connect()
        sending = pool.submit(
            replay, streams, sensors, duration_s=duration_s, loop=True, on_progress=stop_if_ended
        )
        try:
            while not sending.done():
                fleet.start()
                for message in operator.receive(0.25):
                    machine = by_topic[message.topic]
                    machine.last = last = msgspec.json.decode(message.payload, type=DiagnosisMessage)
                    machine.shown[machine.verdict] += 1
                    machine.latencies_ms = [*machine.latencies_ms[-999:], last.latency_ms.total]
                show()
            sending.result()
        finally:
            ended.set()
