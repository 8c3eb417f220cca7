import math

import numpy as np
import pytest

from edge_node.signal.indicators import measure


def sine(hz, peak_g=1.0, rate_hz=25_600, count=17_476):
    return peak_g * np.sin(2 * np.pi * hz * np.arange(count) / rate_hz + 0.3)


def one(samples, rate_hz=25_600, shaft_hz=None, teeth=None):
    return measure(np.array([samples], np.float32), rate_hz, [shaft_hz], [teeth])[0]


def noise(rms_g, count=17_476):
    return np.random.default_rng(0).normal(0, rms_g, count)


@pytest.mark.parametrize(
    ("rate_hz", "count"), [(25_600, 17_476), (25_600, 2560), (12_000, 8192), (839, 1000)]
)
def test_a_1_g_sine_at_100_hz_is_11_04_mm_s_whatever_the_sensor_and_gravity(rate_hz, count):
    levels = one(1 + sine(100, 1, rate_hz, count), rate_hz).indicators
    assert levels.velocity_mm_s == pytest.approx(11.04, rel=0.01)
    assert levels[1] == pytest.approx(math.sqrt(0.5), rel=0.005)
    assert (levels.peak_g, levels.crest_factor, levels.kurtosis) == pytest.approx(
        (1, math.sqrt(2), 1.5), rel=0.01
    )


def test_velocity_leaves_out_what_is_beyond_10_to_1000_hz():
    levels = one(sine(4, 0.02) + sine(3000, 5)).indicators
    assert levels.velocity_mm_s < 0.05
    assert levels.high_band_g == pytest.approx(5 / math.sqrt(2), rel=0.01)


def test_orders_and_mesh_are_read_apart_even_with_the_speed_a_little_off():
    levels = one(sine(25, 0.1) + sine(50, 0.05) + sine(575, 2), shaft_hz=24.7, teeth=23).indicators
    assert levels[-3:] == pytest.approx((4.415, 1.104, math.sqrt(2)), rel=0.02)


def test_a_missing_fact_or_a_slow_sensor_leaves_out_only_what_needs_it():
    assert np.isnan(one(noise(1)).indicators).tolist() == [False] * 6 + [True] * 3
    slow = one(noise(1, 800), 800, 25, 23).indicators
    assert [name for name, value in slow._asdict().items() if math.isnan(value)] == [
        "high_band_g",
        "gear_mesh_g",
    ]


@pytest.mark.parametrize(
    ("samples", "defect"),
    [
        (np.full(9000, 0.37), "the signal is flat"),
        (np.append(noise(1), np.nan), "the samples are out of range"),
        (noise(1e30), "the samples are out of range"),
        (noise(0.1) + np.linspace(0, 2, 17_476), "the bias drifts"),
        (noise(20), None),
        (noise(0.1) + sine(12, 1), None),
    ],
)
def test_sensor_defects(samples, defect):
    assert one(samples).defect == defect


def test_clipping_is_noted_but_is_no_defect():
    assert one(noise(1).clip(-2, 2))[1:] == (None, True)
    assert not one(noise(1)).clipped
