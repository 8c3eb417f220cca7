"""The real aggregator, a real broker, and light gateways in processes of their own."""

import subprocess
import sys
import time

import numpy as np
import pytest

from cloud_aggregator.shelf import FolderShelf
from protocol.broker import Broker
from protocol.errors import InputError
from protocol.link import Link
from protocol.terms import Terms
from protocol.topics import Topic
from simulators.broker import LocalBroker
from simulators.fleet import FEDVIB, Fleet
from simulators.light import start_light_job
from tests.nats_cluster import nats_cluster
from tests.servers import need

PLANTS = ("a", "b", "c")


def run(folder, url, on_status=lambda fleet, status: None, aggregator=None, **terms):
    terms = Terms(**{"size": 100, "steps": 5, "max_weight": 1, "cipher": "aes", "heartbeat_s": 0.3} | terms)
    with Fleet(folder / "fleet", folder / "logs", Broker(url), PLANTS) as fleet:
        fleet.add_aggregator(**aggregator or {})
        finals = fleet.finish(start_light_job(fleet, terms, 3), lambda status: on_status(fleet, status))
    assert len({final.raw_state for final in finals}) == 1
    np.testing.assert_allclose(finals[0].state, -terms.steps, rtol=1e-3)
    return fleet


def in_turn(*faults):
    """Each fault strikes once training has moved on from the one before."""
    left, last = list(faults), [0]

    def on_status(fleet, status):
        if left and last[0] < status.step < status.steps:
            last[0] = status.step + 1
            left.pop(0)(fleet)

    return on_status, left


def test_the_job_outlives_a_kill_of_each_party_and_junk_on_its_topics(tmp_path, mosquitto):
    def kill_broker(fleet):
        mosquitto.kill()
        mosquitto.start()

    def send_junk(fleet):
        with Link(fleet.broker, "junk") as link:
            link.connect()
            for sender, recipient in [("a", "aggregator"), ("x", "aggregator"), ("aggregator", "all")]:
                for payload in (b"", b"\x01\x00" + bytes(100), b"\x09junk", bytes(500_000)):
                    link.publish(str(Topic(fleet.roster.federation, sender, recipient)), payload)

    kills = [
        lambda fleet, name=name: fleet.children[name].kill() for name in ("aggregator", "light-0", "light-2")
    ]
    on_status, left = in_turn(kill_broker, *kills, send_junk)
    run(tmp_path, mosquitto.url, on_status, steps=300, size=2000, cipher="paillier")
    assert left == []
    log = (tmp_path / "logs" / "aggregator.log").read_text()
    assert all(
        reason in log for reason in ("not signed by a", "not from a member", "protocol 9", "500000 bytes")
    )


def test_a_large_model_crosses_a_broker_that_allows_128_kb(tmp_path):
    options = "allow_anonymous true\nmax_packet_size 128000"
    with LocalBroker(tmp_path, need("mosquitto", "mosquitto"), options) as broker:
        fleet = run(tmp_path, broker.url, size=1_500_000, steps=3, checkpoint_every=2)
    assert "checkpoint" in "".join(path.read_text() for path in fleet.folder.glob("*/federation/audit/*"))


def test_a_job_finishes_on_a_cluster_while_a_node_is_killed(tmp_path):
    with nats_cluster(tmp_path, need("nats-server", "nats-server")) as (urls, nodes):
        on_status, left = in_turn(lambda fleet: nodes[0].kill())
        run(tmp_path, urls, on_status, steps=200, size=2000, cipher="paillier")
    assert left == []


def test_rounds_can_be_read_back_from_influxdb(tmp_path, broker_url, influx):
    run(tmp_path, broker_url, aggregator={"influx": influx.settings})
    deadline = time.monotonic() + 10
    while len(rows := influx.query("SELECT * FROM round")) < 5 and time.monotonic() < deadline:
        time.sleep(0.1)
    assert [(row["step"], row["summed"], row["took_part"]) for row in rows] == [
        (n, 3, "a b c") for n in range(1, 6)
    ]
    assert influx.query("SELECT * FROM federation")
    assert {row["plant"] for row in influx.query("SELECT * FROM member")} <= set(PLANTS)


def test_the_aggregator_runs_without_torch(tmp_path, broker_url, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('torch is not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert subprocess.run([sys.executable, "-c", "import torch"], capture_output=True).returncode
    run(tmp_path, broker_url, cipher="paillier")


def test_the_aggregator_refuses_a_plants_keys_and_a_clear_link(tmp_path):
    fleet = Fleet(tmp_path, tmp_path, Broker(), PLANTS)
    for text, reason in [
        (f'folder = "{fleet.keys("a")}"', "would open the sums"),
        ('folder = "x"\nbroker.url = "mqtt://broker.example"', "needs mqtts://"),
        ('folder = "x"\nbrokers = 1', "unknown field `brokers`"),
    ]:
        (config := tmp_path / "aggregator.toml").write_text(f'data_dir = "data"\n{text}')
        done = subprocess.run([*FEDVIB, "aggregator", "--config", config], capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1) and reason in done.stderr


def test_a_data_folder_has_one_user_and_a_known_format(tmp_path):
    shelf = FolderShelf(tmp_path)
    with pytest.raises(InputError, match="another aggregator"):
        FolderShelf(tmp_path)
    del shelf
    (tmp_path / "format").write_text("2")
    with pytest.raises(InputError, match="has format '2'"):
        FolderShelf(tmp_path)
