import tracemalloc

import numpy as np
import pytest

from edge_node.learning import dataset
from edge_node.learning.dataset import Dataset
from edge_node.learning.learner import Learner
from edge_node.learning.plan import make_plan
from edge_node.machinery import Bearing, Recording
from edge_node.signal.features import feature_set
from edge_node.signal.windows import cut, raw_length

SQUARE = feature_set("square-1")


@pytest.mark.parametrize("kept", [0, dataset.KEPT_SAMPLES])
def test_windows_of_any_rate_hold_their_own_recordings_tone(tones, monkeypatch, kept):
    monkeypatch.setattr(dataset, "KEPT_SAMPLES", kept)
    data = Dataset(tones, "abc", SQUARE)
    for drawn in (data.draw(60, np.random.default_rng(0), balanced=True), *data.in_order()):
        peaks_hz = np.abs(np.fft.rfft(drawn.windows)).argmax(axis=1) * 12_000 / 1024
        np.testing.assert_allclose(peaks_hz, np.array([20, 110, 1900])[drawn.labels], atol=12)


@pytest.mark.parametrize("kept", [0, dataset.KEPT_SAMPLES])
@pytest.mark.parametrize("rate_hz", [10_240, 12_000, 25_600, 48_828.125])
def test_a_recording_of_just_one_window_is_used_with_its_speed_and_bearing(monkeypatch, kept, rate_hz):
    monkeypatch.setattr(dataset, "KEPT_SAMPLES", kept)
    samples, bearing = np.ones(raw_length(1024, 12_000, rate_hz), np.float32), Bearing.parse("6205")
    data = Dataset([Recording(samples, rate_hz, 25.0, bearing, "b")], "ab", SQUARE)
    (in_order,) = data.in_order()
    for drawn in (in_order, data.draw(1, np.random.default_rng(0), balanced=True)):
        np.testing.assert_array_equal(drawn.windows, np.ones((1, 1024)))
        assert (drawn.shaft_hz[0], tuple(drawn.orders[0]), drawn.labels[0]) == (25, bearing.orders, 1)


@pytest.mark.parametrize("hop", [None, 100])
def test_scoring_sees_the_windows_that_diagnosis_cuts(tones, monkeypatch, hop):
    monkeypatch.setattr(dataset, "CHUNK", 7)
    windows = np.concatenate([drawn.windows for drawn in Dataset(tones, "abc", SQUARE).in_order(hop)])
    np.testing.assert_array_equal(windows, np.concatenate([cut(r, 12_000, 1024, hop) for r in tones]))


@pytest.mark.parametrize(("balanced", "share"), [(True, 0.5), (False, 0.02)])
def test_a_short_fault_is_drawn_as_often_as_long_health_when_balanced(balanced, share):
    held = [Recording(np.zeros(12_000 * s, np.float32), 12_000, label=c) for c, s in (("a", 49), ("b", 1))]
    labels = Dataset(held, "ab", SQUARE).draw(2000, np.random.default_rng(0), balanced).labels
    assert labels.mean() == pytest.approx(share, rel=0.3)


@pytest.mark.parametrize("recipe", ["refl", "fscl"])
def test_ten_mapped_hours_of_mixed_rates_train_in_bounded_memory(tmp_path, recipe):
    held = []
    for hour, rate_hz in enumerate([12_000, 20_000, 25_600, 48_000, 48_828] * 2):
        samples = np.memmap(tmp_path / str(hour), np.float32, "w+", shape=3600 * rate_hz)  # a sparse file
        held.append(Recording(samples, rate_hz, label="ab"[hour % 2]))
    plan = make_plan("ab", recipe, local_epochs=1)
    tracemalloc.start()
    try:
        learner = Learner(plan, held, 0)
        update = learner.update(learner.start_state(0))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(update).all()
    assert learner.weight == learner.max_weight
    assert peak < 160e6  # one of these hours, resampled, is 173 MB
