import subprocess
import sys

import numpy as np

from edge_node.ingest.sensors import Sensor, Sensors
from edge_node.machinery import Recording
from edge_node.signal.windows import Windower
from protocol.broker import Broker
from protocol.link import Link
from simulators.replay import replay

RAMP = np.arange(250, dtype=np.float32)


def blocks_of(link, sensors, count):
    blocks = []
    while len(blocks) < count:
        messages = link.receive(10)
        assert messages
        blocks += [
            block for message in messages for block in sensors.decode(message.topic, message.payload, 0)
        ]
    return blocks


def test_the_command_publishes_each_row_as_a_sensor(broker_url, tmp_path):
    np.save(tmp_path / "a.npy", RAMP)
    (tmp_path / "m.csv").write_text("path,rate_hz,rpm,start_s\na.npy,1000,1500,\na.npy,500,,0.3\n")
    sensors = Sensors({"row-0": Sensor(), "row-1": Sensor()})
    with Link(Broker(broker_url), "listener", sensors.topics) as link:
        link.connect()
        command = ["replay", tmp_path / "m.csv", "--broker", broker_url, "--speed", "10"]
        subprocess.run([sys.executable, "-m", "fedvib", *command], check=True)
        blocks = blocks_of(link, sensors, 5)
    for point, expected, facts in (("row-0", RAMP, (1000, 25)), ("row-1", RAMP[150:], (500, None))):
        own = [block for name, block in blocks if name == point]
        np.testing.assert_array_equal(np.concatenate([block.samples for block in own]), expected)
        assert {(block.rate_hz, block.shaft_hz) for block in own} == {facts}


def test_no_window_spans_the_join_of_a_loop(broker_url):
    sensors, windower = Sensors({"p": Sensor()}), Windower(1000, 100)
    with (
        Link(Broker(broker_url), "listener", sensors.topics) as link,
        Link(Broker(broker_url), "sender") as sender,
    ):
        link.connect()
        sent = replay({"p": Recording(RAMP, 1000)}, sender, speed=20, duration_s=0.5, loop=True)
        windows = [
            window for _, block in blocks_of(link, sensors, sent) for window in windower.push(block, 0)
        ]
    assert windower.gaps and {window.raw[0] for window in windows} == {0, 100}
