import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_node.signal.resample import resample


def tone(hz, rate_hz, count):
    return np.sin(2 * np.pi * hz * np.arange(count) / rate_hz).astype(np.float32)


@pytest.mark.parametrize("from_hz", [5120, 12_030, 20_000, 25_600, 48_000, 48_828, 200_000 / 3, 97_656])
def test_the_passband_keeps_its_level_and_phase(from_hz):
    hz = 0.41 * min(from_hz, 12_000)
    result = resample(tone(hz, from_hz, round(3 * from_hz)), from_hz, 12_000)
    assert len(result) == 36_000
    np.testing.assert_allclose(result[50:-50], tone(hz, 12_000, 36_000)[50:-50], atol=1e-3)


@pytest.mark.parametrize("hz", [7050, 9000, 12_500])
@pytest.mark.parametrize("from_hz", [25_600, 48_828])
def test_nothing_folds_back_below_5_khz(from_hz, hz):
    assert np.abs(resample(tone(hz, from_hz, from_hz), from_hz, 12_000)[50:-50]).max() < 10 ** (-75 / 20)


@given(st.sampled_from([1, 50, 839, 12_000, 25_600, 2e6]), st.integers(0, 40), st.floats(-99, 99, width=32))
def test_a_flat_line_of_any_length_stays_exactly_flat(from_hz, length, level):
    result = resample(np.full((2, length), level), from_hz, 1200)
    assert result.shape == (2, round(length * 1200 / from_hz)) and (result == np.float32(level)).all()
