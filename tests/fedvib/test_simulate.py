"""The main job, through the command line."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import psutil
import pytest

from edge_node.ingest.manifest import read_manifest, write_manifest
from protocol.errors import InputError
from simulators.fleet import FEDVIB
from simulators.machines import write_demo_data
from simulators.simulation import Options, Simulation


def fedvib(*arguments, **options):
    return subprocess.run([*FEDVIB, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_demo_data(tmp_path_factory.mktemp("data"), seed=0)


def test_five_plants_that_share_no_class_learn_cwru(shared_data, tmp_path):
    data = shared_data / "cwru" / "ten_classes.csv"
    done = fedvib("simulate", "--data", data, "--out", tmp_path, "--skip-alone")
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["accuracy"] >= 0.995 and report["bit_identical"]
    assert (report["cipher"], report["key_bits"]) == ("paillier", 3072)
    assert 4 < report["upload_bytes_per_round"] / report["parameters"] <= 6
    assert sorted(len(plant["classes"]) for plant in report["plants"]) == [2] * 5
    lines = fedvib(
        "diagnose", "--model", tmp_path / "model.onnx", "--manifest", data, "--json"
    ).stdout.splitlines()
    rows = read_manifest(data, labelled=True)
    assert (
        sum(line["label"] == rows[line["row"]].label for line in map(json.loads, lines))
        >= 0.99 * len(lines)
        > 0
    )


def test_the_demo_needs_no_data_and_no_server(tmp_path):
    # With Mosquitto out of sight, it falls back on amqtt.
    hide = "import simulators.broker as b, fedvib.cli as c; b.find_program = lambda name: None; c.main()"
    command = [sys.executable, "-c", hide, "demo", "--duration", "3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "5 of 5 plants correctly diagnosed, live, a fault that they had never had" in done.stdout
    report = json.loads((tmp_path / "demo" / "report.json").read_text())
    assert report["accuracy"] > max(plant["accuracy_alone"] for plant in report["plants"])
    assert (tmp_path / "demo" / "report.html").read_text().count("<img") == 2


def test_plants_named_by_the_manifest_stay_text(manifest, tmp_path):
    names = ["<b>Süd</b>", "../north", "a/b+#"]
    rows = [replace(row, plant=names[row.number // 6]) for row in read_manifest(manifest, labelled=True)]
    write_manifest(tmp_path / "plants.csv", rows)
    done = fedvib(
        "simulate", "--data", "plants.csv", "--out", "run", "--rounds", 2, "--cipher", "none", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;b&gt;Süd" in page and "<b>" not in page and "Not encrypted" in page


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(manifest, tmp_path, ending):
    command = [
        *FEDVIB,
        "simulate",
        "--data",
        manifest,
        "--out",
        tmp_path,
        "--plants",
        "2",
        "--rounds",
        "99999",
    ]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=environment, preexec_fn=heed
    ) as parent:
        while len(children := psutil.Process(parent.pid).children(recursive=True)) < 6:
            assert parent.poll() is None
            time.sleep(0.1)
        parent.send_signal(ending)
        assert "Traceback" not in parent.stderr.read()
    _, alive = psutil.wait_procs(children, timeout=10 if ending == signal.SIGKILL else 0.1)
    assert [child for child in alive if child.is_running() and child.status() != psutil.STATUS_ZOMBIE] == []
    assert ending == signal.SIGKILL or not list(tmp_path.glob("fedvib-*"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--data", "absent.csv"], "absent.csv"),
        (["--plants", 1], "needs two plants"),
        (["--rounds", 0], "rounds"),
        (["--set", "speed=1"], "speed"),
        (["--broker", "mqtt://broker.example"], "needs mqtts://"),
    ],
)
def test_bad_options_are_named_without_a_traceback(manifest, tmp_path, options, cause):
    done = fedvib("simulate", "--data", manifest, "--out", tmp_path, *options)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr


def test_a_manifest_cannot_name_more_plants_than_the_limit(manifest, tmp_path):
    row = read_manifest(manifest, labelled=True)[0]
    write_manifest(path := tmp_path / "many.csv", [replace(row, plant=f"site {n}") for n in range(51)])
    with pytest.raises(InputError, match="at most 50 plants, not 51"):
        Simulation(Options(path, tmp_path), print)


def test_an_unreadable_recording_is_named_with_its_row(manifest, tmp_path):
    (tmp_path / "notes.txt").write_text("no numbers here")
    rows = read_manifest(manifest, labelled=True)
    rows[4] = replace(rows[4], path=tmp_path / "notes.txt")
    write_manifest(tmp_path / "bad.csv", rows)
    done = fedvib("simulate", "--data", tmp_path / "bad.csv", "--out", tmp_path)
    assert done.returncode == 2 and "row 4: " in done.stderr and "notes.txt" in done.stderr
