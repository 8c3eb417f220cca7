import json
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_node.ingest import captures
from edge_node.ingest.block import Block, decode_block, encode_block
from edge_node.ingest.sensors import MAX_PAYLOAD_BYTES, Sensor, Sensors
from edge_node.signal.windows import Windower
from tests.edge_node.ingest.test_presets import KINDS, NEW_YEAR_NS, SENSEMORE, feed, start

TOPIC = "fedvib/sensors/p"
TIMED = {"time": "t", "time_unit": "ms"}


def stream(sensors, documents, arrivals_s=None):
    """The windows of 100 samples that JSON messages give, and the gaps between them."""
    windower, windows = Windower(1000, 100), []
    for index, document in enumerate(documents):
        now_s = arrivals_s[index] if arrivals_s is not None else 0.0
        for _, block in sensors.decode(TOPIC, json.dumps(document).encode(), now_s):
            windows += windower.push(block, round(now_s * 1e9))
    return windows, windower.gaps


def ramp(block, size=30, **fields):
    return {"samples": list(range(block * size, (block + 1) * size)), "rate_hz": 1000} | fields


@pytest.mark.parametrize(
    ("mapping", "position"),
    [
        ({}, lambda k: {"sequence": (k + 250) % 256}),
        ({}, lambda k: {"first_sample": (30 * k + 2**32 - 100) % 2**32}),
        ({}, lambda k: {"time": f"2026-01-01T01:00:{0.03 * k:06.3f}+01:00"}),
        (TIMED, lambda k: {"t": 30 * k + k % 2}),
        (TIMED | {"jitter_ms": 10}, lambda k: {"t": 30 * k + 8 * (k % 2)}),
    ],
)
def test_gaps_come_from_sequence_or_device_time_never_from_arrival(mapping, position):
    arrivals_s = np.cumsum(np.random.default_rng(0).uniform(0.002, 0.2, 20))
    windows, gaps = stream(start(mapping), [ramp(k, **position(k)) for k in range(21) if k != 10], arrivals_s)
    assert gaps == 1
    assert [window.raw[0] for window in windows] == [0, 100, 200, 330, 430, 530]
    assert all((np.diff(window.raw) == 1).all() for window in windows)


def test_a_pause_is_a_gap_though_no_message_is_missing():
    documents = [ramp(k, sequence=k, t=30 * k + 5000 * (k >= 2)) for k in range(6)]
    windows, gaps = stream(start(TIMED), documents)
    assert (gaps, [window.raw[0] for window in windows]) == (1, [60])


def test_blocks_that_say_nothing_of_their_place_join_only_when_told_to():
    documents = [ramp(k) for k in range(4)]
    assert not stream(start({}), documents)[0]
    assert len(stream(start({"snapshot": False}), documents)[0]) == 1


def test_blocks_far_apart_are_snapshots_and_not_a_wrong_rate():
    sensors = start(TIMED)
    blocks = feed(sensors, [(TOPIC, ramp(k, t=60_000 * k)) for k in range(20)])
    assert all(block.snapshot for block in blocks[1:]) and not sensors.faults


def test_one_sample_a_message():
    documents = [{"samples": k, "sequence": k, "rate_hz": 1000} for k in range(250)]
    assert [window.raw[-1] for window in stream(start({}), documents)[0]] == [99, 199]


def test_device_times_become_dates_only_if_they_are():
    document = {"samples": [1, 2, 3], "rate_hz": 1000}
    (dated,) = feed(start(TIMED | {"time_marks": "end"}), [(TOPIC, document | {"t": NEW_YEAR_NS // 10**6})])
    (since_boot,) = feed(start(TIMED), [(TOPIC, document | {"t": 52_000})])
    assert (dated.start_ns, since_boot.start_ns) == (NEW_YEAR_NS - 2_000_000, None)


@pytest.mark.parametrize("mapping", [{}, TIMED])
def test_a_sensor_set_to_3200_hz_that_delivers_320_is_flagged_until_it_recovers(mapping):
    sensors = start(mapping)
    times_s = np.cumsum([1.0] * 25 + [0.1] * 250)
    documents = [ramp(k, 320, rate_hz=3200, sequence=k, t=1000 * t) for k, t in enumerate(times_s)]
    stream(sensors, documents[:25], times_s)
    assert "declares 3200 Hz but delivers 320;" in sensors.faults["p"]
    stream(sensors, documents[25:], times_s[25:])
    assert not sensors.faults and sensors.observed_rate_hz("p") == pytest.approx(3200)


def test_jitter_bursts_losses_and_outages_are_not_a_wrong_rate():
    sensors, generator = start({}), np.random.default_rng(1)
    for k in range(1500):
        sent_s = 0.1 * k
        arrived_s = sent_s + generator.uniform(0, 0.09) if k < 500 else np.ceil(sent_s)
        if generator.random() > 0.02 and not 200 < k < 400:
            stream(sensors, [ramp(k, 10, rate_hz=100, sequence=k)], [arrived_s])
            assert not sensors.faults, k


def test_a_repeated_message_is_dropped_and_many_are_a_fault():
    sensors = start({})
    assert len(feed(sensors, [(TOPIC, ramp(0, sequence=0))] * 2)) == 1 and not sensors.faults
    assert not feed(sensors, [(TOPIC, ramp(0, sequence=0))] * 2) and "same message" in sensors.faults["p"]
    assert feed(sensors, [(TOPIC, ramp(1, sequence=1))]) and not sensors.faults


def test_speed_comes_from_a_companion_topic_for_either_form():
    sensors = start({"companion": "plc/speed", "rpm": "."})
    binary = encode_block(Block(np.ones(4), 1000))
    blocks = feed(sensors, [(TOPIC, ramp(0)), ("plc/speed", b"1500"), (TOPIC, ramp(1)), (TOPIC, binary)])
    assert sensors.topics == [TOPIC, "plc/speed"]
    assert [block.shaft_hz for block in blocks] == [None, 25, 25]


def test_two_devices_under_one_wildcard_are_not_spliced():
    messages = [(f"a/{k % 2}", ramp(k, sequence=k)) for k in range(3)]
    assert [block.first_sample for block in feed(start({"topic": "a/+"}), messages)] == [1, 32, 63]


GOOD = encode_block(Block(np.ones(4), 1000))


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "malformed"),
        (b"[" * 100_000, "malformed"),
        (b'{"samples": [1, "x"], "rate_hz": 1}', "malformed"),
        (b'{"samples": [true], "rate_hz": 1}', "malformed"),
        (b'{"samples": [], "rate_hz": 1}', "no waveform"),
        (b'{"samples": [1]}', "missing field"),
        (b'{"samples": [1], "interval_s": 0}', "bad rate"),
        (b'{"samples": [1], "rate_hz": "fast"}', "bad field"),
        (b'{"samples": [1], "rate_hz": 1, "sequence": 0.5}', "bad field"),
        (b'{"samples": [1], "rate_hz": 1, "time": 1767225600}', "bad time"),
        (b'{"samples": [1], "rate_hz": 1, "time": "9999-01-01"}', "bad time"),
        (b'{"samples": [1], "rate_hz": 1, "rpm": 1e9}', "bad speed"),
        (GOOD[:-1], "malformed"),
        (GOOD[:4] + b"\2" + GOOD[5:], "unknown version"),
        (bytes(MAX_PAYLOAD_BYTES + 1), "too large"),
    ],
    ids=lambda value: repr(value[:60]),
)
def test_each_bad_message_is_counted_with_its_reason(payload, reason):
    sensors = start({})
    assert not feed(sensors, [(TOPIC, payload)])
    assert sensors.rejected == {("p", reason): 1}


def test_waiting_chunks_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(captures, "MAX_WAITING_BYTES", 1 << 20)
    monkeypatch.setattr(captures, "MAX_CAPTURE_BYTES", 1 << 19)
    sensors = Sensors({str(n): Sensor(**SENSEMORE | {"topic": f"d/{n}"}) for n in range(8)})
    tracemalloc.start()
    for k in range(6000):
        capture = k if k % 3 == 0 else "endless"
        assert not sensors.decode(f"d/{k % 8}/measure/{capture}/chunk/{k}", bytes(20_000 * (k % 2)), 0.0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 << 20
    assert {reason for _, reason in sensors.rejected} <= {"incomplete", "too large"} and sensors.rejected


def test_the_binary_form_is_as_documented():
    payload = encode_block(Block(np.array([1.5, -2]), 25_600, NEW_YEAR_NS, 7, 25.0))
    assert payload == struct.pack("<4sBBHIfdqQ2f", b"FVIB", 1, 14, 0, 2, 25, 25_600, NEW_YEAR_NS, 7, 1.5, -2)


@given(
    st.lists(st.floats(width=32), min_size=1, max_size=8),
    st.floats(1, 2e6),
    st.none() | st.integers(0, 2**62 - 1),
    st.none() | st.integers(0, 2**64 - 1),
    st.none() | st.floats(0, 1e4, width=32),
    st.booleans(),
)
def test_the_binary_form_round_trips(samples, rate_hz, start_ns, first_sample, shaft_hz, snapshot):
    facts = rate_hz, start_ns, first_sample, shaft_hz, snapshot
    block = decode_block(encode_block(Block(np.array(samples, np.float32), *facts)))
    np.testing.assert_array_equal(block.samples, np.array(samples, np.float32))
    assert (block.rate_hz, block.start_ns, block.first_sample, block.shaft_hz, block.snapshot) == facts


ODD = st.sampled_from(
    [0, -1, 1e308, 5e-324, 2**63, 10**400, "1e999", "²", "9" * 5000, "0001-01-01T00:00+23:59"]
)
JSON = st.recursive(
    ODD | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("01²xy"), inner, max_size=3),
    max_leaves=5,
)
OPTIONAL_KEYS = [
    "time",
    "Timestamp",
    "sequence",
    "first_sample",
    "rpm",
    "shaft_hz",
    "rate_hz",
    "total_samples",
]


def damage(draw, body):
    if isinstance(body, dict):
        key = draw(st.sampled_from([*body, *OPTIONAL_KEYS]))
        return body | {key: damage(draw, body[key]) if isinstance(body.get(key), dict) else draw(JSON)}
    if isinstance(body, list):
        return draw(JSON)
    at = draw(st.integers(0, len(body)))
    return body[:at] + draw(st.binary(max_size=8)) + body[at + draw(st.integers(0, 8)) :]


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(st.sampled_from(list(KINDS)), st.data())
def test_damaged_messages_never_raise_and_give_only_sound_blocks(kind, data):
    mapping, messages = KINDS[kind]
    messages = list(messages) * 2
    for index in data.draw(st.sets(st.sampled_from(range(len(messages))), min_size=1, max_size=3)):
        topic, body = messages[index]
        if topic[-1].isdigit() and data.draw(st.booleans()):
            topic = topic.rstrip("0123456789") + str(data.draw(ODD))
        messages[index] = topic, damage(data.draw, body)
    windower = Windower(12_000, 64)
    for block in feed(start(mapping), messages):
        assert block.samples.dtype == np.float32 and block.samples.ndim == 1 and len(block.samples)
        assert 1 <= block.rate_hz <= 2e6 and 0 <= (block.shaft_hz or 0) <= 1e4
        assert all(len(window.samples) == 64 for window in windower.push(block, 0))
