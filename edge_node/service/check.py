"""Tries each thing that a gateway depends on, and says what it found. Safe beside a running gateway."""

import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from paho.mqtt.client import topic_matches_sub

from edge_node.config import EdgeConfig, Page
from edge_node.diagnosis.acceptance import active_model
from edge_node.diagnosis.model import Model
from edge_node.diagnosis.monitor import Monitor, Result
from edge_node.diagnosis.screening import blindness
from edge_node.ingest.block import Block
from edge_node.ingest.sensors import Sensors
from edge_node.outputs.messages import topic
from edge_node.store import Store
from edge_node.store.database import FILE
from protocol.broker import Broker
from protocol.errors import InputError
from protocol.influx import Influx, InfluxUnavailable, InfluxWriter, line
from protocol.link import Link

_ANSWER_S = 3.0
_MOST_MEAN_G = 1.5  # gravity, and a cheap sensor's bias


class Outcome(NamedTuple):
    passed: bool
    subject: str
    text: str
    notes: tuple[str, ...] = ()


def check(config: EdgeConfig, listen_s: float) -> Iterator[Outcome]:
    yield Outcome(True, "config", f"machines: {len(config.machines)}, points: {len(config.sensors)}")
    yield _attempt("store", lambda: _try_store(config))
    yield (
        model := _attempt("model", lambda: f"{(found := _model(config)).version}: {', '.join(found.classes)}")
    )
    if config.page.enabled:
        yield _attempt("page", lambda: _try_page(config.page))
    if influx := config.influx:
        yield _attempt("InfluxDB", lambda: _try_influx(config.name, influx))
    if federation := config.federation:
        yield _attempt("federation's broker", lambda: _try_broker(config.name, federation.broker, echo=False))
    yield (broker := _attempt("plant's broker", lambda: _try_broker(config.name, config.broker, echo=True)))
    if broker.passed and config.sensors:
        yield from _listen(config, _model(config) if model.passed else Model.starter(), listen_s)


def _attempt(subject: str, action: Callable[[], str]) -> Outcome:
    try:
        return Outcome(True, subject, action())
    except (InputError, OSError, InfluxUnavailable) as error:
        return Outcome(False, subject, str(error))


def _try_store(config: EdgeConfig) -> str:
    new = "" if (config.data_dir / FILE).exists() else " is new, and"
    with tempfile.TemporaryFile(dir=Store(config.data_dir).folder):
        return f"{config.data_dir}{new} can be written"


def _try_page(page: Page) -> str:
    return f"on {page.listen}, {'with' if page.password() else 'without'} a password"


def _model(config: EdgeConfig) -> Model:
    store = Store(config.data_dir)
    named = Model.load(config.model) if config.model else None
    return named if named and store.models.get(named.version) is None else active_model(store)


def _try_influx(name: str, settings: Influx) -> str:
    writer = InfluxWriter(settings)
    try:
        writer.write([line("check", {"gateway": name}, {"passed": 1}, time.time_ns())])
    finally:
        writer.close()
    return f"wrote to bucket {settings.bucket} at {settings.url}"


def _client_id(name: str) -> str:
    """Never the gateway's own, or the broker would evict it."""
    return f"fedvib-{name}-check-{secrets.token_hex(3)}"


def _try_broker(name: str, broker: Broker, *, echo: bool) -> str:
    where, connected = topic(name, "status", "check"), f"connected to {broker.url}"
    with Link(broker, _client_id(name), [where] if echo else []) as link:
        link.connect(_ANSWER_S)
        # A broker acknowledges a message that its ACL forbids, so only its coming back proves anything.
        if echo and not (link.publish(where, b"{}") and link.receive(_ANSWER_S)):
            raise InputError(f"{connected}, but a message on {where} did not come back: see the broker's ACL")
    return connected


def _listen(config: EdgeConfig, model: Model, listen_s: float) -> Iterator[Outcome]:
    sensors, monitor = Sensors(config.sensors), Monitor(config.facts, config.alarms, model)
    results: dict[str, Result] = {}
    heard: set[str] = set()
    with Link(config.broker, _client_id(config.name), sensors.topics) as link:
        link.connect(_ANSWER_S)
        deadline = time.monotonic() + listen_s

        def known(point: str) -> bool:
            block = monitor.intakes[point].last
            return bool(point in results and block and (block.snapshot or sensors.observed_rate_hz(point)))

        while not all(map(known, monitor.watches)) and (now_s := time.monotonic()) < deadline:
            for message in link.receive(min(0.5, deadline - now_s)):
                heard.add(message.topic)
                for point, stretches in monitor.receive(sensors, message, time.monotonic()):
                    if point not in results:
                        results[point] = monitor.diagnose(stretches[:1])[0]
            for request in sensors.take_requests():
                link.publish(*request)
    sensors.expire(float("inf"))
    rejects = monitor.rejects(sensors)
    for point, watch in monitor.watches.items():
        notes = [
            f"{count} rejected as {reason}: {sensors.details.get((point, reason), '')}".removesuffix(": ")
            for reason, count in rejects.get(point, {}).items()
        ]
        passed, filters, intake = False, sensors.topics_of(point), monitor.intakes[point]
        if (block := intake.last) and (result := results.get(point)):
            blind = blindness(block.rate_hz, result.stretch.shaft_hz)
            wrong = [blind, _wrong_mean(block), intake.clock_error, sensors.faults.get(point)]
            passed = result.verdict.state != "sensor_fault" and not any(wrong)
            text = f"{_describe_block(block)}; {_describe_result(result)}"
            notes += [*filter(None, wrong), *watch.facts.checks_off(result.stretch.shaft_hz)]
        elif block:
            text = f"{_describe_block(block)}, but no whole window in {listen_s:g} s"
            if gaps := intake.windower.gaps:
                text += f", with {gaps} gaps: if it rests between blocks, set `snapshot = true`"
        elif refused := [each for each in filters if each in link.refused_topics]:
            text = f"the broker refuses a subscription to {', '.join(refused)}: see its ACL"
        elif any(topic_matches_sub(wanted, seen) for wanted in filters for seen in heard):
            text = "messages came, but gave no waveform"
        else:
            text = (
                f"nothing on {', '.join(filters)} in {listen_s:g} s: is that its topic, and may we read it?"
            )
        notes += [*intake.notes(), *filter(None, [sensors.faults.get(point)])]
        yield Outcome(passed, f"point {point}", text, tuple(dict.fromkeys(notes)))


def _wrong_mean(block: Block) -> str | None:
    if abs(mean_g := block.samples.mean()) > _MOST_MEAN_G:
        return f"gravity cannot give a mean of {mean_g:.3g} g: see `unit` and `scale`, or the sensor's bias"
    return None


def _describe_block(block: Block) -> str:
    kind = "snapshots" if block.snapshot else "a stream in blocks"
    return (
        f"{kind} of {len(block.samples)} samples at {block.rate_hz:g} Hz, mean {block.samples.mean():.3g} g"
    )


def _describe_result(result: Result) -> str:
    levels, verdict, shaft_hz = result.indicators, result.verdict, result.stretch.shaft_hz
    speed = "" if shaft_hz is None else f", {60 * shaft_hz:.0f} rpm"
    why = verdict.reason or verdict.label
    state = f"{verdict.state} ({why})" if why else verdict.state
    return f"{levels.acceleration_g:.3g} g and {levels.velocity_mm_s:.3g} mm/s RMS{speed}; {state}"
