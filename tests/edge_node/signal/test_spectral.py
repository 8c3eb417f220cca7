import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_node.machinery import STANDARD_CLASSES, Bearing
from edge_node.signal import synthetic
from edge_node.signal.envelope import RATE_HZ, STEP_HZ, WINDOW, spectra
from edge_node.signal.features import feature_set, kinematics
from edge_node.signal.spectral import SPECTRAL, forget
from edge_node.signal.synthetic_machines import random_machine
from protocol.errors import InputError

SECONDS = np.arange(WINDOW) / RATE_HZ


@pytest.fixture(scope="module")
def machines():
    rng = np.random.default_rng(0)
    made = [random_machine(label, rng) for label in STANDARD_CLASSES * 10]
    return np.stack([m.samples for m in made]), *kinematics(
        [m.shaft_hz for m in made], [m.bearing for m in made]
    )


def differing_rows(first, second):
    """Rounding may tip a search between two equal candidates, so rows are counted."""
    return int((abs(first - second).max(axis=1) > 0.02).sum())


def test_noise_lies_on_its_floor_whatever_its_colour():
    noise = np.random.default_rng(0).standard_normal((8, WINDOW), np.float32)
    for windows in (noise, np.diff(noise, prepend=np.float32(0))):
        measured = spectra(windows)
        assert measured.over_floor[:, 200:].mean() == pytest.approx(1, abs=0.05)
        assert measured.kurtosis == pytest.approx(3, abs=0.25)


def test_the_envelope_spectrum_peaks_at_the_modulation():
    noise = np.random.default_rng(0).standard_normal(WINDOW)
    window = noise * (1 + 0.5 * np.sin(2 * np.pi * 87.3 * SECONDS))
    envelope = spectra(window[None].astype(np.float32)).envelope[0]
    assert envelope.argmax() * STEP_HZ == pytest.approx(87.3, abs=STEP_HZ)


@pytest.mark.parametrize(("gain", "offset"), [(9.81, 0), (1e-6, 0), (1e20, 0), (1, 5)])
def test_units_and_bias_change_nothing(machines, gain, offset):
    windows, *known = machines
    assert differing_rows(SPECTRAL(windows * gain + offset, *known), SPECTRAL(windows, *known)) <= 1


def test_a_window_stands_alone(machines):
    alone = np.concatenate([SPECTRAL(*(part[row : row + 1] for part in machines)) for row in range(40)])
    assert differing_rows(alone, SPECTRAL(*machines)) == 0


def test_forgetting_gives_what_not_knowing_gives(machines):
    windows, shaft_hz, orders = machines
    every, none = np.ones(40, bool), np.zeros(40, bool)
    x = SPECTRAL(*machines)
    forget(x, speed=none, bearing=every)
    np.testing.assert_array_equal(x, SPECTRAL(windows, shaft_hz, orders * np.nan))
    forget(x, speed=every, bearing=none)
    np.testing.assert_array_equal(x, SPECTRAL(windows, shaft_hz * np.nan, orders))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shaft_hz=st.none() | st.floats(-10, 1e4) | st.floats(1, 100),
    bearing=st.builds(Bearing, st.integers(3, 200), st.floats(1e-4, 0.999), st.just(1.0), st.floats(0, 90)),
    kind=st.integers(0, 3),
)
def test_features_are_finite_for_any_machine(shaft_hz, bearing, kind):
    window = (0 * SECONDS, SECONDS, np.sin(700 * SECONDS), SECONDS[99] == SECONDS)[kind]
    assert np.isfinite(SPECTRAL(window[None], *kinematics([shaft_hz], [bearing]))).all()


def test_unknown_features_are_named():
    with pytest.raises(InputError, match="spectral-9"):
        feature_set("spectral-9")


def test_tones_are_the_sines_asked_for():
    samples = synthetic.tones(
        12_000, np.array([50.0, 3001, 7000]), np.array([1, 0.25, 9]), np.random.default_rng(0)
    )
    heights = abs(np.fft.rfft(samples)) / 6000
    assert heights[[50, 3001]] == pytest.approx([1, 0.25], abs=1e-4)
    assert heights.sum() == pytest.approx(1.25, abs=0.01)  # and nothing is folded back from 7 kHz


@pytest.mark.parametrize(
    ("fault", "order"), [("inner_race", 5.4152), ("outer_race", 3.5848), ("ball", 4.7135)]
)
def test_a_spall_strikes_at_its_published_order(fault, order):
    orders, rng = Bearing.parse("6205").orders, np.random.default_rng(0)
    seconds, _ = synthetic.spall(120_000, fault, 30, orders, rng, jitter=0.01, zone=1)
    assert 1 / np.diff(seconds).mean() == pytest.approx(30 * order, rel=1e-3)
