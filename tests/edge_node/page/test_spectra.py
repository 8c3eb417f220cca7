import numpy as np
import pytest

from edge_node.ingest.manifest import read_manifest
from edge_node.machinery import Recording
from edge_node.page.plots import MOST_POINTS, thin
from edge_node.page.spectra import Curve, envelope_spectrum, impulsive_band, spectrum, velocity_spectrum
from edge_node.page.wording import figure

RATE_HZ = 25_600
SECONDS = np.arange(17_476) / RATE_HZ


def peak(curve, from_hz=0):
    index = (start := int(from_hz / curve.step)) + np.nanargmax(curve.values[start:])
    return index * curve.step, curve.values[index]


@pytest.mark.parametrize("hz", [50.0, 159.2, 700.4])
def test_a_tone_reads_its_rms_in_g_and_mm_s(hz):
    curve = spectrum(1 + 2 * np.sin(2 * np.pi * hz * SECONDS), RATE_HZ)
    assert peak(curve) == pytest.approx((hz, 2**0.5), rel=0.04)
    assert peak(velocity_spectrum(curve)) == pytest.approx(
        (hz, 2**0.5 * 9806.65 / (2 * np.pi * hz)), rel=0.04
    )


def test_the_envelope_reads_the_modulation_inside_the_band_alone():
    def modulated(carrier_hz, hz):
        return (1 + 0.5 * np.cos(2 * np.pi * hz * SECONDS)) * np.sin(2 * np.pi * carrier_hz * SECONDS)

    recording = Recording(modulated(4000, 107) + 5 * modulated(700, 30), RATE_HZ)
    assert peak(envelope_spectrum(recording, (3000, 5000))) == pytest.approx((107, 0.5 / 2**0.5), rel=0.04)


def test_the_band_goes_to_impacts_and_not_to_a_loud_tone():
    ringing = np.exp(-900 * (SECONDS % (1 / 90))) * np.sin(2 * np.pi * 9000 * SECONDS)
    noise = 0.2 * np.random.default_rng(0).standard_normal(len(SECONDS))
    low_hz, high_hz = impulsive_band(
        Recording(ringing + noise + 9 * np.sin(2 * np.pi * 2500 * SECONDS), RATE_HZ)
    )
    assert 2500 < low_hz < 9000 < high_hz


def test_real_race_faults_peak_under_their_cursors(shared_data):
    rows = read_manifest(shared_data / "cwru" / "ten_classes.csv", labelled=True)
    seen = []
    for row in rows:
        if part := next(
            (p for p in ("inner_race", "outer_race") if row.label.startswith(p) and "007" in row.label), None
        ):
            whole = row.load()
            recording = whole.part(0, 0.7 / whole.seconds)
            hz, _ = peak(envelope_spectrum(recording, impulsive_band(recording)), 45)
            seen.append(hz / (recording.shaft_hz * getattr(recording.bearing.orders, part)))
    assert len(seen) >= 2 and seen == pytest.approx([1] * len(seen), rel=0.02)


def test_thinning_keeps_each_peak_in_its_place():
    values = np.zeros(1_000_003)
    values[[700_001, -1]] = 5, -3
    thinned = thin(Curve(0.5, values))
    assert len(thinned.values) <= MOST_POINTS and thinned.values.min() == -3
    assert peak(thinned) == pytest.approx((350_000, 5), abs=2 * thinned.step) and thinned.values.max() == 5


def test_figures_have_three_digits():
    assert [figure(x) for x in (3.0, 0.0012345, 12345.0, 100.0, None)] == [
        "3.00",
        "0.00123",
        "12300",
        "100",
        "–",
    ]
