"""A real `fedvib edge` process, with sensors that publish to it and a listener for what it says."""

import json
import math
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil

from edge_node.config import EdgeConfig, Machine, Point
from edge_node.ingest.block import Block, default_topic, encode_block
from edge_node.outputs.messages import topic
from edge_node.signal.resample import resample
from edge_node.store import Store
from protocol.broker import Broker
from protocol.files import save_settings
from protocol.link import Link
from simulators.machines import demo_stream
from simulators.processes import Child

RATE_HZ = 25_600
WINDOW = 8192 * RATE_HZ // 12_000  # the model's, in the sensor's samples


def pumps(count, name="Pump {}"):
    facts = {"rpm": 1770.0, "bearing": "6205", "gear_teeth": 23, "iso_group": 2, "foundation": "flexible"}
    return [Machine(name=name.format(k), points=[Point(id=f"p{k}")], **facts) for k in range(count)]


class LiveGateway(ExitStack):
    def __init__(self, folder, broker_url, machines, prefix=(), **settings):
        super().__init__()
        self.file = folder / "edge.toml"
        self.points = [point.id for each in machines for point in each.points]
        settings = {"report_every_s": 0.5, "machines": machines} | settings
        save_settings(self.file, EdgeConfig("plant", folder / "data", Broker(broker_url), **settings))
        self.store = Store(folder / "data")
        self.child = Child(
            [*prefix, sys.executable, "-m", "fedvib", "edge", "--config", self.file], folder / "log"
        )
        filters = [topic("plant", kind, "+") for kind in ("diagnoses", "cases", "status")]
        self.link = Link(Broker(broker_url), "listener", filters)
        self.diagnoses, self.cases, self.status, self.machines = [], [], {}, []
        self.sent_ns = {}
        """When each block was published, by point and the device's time of its end."""
        stream = demo_stream("healthy", 8, 0)
        self._samples = resample(stream.samples, stream.rate_hz, RATE_HZ)
        self._start_ns, self._next_sample = time.time_ns(), dict.fromkeys(self.points, 0)

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.link).connect()
            stack.callback(self.child.stop)
            self.start()
            self.push(stack.pop_all())
        return self

    @property
    def process(self):
        return psutil.Process(self.child.process.pid)

    def start(self):
        self.child.start()
        self.wait_until_listening()

    def wait_until_listening(self):
        now_ns = time.time_ns()
        self.wait(lambda: self.status.get("listening") and self.status["time_ns"] > now_ns)

    def listen(self, timeout_s):
        for message in self.link.receive(timeout_s):
            body, kind = json.loads(message.payload), message.topic.split("/", 3)[3]
            if kind.startswith("diagnoses"):
                self.diagnoses.append(body | {"received_ns": message.received_ns})
            elif kind.startswith("cases"):
                self.cases.append(body)
            elif kind == "status/gateway":
                self.status = body
            else:
                self.machines = body["machines"]

    def wait(self, condition, timeout_s=60):
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            self.child.check()
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.status}\n{self.child.log_file.read_text()[-2000:]}")
            self.listen(0.05)
        return result

    def send(self, point, count):
        """The next `count` samples of the point's stream."""
        first = self._next_sample[point]
        self._next_sample[point] += count
        at = first % (len(self._samples) - count)
        start_ns = self._start_ns + first * 10**9 // RATE_HZ
        payload = encode_block(Block(self._samples[at : at + count], RATE_HZ, start_ns, first))
        self.sent_ns[point, first + count] = time.time_ns()
        return self.link.publish(default_topic(point), payload)

    def stream(self, seconds, block_s=0.1, speed=1.0):
        """All points, evenly out of step with each other, as independent sensors would be."""
        count = round(block_s * RATE_HZ)
        for number, point in enumerate(self.points):
            if not self._next_sample[point] and (lead := number % math.ceil(WINDOW / count)):
                for _ in range(lead):
                    self.send(point, count)
                self.link.flush(1)
                self.listen(0.001)
        started, step_s = time.monotonic(), block_s / speed / len(self.points)
        for number in range(round(seconds / step_s)):
            while (wait_s := started + number * step_s - time.monotonic()) > 0:
                self.listen(wait_s)
            self.send(self.points[number % len(self.points)], count)
            if number % 64 == 0:
                self.listen(0)

    def windows_sent(self):
        return sum(count // WINDOW for count in self._next_sample.values())

    def latencies_ms(self, block_s=0.1):
        """From publishing each window's last sample to receiving its diagnosis."""
        count = round(block_s * RATE_HZ)
        ends = [round((each["end_ns"] - self._start_ns) * RATE_HZ / 1e9) for each in self.diagnoses]
        sent = [
            self.sent_ns[each["point"], -(-end // count) * count]
            for each, end in zip(self.diagnoses, ends, strict=True)
        ]
        return (np.array([each["received_ns"] for each in self.diagnoses]) - sent) / 1e6
