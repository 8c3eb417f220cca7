import numpy as np
import pytest

from edge_node.machinery import Recording


@pytest.fixture
def tones():
    """Three classes that any model can tell apart: a tone each, in noise, at three sample rates."""
    generator = np.random.default_rng(0)

    def tone(label, frequency_hz, rate_hz, seconds):
        time_s = np.arange(round(seconds * rate_hz)) / rate_hz
        samples = np.sin(2 * np.pi * frequency_hz * time_s) + 0.2 * generator.standard_normal(len(time_s))
        return Recording(samples.astype(np.float32), rate_hz, label=label)

    return [tone("a", 20, 12_000, 2), tone("b", 110, 20_000, 3), tone("c", 1900, 48_828, 2)]
