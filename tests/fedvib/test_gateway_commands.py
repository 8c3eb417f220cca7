import itertools
import json
import re
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from edge_node.config import EdgeConfig
from edge_node.ingest.manifest import read_manifest
from edge_node.signal.line import Line
from edge_node.store import Store
from edge_node.store.cases import Finding
from edge_node.store.times import format_time
from edge_node.store.waveforms import Waveform
from fedvib.cli import main
from protocol.broker import Broker
from protocol.files import load_settings
from protocol.link import Link
from simulators.broker import LocalBroker
from tests.constant_model import constant_model
from tests.servers import free_port, need

HEAD = 'name = "north"\ndata_dir = "data"\n'
FAN = '[[machines]]\nname = "Fan [b]"\nrpm = 1500\npoints = [{id = "de"}, {id = "nde"}]\n'
DAY_NS = 86_400 * 10**9


@pytest.fixture
def fedvib(tmp_path, monkeypatch, capsys):
    """Runs a command on edge.toml, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    Path("edge.toml").write_text(HEAD + FAN)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fedvib", *words, "--config", "edge.toml"])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, "".join(capsys.readouterr())

    return run


@pytest.fixture
def store(tmp_path):
    """With a waveform a day for 40 days, and a case from 35 to 30 days ago."""
    store, now_ns = Store(tmp_path / "data"), time.time_ns()
    for days in range(40, 0, -1):
        row = Waveform(
            point="de", start_ns=now_ns - days * DAY_NS, state="ok", rate_hz=1e3, count=99, evidence=True
        )
        store.waveforms.capture(row, np.arange(99) + days)
    times, lines = (now_ns - 35 * DAY_NS, now_ns - 30 * DAY_NS), (Line("ball", 117.8, 14),)
    store.cases.report(
        "Fan [b]", [Finding("de", "model", "ball", "the model finds ball", 1, 0, *times, lines)], now_ns
    )
    return store


def test_working_a_case_and_correcting_its_label(fedvib, store):
    assert re.search(r"1 +Fan \[b\] +open .* de: the model finds ball", fedvib("cases", "list")[1])
    assert re.search(r"ball at 117.8 Hz, 14 dB.*11\.npy", fedvib("cases", "show", "1")[1], re.S)
    assert "acknowledged  seen  [2J" in fedvib("cases", "acknowledge", "1", "--note", "seen\n\x1b[2J")[1]
    assert "shelved until" in fedvib("cases", "shelve", "1", "--until", "7d")[1]
    assert fedvib("cases", "close", "1", "--found", "ball", "--note", "changed")[1].endswith(
        "6 stored waveforms labelled ball.\n"
    )
    assert fedvib("cases", "list") == (0, "No cases.\n")
    assert json.loads(fedvib("cases", "list", "--all", "--json")[1])["found"] == "ball"
    assert re.search(r"ball +6 ", fedvib("recordings", "list")[1])
    assert (
        "3 stored waveforms"
        in fedvib(
            "label", "cage", "--new-class", "--machine", "Fan [b]", "--start", "32.5d", "--end", "29.5d"
        )[1]
    )
    fedvib("label", "--remove", "--point", "de", "--start", "36d", "--end", "34.5d")
    assert [each.label for each in store.recordings.all()] == ["ball"] * 2 + ["cage"] * 3
    assert len(fedvib("label", "--point", "de")[1].splitlines()) == 4


def test_recordings_and_a_backup_go_out_and_come_back(fedvib, store):
    store.cases.close(1, "ball", 0)
    assert "Wrote 6" in fedvib("recordings", "export", "out")[1]
    assert fedvib("recordings", "import", "out/manifest.csv")[0] == 0
    assert len(store.recordings.all()) == 6
    assert fedvib("backup", "backup.zip")[0] == fedvib("backup", "backup.zip")[0] == 0
    Path("edge.toml").write_text(HEAD.replace('"data"', '"second"'))
    assert ("no store" in fedvib("backup", "backup.zip")[1], Path("second").exists()) == (True, False)
    Path("out/half.csv").write_text(Path("out/manifest.csv").read_text() + "gone.npy,ball,1000")
    assert "gone.npy" in fedvib("recordings", "import", "out/half.csv")[1]
    assert fedvib("recordings", "list")[1] == "No labelled recordings.\n"
    for _ in range(2):
        assert re.search(r"ball +6 +0.5 +0.1", fedvib("recordings", "import", "out/manifest.csv")[1])
    assert "No labelled" in fedvib("recordings", "remove", "--manifest", "out/manifest.csv")[1]
    exported = read_manifest(Path("out/manifest.csv"), labelled=True)[0].load()
    assert np.array_equal(exported.samples, np.arange(99) + 35)
    assert "The store that was there" in fedvib("restore", "backup.zip")[1]
    assert "closed" in fedvib("cases", "show", "1")[1]


def test_models_are_offered_approved_and_rolled_back(fedvib):
    Path("new.onnx").write_bytes(constant_model("healthy"))
    _, printed = fedvib("models", "offer", "new.onnx")
    verdict = re.fullmatch(r"model (\w+) is waiting: .*\n", printed)
    assert verdict, printed
    version = verdict[1]
    assert fedvib("models", "offer", "edge.toml")[0] == 1
    assert fedvib("models", "approve", version) == (0, f"In use: {version}\n")
    assert re.search(f"{version} +active .*\n.* refused", fedvib("models", "list")[1])
    assert fedvib("models", "rollback") == (0, "In use: the starter model\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cases show 99999999999999999999", "no case"),
        ("cases shelve 1 --until 2020-01-01", "in the future"),
        ("cases relearn Mill", "no machine 'Mill'"),
        ("label ball --point dee --start 2d --end 1d", "no point 'dee'"),
        ("label ball --point de --start 1d --end 2d", "start before it ends"),
        ("label ball --point de --start 1d --end 2200-01-01", "in the future"),
        ("label ball --point de --start yesterday --end now", "not a time"),
        ("label ball --start 2d --end 1d", "--point or --machine"),
        ("label helthy --point de --start 2d --end 1d", "not a known class (healthy, "),
        ("cases close 1 --found helthy", "--new-class"),
        ("recordings remove --label ball", "no imported recording"),
        ("models approve abc", "no model"),
        ("models rollback", "nothing to roll back"),
        ("recordings export data", "not empty"),
        ("backup edge.toml", "not a backup"),
        ("backup nowhere/backup.zip", "no folder nowhere"),
    ],
)
def test_a_mistake_is_named(fedvib, store, command, cause):
    status, text = fedvib(*command.split())
    assert (status, cause in text) == (2, True), text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FAN + FAN, "machine 'Fan [b]' is named twice"),
        (FAN + FAN.replace("Fan", "Mill"), "point 'de' is named twice"),
        (FAN + 'bearing = "6299"', "machines[0]"),
        (FAN + "iso_group = 3", "machines[0].iso_group"),
        (FAN + "rmp = 3", "unknown field `rmp`"),
        (FAN.replace("1500", "nan"), "machines[0].rpm"),
        (FAN.replace('"nde"', '"a/#"'), "machines[0].points[1].id"),
        ('webhook_url = "file:///x"', "webhook_url"),
    ],
)
def test_a_bad_config_is_named_by_file_and_key(fedvib, text, cause):
    Path("edge.toml").write_text(HEAD + text)
    status, text = fedvib("check")
    assert (status, "edge.toml" in text, cause in text) == (2, True, True), text


def test_a_bearings_number_needs_no_quotes(tmp_path):
    (tmp_path / "edge.toml").write_text(HEAD + FAN + "bearing = 6205")
    assert load_settings(tmp_path / "edge.toml", EdgeConfig).facts[0].bearing.balls == 9


@pytest.mark.parametrize(("name", "zones"), [("config", (1.4, 2.8, 4.5)), ("gateway", None)])
def test_the_manuals_config_loads(tmp_path, name, zones):
    page = (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text()
    (tmp_path / "edge.toml").write_text(page.split("```toml\n")[1].split("```")[0])
    assert load_settings(tmp_path / "edge.toml", EdgeConfig).facts[0].zone_limits == zones


def test_check_says_what_each_sensor_gave_or_why_it_gave_nothing(fedvib, broker_url, influx):
    more = "".join(f', {{id = "{point}"}}' for point in ("silent", "heavy", "stated", "local", "resting"))
    servers = f'broker.url = "{broker_url}"\ninflux.url = "{influx.url}"\n'
    Path("edge.toml").write_text(HEAD + servers + FAN.replace("}]", "}" + more + "]"))
    sine, done = np.sin(2 * np.pi * 100 * np.arange(2560) / 25_600).tolist(), threading.Event()

    def publish():
        starts = itertools.count(0, 128_000)
        with Link(Broker(broker_url), "sensors") as link:
            while not done.is_set():
                link.receive(0.1)
                link.publish("fedvib/sensors/de", json.dumps({"samples": sine, "rate_hz": 25_600}).encode())
                link.publish("fedvib/sensors/nde", b'{"values": [1, 2]}')
                for point, fields in {
                    "heavy": {"samples": [9.81 + each for each in sine]},
                    "stated": {"unit": "m/s2"},
                    "local": {"time": format_time(time.time_ns() + 7200 * 10**9), "samples": sine * 8},
                    "resting": {"first_sample": next(starts)},
                }.items():
                    payload = json.dumps({"samples": sine, "rate_hz": 25_600} | fields)
                    link.publish(f"fedvib/sensors/{point}", payload.encode())

    threading.Thread(target=publish).start()
    try:
        status, text = fedvib("check", "--seconds", "2")
    finally:
        done.set()
    assert status == 1
    for expected in (
        "ok    InfluxDB",
        "snapshots of 2560 samples at 25600 Hz",
        "0.707 g and 11.1 mm/s RMS, 1500 rpm",
        "too short for the model",
        "no ISO zone",
        "FAIL  point nde: messages came, but gave no waveform",
        "its keys are values",
        "FAIL  point silent: nothing on fedvib/sensors/silent",
        "FAIL  point heavy",
        "gravity cannot give a mean of 9.81 g",
        "the message is in m/s2, but `unit` is g",
        "FAIL  point local",
        "the sensor's clock is 2.0 h ahead",
        "gaps: if it rests between blocks, set `snapshot = true`",
    ):
        assert expected in text


def test_check_names_a_subscription_that_the_broker_refuses(fedvib, broker_url, monkeypatch):
    # Mosquitto accepts every subscription, even one that its ACL forbids. Other brokers answer 0x80.
    answer, refusal = Link._on_subscribe, ReasonCode(PacketTypes.SUBACK, identifier=0x80)
    monkeypatch.setattr(Link, "_on_subscribe", lambda *given: answer(*given[:4], [refusal], None))
    Path("edge.toml").write_text(f'{HEAD}broker.url = "{broker_url}"\n{FAN}')
    assert "FAIL  point de: the broker refuses a subscription" in fedvib("check", "--seconds", "0")[1]


def test_check_finds_a_dead_influxdb_and_a_broker_that_drops_our_messages(fedvib, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_node.service.check._ANSWER_S", 1.0)
    (tmp_path / "acl").write_text("topic read #\n")
    options = f"allow_anonymous true\nacl_file {tmp_path / 'acl'}"
    with LocalBroker(tmp_path, need("mosquitto", "mosquitto"), options) as broker:
        Path("edge.toml").write_text(
            f'{HEAD}broker.url = "{broker.url}"\ninflux.url = "http://127.0.0.1:{free_port()}"'
        )
        status, text = fedvib("check")
    assert status == 1
    assert re.search("FAIL  InfluxDB: .*cannot be reached.*\nFAIL  plant's broker: .*ACL", text)


def test_an_argument_that_is_not_text_is_named(fedvib, store):
    status, printed = fedvib("models", "approve", "a\udcff")
    assert (status, printed) == (2, "fedvib: 'a\\udcff' is not UTF-8 text\n")
