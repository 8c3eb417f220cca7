"""Starts and stops a gateway's parts.

The main thread diagnoses, a second keeps the books, and one more delivers to each destination. Training and
the page are processes of their own.
"""

import gc
import logging
import signal
import sys
import time
from pathlib import Path

from edge_node.children import Supervisor
from edge_node.config import EdgeConfig
from edge_node.diagnosis.acceptance import active_model, adopt_model
from edge_node.diagnosis.keeper import Keeper
from edge_node.diagnosis.monitor import Monitor
from edge_node.ingest.sensors import Sensors
from edge_node.outputs.couriers import BrokerCourier, Courier, InfluxCourier, WebhookCourier
from edge_node.outputs.recorder import Recorder
from edge_node.service.books import Bookkeeper
from edge_node.service.live import LivePath
from edge_node.store import Store, exclusive
from protocol.files import load_settings
from protocol.link import Link

log = logging.getLogger(__name__)


def serve(config_file: Path) -> None:
    """Run until SIGTERM or Ctrl-C."""
    config = load_settings(config_file, EdgeConfig)
    if config.page.enabled:
        config.page.password()
    store, sensors = Store(config.data_dir), Sensors(config.sensors)
    with exclusive(store.folder), Link(config.broker, f"fedvib-{config.name}-live", sensors.topics) as link:
        config.page_url_file.unlink(missing_ok=True)
        live = LivePath(config.name, link, sensors, _monitor(config, store), _recorder(config, store))
        training = Supervisor("training", "edge_node.federation", config_file) if config.federation else None
        page = Supervisor("page", "edge_node.page", config_file) if config.page.enabled else None
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: live.stop())
        # By default another thread may keep the interpreter for 5 ms, and a full collection takes longer.
        sys.setswitchinterval(1e-4)
        gc.freeze()
        log.info("watching %d points with model %s", len(live.monitor.watches), live.model.version)
        books = Bookkeeper(config, store, live, training)
        _run(live, books, [*live.recorder.couriers, *filter(None, (training, page))])


def _monitor(config: EdgeConfig, store: Store) -> Monitor:
    store.cases.follow_renames({facts.point: facts.machine for facts in config.facts})
    if config.model:
        adopt_model(store, config.model)
    learnt = store.status.recall("baseline"), store.status.recall("findings")
    return Monitor(config.facts, config.alarms, active_model(store), *learnt)


def _recorder(config: EdgeConfig, store: Store) -> Recorder:
    return Recorder(
        config.name,
        store,
        Keeper(store, config.storage.waveform_every_s, 1e9 * config.storage.waveforms_gb),
        BrokerCourier(store.outbox, config.broker, f"fedvib-{config.name}-outbox"),
        InfluxCourier(store.outbox, config.influx) if config.influx else None,
        WebhookCourier(store.outbox, config.webhook_url) if config.webhook_url else None,
    )


def _run(live: LivePath, books: Bookkeeper, others: list[Courier | Supervisor]) -> None:
    threads = [books, *others]
    for thread in threads:
        thread.start()
    try:
        while not live.stopping:
            changed = live.listen(books.tick_s)
            if dead := [thread.name for thread in threads if not thread.is_alive()]:
                raise RuntimeError(f"the {dead[0]} thread has died")
            # Woken between two windows, it is usually done before the next, and so delays none.
            books.wake(report=changed)
    finally:
        books.finish()
        live.follow_orders()
        for other in others:
            other.stopping.set()
        deadline = time.monotonic() + 3
        for other in others:
            other.join(deadline - time.monotonic())
