"""The gateway. The main thread turns messages into diagnoses and never waits for a disk or a web server.

A second thread does the bookkeeping, and one more delivers to each destination. Training and the page are
processes of their own.
"""

import gc
import logging
import signal
import sys
import threading
import time
from collections import Counter, deque
from pathlib import Path

import msgspec

from edge_node.config import EdgeConfig
from edge_node.diagnosis.acceptance import active_model, adopt_model
from edge_node.diagnosis.intake import Stretch
from edge_node.diagnosis.keeper import Keeper
from edge_node.diagnosis.monitor import Monitor
from edge_node.diagnosis.shedding import Shedder
from edge_node.ingest.sensors import Sensors
from edge_node.outputs.couriers import BrokerCourier, Courier, InfluxCourier, WebhookCourier
from edge_node.outputs.measurements import status_lines
from edge_node.outputs.messages import FORMAT, diagnosis_message, status_topic, topic
from edge_node.outputs.recorder import Recorder
from edge_node.service_children import Supervisor
from edge_node.store import Store, exclusive
from edge_node.store.outbox import RELEARN
from edge_node.store.status import GatewayStatus, by_machine
from protocol.files import load_settings
from protocol.link import Link, Message

log = logging.getLogger(__name__)

_TICK_S = 0.5
_BATCH = 16  # windows; more would save little, and make the first of them wait
_BACKLOG_MESSAGES, _BACKLOG_BYTES = 250, 2 << 20


def serve(config_file: Path) -> None:
    """Run until SIGTERM or Ctrl-C."""
    config = load_settings(config_file, EdgeConfig)
    if config.page.enabled:
        config.page.password()
    store, sensors = Store(config.data_dir), Sensors(config.sensors)
    with exclusive(store.folder), Link(config.broker, f"fedvib-{config.name}-live", sensors.topics) as link:
        config.page_url_file.unlink(missing_ok=True)
        gateway = Gateway(config, store, sensors, link, config_file)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: gateway.stop())
        # By default another thread may keep the interpreter for 5 ms, and a full collection takes longer.
        sys.setswitchinterval(1e-4)
        gc.freeze()
        gateway.run()


class Gateway:
    def __init__(
        self, config: EdgeConfig, store: Store, sensors: Sensors, link: Link, config_file: Path
    ) -> None:
        self._config, self._store, self._sensors, self._link = config, store, sensors, link
        self._training = (
            Supervisor("training", "edge_node.federation", config_file) if config.federation else None
        )
        self._page = Supervisor("page", "edge_node.page", config_file) if config.page.enabled else None
        store.cases.follow_renames({facts.point: facts.machine for facts in config.facts})
        if config.model:
            adopt_model(store, config.model)
        self._model, self._active = active_model(store), store.models.active()
        learnt = store.status.recall("baseline"), store.status.recall("findings")
        self._monitor = Monitor(config.facts, config.alarms, self._model, *learnt)
        self._recorder = Recorder(
            config.name,
            store,
            Keeper(store, config.storage.waveform_every_s, 1e9 * config.storage.waveforms_gb),
            BrokerCourier(store.outbox, config.broker, f"fedvib-{config.name}-outbox"),
            InfluxCourier(store.outbox, config.influx) if config.influx else None,
            WebhookCourier(store.outbox, config.webhook_url) if config.webhook_url else None,
        )
        self._shedder = Shedder()
        self._counts = Counter(messages=0, diagnoses=0)
        self._data_age_s: float | None = None
        self._disk_trouble: tuple[float, str] | None = None
        self._stopping = False
        self._finished, self._report_now = threading.Event(), threading.Event()
        # From the bookkeeping thread to the main one.
        self._statuses: deque[tuple[str, bytes]] = deque(maxlen=2)
        self._relearn: deque[str] = deque()

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        books = threading.Thread(target=self._keep_books, name="bookkeeping")
        others: list[Courier | Supervisor] = [
            *self._recorder.couriers,
            *filter(None, (self._training, self._page)),
        ]
        threads = [books, *others]
        for each in threads:
            each.start()
        log.info("watching %d points with model %s", len(self._monitor.watches), self._model.version)
        try:
            connections, checked_s = 0, 0.0
            while not self._stopping:
                self._turn(self._link.receive(_TICK_S))
                if connections != self._link.connections or self._monitor.model is not self._model:
                    connections, self._monitor.model = self._link.connections, self._model
                    self._report_now.set()
                if (now_s := time.monotonic()) > checked_s + _TICK_S:
                    checked_s = now_s
                    self._sensors.expire(now_s)
                    for request in self._sensors.take_requests():
                        self._link.publish(*request)
                    if dead := [thread.name for thread in threads if not thread.is_alive()]:
                        raise RuntimeError(f"the {dead[0]} thread has died")
        finally:
            self._finished.set()
            self._report_now.set()
            books.join()
            self._turn([])
            for thread in others:
                thread.stopping.set()
            deadline = time.monotonic() + 3
            for thread in others:
                thread.join(deadline - time.monotonic())

    def _turn(self, messages: list[Message]) -> None:
        now_s, size = time.monotonic(), 0
        stretches: list[Stretch] = []
        for message in messages:
            size += len(message.payload)
            for point, new in self._monitor.receive(self._sensors, message, now_s):
                stretches += new if self._shedder.admit(point, len(new), now_s) else ()
        for start in range(0, len(stretches), _BATCH):
            self._diagnose(stretches[start : start + _BATCH], now_s)
        self._counts["messages"] += len(messages)
        backlog = len(messages) >= _BACKLOG_MESSAGES or size >= _BACKLOG_BYTES
        self._shedder.turn(time.monotonic() - now_s, backlog, now_s)
        while self._statuses:
            self._link.publish(*self._statuses.popleft(), retain=True)
        while self._relearn:
            self._monitor.watches[self._relearn.popleft()].relearn()

    def _diagnose(self, stretches: list[Stretch], now_s: float) -> None:
        name, monitor, started_ns = self._config.name, self._monitor, time.time_ns()
        results, messages, unsent = monitor.diagnose(stretches), [], []
        for result in results:
            facts = monitor.watches[result.stretch.point].facts
            message = diagnosis_message(
                name, facts.machine, monitor.model.version, result, started_ns, time.time_ns()
            )
            where, payload = topic(name, "diagnoses", facts.point), msgspec.json.encode(message)
            if not self._link.publish(where, payload):
                unsent.append((where, payload, False))
            messages.append(message)
        self._recorder.add(messages, unsent, monitor.observe(results, now_s))
        self._counts["diagnoses"] += len(results)
        self._data_age_s = (started_ns - stretches[-1].end_ns) / 1e9

    def _keep_books(self) -> None:
        reported_s, last = 0.0, False
        while not last:
            asked = self._report_now.wait(min(_TICK_S, self._config.report_every_s))
            if asked:
                self._report_now.clear()
            last, now_s = self._finished.is_set(), time.monotonic()
            chores = [lambda: self._recorder.flush(time.time_ns()), self._follow_store]
            if asked or last or now_s - reported_s >= 0.95 * self._config.report_every_s:
                reported_s = now_s
                chores += [self._report, self._tidy]
            for chore in chores:
                try:
                    chore()
                except OSError as error:
                    if self._disk_trouble is None:
                        log.error("the store cannot be written: %s; diagnosis goes on", error)
                    self._disk_trouble = now_s, str(error)
            if (
                self._disk_trouble
                and now_s - self._disk_trouble[0] > 2 * self._config.storage.waveform_every_s
            ):
                self._disk_trouble = None

    def _follow_store(self) -> None:
        """Take up what other processes have decided."""
        store = self._store
        if store.models.active() != self._active:
            active, self._model = store.models.active(), active_model(store)
            self._active = active
            self._link.wake()
            log.info("now running model %s", self._model.version)
        for item_id, machine in store.outbox.peek(RELEARN, 100):
            points = [facts.point for facts in self._config.facts if facts.machine == machine.decode()]
            with store.database.transaction():
                store.status.remember("baseline", dict.fromkeys(points, b"{}"))
                store.outbox.remove(RELEARN, item_id)
            self._relearn += points

    def _tidy(self) -> None:
        cap_bytes, backlog = 1e9 * self._config.storage.backlog_gb, self._store.outbox.backlog_bytes()
        for courier in self._recorder.couriers:
            if backlog.get(courier.destination, 0) > cap_bytes:
                courier.lost += self._store.outbox.trim(courier.destination, 0.95 * cap_bytes)
        self._store.cases.unshelve_due(time.time_ns())

    def _report(self) -> None:
        name, status = self._config.name, self._status()
        points, unclosed = (
            self._monitor.statuses(time.monotonic(), self._sensors.faults),
            self._store.cases.unclosed(),
        )
        if self._finished.is_set():
            points = [point.without_data("the gateway has stopped") for point in points]
        machines = by_machine(points, unclosed)
        overview = {"format": FORMAT, "gateway": name, "time_ns": status.time_ns, "machines": machines}
        self._statuses.append((topic(name, "status", "machines"), msgspec.json.encode(overview)))
        self._statuses.append((status_topic(name), msgspec.json.encode(status)))
        self._link.wake()
        if self._config.influx:
            self._recorder.write([*status_lines(status, machines, points, unclosed, self._config.page_url())])
        self._store.status.save(status, points)
        if status.listening:
            on_delay_s = self._config.alarms.on_delay_s
            self._recorder.keeper.watch_sensors(points, on_delay_s, time.monotonic(), status.time_ns)

    def _status(self) -> GatewayStatus:
        couriers, rejects = self._recorder.couriers, dict[str, dict[str, int]]()
        for (point, reason), count in [
            *dict(self._sensors.rejected).items(),
            *dict(self._monitor.rejected).items(),
        ]:
            reasons = rejects.setdefault(point, {})
            reasons[reason] = reasons.get(reason, 0) + count
        counts = dict(
            self._counts,
            rejected=sum(sum(reasons.values()) for reasons in rejects.values()),
            gaps=sum(intake.windower.gaps for intake in self._monitor.intakes.values()),
            shed=self._shedder.shed,
            unsaved=self._recorder.unsaved + sum(courier.lost for courier in couriers),
        )
        troubles = {courier.destination: courier.trouble for courier in couriers} | {
            "broker": None if self._link.connected else self._link.trouble,
            "disk": self._disk_trouble[1] if self._disk_trouble else None,
            "load": "past capacity: some windows are skipped" if self._shedder.spacing_s else None,
        }
        lag_s, self._shedder.worst_lag_s = self._shedder.worst_lag_s, 0.0
        data_age_s, self._data_age_s = self._data_age_s, None
        return GatewayStatus(
            gateway=self._config.name,
            time_ns=time.time_ns(),
            report_every_s=self._config.report_every_s,
            listening=self._link.connected and not self._finished.is_set(),
            model=self._monitor.model.version,
            training="off" if not self._training else "running" if self._training.running else "restarting",
            counts=counts,
            rejects=rejects,
            latency_ms=self._recorder.latency_ms(),
            lag_s=lag_s,
            data_age_s=data_age_s,
            backlog_bytes=self._store.outbox.backlog_bytes(),
            troubles={part: text for part, text in troubles.items() if text},
        )
