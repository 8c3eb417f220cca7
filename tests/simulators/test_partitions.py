from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_node.ingest.manifest import Row
from edge_node.machinery import Recording
from protocol.errors import InputError
from simulators.partitions import PARTITIONS, partition, split_in_time

RATE_HZ = 100


def data(classes=6, channels=("0", "1"), each=10, seconds=6.0):
    """Every sample's value is its own number, so that it can be traced."""
    rows, recordings, count = [], [], round(seconds * RATE_HZ)
    for number, (label, channel, _) in enumerate(product("abcdefghi"[:classes], channels, range(each))):
        rows.append(Row(number, Path(f"{number}.wav"), label, channel=channel))
        recordings.append(
            Recording(np.arange(count, dtype=np.float32) + number * count, RATE_HZ, label=label)
        )
    return rows, recordings


def seconds(held, labels="abcdefghi"):
    return np.array([sum(r.seconds for r in own if r.label in labels) for own in held.values()])


def test_parts_in_time_follow_each_other_3_1_1():
    (recording,) = data(1, ["0"], 1, seconds=10)[1]
    parts = [part.samples for part in split_in_time(recording)]
    assert [len(part) for part in parts] == [600, 200, 200]
    np.testing.assert_array_equal(np.concatenate(parts), recording.samples)


@settings(max_examples=60)
@given(
    st.sampled_from(PARTITIONS), st.integers(1, 6), st.integers(1, 4), st.floats(0.8, 30), st.integers(0, 99)
)
def test_no_sample_goes_to_two_plants_and_no_piece_is_too_short(kind, plants, each, length_s, seed):
    rows, recordings = data(each=each, seconds=length_s)
    held = partition(rows, recordings, plants, kind, seed)
    pieces = [piece for own in held.values() for piece in own]
    samples = np.concatenate([piece.samples for piece in pieces])
    assert len(held) == plants
    assert len(np.unique(samples)) == len(samples)
    assert min(piece.seconds for piece in pieces) >= 0.74
    assert {r.samples[0] for r in recordings} <= set(samples)
    if kind not in ("class", "domain"):
        assert len(samples) == sum(len(r.samples) for r in recordings)


@pytest.mark.parametrize("shape", [{}, {"channels": ["0"], "each": 1, "seconds": 120}])
def test_iid_and_client_give_each_class_in_their_ratios(shape):
    for kind, ratio in (("iid", np.ones(4)), ("client", np.array([1354, 406, 677, 270]))):
        held = partition(*data(**shape), 4, kind, 0)
        for label in "abcdef":
            np.testing.assert_allclose(seconds(held, label), 120 * ratio / ratio.sum(), atol=2)


def test_class_has_the_papers_overall_ratio_and_unequal_shares():
    held = partition(*data(classes=9), 4, "class", 0)
    table = np.array([seconds(held, label) for label in "abcdefghi"])
    np.testing.assert_allclose(
        table.sum(axis=1) / 120 * 716, [716, 582, 404, 517, 634, 420, 447, 519, 261], atol=2
    )
    assert (table.max(axis=1) / table.sum(axis=1)).mean() > 0.5


@pytest.mark.parametrize("channels", [("x", "y", "z"), ("X097_BA_time", "X105_DE_time", "X106_FE_time")])
def test_domain_gives_each_plant_a_sensor_in_the_ratio_1_2_1(channels):
    rows, recordings = data(channels=channels)
    held = partition(rows, recordings, 3, "domain", 0)
    assert [{rows[int(r.samples[0]) // 600].channel for r in own} for own in held.values()] == [
        {c} for c in channels
    ]
    assert seconds(held).tolist() == [180, 360, 180]


def test_domain_falls_back_on_the_condition():
    rows, recordings = data(channels=["X097_DE_time", "X105_DE_time"])
    with pytest.raises(InputError, match="`channel` or in `condition`"):
        partition(rows, recordings, 2, "domain", 0)
    held = partition([replace(r, condition=f"{r.number % 2}hp") for r in rows], recordings, 2, "domain", 0)
    assert [{int(r.samples[0]) // 600 % 2 for r in own} for own in held.values()] == [{0}, {1}]


def test_the_default_is_disjoint_unless_classes_are_too_few():
    labels = [{r.label for r in own} for own in partition(*data(), 5, None, 0).values()]
    assert all(labels)
    assert sorted(label for own in labels for label in own) == list("abcdef")
    assert all(len({r.label for r in own}) == 3 for own in partition(*data(3), 5, None, 0).values())
    with pytest.raises(InputError, match="5 plants cannot each have classes of their own"):
        partition(*data(3), 5, "disjoint", 0)


def test_a_row_that_names_its_plant_goes_there():
    rows, recordings = data(each=1)
    named = [replace(row, plant=f"site {row.channel}") for row in rows]
    assert partition(named, recordings, 5, None, 0) == {"site 0": recordings[::2], "site 1": recordings[1::2]}
    held = partition([replace(rows[0], plant="plant-2"), *rows[1:]], recordings, 3, "iid", 0)
    assert sorted(held) == ["plant-1", "plant-2", "plant-3"]
    assert recordings[0] in held["plant-2"]
