"""The declarative mapping from a sensor's messages to waveforms, and a preset for each common kind.

A setting that is a string names a field: a dotted JSON key, a Sparkplug metric, `uint16@4` for bytes of a
header, or `{name}` for a level of the topic. `a|b` takes the first that is there, and `a?` may be absent.
"""

import math
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from edge_node.ingest.block import MAX_RATE_HZ, MIN_RATE_HZ, default_topic
from edge_node.ingest.channel import G_PER_UNIT, plain_unit
from protocol.errors import InputError
from protocol.files import Settings

Fact = Annotated[float, Meta(gt=0)] | str | None
Size = Annotated[int, Meta(ge=0, le=65536)] | None
SampleType = Literal["int8", "uint8", "int16", "uint16", "int24", "int32", "uint32", "float32", "float64"]

_SPARKPLUG_TOPIC = re.compile(r"spBv1\.0/[^/+#{]+/(NDATA/[^/+#{]+|DDATA/[^/+#{]+/[^/+#{]+)")
_ALTERNATIVES = (("unit", "range_g"), ("rate_hz", "interval_s", "interval_us"), ("shaft_hz", "rpm"))


class Sensor(Settings, frozen=True):
    preset: Literal["fedvib", "json", "sparkplug", "sensemore", "treon", "ncd", "microcontroller"] | None = (
        None
    )
    format: Literal["json", "binary", "sparkplug"] | None = None
    topic: str | None = None
    companion: str | list[str] | None = None  # topics of JSON messages that carry further fields
    where: dict[str, str | float | list[str | float]] = {}  # noqa: RUF012 (msgspec copies it)

    samples: str | None = None
    axis: str | int | None = None
    axes: str | None = None  # the order in which they are interleaved, such as "xyz"
    unit: str | None = None
    scale: Fact = None  # units a count
    range_g: Fact = None  # g at the full scale of a signed integer

    sample_type: SampleType | None = None
    byte_order: Literal["little", "big"] | None = None
    header_bytes: Size = None
    record_bytes: Size = None
    axis_offset: Size = None

    rate_hz: Fact = None
    interval_s: Fact = None
    interval_us: Fact = None
    shaft_hz: Fact = None
    rpm: Fact = None
    time: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    time_marks: Literal["start", "end"] | None = None
    jitter_ms: Annotated[float, Meta(ge=0, le=60_000)] | None = None
    sequence: str | None = None  # counts messages
    first_sample: str | None = None  # counts samples
    snapshot: bool | None = None  # by default, if nothing shows where a block belongs, or they come far apart

    capture: str | None = None  # what the chunks of one snapshot have in common
    chunk: str | None = None
    chunk_count: Fact = None
    counts_down: bool | None = None
    offset: str | None = None  # of a chunk's first value
    total: Fact = None  # values in a whole snapshot
    percent_received: str | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] | None = None

    def __post_init__(self) -> None:
        if self.preset or not self.format:
            self.resolved("point")
            return
        for holds, problem in self._rules():
            if not holds:
                raise InputError(problem)
        for topic in (self.topic or "", *self.companions):
            topic_pattern(topic)

    @property
    def companions(self) -> list[str]:
        return [self.companion] if isinstance(self.companion, str) else self.companion or []

    @property
    def axis_index(self) -> int | None:
        if not isinstance(self.axis, str):
            return self.axis
        order = (self.axes or "xyz").lower()
        return order.index(self.axis.lower()) if self.axis.lower() in list(order) else None

    def resolved(self, point: str) -> "Sensor":
        """With its preset's settings written out, under its own."""
        own = {key: value for key, value in msgspec.structs.asdict(self).items() if value is not None}
        preset = _preset(self)
        for group in _ALTERNATIVES:
            if own.keys() & group:
                preset = {key: value for key, value in preset.items() if key not in group}
        settings: dict[str, Any] = {"topic": default_topic(point)} | preset | own
        settings |= {"preset": None, "where": preset.get("where", {}) | self.where}
        if self.preset == "sensemore":
            settings["topic"] = preset["topic"]
        return Sensor(**settings)

    def _rules(self) -> list[tuple[object, str]]:
        binary, interleaved = self.format == "binary", len(self.axes or "") > 1
        constants = [value for value in msgspec.structs.astuple(self) if isinstance(value, float)]
        return [
            (all(map(math.isfinite, constants)), "every number must be finite"),
            (
                (self.unit is None) != (self.range_g is None),
                "give either `unit` (with `scale`, for counts) or `range_g`: units are never guessed",
            ),
            (
                self.unit is None or plain_unit(self.unit) in G_PER_UNIT,
                f"`unit` must be one of acceleration: {', '.join(G_PER_UNIT)}",
            ),
            (not (self.scale and self.range_g), "give `scale` and `unit`, or `range_g`, but not both"),
            (
                not self.range_g or (self.sample_type or "").startswith("int"),
                "`range_g` needs a `sample_type` that is a signed integer",
            ),
            (
                self.rate_hz or self.interval_s or self.interval_us,
                "give `rate_hz`, `interval_s` or `interval_us`",
            ),
            (
                not isinstance(self.rate_hz, int | float) or MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ,
                f"`rate_hz` must be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:,.0f}",
            ),
            (binary or self.samples, "give `samples`: the key or metric that holds the waveform"),
            (not binary or (self.sample_type and self.byte_order), "give `sample_type` and `byte_order`"),
            (
                not interleaved or self.axis_index in range(len(self.axes or "")),
                f"give `axis`: one of {', '.join(self.axes or '')}",
            ),
            (not isinstance(self.axis, int) or self.axis >= 0, "`axis` counts from 0"),
            (
                self.format == "json" or self.axis is None or self.axes,
                "`axis` needs `axes`, the order in which they are interleaved",
            ),
            (
                (self.record_bytes is None) == (self.axis_offset is None),
                "`record_bytes` and `axis_offset` go together",
            ),
            (
                (self.axis_offset or 0) + sample_bytes(self.sample_type or "int8") <= (self.record_bytes or 0)
                or self.record_bytes is None,
                "the sample at `axis_offset` must fit in `record_bytes`",
            ),
            (
                bool(self.capture) == bool((self.chunk and self.chunk_count) or (self.offset and self.total))
                and (self.capture or not (self.chunk or self.offset)),
                "chunks need `capture`, and either `chunk` and `chunk_count`, or `offset` and `total`",
            ),
            (
                self.format != "sparkplug" or _SPARKPLUG_TOPIC.fullmatch(self.topic or ""),
                "`topic` must be spBv1.0/<group>/DDATA/<node>/<device> or spBv1.0/<group>/NDATA/<node>",
            ),
        ]


def sample_bytes(sample_type: str) -> int:
    return int(sample_type.lstrip("uintfloa")) // 8


def topic_pattern(topic: str) -> tuple[str, re.Pattern[str]]:
    """The MQTT filter to subscribe to, and an expression that picks out the `{named}` levels."""
    levels = topic.split("/")
    filters, patterns = [], []
    for index, level in enumerate(levels):
        if re.fullmatch(r"\{[a-zA-Z_]\w*\}", level, re.ASCII) and levels.count(level) == 1:
            filters.append("+")
            patterns.append(f"/(?P<{level[1:-1]}>[^/]*)")
        elif level == "+" or (level == "#" and index == len(levels) - 1):
            filters.append(level)
            patterns.append("/[^/]*" if level == "+" else "(?:/.*)?")
        elif re.search(r"[+#{}\0]", level):
            raise InputError(f"topic {topic!r}: +, # (last) and a {{name}} (once) must each be a whole level")
        else:
            filters.append(level)
            patterns.append("/" + re.escape(level))
    return "/".join(filters), re.compile("".join(patterns), re.DOTALL)  # matched against "/" + topic


def _preset(sensor: Sensor) -> dict[str, Any]:
    match sensor.preset or (None if sensor.format else "fedvib"):
        case "fedvib" | "json":
            return {
                "format": "json",
                "samples": "samples",
                "unit": "g",
                "rate_hz": "rate_hz?",
                "interval_s": "interval_s?",
                "time": "time?",
                "sequence": "sequence?",
                "first_sample": "first_sample?",
                "shaft_hz": "shaft_hz",
                "rpm": "rpm",
            }
        case "sparkplug":
            return {"format": "sparkplug"}
        case "microcontroller":
            return {"format": "binary"}
        case "sensemore":
            if not sensor.topic:
                raise InputError("give `topic`: the device's, up to /measure")
            device = re.sub(r"/(measure(/.*)?|#)?$", "", sensor.topic)
            # Chunks come from the device, and `done` from it or from its gateway.
            relayed = (
                device if "gateway/" in device else re.sub(r"(^|/)device/", r"\1gateway/+/device/", device)
            )
            return {
                "format": "binary",
                "topic": device + "/measure/{capture}/chunk/{chunk}",
                "companion": sorted({f"{sender}/measure/{{capture}}/done" for sender in (device, relayed)}),
                "sample_type": "int16",
                "byte_order": "little",
                "axes": "xyz",
                "range_g": "STAT.ACCELEROMETER_RANGE",
                "rate_hz": "STAT.CALIBRATED_SAMPLINGRATE|STAT.ACCELEROMETER_CALIBRATED_SAMPLINGRATE",
                "time": "STAT.MEASUREMENT_START_UNIXTIME?",
                "time_unit": "s",
                "capture": "{capture}",
                "chunk": "{chunk}",
                "chunk_count": "STAT.CHUNK_COUNT",
                "counts_down": True,
            }
        case "treon":
            if sensor.axis_index not in range(3):
                raise InputError("give `axis`: one of x, y, z")
            # ValueMapping 6 to 9 are triplets at 2, 4, 8 and 16 g; 10 to 12 are x, y and z alone.
            triplets = [6 + k for k in range(4) if sensor.range_g in (2 << k, None)]
            return {
                "format": "json",
                "where": {
                    "DataType": 2,
                    "ValueMapping": triplets if sensor.axes else 10 + (sensor.axis_index or 0),
                },
                "samples": "Values",
                "axes": "xyz"[sensor.axis_index or 0],
                "sample_type": "int16",
                "range_g": "MeasDetails.G-range",
                "interval_us": "MeasurementTimeInterval",
                "time": "Timestamp?",
                "time_unit": "s",
                "capture": "MeasurementId",
                "offset": "BurstDataOffset",
                "total": "DataSize",
                "timeout_s": 600.0,  # a mesh radio is slow
            }
        case "ncd":
            return {
                "format": "json",
                "samples": "data|sensor_data.data",
                "unit": "g",  # the Node-RED node has already applied `fsr`
                "rate_hz": "odr|sensor_data.odr",
                "total": "total_samples|sensor_data.total_samples?",
                "percent_received": "fft_confidence|sensor_data.fft_confidence?",
                "snapshot": True,
            }
    return {}
