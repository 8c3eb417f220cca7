"""All that follows the sending of a diagnosis: the store, InfluxDB's lines, and news of cases."""

import logging
from collections import deque
from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np

from edge_node.diagnosis.keeper import Keeper
from edge_node.diagnosis.watch import Summary
from edge_node.outputs import measurements
from edge_node.outputs.couriers import BrokerCourier, Courier, InfluxCourier, Publication, WebhookCourier
from edge_node.outputs.messages import DiagnosisMessage, Latency, case_message, topic
from edge_node.store import Store
from edge_node.store.cases import Case
from edge_node.store.outbox import CHANGES

log = logging.getLogger(__name__)

T = TypeVar("T")

_MOST_MESSAGES, _MOST_SUMMARIES = 20_000, 1000
_ITEM = 2000  # lines or publications in one item of a queue


class Recorder:
    """The live thread calls `add`, which only queues. One other thread calls the rest."""

    def __init__(
        self,
        gateway: str,
        store: Store,
        keeper: Keeper,
        broker: BrokerCourier,
        influx: InfluxCourier | None,
        webhook: WebhookCourier | None,
    ) -> None:
        self._gateway, self._store, self.keeper = gateway, store, keeper
        self._broker, self._influx, self._webhook = broker, influx, webhook
        self.couriers: list[Courier] = [courier for courier in (broker, influx, webhook) if courier]
        self.unsaved = 0
        """Diagnoses and summaries dropped because the disk did not keep up."""
        self._messages: deque[DiagnosisMessage] = deque()
        self._unsent: deque[Publication] = deque()
        self._summaries: deque[Summary] = deque()
        self._latencies: deque[tuple[float, ...]] = deque(maxlen=_MOST_MESSAGES)

    def add(
        self,
        messages: Sequence[DiagnosisMessage],
        unsent: Sequence[Publication],
        summaries: Sequence[Summary],
    ) -> None:
        if len(self._messages) < _MOST_MESSAGES:
            self._messages += messages
            self._unsent += unsent
        else:
            self.unsaved += len(messages)
        if len(self._summaries) < _MOST_SUMMARIES:
            self._summaries += summaries
        else:
            self.unsaved += len(summaries)

    def flush(self, now_ns: int) -> None:
        """Raises OSError if the store cannot be written, after results have been passed on."""
        messages, unsent, summaries = _drain(self._messages), _drain(self._unsent), _drain(self._summaries)
        self._latencies.extend(msgspec.structs.astuple(message.latency_ms) for message in messages)
        if self._influx:
            lines = [measurements.diagnosis_line(message) for message in messages]
            for summary in summaries:
                if summary.trend:
                    lines += measurements.trend_lines(self._gateway, summary.facts, summary.trend)
            self.write(lines)
        for start in range(0, len(unsent), _ITEM):
            self._broker.put(BrokerCourier.pack(unsent[start : start + _ITEM]))
        try:
            self.keeper.keep(summaries, now_ns)
        finally:
            self._announce_changes()

    def write(self, lines: Sequence[str]) -> None:
        if self._influx:
            for start in range(0, len(lines), _ITEM):
                self._influx.put(InfluxCourier.pack(lines[start : start + _ITEM]))

    def _announce_changes(self) -> None:
        outbox = self._store.outbox
        for item_id, body in outbox.peek(CHANGES, 100):
            case = msgspec.json.decode(body, type=Case)
            payload = case_message(self._gateway, case)
            publication = topic(self._gateway, "cases", case.id), payload, True
            with self._store.database.transaction():
                outbox.put(self._broker.destination, BrokerCourier.pack([publication]))
                if self._influx:
                    lines = [measurements.case_line(self._gateway, case)]
                    outbox.put(self._influx.destination, InfluxCourier.pack(lines))
                if self._webhook and (case.status, case.events[-1].change) != ("shelved", "finding"):
                    outbox.put(self._webhook.destination, payload)
                outbox.remove(CHANGES, item_id)
            log.info("case %d, %s: %s", case.id, case.machine, case.events[-1].change)

    def latency_ms(self) -> dict[str, dict[str, float]]:
        """Percentiles by stage, since the last call."""
        if not (rows := _drain(self._latencies)):
            return {}
        table = np.percentile(rows, (50, 95, 99, 100), axis=0).round(3).T.tolist()
        return {
            stage: dict(zip(("p50", "p95", "p99", "max"), values, strict=True))
            for stage, values in zip(Latency.__struct_fields__, table, strict=True)
        }


def _drain(queue: deque[T]) -> list[T]:
    return [queue.popleft() for _ in range(len(queue))]
