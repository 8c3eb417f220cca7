"""The main thread's work: messages in, diagnoses out. It never waits for a disk or a web server."""

import time
from collections import Counter, deque

import msgspec

from edge_node.diagnosis.intake import Stretch
from edge_node.diagnosis.monitor import Monitor
from edge_node.diagnosis.shedding import Shedder
from edge_node.ingest.sensors import Sensors
from edge_node.outputs.messages import diagnosis_message, topic
from edge_node.outputs.recorder import Recorder
from protocol.link import Link, Message

_BATCH = 16  # windows; more would save little, and make the first of them wait
_BACKLOG_MESSAGES, _BACKLOG_BYTES = 250, 2 << 20


class LivePath:
    """Another thread may read it, and give orders through `model`, `statuses` and `relearn`."""

    def __init__(self, name: str, link: Link, sensors: Sensors, monitor: Monitor, recorder: Recorder) -> None:
        self._name, self.link, self.sensors = name, link, sensors
        self.monitor, self.recorder, self.shedder = monitor, recorder, Shedder()
        self.counts = Counter(messages=0, diagnoses=0)
        self.data_age_s: float | None = None
        self.stopping = False
        self.model = monitor.model
        """Takes over between two windows."""
        self.statuses: deque[tuple[str, bytes]] = deque(maxlen=2)
        """Topics and payloads to publish."""
        self.relearn: deque[str] = deque()
        """Points whose baselines start again."""

    def stop(self) -> None:
        self.stopping = True
        self.link.wake()

    def listen(self, seconds: float) -> bool:
        """Diagnose for that long. True, and sooner, if there is a new connection or model."""
        connections, deadline, changed = self.link.connections, time.monotonic() + seconds, False
        while not (changed or self.stopping) and (left_s := deadline - time.monotonic()) > 0:
            self._turn(self.link.receive(left_s))
            former, self.monitor.model = self.monitor.model, self.model
            changed = connections != self.link.connections or self.monitor.model is not former
            self.follow_orders()
        self.sensors.expire(time.monotonic())
        for request in self.sensors.take_requests():
            self.link.publish(*request)
        return changed

    def follow_orders(self) -> None:
        while self.statuses:
            self.link.publish(*self.statuses.popleft(), retain=True)
        while self.relearn:
            self.monitor.watches[self.relearn.popleft()].relearn()

    def _turn(self, messages: list[Message]) -> None:
        now_s, size = time.monotonic(), 0
        stretches: list[Stretch] = []
        for message in messages:
            size += len(message.payload)
            for point, new in self.monitor.receive(self.sensors, message, now_s):
                stretches += new if self.shedder.admit(point, len(new), now_s) else ()
        for start in range(0, len(stretches), _BATCH):
            self._diagnose(stretches[start : start + _BATCH], now_s)
        self.counts["messages"] += len(messages)
        backlog = len(messages) >= _BACKLOG_MESSAGES or size >= _BACKLOG_BYTES
        self.shedder.turn(time.monotonic() - now_s, backlog, now_s)

    def _diagnose(self, stretches: list[Stretch], now_s: float) -> None:
        name, monitor, started_ns = self._name, self.monitor, time.time_ns()
        results, messages, unsent = monitor.diagnose(stretches), [], []
        for result in results:
            facts = monitor.watches[result.stretch.point].facts
            message = diagnosis_message(
                name, facts.machine, monitor.model.version, result, started_ns, time.time_ns()
            )
            where, payload = topic(name, "diagnoses", facts.point), msgspec.json.encode(message)
            if not self.link.publish(where, payload):
                unsent.append((where, payload, False))
            messages.append(message)
        self.recorder.add(messages, unsent, monitor.observe(results, now_s))
        self.counts["diagnoses"] += len(results)
        self.data_age_s = (started_ns - stretches[-1].end_ns) / 1e9
