import json
import resource
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import psutil
import pytest

from benchmarks.live_gateway import LiveGateway, pumps
from benchmarks.outages import kill_each
from edge_node.config import Alarms, Page
from edge_node.diagnosis.acceptance import offer_model
from edge_node.federation.config import Membership
from edge_node.ingest.block import Block, encode_block
from edge_node.outputs.couriers import BrokerCourier
from edge_node.store.outbox import MQTT
from protocol.broker import Broker
from protocol.link import Link
from simulators.machines import demo_stream
from tests.constant_model import constant_model

NAME = 'Pump "7", Süd'


@pytest.fixture
def faulty(tmp_path):
    """Settings with which a case opens within five seconds of signal."""
    (tmp_path / "model.onnx").write_bytes(constant_model("inner_race"))
    return {
        "model": tmp_path / "model.onnx",
        "alarms": Alarms(baseline_hours=1e-3, on_delay_s=1, period_s=0.5),
    }


@pytest.fixture
def webhook():
    """Fails its first request."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204 if bodies[1:] else 503)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}/", bodies
        server.shutdown()


def feed(gateway, seconds):
    gateway.stream(seconds / 20, speed=20)
    gateway.wait(lambda: len(gateway.diagnoses) == gateway.windows_sent())


def test_diagnoses_trends_states_and_cases_reach_mqtt_influxdb_and_the_webhook(
    tmp_path, broker_url, influx, faulty, webhook
):
    settings = faulty | {"influx": influx.settings, "webhook_url": webhook[0]}
    with LiveGateway(tmp_path, broker_url, pumps(1, NAME), **settings) as gateway:
        assert gateway.machines[0]["state"] == "no_data"
        feed(gateway, 20)
        gateway.wait(lambda: gateway.cases and gateway.machines[0]["case"] == 1)
        assert not any("torch" in each.path for each in gateway.process.memory_maps())
        gateway.store.cases.close(1, "outer_race", time.time_ns())
        gateway.wait(lambda: len(webhook[1]) == 3 and len(gateway.cases) == 2)
        process = gateway.child.process
    assert process.returncode == 0
    assert webhook[1][1:] == gateway.cases
    assert [(case["change"], case["found"]) for case in gateway.cases] == [
        ("opened", None),
        ("closed", "outer_race"),
    ]
    rows = influx.query("SELECT * FROM diagnosis")
    assert [row["time"] for row in rows] == [each["start_ns"] for each in gateway.diagnoses]
    for row, sent in zip(rows, gateway.diagnoses, strict=True):
        assert (row["machine"], row["label"], row["model"]) == (NAME, "inner_race", gateway.status["model"])
        assert row["confidence"] == pytest.approx(0.9)
        assert row["total_ms"] == sent["latency_ms"]["total"] > row["features_ms"] > 0
    trend = influx.query("SELECT * FROM indicators")[-1]
    assert trend["velocity_mm_s"] == pytest.approx(trend["baseline_velocity_mm_s"], rel=0.2)
    assert (trend["zone_d_mm_s"], trend["shaft_hz"]) == (7.1, 29.5)
    assert (
        influx.query("SELECT last(probability) FROM probability WHERE class = 'inner_race'")[0]["last"] == 0.9
    )
    assert [row["status"] for row in influx.query("SELECT status FROM case_change")] == ["open", "closed"]
    for measurement in ("machine_state", "point_state"):
        states = [row["state"] for row in influx.query(f"SELECT state FROM {measurement}")]
        assert (states[0], states[-1]) == ("no_data", "no_data")
        assert "fault" in states
    assert influx.query("SELECT last(diagnoses) FROM gateway")[0]["last"] == len(rows)
    assert influx.query("SELECT p99_ms FROM latency WHERE stage = 'inference'")


def test_a_better_model_takes_over_without_dropping_a_window_and_a_worse_one_does_not(
    tmp_path, broker_url, faulty
):
    with LiveGateway(tmp_path, broker_url, pumps(2), **faulty) as gateway:
        versions = [gateway.status["model"]]
        gateway.store.recordings.add(demo_stream("healthy", 2, 0), held_back=True)
        for onnx in (constant_model("healthy"), constant_model("outer_race"), b"corrupt"):
            feed(gateway, 1.5)
            if (verdict := offer_model(gateway.store, onnx, "test")).status == "waiting":
                gateway.store.models.approve(verdict.version)
                versions.append(verdict.version)
            gateway.wait(lambda: gateway.status["model"] == versions[-1])
        feed(gateway, 1.5)
    windows = [each for each in gateway.diagnoses if each["point"] == "p1"]
    assert len(versions) == 2
    assert [*dict.fromkeys((each["model"], each["state"]) for each in windows)] == [
        *zip(versions, ["fault", "ok"], strict=True)
    ]
    assert (
        np.abs(np.subtract([e["start_ns"] for e in windows[1:]], [e["end_ns"] for e in windows[:-1]])).max()
        < 9
    )


def test_a_baseline_is_learnt_again_when_asked(tmp_path, broker_url, faulty):
    with LiveGateway(tmp_path, broker_url, pumps(2), **faulty) as gateway:

        def learnt():
            return [point.baseline_learnt for point in gateway.store.status.points(time.time_ns())]

        feed(gateway, 16)
        gateway.wait(lambda: learnt() == [1, 1])
        gateway.store.relearn("Pump 1")
        gateway.wait(lambda: learnt() == [1, 0])
    assert gateway.store.status.recall("baseline")["p1"] == b"{}"
    assert "case 1, Pump" in gateway.child.log_file.read_text()


def test_no_stored_result_is_lost_or_doubled_by_kills(tmp_path, mosquitto, influx, faulty):
    with LiveGateway(tmp_path, mosquitto.url, pumps(3), influx=influx.settings, **faulty) as gateway:
        counts = kill_each(gateway, mosquitto, influx, seconds=0.5, speed=15)
        points = gateway.store.status.points(time.time_ns())
    assert counts["stored before the gateway was killed"] > 100
    assert (counts["of those, lost"], counts["doubled"]) == (0, 0)
    assert len(gateway.store.cases.all()) == 3
    assert [point.baseline_learnt for point in points] == [1, 1, 1]
    assert {point.state for point in gateway.store.status.points(time.time_ns() + 60 * 10**9)} == {"no_data"}


def test_what_waited_on_disk_for_the_broker_arrives_once(tmp_path, mosquitto):
    gateway = LiveGateway(tmp_path, mosquitto.url, [])
    waiting = [
        ("fedvib/plants/plant/diagnoses/p0", b'{"start_ns": %d}' % number, False) for number in range(3)
    ]
    gateway.store.outbox.put(MQTT, BrokerCourier.pack(waiting))
    with gateway:
        gateway.wait(lambda: gateway.diagnoses and not gateway.store.outbox.backlog_bytes())
        gateway.child.kill()
        gateway.start()
        gateway.wait_until_listening()
    assert [each["start_ns"] for each in gateway.diagnoses] == [0, 1, 2]


def test_a_full_disk_and_bad_messages_leave_it_running_with_memory_flat(tmp_path, broker_url, influx, faulty):
    rng = np.random.default_rng(0)
    block = encode_block(Block(np.ones(99, np.float32), 100))
    bad = [b"", b"{", b"[" * 5000, b'{"samples": "x"}', block[:-1], block[:20], rng.bytes(3000)]
    with (
        LiveGateway(tmp_path, broker_url, pumps(1), influx=influx.settings, **faulty) as gateway,
        Link(Broker(broker_url), "noise") as link,
    ):
        link.connect()
        feed(gateway, 2)
        sizes = []
        for number in range(10_000):
            link.publish("fedvib/sensors/p0", b"7" * 5_000_000 if number % 250 == 1 else bad[number % 7])
            if number % 500 == 499:
                link.flush(30)
            if number % 1000 == 999:
                gateway.wait(lambda: gateway.status["counts"]["rejected"] == number + 1)  # noqa: B023
                sizes.append(gateway.process.memory_info().rss)
        # The allocator keeps room for a few of the large ones, but not for all 200 MB of them.
        assert sizes[-1] < sizes[0] + 50e6
        assert sum(gateway.status["rejects"]["p0"].values()) == 10_000

        # With a size limit of 0 every write to a file fails, as on a full disk.
        gateway.process.rlimit(psutil.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        feed(gateway, 10)
        gateway.wait(lambda: "disk" in gateway.status["troubles"])
        gateway.wait(lambda: len(influx.query("SELECT state FROM diagnosis")) == len(gateway.diagnoses))
        gateway.process.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        feed(gateway, 2)
        gateway.wait(lambda: gateway.cases)


def test_a_flood_shows_as_lag_and_gaps_and_the_gateway_recovers(tmp_path, broker_url, faulty):
    with LiveGateway(tmp_path, broker_url, pumps(2), **faulty) as gateway:
        gateway.process.suspend()
        for number in range(4000):
            gateway.send(gateway.points[number % 2], 2560)
            gateway.link.flush(10)
        gateway.process.resume()
        gateway.wait(lambda: gateway.status["lag_s"] > 0 and gateway.status["counts"]["messages"] >= 1000)
        gateway.wait(lambda: gateway.stream(0.2) or gateway.status["counts"]["gaps"] >= 2)
        assert len(gateway.diagnoses) < gateway.windows_sent()
        gateway.wait(lambda: "load" not in gateway.status["troubles"])
        before = len(gateway.diagnoses)
        gateway.stream(0.2, speed=40)
        gateway.wait(lambda: len(gateway.diagnoses) >= before + 2 * int(8 / 0.683))


JUMPING_CLOCK = """
import itertools, runpy, sys, time
real, calls, day = time.time_ns, itertools.count(), 86_400 * 10**9
time.time_ns = lambda: real() + [0, 900 * day, -3 * day, 10**11 - real()][next(calls) // 40 % 4]
time.time = lambda: time.time_ns() / 1e9
del sys.argv[:3]
runpy.run_module("fedvib", run_name="__main__")
"""


def test_a_clock_that_jumps_by_years_leaves_it_running(tmp_path, broker_url, faulty):
    with LiveGateway(
        tmp_path, broker_url, pumps(2), [sys.executable, "-c", JUMPING_CLOCK], **faulty
    ) as gateway:
        feed(gateway, 30)
        gateway.wait(
            lambda: (
                [(each["state"], bool(each["case"])) for each in gateway.machines] == [("fault", True)] * 2
            )
        )
    assert np.ptp([each["start_ns"] for each in gateway.diagnoses]) > 86_400e9
    assert len(gateway.store.cases.all()) == 2


def test_a_sensor_set_to_3200_hz_that_delivers_320_is_flagged_and_a_retained_waveform_ignored(
    tmp_path, broker_url
):
    rng, now_ns = np.random.default_rng(0), time.time_ns()
    with Link(Broker(broker_url), "sensor") as link:
        link.connect()
        old = Block(rng.standard_normal(9000), 12_000, snapshot=True)
        link.publish("fedvib/sensors/p1", encode_block(old), qos=1, retain=True)
    with LiveGateway(tmp_path, broker_url, pumps(2)) as gateway:
        for second in range(40):
            block = Block(rng.standard_normal(320), 3200, now_ns + second * 10**9)
            gateway.link.publish("fedvib/sensors/p0", encode_block(block))
        gateway.wait(lambda: gateway.machines[0]["state"] == "sensor_fault" and gateway.status["rejects"])
        assert "declares 3200 Hz but delivers 320" in gateway.machines[0]["reason"]
        assert (gateway.machines[1]["state"], gateway.status["rejects"]) == (
            "no_data",
            {"p1": {"retained": 1}},
        )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_training_is_restarted_and_ends_with_the_gateway(tmp_path, broker_url, ending):
    federation = Membership(Broker(broker_url), tmp_path / "federation")
    with LiveGateway(tmp_path, broker_url, [], federation=federation, page=Page(enabled=False)) as gateway:
        (child,) = gateway.wait(gateway.process.children)
        if ending == signal.SIGTERM:
            child.kill()
            (child,) = gateway.wait(lambda: [each for each in gateway.process.children() if each != child])
        else:
            second = subprocess.run(gateway.child.command, capture_output=True, text=True)
            assert (second.returncode, "a gateway is running" in second.stderr) == (2, True)
        gateway.process.send_signal(ending)
        assert gateway.child.process.wait(30) == 0
        assert not child.is_running()
