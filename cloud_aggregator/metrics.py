"""Rounds and status as InfluxDB points, written from a thread so that no round waits for them."""

import logging
import threading
import time
from collections import deque

from protocol.aggregator_rounds import Closed
from protocol.influx import Influx, InfluxUnavailable, InfluxWriter, line
from protocol.messages import Status

log = logging.getLogger(__name__)

_BACKLOG_LINES, _BATCH_LINES, _MEMBERS_EVERY_S = 100_000, 5000, 10.0


class Metrics:
    def __init__(self, settings: Influx, federation: str) -> None:
        self._writer, self._tags = InfluxWriter(settings), {"federation": federation}
        self._lines: deque[str] = deque(maxlen=_BACKLOG_LINES)
        self._members_at = -_MEMBERS_EVERY_S
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def round(self, closed: Closed) -> None:
        fields = {
            "job": closed.serial,
            "round": closed.round,
            "step": closed.step,
            "seconds": float(closed.seconds),
            "summed": len(closed.summed),
            "voided": len(closed.voided),
            "upload_bytes": closed.upload_bytes,
            "took_part": " ".join(closed.summed[:50]),
            "missing": " ".join(closed.missing[:50]),
        }
        self._lines.append(line("round", self._tags, fields, time.time_ns()))

    def status(self, status: Status, counters: dict[str, int], now: float) -> None:
        at, ready = time.time_ns(), {name: doing == "ready" for name, doing in status.members.items()}
        fields = counters | {
            "job": status.serial,
            "round": status.round,
            "step": status.step,
            "steps": status.steps,
            "members": len(ready),
            "ready": sum(ready.values()),
            "waiting_for": status.waiting_for,
        }
        self._lines.append(line("federation", self._tags, fields, at))
        if now - self._members_at >= _MEMBERS_EVERY_S:
            self._members_at = now
            self._lines.extend(
                line("member", self._tags | {"plant": name}, {"ready": int(ready[name]), "doing": doing}, at)
                for name, doing in status.members.items()
            )

    def close(self) -> None:
        self._closing.set()
        self._thread.join(3)

    def _write(self) -> None:
        batch: list[str] = []
        failing = closing = False
        while not closing:
            closing = self._closing.wait(1)
            try:
                while batch := batch or self._take_batch():
                    self._writer.write(batch)
                    batch, failing = [], False
            except InfluxUnavailable as error:
                if not failing:
                    log.warning("%s; keeping the newest %d points", error, _BACKLOG_LINES)
                failing = True
        self._writer.close()

    def _take_batch(self) -> list[str]:
        return [self._lines.popleft() for _ in range(min(len(self._lines), _BATCH_LINES))]
