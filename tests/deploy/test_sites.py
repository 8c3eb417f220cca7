"""A real plant's and a real cloud's services, as plain processes with the slim package sets."""

import json
import re
import subprocess

import pytest
import yaml

from protocol.broker import Broker
from protocol.errors import InputError
from protocol.link import Link
from simulators.machines import demo_stream
from simulators.replay import replay
from tests.deploy.stack import DEPLOY, Stack, resolve

FINGERPRINT = re.compile(r"fingerprint.*:\n(.+)")


def test_a_plant_diagnoses_without_torch_behind_a_broker_that_needs_passwords(tmp_path, influx):
    services = resolve("plant")
    services["gateway"]["build"]["target"] = "diagnosis"
    with Stack("plant", tmp_path, influx, services) as stack:
        stack.up()
        found = "import importlib.util as u; print(u.find_spec('torch'), u.find_spec('sklearn'))"
        assert stack.run("gateway", ["python", "-c", found]) == "None None\n"
        stack.wait(lambda: influx.query("SELECT * FROM gateway WHERE listening = 1"))
        url = f"mqtt://127.0.0.1:{stack.ports['1883']}"

        def link(user, *topics):
            broker = Broker(url, username=user, password_file=stack.secret(f"mqtt-{user}.password"))
            return stack.enter_context(Link(broker, user, topics))

        with Link(Broker(url), "stranger") as stranger, pytest.raises(InputError, match=r"(?i)authori"):
            stranger.connect(2)
        reader, sensor = link("reader", "fedvib/plants/north/diagnoses/#"), link("sensor")
        reader.connect(), sensor.connect()
        assert sensor.publish("fedvib/plants/north/diagnoses/forged", b"{}", qos=1) and sensor.flush(10)
        replay({"pump7-de": demo_stream("outer_race", 3, seed=1)}, sensor, speed=10)
        first = stack.wait(lambda: reader.receive(0.2))[0]
        assert json.loads(first.payload)["machine"] == "Feed pump 7"
        stack.wait(lambda: influx.query("SELECT * FROM diagnosis"))

        stack.children["gateway"].wait_for_port(stack.ports["8750"])
        health = stack.command("gateway", services["gateway"]["healthcheck"]["test"][1:])
        stack.wait(lambda: subprocess.run(health, capture_output=True).returncode == 0)
        stack.children["gateway"].stop()
        assert subprocess.run(health, capture_output=True).returncode != 0


def enrol(stack):
    """As docs/deploy.md does: files come out through `cat`, and go in through standard input."""
    stack.services["founder"] = {"build": {"target": "aggregator"}}
    stack.run("founder", "fedvib enrol found bearings --name alpha")
    parties = {"aggregator": "aggregator", "broker": "broker-keys"}
    for name, service in parties.items():
        hosts = "--host broker --host localhost" if name == "broker" else ""
        (told,) = FINGERPRINT.findall(stack.run(service, f"fedvib enrol request --name {name} {hosts}"))
        letter = (stack.volume(name) / f"{name}.request").read_text()
        said = stack.run("founder", ["fedvib", "enrol", "admit", "/dev/stdin", "--fingerprint", told], letter)
    (told,) = FINGERPRINT.findall(said)
    for name, service in parties.items():
        letter = (stack.folder / f"founder/var/lib/fedvib/welcomes/{name}.welcome").read_text()
        listen = ["--listen", "0.0.0.0:8883"] if name == "broker" else []
        stack.run(
            service, ["fedvib", "enrol", "approve", "/dev/stdin", "--fingerprint", told, *listen], letter
        )


def test_a_cloud_enrols_and_serves_and_so_does_the_kubernetes_pod(tmp_path, influx):
    with Stack("cloud", tmp_path, influx) as stack:
        enrol(stack)
        stack.up()
        assert "bearings" in stack.run(
            "aggregator", "fedvib status --config /etc/fedvib/aggregator.toml --timeout 60"
        )
        stack.wait(lambda: influx.query("SELECT * FROM federation WHERE federation = 'bearings'"))
        stack.children.pop("aggregator").stop()

        # The pod, with the secret that the docs make. The first of its brokers is down.
        manifests = yaml.safe_load_all((DEPLOY / "kubernetes" / "aggregator.yaml").read_text())
        kinds = {manifest["kind"]: manifest for manifest in manifests}
        (container,) = kinds["Deployment"]["spec"]["template"]["spec"]["containers"]
        for file, text in kinds["ConfigMap"]["data"].items():
            text = text.replace("mqtt-0.example.com:8883", "broker:8884").replace(
                "mqtt-1.example.com", "broker"
            )
            (stack.volume("config") / file).write_text(text)
        docs = (DEPLOY.parent / "docs" / "deploy.md").read_text(encoding="utf-8")
        for file in re.findall(r"--from-file=federation/(\S+)", docs):
            (stack.volume("keys") / file).hardlink_to(stack.volume("aggregator") / "federation" / file)
        stack.services = {
            "broker": {},
            "pod": {
                "build": {"target": "aggregator"},
                "command": container["command"],
                "volumes": [f"{each['name']}:{each['mountPath']}" for each in container["volumeMounts"]],
            },
        }
        stack.up()
        probe = stack.command("pod", container["readinessProbe"]["exec"]["command"])
        stack.wait(lambda: subprocess.run(probe, capture_output=True).returncode == 0)
