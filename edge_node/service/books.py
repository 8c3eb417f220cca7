"""The thread that stores results, takes up what other processes have decided, and reports the status."""

import logging
import threading
import time

import msgspec

from edge_node.children import Supervisor
from edge_node.config import EdgeConfig
from edge_node.diagnosis.acceptance import active_model
from edge_node.outputs.measurements import status_lines
from edge_node.outputs.messages import machines_message, status_topic, topic
from edge_node.service.live import LivePath
from edge_node.store import Store
from edge_node.store.outbox import RELEARN
from edge_node.store.status import GatewayStatus, by_machine

log = logging.getLogger(__name__)

_LONGEST_TICK_S = 0.5


class Bookkeeper(threading.Thread):
    def __init__(self, config: EdgeConfig, store: Store, live: LivePath, training: Supervisor | None) -> None:
        super().__init__(name="bookkeeping")
        self._config, self._store, self._live, self._training = config, store, live, training
        self.tick_s = min(_LONGEST_TICK_S, config.report_every_s)
        self._active: str | None = live.model.version
        self._disk_trouble: tuple[float, str] | None = None
        self._bell, self._asked, self._finished = threading.Event(), False, False

    def wake(self, report: bool) -> None:
        """To be called every `tick_s`."""
        if report:
            self._asked = True
        self._bell.set()

    def finish(self) -> None:
        """Store what is left, and report that the gateway has stopped."""
        self._finished = True
        self._bell.set()
        self.join()

    def run(self) -> None:
        reported_s, last = 0.0, False
        while not last:
            self._bell.wait(2 * self.tick_s)  # the live thread may be held up, dialling the broker
            self._bell.clear()
            last, now_s = self._finished, time.monotonic()
            chores = [lambda: self._live.recorder.flush(time.time_ns()), self._follow_store]
            if self._asked or last or now_s - reported_s >= 0.95 * self._config.report_every_s:
                reported_s, self._asked = now_s, False
                chores += [self._report, self._tidy]
            for chore in chores:
                try:
                    chore()
                except OSError as error:
                    if self._disk_trouble is None:
                        log.error("the store cannot be written: %s; diagnosis goes on", error)
                    self._disk_trouble = now_s, str(error)
            # Only waveforms may be failing, so it is over when two of their turns have passed.
            quiet_s = 2 * self._config.storage.waveform_every_s
            if self._disk_trouble and now_s - self._disk_trouble[0] > quiet_s:
                self._disk_trouble = None

    def _follow_store(self) -> None:
        store, live = self._store, self._live
        if (active := store.models.active()) != self._active:
            model, self._active = active_model(store), active
            if model.version != live.model.version:
                live.model = model
                live.link.wake()
                log.info("now running model %s", model.version)
        for item_id, machine in store.outbox.peek(RELEARN, 100):
            points = [facts.point for facts in self._config.facts if facts.machine == machine.decode()]
            with store.database.transaction():
                store.status.remember("baseline", dict.fromkeys(points, b"{}"))
                store.outbox.remove(RELEARN, item_id)
            live.relearn += points

    def _tidy(self) -> None:
        cap_bytes, backlog = 1e9 * self._config.storage.backlog_gb, self._store.outbox.backlog_bytes()
        for courier in self._live.recorder.couriers:
            if backlog.get(courier.destination, 0) > cap_bytes:
                courier.lost += self._store.outbox.trim(courier.destination, 0.95 * cap_bytes)
        self._store.cases.unshelve_due(time.time_ns())

    def _report(self) -> None:
        config, live, status = self._config, self._live, self._status()
        points = live.monitor.statuses(time.monotonic(), live.sensors.faults)
        if self._finished:
            points = [point.without_data("the gateway has stopped") for point in points]
        unclosed = self._store.cases.unclosed()
        machines = by_machine(points, unclosed)
        live.statuses.append((topic(config.name, "status", "machines"), machines_message(status, machines)))
        live.statuses.append((status_topic(config.name), msgspec.json.encode(status)))
        live.link.wake()
        if config.influx:
            live.recorder.write([*status_lines(status, machines, points, unclosed, config.page_url())])
        self._store.status.save(status, points)
        if status.listening:
            live.recorder.keeper.watch_sensors(
                points, config.alarms.on_delay_s, time.monotonic(), status.time_ns
            )

    def _status(self) -> GatewayStatus:
        live = self._live
        couriers, shedder = live.recorder.couriers, live.shedder
        rejects = live.monitor.rejects(live.sensors)
        counts = dict(
            live.counts,
            rejected=sum(sum(reasons.values()) for reasons in rejects.values()),
            gaps=sum(intake.windower.gaps for intake in live.monitor.intakes.values()),
            shed=shedder.shed,
            unsaved=live.recorder.unsaved + sum(courier.lost for courier in couriers),
        )
        troubles = {courier.destination: courier.trouble for courier in couriers} | {
            "broker": None if live.link.connected else live.link.trouble,
            "disk": self._disk_trouble[1] if self._disk_trouble else None,
            "load": "past capacity: some windows are skipped" if shedder.spacing_s else None,
        }
        lag_s, shedder.worst_lag_s = shedder.worst_lag_s, 0.0
        data_age_s, live.data_age_s = live.data_age_s, None
        return GatewayStatus(
            gateway=self._config.name,
            time_ns=time.time_ns(),
            report_every_s=self._config.report_every_s,
            listening=live.link.connected and not self._finished,
            model=live.monitor.model.version,
            training="off" if not self._training else "running" if self._training.running else "restarting",
            counts=counts,
            rejects=rejects,
            latency_ms=live.recorder.latency_ms(),
            lag_s=lag_s,
            data_age_s=data_age_s,
            backlog_bytes=self._store.outbox.backlog_bytes(),
            troubles={part: text for part, text in troubles.items() if text},
        )
