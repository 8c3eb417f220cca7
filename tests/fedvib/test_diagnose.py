import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

import fedvib
from edge_node.ingest.manifest import Row
from edge_node.machinery import Recording
from edge_node.signal.windows import cut
from fedvib.api import diagnose_stream
from fedvib.cli import main
from tests.constant_model import constant_model

NOISE = np.random.default_rng(0).standard_normal(60_000, np.float32) / 8


@pytest.fixture
def diagnose(tmp_path, monkeypatch, capsys):
    soundfile.write(tmp_path / "a.wav", np.column_stack([0 * NOISE, NOISE]), 25_600, "FLOAT")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def diagnose(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedvib", "diagnose", *arguments])
        with pytest.raises(SystemExit) as status:
            main()
        return status.value.code, *capsys.readouterr()

    return diagnose


def test_a_lone_file_an_array_and_the_model_itself_agree(diagnose):
    status, out, _ = diagnose("a.wav", "--channel", "1", "--rpm", "1500", "--bearing", "6205", "--json")
    lines = [json.loads(line) for line in out.splitlines()]
    found = fedvib.diagnose(NOISE, 25_600, rpm=1500, bearing="6205")
    model, bearing = fedvib.load_model(), fedvib.api.Bearing.parse("6205")
    direct = model.diagnose(
        cut(Recording(NOISE, 25_600), model.rate_hz, model.window), [25] * 3, [bearing] * 3
    )
    assert status == 0 and {(line["path"], line["row"]) for line in lines} == {("a.wav", 0)}
    assert [line["start_s"] for line in lines] == pytest.approx([0, 0.6827, 1.3653], abs=1e-4)
    for line, window, expected in zip(lines, found, direct, strict=True):
        assert (
            (line["label"], line["state"]) == (window.label, window.state) == (expected.label, expected.state)
        )
        assert line["confidence"] == window.confidence == pytest.approx(expected.confidence)


def test_a_manifest_goes_on_past_rows_that_cannot_be_diagnosed(diagnose, tmp_path):
    rows = ["a.wav,1,,,0.5", "a.wav,1,,1,2", "a.wav,0,,,1", "a.wav,1,800,,1"]
    (tmp_path / "m.csv").write_text("\n".join(["path,channel,rate_hz,start_s,end_s", *rows]))
    status, out, err = diagnose("--manifest", "m.csv", "--json")
    lines = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and [(line["row"], line["start_s"]) for line in lines] == [(1, 1), (2, 0), (3, 0)]
    assert [line["state"] for line in lines[1:]] == ["sensor_fault", "unknown"]
    assert "row 0: a.wav: not diagnosed: 0.5 s" in err and "row 3: a.wav: 800 Hz is too slow" in err

    (tmp_path / "m.csv").write_text("path,channel\ngone.wav,0\na.wav,0\n")
    status, out, err = diagnose("--manifest", "m.csv")
    assert status == 1 and "row 0: gone.wav: No such file" in err
    assert "row 1: a.wav [0]" in out and "sensor_fault 3 of 3 windows" in " ".join(out.split())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["a.wav"], "several channels"),
        (["a.wav", "--model", "a.wav"], "not a usable"),
        (["a.wav", "--rate", "0"], "rate_hz"),
    ],
)
def test_nothing_diagnosed_is_an_error_that_names_its_cause(diagnose, arguments, named):
    status, out, err = diagnose(*arguments)
    assert (status, out) == (2, "") and named in err


@pytest.mark.parametrize(
    ("samples", "rate_hz", "named"),
    [
        (NOISE.reshape(-1, 3), 1e4, "one channel"),
        (NOISE[:99], 1e4, "shorter"),
        (NOISE, float("nan"), "rate_hz"),
    ],
)
def test_the_api_refuses_what_it_cannot_diagnose(samples, rate_hz, named):
    with pytest.raises(fedvib.InputError, match=named):
        fedvib.diagnose(samples, rate_hz)


SECONDS = np.arange(len(NOISE)) / 25_600


@pytest.mark.parametrize("scale", [1e-4, 1, 3000])
@pytest.mark.parametrize(
    ("samples", "says", "state"),
    [
        (NOISE + 1, "healthy", "ok"),
        (np.round(8 * NOISE), "healthy", "ok"),
        (np.round(9 * np.sin(2 * np.pi * 100 * SECONDS)), "healthy", "ok"),
        (NOISE + np.sin(2 * np.pi * 10 * SECONDS), "healthy", "ok"),
        (NOISE.clip(-0.3, 1), "healthy", "unknown"),
        (NOISE.clip(-0.3, 0.3), "inner_race", "fault"),
        (NOISE + 2 * SECONDS, "inner_race", "sensor_fault"),
    ],
)
def test_windows_are_screened_alike_at_any_scale_and_keep_their_label(samples, says, state, scale):
    found = fedvib.diagnose(scale * samples, 25_600, model=fedvib.Model(constant_model(says)))
    assert {(window.state, window.label) for window in found} == {(state, says)}


@pytest.mark.parametrize(
    ("heading", "shown"),
    [
        ("accel_g", "stopped"),
        ("acc_m_s2", "stopped"),
        ("volts", "ok: healthy"),
        ("velocity_mm_s", "mm/s, which is not acceleration"),
        ("Velocity X", "not acceleration"),
    ],
)
def test_a_level_counts_only_where_the_file_says_that_it_is_acceleration(diagnose, tmp_path, heading, shown):
    (tmp_path / "m.onnx").write_bytes(constant_model("healthy"))
    table = np.column_stack([SECONDS, NOISE / 125])[:18_000]
    np.savetxt("a.csv", table, "%.9f", ",", header=f"time_in_s,{heading}", comments="")
    assert shown in "".join(diagnose("a.csv", "--model", "m.onnx")[1:])


def test_memory_does_not_grow_with_the_recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.resize(NOISE, 900 * 48_000), 48_000)
    model, peaks = fedvib.load_model(), []
    for end_s in (200, None):  # each fills the queue of batches
        tracemalloc.start()
        with Row(0, tmp_path / "a.wav", end_s=end_s).open() as stream:
            assert sum(1 for _ in diagnose_stream(model, stream, None)) > 60
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 25e6  # two batches may or may not overlap; the added samples take 134 MB


def test_only_what_is_needed_is_imported():
    script = """if True:
        import sys, fedvib, fedvib.cli, fedvib.commands.diagnose
        assert "numpy" not in sys.modules
        fedvib.diagnose(range(9000), 12_000)
        assert not {"torch", "scipy.signal", "scipy.stats", "h5py", "rich"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({}, "give the rpm and the bearing"),
        ({"rpm": 1500}, "give the bearing"),
        ({"rpm": 100, "bearing": "6205"}, "at this speed"),
        ({"rpm": 1500, "bearing": "6205"}, "unlike any"),
    ],
)
def test_an_unknown_window_says_why(facts, reason):
    assert all(reason in window.reason for window in fedvib.diagnose(NOISE, 25_600, **facts))
