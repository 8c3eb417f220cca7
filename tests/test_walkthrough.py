"""docs/federation.md, run as it is written: each prompt is a folder, and each service a process."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from edge_node.federation import folder as files
from edge_node.ingest.manifest import Row, write_manifest
from edge_node.store import Store
from protocol.broker import Broker
from protocol.identity import load_party
from protocol.link import Link
from simulators.machines import demo_stream
from simulators.processes import Child
from tests.servers import free_port, need

LABELS = {"alpha": ["healthy", "inner_race"], "beta": ["outer_race", "other"], "gamma": ["ball"]}


class Reader:
    def __init__(self, root, stack):
        self.root, self.stack, self.fingerprints = root, stack, {}

    def follow(self, machine, line):
        words, folder = shlex.split(line), self.root / machine
        for index, word in enumerate(words):
            if word.endswith((".request", ".welcome")):  # the email
                shutil.copy(next(self.root.rglob(word)), folder)
                sender = word.removesuffix(".request") if word.endswith(".request") else "founder"
                words[words.index("FINGERPRINT", index)] = self.fingerprints[sender]
        program = (
            [need("mosquitto", "mosquitto")] if words[0] == "mosquitto" else [sys.executable, "-m", "fedvib"]
        )
        if words[-1] == "&":
            self.stack.enter_context(
                Child(["env", "-C", folder, *program, *words[1:-1]], folder / "service.log")
            )
            return ""
        done = subprocess.run([*program, *words[1:]], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        if found := re.search(r"(\w{4}-){9}\w{4}", done.stdout):
            self.fingerprints[words[4] if "request" in words else "founder"] = found[0]
        return done.stdout


def write_labels(folder, labels):
    rows = []
    for label in labels:
        recording = demo_stream("healthy" if label == "other" else label, 8, seed=0)
        np.save(path := folder / f"{label}.npy", recording.samples)
        rows.append(
            Row(len(rows), path, label, rate_hz=recording.rate_hz, rpm=1770, bearing=recording.bearing)
        )
    write_manifest(folder / "labelled.csv", rows)


def finished(root, serial):
    deadline = time.monotonic() + 200
    while time.monotonic() < deadline:
        found = [
            files.load(root / plant / "federation" / files.LAST_MODEL, files.Trained) for plant in LABELS
        ]
        if all(each and each.serial == serial for each in found):
            return found
        time.sleep(0.2)
    raise AssertionError([path.read_text() for path in root.glob("*/service.log")])


def test_three_companies_enrol_and_train_over_mutual_tls(tmp_path, broker_url):
    text, port = (Path(__file__).parents[1] / "docs" / "federation.md").read_text(), free_port()
    for written, here in [
        ("broker.example.com", "localhost"),
        ("0.0.0.0", "127.0.0.1"),
        ("8883", str(port)),
        ("mqtt://127.0.0.1:1883", broker_url),
        ("job start --classes", "job start --rounds 12 --classes"),
    ]:
        text = text.replace(written, here)
    aggregator_config, edge_config = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    for machine in (*LABELS, "cloud", "mq"):
        (tmp_path / machine).mkdir()
    (tmp_path / "cloud" / "aggregator.toml").write_text(aggregator_config)
    for plant, labels in LABELS.items():
        (tmp_path / plant / "edge.toml").write_text(edge_config.replace('"gateway"', f'"{plant}"'))
        write_labels(tmp_path / plant, labels)

    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        *_, started, status = [
            reader.follow(*each) for each in re.findall(r"^(\w+)\$ (.*)$", text, re.MULTILINE)
        ]
        assert "Federation bearings" in status and "Waiting for" in status
        serial = int(re.match(r"Job (\d+): .* fresh weights", started)[1])
        assert len({each.raw_state for each in finished(tmp_path, serial)}) == 1
        for plant in LABELS:
            assert [model.origin for model in Store(tmp_path / plant / "data").models.all()] == [
                f"job {serial}"
            ]
        assert "'other' is not one of the model's classes" in (tmp_path / "beta" / "service.log").read_text()
        audit = [json.loads(line) for line in next(tmp_path.glob("beta/federation/audit/*")).open()]
        uploads = [entry for entry in audit if entry["sent"] == "upload"]
        assert len(uploads) == 12
        assert {(e["job"], e["founder"], *e["cohort"]) for e in uploads} == {(serial, "alpha", *LABELS)}

        # The services run on, and take up a scheduled job, which goes on from the last model.
        reader.follow("alpha", "fedvib job start --rounds 2 --cipher aes --at 2020-01-01T00:00")
        while (tmp_path / "alpha" / "federation" / files.SCHEDULE).exists():
            time.sleep(0.1)
        serial = files.load(tmp_path / "alpha" / "federation" / files.OWN_JOB, files.OwnJob).serial
        assert finished(tmp_path, serial)[0].step == 2
        assert "from the last model" in (tmp_path / "alpha" / "service.log").read_text()

        check_the_brokers_fences(tmp_path, f"mqtts://localhost:{port}")
        assert "The job stops" in reader.follow("alpha", "fedvib enrol remove gamma")
        assert list(load_party(tmp_path / "alpha" / "federation")[1].by_name) == ["alpha", "beta"]
        while "gamma" in (status := reader.follow("cloud", "fedvib status --config aggregator.toml")):
            pass
        assert "not approved member list" in status or "not heard from" in status
    for path in tmp_path.glob("*/federation/*"):
        assert not path.stat().st_mode & 0o077, path


def check_the_brokers_fences(root, url):
    def link(machine):
        return Link(Broker(url).enrolled(root / machine / "federation"), machine, ["#"])

    with link("beta") as beta, link("cloud") as cloud:
        beta.connect(), cloud.connect()
        for sender in ("gamma", "beta"):
            beta.publish(f"fedvib/federation/bearings/{sender}/aggregator", b"probe", qos=1)
        assert beta.flush(10)
        while not (probes := [each.topic for each in cloud.receive(1) if each.payload == b"probe"]):
            pass
        assert probes == ["fedvib/federation/bearings/beta/aggregator"]
        assert all("/aggregator/" in each.topic for each in beta.receive(1))
    without_certificate = Broker(url, ca_file=root / "beta" / "federation" / "ca.crt")
    for broker in (without_certificate, Broker(url)):
        with Link(broker, "outsider") as outsider:
            outsider.receive(0.5)
            assert not outsider.connections
