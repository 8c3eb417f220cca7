import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_node.ingest.block import Block
from edge_node.machinery import Recording
from edge_node.signal.windows import Windower, cut

NOISE = np.random.default_rng(0).standard_normal(3000, np.float32)


@given(st.sampled_from([5120, 12_000, 25_600, 48_828]), st.sets(st.integers(1, 2999), max_size=12))
def test_live_windows_are_those_of_the_file_however_the_blocks_fall(rate_hz, edges):
    windower, windows, edges = Windower(12_000, 128), [], [0, *sorted(edges)]
    for first, samples in zip(edges, np.split(NOISE, edges[1:]), strict=True):
        windows += windower.push(Block(samples, rate_hz, round(first * 1e9 / rate_hz), first), 0)
    np.testing.assert_array_equal([w.samples for w in windows], cut(Recording(NOISE, rate_hz), 12_000, 128))
    assert [w.start_ns for w in windows[1:]] == pytest.approx([w.end_ns for w in windows[:-1]], abs=3)


@given(st.lists(st.tuples(st.integers(1, 90), st.sampled_from([0, 0, 0, 1, -5])), max_size=20))
def test_no_window_spans_a_gap(blocks):
    windower, first = Windower(100, 32), 200
    for size, skip in blocks:
        first += skip
        for window in windower.push(
            Block(np.arange(first, first + size, dtype=np.float32), 100, None, first), 0
        ):
            assert (np.diff(window.raw) == 1).all()
        first += size
    assert windower.gaps == sum(skip != 0 for _, skip in blocks[1:])


def test_a_window_is_ready_with_its_last_sample_and_dated_by_arrival_if_need_be():
    windower = Windower(12_000, 120)
    assert not windower.push(Block(NOISE[:255], 25_600), 5 * 10**9)
    (window,) = windower.push(Block(NOISE[255:256], 25_600, shaft_hz=25), 6 * 10**9)
    assert (window.start_ns, window.end_ns, window.shaft_hz) == (5_990_000_000, 6 * 10**9, 25)


@pytest.mark.parametrize(
    ("second", "gaps"), [(Block(NOISE[:20], 100, snapshot=True), 0), (Block(NOISE[:20], 101), 1)]
)
def test_a_snapshot_or_a_new_rate_starts_afresh(second, gaps):
    windower = Windower(100, 32)
    assert not windower.push(Block(NOISE[:20], 100), 0) + windower.push(second, 0)
    assert windower.gaps == gaps


def test_cut_overlaps_by_its_hop_and_gives_nothing_for_too_little():
    assert cut(Recording(np.arange(9, dtype=np.float32), 10), 10, 4, hop=2)[:, 0].tolist() == [0, 2, 4]
    assert cut(Recording(NOISE[:7], 20), 10, 4).shape == (0, 4)
