import json

import numpy as np
import onnx
import pytest

from edge_node.diagnosis.model import STARTER, Model
from edge_node.ingest.manifest import read_manifest
from edge_node.machinery import Bearing
from edge_node.signal.windows import cut
from protocol.errors import InputError
from simulators.machines import demo_stream

SECONDS = np.arange(8192) / 12_000
BEARING = Bearing.parse("6205")


@pytest.fixture(scope="module")
def starter():
    return Model.starter()


def ringing(rate_hz, modulator_hz=0.0, count=8):
    """Decaying 3 kHz sines in noise, written without the generator that the starter learnt from."""
    rng, windows = np.random.default_rng(1), []
    for _ in range(count):
        times = (np.arange(rate_hz * 0.7) + rng.random()) / rate_hz
        heights = (1 + np.cos(2 * np.pi * modulator_hz * times)) * rng.uniform(0.8, 1.2, len(times))
        force = np.bincount((times * 12_000).astype(int), heights, 8192)[:8192]
        ring = np.exp(-900 * SECONDS[:80]) * np.sin(2 * np.pi * 3000 * SECONDS[:80])
        windows.append(np.convolve(force, ring)[:8192] + 0.2 * rng.standard_normal(8192))
    return np.array(windows, np.float32)


def diagnose(model, windows, shaft_hz=30.0, bearing=BEARING):
    return model.diagnose(
        np.asarray(windows, np.float32), [shaft_hz] * len(windows), [bearing] * len(windows)
    )


@pytest.mark.parametrize("rpm", [600, 1500, 3600])
@pytest.mark.parametrize("fault", ["inner_race", "outer_race"])
def test_the_starter_names_race_faults_on_strangers(starter, rpm, fault):
    shaft_hz, found = rpm / 60, []
    for bearing in map(Bearing.parse, ["6205", "6203", "16/0.331/2.815/15"]):  # 6203's lines hug harmonics
        windows = ringing(getattr(bearing.orders, fault) * shaft_hz, shaft_hz * (fault == "inner_race"))
        for error in 0.95, 1, 1.05:
            found += diagnose(starter, windows, shaft_hz * error, bearing)
    assert np.mean([(each.label, each.state) == (fault, "fault") for each in found]) >= 0.85


def test_the_starter_names_a_ball_fault(starter):
    orders = BEARING.orders
    assert {each.label for each in diagnose(starter, ringing(30 * orders.ball, 30 * orders.cage))} == {"ball"}


@pytest.mark.parametrize("knock_hz", [29.0, 58.0, 100.0, 120.0, 9.7])
def test_knocks_and_mains_hum_are_no_bearing_fault(starter, knock_hz):
    shaft = sum(np.sin(2 * np.pi * 29 * k * SECONDS) / k for k in (1, 2, 3))
    windows = ringing(knock_hz) + shaft
    # The hardest is 58 Hz on a 6203, whose second harmonic is within 0.4 % of the ball's line.
    found = diagnose(starter, windows, 29) + diagnose(starter, windows, 29, Bearing.parse("6203"))
    assert np.mean([each.label == "healthy" for each in found]) >= 0.8


def test_evidence_gives_the_line_where_it_is_and_not_where_the_stated_speed_puts_it(starter):
    (found,) = diagnose(starter, ringing(107.5, count=1), shaft_hz=31.2)
    lines = {line.name: line for line in found.evidence}
    assert len(lines) == len(found.evidence)
    assert "BPFO" in found.evidence[0].name
    assert [lines[name].frequency_hz for name in ("BPFO", "2x BPFO")] == pytest.approx([107.5, 215], abs=0.7)
    assert lines["BPFO"].db > 14 > lines["2x BSF"].db


def test_without_speed_or_bearing_the_starter_vouches_for_nothing(starter):
    windows = ringing(107.5, count=1)
    for shaft_hz, bearing in (None, BEARING), (30, None), (0, BEARING), (1.6, BEARING):
        (found,) = diagnose(starter, windows, shaft_hz, bearing)
        assert found.state == "unknown"
        assert found.confidence < 0.3
        assert not any("BP" in line.name for line in found.evidence)


def test_test_signals_are_unknown(starter):
    windows = [np.sin(2 * np.pi * 50 * SECONDS), SECONDS > 0.3, SECONDS[4000] == SECONDS]
    windows += list(np.random.default_rng(0).standard_normal((8, 8192)))
    assert {each.state for each in diagnose(starter, windows)} == {"unknown"}


def test_a_window_that_drops_out_is_never_ok(starter):
    sound = demo_stream("healthy", 1, 0).samples[:8192]
    found = diagnose(starter, [sound, sound * (SECONDS < 0.45)], 29.5)
    assert [each.state for each in found] == ["ok", "unknown"]


def test_a_dead_sensor_is_never_healthy_and_spoils_no_other_window(starter):
    windows = ringing(107.5, count=5)
    windows[0], windows[1], windows[3, 7], windows[4, 7] = 0, 1.5, np.nan, np.inf
    found = diagnose(starter, windows)
    assert [each.label for each in found] == ["sensor_fault"] * 2 + ["outer_race"] + ["sensor_fault"] * 2
    assert [each.state for each in diagnose(starter, windows[:2])] == ["sensor_fault"] * 2
    assert diagnose(starter, windows[:0]) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "upgrade fedvib"),
        ({"features": "spectral-9"}, "spectral-9"),
        ({"window": 4096}, "rate and window"),
        ({"classes": ["healthy", "ball"]}, "not a usable"),
    ],
)
def test_a_model_that_cannot_be_served_is_refused_at_load(change, cause):
    model = onnx.load(STARTER)
    entry = model.metadata_props[0]
    entry.value = json.dumps(json.loads(entry.value) | change)
    with pytest.raises(InputError, match=cause):
        Model(model.SerializeToString())


def test_a_cut_or_missing_file_is_named(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(STARTER.read_bytes()[:2000])
    for name in "cut.onnx", "missing.onnx":
        with pytest.raises(InputError, match=name):
            Model.load(tmp_path / name)


def test_the_starter_on_real_bearings(starter, shared_data):
    """CWRU's healthy bearing and its inner-race faults, with the speed stated 4 % too high."""
    for row in read_manifest(shared_data / "cwru/fault_types.csv", labelled=True):
        if row.label in ("healthy", "inner_race"):
            found = diagnose(starter, cut(row.load(), 12_000, 8192), 1.04 * row.rpm / 60, row.bearing)
            assert np.mean([each.label == row.label for each in found]) >= 0.85, row.path
