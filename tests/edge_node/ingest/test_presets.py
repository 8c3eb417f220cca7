"""Each kind of sensor sends the same sine: 1 g peak at 100 Hz, sampled at 800 Hz."""

import json
import struct

import msgspec
import numpy as np
import pytest

from edge_node.ingest.block import Block, encode_block
from edge_node.ingest.sensors import Sensor, Sensors
from edge_node.ingest.sparkplug import Payload

SINE = np.sin(2 * np.pi * np.arange(8) / 8)
COUNTS = np.rint(8192 * SINE).astype(int)  # at a range of 4 g
XYZ = np.column_stack([np.full(8, 11), COUNTS, np.full(8, -22)])
NEW_YEAR_NS = 1_767_225_600 * 10**9

# Encoded by pysparkplug 0.6.1. The birth has the metrics Vibration/Wave (alias 7), Vibration/Rate and Speed.
SPARKPLUG = {
    "node birth": ("0880d0eab6b73312120a0562645365711880d0eab6b733200458001800"),
    "birth": (
        "0880d0eab6b73312220a0e566962726174696f6e2f5761766510071880d0eab6b733201e820104a4709d3f121e0a0e56"
        "6962726174696f6e2f5261746510081880d0eab6b733200350a00612160a05537065656410091880d0eab6b733200250"
        "a4f4031801"
    ),
    "by alias": (
        "0880d0eab6b733122c10071880d0eab6b733820120000000000008353f0000803f0008353f00000000000835bf000080"
        "bf000835bf1802"
    ),
    "int16": (
        "0880d0eab6b733122c0a0e566962726174696f6e2f576176651880d0eab6b73320178201100000a1160020a11600005f"
        "e900e05fe91802"
    ),
    "int32": (
        "0880d0eab6b733123c0a0e566962726174696f6e2f576176651880d0eab6b733201882012000000000a1160000002000"
        "00a1160000000000005fe9ffff00e0ffff5fe9ffff1802"
    ),
    "float": (
        "0880d0eab6b733123c0a0e566962726174696f6e2f576176651880d0eab6b733201e820120000000000008b545000000"
        "460008b545000000000008b5c5000000c60008b5c51802"
    ),
    "double": (
        "0880d0eab6b733125c0a0e566962726174696f6e2f576176651880d0eab6b733201f8201400000000000000000000000"
        "0000a1b640000000000000c0400000000000a1b64000000000000000000000000000a1b6c0000000000000c0c0000000"
        "0000a1b6c01802"
    ),
}
SPARKPLUG = {name: bytes.fromhex(text) for name, text in SPARKPLUG.items()}
DDATA = "spBv1.0/plant/DDATA/node/pump"
BIRTHS = [
    ("spBv1.0/plant/NBIRTH/node", SPARKPLUG["node birth"]),
    ("spBv1.0/plant/DBIRTH/node/pump", SPARKPLUG["birth"]),
]
BY_ALIAS = {
    "preset": "sparkplug",
    "topic": DDATA,
    "samples": "Vibration/Wave",
    "unit": "g",
    "rate_hz": "Vibration/Rate",
    "rpm": "Speed",
}
SENSEMORE = {"preset": "sensemore", "topic": "lake/device/CA:B8", "axis": "y", "range_g": 4}
TREON = {"preset": "treon", "topic": "treon", "axis": "y", "range_g": 4}
NCD = {"preset": "ncd", "topic": "ncd", "axis": "y"}


def sensemore(data=None, size=10, capture="m1", rate_hz=800):
    data = XYZ.astype("<i2").tobytes() if data is None else data
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    done = {"STAT": {"CHUNK_COUNT": len(chunks), "CALIBRATED_SAMPLINGRATE": rate_hz}}
    return [
        *(
            (f"lake/device/CA:B8/measure/{capture}/chunk/{len(chunks) - 1 - n}", c)
            for n, c in enumerate(chunks)
        ),
        (f"lake/gateway/G1/device/CA:B8/measure/{capture}/done", done),
    ]


def treon(values=COUNTS, **fields):
    shared = {"MeasurementId": 5, "DataType": 2, "ValueMapping": 11, "MeasurementTimeInterval": 1250} | fields
    shared["DataSize"] = len(values)
    offsets = range(0, len(values), 3)
    return [("treon", shared | {"BurstDataOffset": k, "Values": values[k : k + 3].tolist()}) for k in offsets]


def ncd(numbers=range(1, 9), **fields):
    data = {str(n): {"x": 0, "y": round(SINE[n - 1], 5), "z": 1} for n in reversed(numbers)}
    return [("ncd", {"odr": 800, "fsr": "8g", "fft_confidence": "100.00%", "data": data} | fields)]


def start(settings):
    return Sensors({"p": msgspec.convert(settings, Sensor)})


def feed(sensors, messages):
    encoded = [
        (topic, body if isinstance(body, bytes) else json.dumps(body).encode()) for topic, body in messages
    ]
    return [block for topic, payload in encoded for _, block in sensors.decode(topic, payload, 0.0)]


MICRO = {"preset": "microcontroller", "topic": "esp", "sample_type": "int16", "range_g": 4}
KINDS = {
    "own binary": ({}, [("fedvib/sensors/p", encode_block(Block(SINE, 800)))]),
    "own JSON": ({}, [("fedvib/sensors/p", {"samples": SINE.tolist(), "interval_s": 0.00125})]),
    "nested JSON in m/s²": (
        {"preset": "json", "topic": "a/+", "samples": "v.acc", "unit": "m/s²", "interval_s": "v.dt"},
        [("a/b", {"v": {"acc": (9.80665 * SINE).tolist(), "dt": 0.00125}})],
    ),
    "JSON rows, rate in the topic": (
        {
            "format": "json",
            "topic": "a/{hz}",
            "samples": ".",
            "axis": "y",
            "unit": "mg",
            "scale": 1000 / 8192,
            "rate_hz": "{hz}",
        },
        [("a/800", XYZ.tolist())],
    ),
    "sparkplug by alias": (BY_ALIAS, [*BIRTHS, (DDATA, SPARKPLUG["by alias"])]),
    **{
        f"sparkplug {kind}": (BY_ALIAS | {"scale": 1 / 8192, "rate_hz": 800}, [(DDATA, SPARKPLUG[kind])])
        for kind in ("int16", "int32", "float", "double")
    },
    "sensemore": (SENSEMORE, sensemore()),
    "sensemore, done first": (SENSEMORE, sensemore()[::-1]),
    "treon": (TREON, treon(DataType=19) + treon(-COUNTS, ValueMapping=10) + treon()),
    "treon triplets": (TREON | {"axes": "xyz"}, treon(XYZ.ravel(), ValueMapping=7)[::-1]),
    "ncd": (NCD, ncd()),
    "ncd by axis": (NCD, [("ncd", {"sensor_data": ncd(data={"y": SINE.tolist()}, odr="800Hz")[0][1]})]),
    "big-endian header": (
        MICRO
        | {
            "byte_order": "big",
            "header_bytes": 6,
            "rate_hz": "float32@2",
            "sequence": "uint16@0",
            "axes": "xyz",
            "axis": "y",
        },
        [("esp", struct.pack(">Hf", 9, 800) + XYZ.astype(">i2").tobytes())],
    ),
    "records": (
        MICRO | {"byte_order": "little", "record_bytes": 9, "axis_offset": 5, "rate_hz": 800},
        [("esp", b"".join(struct.pack("<Bhhhh", 1, 2, 3, count, 4) for count in COUNTS))],
    ),
    **{
        f"24 bits, {order}": (
            MICRO | {"byte_order": order, "sample_type": "int24", "rate_hz": 800},
            [("esp", b"".join(int(256 * count).to_bytes(3, order, signed=True) for count in COUNTS))],
        )
        for order in ("little", "big")
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_preset_decodes_the_same_sine(kind):
    settings, messages = KINDS[kind]
    (block,) = feed(start(settings), messages)
    assert block.samples.dtype == np.float32 and block.rate_hz == 800
    np.testing.assert_allclose(block.samples, SINE, atol=1e-4)


@pytest.mark.parametrize(("settings", "messages"), [(SENSEMORE, sensemore()), (TREON, treon())])
def test_a_set_with_any_message_lost_is_refused_and_counted(settings, messages):
    for lost in range(len(messages)):
        sensors = start(settings)
        assert not feed(sensors, messages[:lost] + messages[lost + 1 :])
        sensors.expire(3600)
        assert sensors.rejected == {("p", "incomplete"): 1}


def test_chunks_of_two_captures_are_never_joined():
    first, second = sensemore(capture="a"), sensemore(bytes(48), capture="b")
    blocks = feed(start(SENSEMORE), first[:2] + second + first[3:])
    assert [block.samples.any() for block in blocks] == [False]


def test_a_reused_capture_name_is_not_spliced():
    sensors = start(TREON)
    assert not feed(sensors, treon()[:2] + treon(-COUNTS)[1:])
    assert sensors.rejected["p", "incomplete"] == 1


def test_sensemore_scale_and_calibrated_rate():
    messages = sensemore(bytes.fromhex("a0434604b7fc"), size=4, rate_hz=839)
    sensors = Sensors({axis: Sensor(**SENSEMORE | {"axis": axis, "range_g": 2}) for axis in "xyz"})
    blocks = feed(sensors, messages)
    assert [block.samples[0] for block in blocks] == pytest.approx([1.0566, 0.0668, -0.0513], abs=1e-4)
    assert {(block.rate_hz, block.snapshot) for block in blocks} == {(839, True)}


@pytest.mark.parametrize(
    ("settings", "messages", "reason"),
    [
        (NCD, ncd([1, 2, 3, 6, 7, 8]), "incomplete"),
        (NCD, ncd(fft_confidence="97.50%"), "incomplete"),
        (NCD | {"total": 8}, ncd(range(1, 7), fft_confidence=None), "incomplete"),
        (NCD, ncd(fft_confidence=None), "missing field"),
        (NCD, [("ncd", {"rms_x": 0.1})], "no waveform"),
        (NCD | {"axis": "w"}, ncd(), "no such axis"),
        (TREON, treon(DataType=19)[:1], "not selected"),
        (dict(SENSEMORE, range_g=None), sensemore(), "missing field"),
        (BY_ALIAS | {"samples": "Wave"}, BIRTHS, "missing field"),
    ],
)
def test_what_is_not_a_whole_waveform_is_rejected_with_its_reason(settings, messages, reason):
    sensors = start(settings)
    assert not feed(sensors, messages)
    assert sensors.rejected == {("p", reason): 1} and sensors.details["p", reason]


def test_sparkplug_takes_time_rate_and_a_signed_speed_from_its_metrics():
    (block,) = feed(start(BY_ALIAS), KINDS["sparkplug by alias"][1])
    assert (block.start_ns, block.shaft_hz) == (NEW_YEAR_NS, 25)


def test_sparkplug_asks_once_for_a_birth_that_it_missed():
    sensors = start(BY_ALIAS)
    assert not feed(sensors, [(DDATA, SPARKPLUG["by alias"][:-1] + bytes([seq])) for seq in (2, 3)])
    ((topic, payload),) = sensors.take_requests()
    (metric,) = Payload.FromString(payload).metrics
    assert (topic, metric.name, metric.boolean_value) == (
        "spBv1.0/plant/NCMD/node",
        "Node Control/Rebirth",
        True,
    )
    assert not sensors.take_requests() and sensors.rejected == {("p", "no birth"): 2}


def test_sparkplug_seq_wraps_counts_other_devices_and_shows_a_loss():
    def message(seq, block, topic=DDATA):
        metric = {"name": "Vibration/Wave", "datatype": 30, "bytes_value": SINE.astype("<f4").tobytes()}
        return topic, Payload(
            timestamp=NEW_YEAR_NS // 10**6 + 10 * block, seq=seq, metrics=[metric]
        ).SerializeToString()

    messages = [message(254, 0), message(255, 1), message(0, 9, DDATA + "2"), message(1, 2), message(3, 3)]
    blocks = feed(start(BY_ALIAS | {"rate_hz": 800}), messages)
    assert np.diff([block.first_sample for block in blocks]).tolist() == [8, 8, 9]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (dict(MICRO, range_g=None, byte_order="big", rate_hz=800), "never guessed"),
        (dict(MICRO, rate_hz=800), "byte_order"),
        (dict(MICRO, byte_order="big"), "rate_hz"),
        ({"unit": "mm/s"}, "acceleration"),
        (dict(SENSEMORE, axis=None), "axis"),
        (dict(TREON, axis="q"), "axis"),
        (dict(BY_ALIAS, topic="spBv1.0/plant/+/node"), "DDATA"),
        ({"topic": "a/#/b"}, "whole level"),
        ({"chunk": "n"}, "capture"),
        ({"rate_hz": float("inf")}, "finite"),
        ({"smaples": "x"}, "smaples"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused_by_name(settings, named):
    with pytest.raises(msgspec.ValidationError, match=named):
        start(settings)
