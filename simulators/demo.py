"""The demo's live part: each plant's gateway hears machines in states that the plant has never had."""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import msgspec

from edge_node.config import Alarms, EdgeConfig, Machine, Page, Point, Storage
from edge_node.ingest.block import Block, default_topic, encode_block
from edge_node.machinery import HEALTHY, Recording
from edge_node.outputs.messages import DiagnosisMessage, status_topic, topic
from edge_node.store import Store
from protocol.errors import InputError
from protocol.files import load_settings
from protocol.link import Link
from simulators.fleet import Fleet
from simulators.machines import TEETH
from simulators.replay import replay
from simulators.simulation import Simulation

_KINDS = "Pump", "Fan", "Conveyor", "Compressor", "Mixer"
SYNTHETIC_ROUNDS = 100
SYNTHETIC_FACTS = {"gear_teeth": TEETH, "iso_group": 2, "foundation": "flexible"}
_SNAPSHOTS, _SNAPSHOT_EVERY_S = 24, 30  # any older, and a gateway would doubt the sensor's clock
# A plant waits minutes for a case. The demo has seconds.
_HURRIED = {
    "report_every_s": 1.0,
    "alarms": Alarms(baseline_hours=20 * _SNAPSHOT_EVERY_S / 3600, on_delay_s=2.0, period_s=0.5),
    "storage": Storage(waveforms_gb=0.05, waveform_every_s=2.0),
}
_PAGE_FAULTS = 4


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
    """For each plant a fault that it has no data on, where there is one, and a healthy machine.

    The first plant, whose page is shown, has a few faults.
    """
    machines: list[LiveMachine] = []
    faults, run = [label for label in streams if label != HEALTHY], secrets.token_hex(2)
    for number, plant in enumerate(simulation.shares):
        own, used = simulation.labels(plant), Counter(machine.recording.label for machine in machines)
        chosen = sorted(faults, key=lambda label: (label in own, used[label]))[
            : 1 if number else _PAGE_FAULTS
        ]
        for index, label in enumerate(label for label in (*chosen, HEALTHY) if label in streams):
            kind, tag = _KINDS[(number + index) % len(_KINDS)], 100 * (number + 1) + index + 1
            # The suffix keeps this demo's points apart from another's on the same broker.
            name, point = f"{kind} {tag}", f"{kind[0]}{tag}-DE-{run}"
            machines.append(LiveMachine(plant, name, point, streams[label], label not in own))
    return machines


def gateway_options(machines: list[LiveMachine], **facts: Any) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {machine.plant: {"machines": []} for machine in machines}
    options[machines[0].plant] |= _HURRIED | {"page": Page()}
    for machine in machines:
        bearing = machine.recording.bearing
        points = [Point(machine.point)]
        options[machine.plant]["machines"].append(
            Machine(machine.name, points, bearing=str(bearing) if bearing else None, **facts)
        )
    return options


def open_page(fleet: Fleet, machines: list[LiveMachine], healthy: Recording | None) -> str:
    """The first plant's page, once its gateway has been sent a healthy past to learn its baselines from."""
    config = load_settings(fleet.config_file(machines[0].plant), EdgeConfig)
    if healthy:
        size, now_ns = min(len(healthy.samples) - _SNAPSHOTS, round(healthy.rate_hz)), time.time_ns()
        with Link(fleet.broker, f"{fleet.roster.federation}-past") as link:
            link.connect()
            for number in range(_SNAPSHOTS):
                samples = healthy.samples[number * (len(healthy.samples) - size) // _SNAPSHOTS :][:size]
                start_ns = now_ns - (_SNAPSHOTS - number) * _SNAPSHOT_EVERY_S * 10**9
                block = Block(samples, healthy.rate_hz, start_ns, None, healthy.shaft_hz, snapshot=True)
                for point in config.sensors:
                    link.publish(default_topic(point), encode_block(block), qos=1)
                link.flush(5)
    deadline = time.monotonic() + 30
    while not (url := config.page_url()):
        if time.monotonic() > deadline:
            raise InputError(f"the page did not start; see {fleet.logs}")
        time.sleep(0.1)
    return url


def await_models(fleet: Fleet, version: str) -> list[str]:
    """Wait until each gateway runs the model that its own test chose. Returns what the others said.

    Where a plant has nothing to test the model on, the demo stands in for its operator.
    """
    stores = {fleet.gateway(plant): Store(fleet.data(plant)) for plant in fleet.plants}
    notes = []
    for plant, store in zip(fleet.plants, stores.values(), strict=True):
        if (record := store.models.get(version)) and record.status == "waiting":
            store.models.approve(version)
            notes.append(f"{plant}: {record}. The demo approved it, as an operator would.")
        elif store.models.active() != version:
            notes.append(f"{plant}: {record}")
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
    return notes


def watch(
    fleet: Fleet, machines: list[LiveMachine], duration_s: float | None, show: Callable[[], None]
) -> None:
    """Replay the machines at their real speed, and gather what the gateways make of them."""
    by_topic = {topic(fleet.gateway(each.plant), "diagnoses", each.point): each for each in machines}
    streams, name, ended = {each.point: each.recording for each in machines}, fleet.roster.federation, Event()

    began_ns = time.time_ns()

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
                    last = msgspec.json.decode(message.payload, type=DiagnosisMessage)
                    if last.start_ns < began_ns:
                        continue
                    machine = by_topic[message.topic]
                    machine.last = last
                    machine.shown[machine.verdict] += 1
                    machine.latencies_ms = [*machine.latencies_ms[-999:], last.latency_ms.total]
                show()
            sending.result()
        finally:
            ended.set()
