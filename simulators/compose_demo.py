"""The set-up step of deploy/demo: enrols its parties, and gives them configs, labels and a job.

`python -m simulators.compose_demo FOLDER` fills one folder for each party. Once done, it does nothing.
"""

import sys
import time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge_node.ingest.manifest import Row, write_manifest
from edge_node.machinery import HEALTHY
from edge_node.store import Store
from protocol.enrolment import applicant
from protocol.enrolment.letters import Welcome
from protocol.enrolment.register import Register
from protocol.errors import InputError
from protocol.files import load_settings, replace_file
from protocol.topics import AGGREGATOR, BROKER
from simulators.machines import DEMO_CLASSES, demo_stream

LABELS = {
    "alpha": (HEALTHY, "inner_race", "chipped_tooth"),
    "beta": (HEALTHY, "outer_race", "eccentric_gear"),
    "gamma": (HEALTHY, "ball"),
}
# Plant, machine, point and true state. No plant has labels for its own fault, and one sensor is silent.
MACHINES = (
    ("alpha", 'Pump "7", Süd', "pump7-de", "outer_race"),
    ("alpha", "Fan 2", "fan2-de", HEALTHY),
    ("alpha", "Conveyor (A/B)", "conveyor-de", None),
    ("beta", "Compressor 1", "compressor1-de", "ball"),
    ("beta", "Fan 2", "fan2-nde", HEALTHY),
    ("gamma", "Mixer 3", "mixer3-de", "inner_race"),
    ("gamma", "Pump 4", "pump4-de", HEALTHY),
)
_FEDERATION = {"folder": "federation", "broker": {"url": "mqtts://broker:8883"}}
_INFLUX = {"url": "http://influxdb:8086", "token_file": "/srv/secrets/influx.token"}


def set_up(root: Path) -> None:
    if (last := root / AGGREGATOR / "aggregator.toml").exists():
        return
    _enrol(root)
    for port, (plant, labels) in enumerate(LABELS.items(), 8751):
        store = Store(root / plant / "data")
        for label in labels:
            for rpm in (1730, 1760, 1790):
                store.recordings.add(demo_stream(label, seconds=20, seed=0, rpm=rpm))
        replace_file(root / plant / "edge.toml", msgspec.toml.encode(_gateway(plant, port)))
    _write_sensors(root / "sensors")
    _schedule(root / "alpha" / "federation")
    replace_file(last, msgspec.toml.encode({"data_dir": "data", **_FEDERATION, "influx": _INFLUX}))


def _enrol(root: Path) -> None:
    """The steps of `fedvib enrol`. One process sees every fingerprint, so nobody reads them out."""
    names = [*LABELS, AGGREGATOR, BROKER]
    founder, others = names[0], names[1:]
    try:
        register = Register(root / founder / "federation")
    except InputError:
        register = Register.found(root / founder / "federation", "demo", founder)
    for name in others:
        hosts = (BROKER, "localhost") if name == BROKER else ()
        request = applicant.make_request(root / name / "federation", name, hosts)
        register.admit(request, request.fingerprint)
    register.publish(welcomes := root / founder / "welcomes")
    for name in others:
        welcome = load_settings(welcomes / f"{name}.welcome", Welcome)
        applicant.approve(root / name / "federation", welcome, welcome.roster.fingerprint, ("0.0.0.0", 8883))


def _gateway(plant: str, port: int) -> dict[str, Any]:
    """Everything happens in seconds here that takes hours or days in a plant."""
    drive = {"bearing": "6205", "gear_teeth": 23, "iso_group": 1, "foundation": "flexible"}
    strict = {"pump7-de": {"iso_group": 2, "foundation": "rigid"}}  # which puts it in zone C
    return {
        "name": plant,
        "data_dir": "data",
        "report_every_s": 1,
        "broker": {
            "url": "mqtt://mosquitto:1883",
            "username": "gateway",
            "password_file": "/srv/secrets/mqtt-gateway.password",
        },
        "influx": _INFLUX,
        "federation": _FEDERATION,
        "page": {
            "listen": f"0.0.0.0:{port}",
            "url": f"http://127.0.0.1:{port}",
            "password_file": "/srv/secrets/page.password",
        },
        "alarms": {"baseline_hours": 0.01, "on_delay_s": 5, "period_s": 0.5},
        "storage": {"waveform_every_s": 5, "waveforms_gb": 0.2, "backlog_gb": 0.2},
        "machines": [
            {"name": name, **drive, **strict.get(point, {}), "points": [{"id": point}]}
            for owner, name, point, _ in MACHINES
            if owner == plant
        ],
    }


def _write_sensors(folder: Path) -> None:
    """The manifest's rows are in the order of the `--point` options in compose.yaml."""
    rows: list[Row] = []
    for _, _, point, label in MACHINES:
        if label:
            stream = demo_stream(label, seconds=30, seed=1 + len(rows))
            np.save(path := folder.absolute() / f"{point}.npy", stream.samples)
            rows.append(Row(len(rows), path, label, stream.rate_hz, 60 * (stream.shaft_hz or 0)))
    write_manifest(folder / "manifest.csv", rows)


def _schedule(founder: Path) -> None:
    """Now and hourly. Each fault is one plant's alone, so every round waits for all."""
    from edge_node.federation import folder as files
    from edge_node.federation.orders import Order
    from edge_node.learning.plan import make_plan

    order = Order(
        format=1,
        plan=make_plan(sorted(DEMO_CLASSES)),
        cipher="paillier",
        deadline_s=60,
        min_cohort=3,
        wait_for_all=True,
        fresh=False,
        due_s=time.time(),
        every_s=3600,
    )
    files.save(founder / files.SCHEDULE, order)


if __name__ == "__main__":
    set_up(Path(sys.argv[1]))
