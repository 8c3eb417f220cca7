"""One measuring point's messages into blocks, by its mapping."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from edge_node.ingest.block import MAGIC, Block, Rejected, checked, decode_block
from edge_node.ingest.captures import Captures
from edge_node.ingest.channel import G_PER_UNIT, NOT_ACCELERATION, plain_unit, scaled
from edge_node.ingest.continuity import CLOCK_JITTER_NS, Numbering, RateMeter
from edge_node.ingest.mapping import Sensor, sample_bytes
from edge_node.ingest.payloads import (
    Fields,
    Source,
    binary_samples,
    header_source,
    json_samples,
    json_source,
    parse_json,
    topic_source,
)
from edge_node.ingest.sparkplug import Session

_CAPTURE_TIMEOUT_S = 60.0
_YEAR_2001_NS = 10**18  # an earlier time counts from the device's start: it shows gaps, but is no date
_NOT_FIELDS = {"format", "topic", "companion", "samples", "axis", "axes", "unit", "sample_type", "byte_order"}


class Decoder:
    def __init__(self, point: str, sensor: Sensor, captures: Captures) -> None:
        self.point, self.sensor = point, sensor.resolved(point)
        self.meter = RateMeter()
        self.last: Block | None = None
        self._own_form = sensor.preset == "fedvib" or not (sensor.preset or sensor.format)
        self._speed_elsewhere = bool(sensor.shaft_hz or sensor.rpm or sensor.companion)
        sensor = self.sensor
        settings = msgspec.structs.asdict(sensor).items()
        specs = [value for key, value in settings if isinstance(value, str) and key not in _NOT_FIELDS]
        self._names = {name for spec in (*specs, *sensor.where) for name in spec.removesuffix("?").split("|")}
        self._g_per_unit = G_PER_UNIT[plain_unit(sensor.unit or "g")]
        beside = (sensor.samples or "").rpartition(".")[0]
        self._unit_field = f"{beside}.unit|{beside}.units" if beside else "unit|units"
        self._captures = captures
        jitter_ns = CLOCK_JITTER_NS if sensor.jitter_ms is None else sensor.jitter_ms * 1e6
        self._numbering = Numbering(jitter_ns, may_rest=sensor.snapshot is None)
        self._standing: dict[str, Any] = {}  # what companion messages last said
        self._topic = ""
        self._waveforms = 0
        self.session = None
        if sensor.format == "sparkplug":
            self.session = Session(str(sensor.topic), str(sensor.samples), self._names)

    def waveform(self, topic: str, levels: dict[str, str], payload: bytes, now_s: float) -> list[Block]:
        if self.session:
            return self._sparkplug(self.session, topic, payload, now_s)
        if self._own_form and payload.startswith(MAGIC):
            return [self._own(decode_block(payload), now_s)]
        sensor = self.sensor
        data: bytes | np.ndarray
        if sensor.format == "binary":
            start = sensor.header_bytes or 0
            source, data = header_source(payload, sensor), payload[start:]
        else:
            source = json_source(document := parse_json(payload))
        fields = self._selected(topic_source(levels), source)
        if sensor.format == "json":
            if (value := fields.get("samples", needed=False)) is None:
                keys = ", ".join(list(document)[:12]) if isinstance(document, dict) else "none"
                raise Rejected("no waveform", f"there is no {sensor.samples!r}; its keys are {keys}")
            self._check_unit(fields.find(self._unit_field))
            data = json_samples(value, sensor)
        if sensor.capture:
            return self._collect(fields, bytes(data), now_s)
        if topic != self._topic:  # a wildcard may match two devices
            self._topic = topic
            self._numbering.interrupt()
        values = binary_samples(data, sensor) if isinstance(data, bytes) else data
        return [self._block(values, fields, fields.time_ns(), fields.count("sequence"), now_s)]

    def companion(self, topic: str, levels: dict[str, str], payload: bytes, now_s: float) -> list[Block]:
        fields = self._selected(topic_source(levels), json_source(parse_json(payload)), standing=False)
        if self.sensor.capture and fields.get("capture", needed=False) is not None:
            return self._collect(fields, None, now_s)
        self._standing |= self._facts(fields)
        return []

    def _selected(self, *sources: Source, standing: bool = True) -> Fields:
        fields = Fields(self.sensor, *sources, *[self._standing.get] * standing)
        for name, wanted in self.sensor.where.items():
            value = fields.find(name)
            allowed = wanted if isinstance(wanted, list) else [wanted]
            if value is not None and not any(value in (one, str(one).removesuffix(".0")) for one in allowed):
                raise Rejected("not selected", f"{name} is {str(value)[:40]}, and `where` asks for {wanted}")
        return fields

    def _facts(self, fields: Fields) -> dict[str, Any]:
        """Only the small values that the mapping names are kept from a message."""
        found = ((name, fields.find(name)) for name in self._names)
        return {
            name: value[:256] if isinstance(value, str) else value
            for name, value in found
            if isinstance(value, int | float | str)
        }

    def _own(self, block: Block, now_s: float) -> Block:
        if block.shaft_hz is None and self._speed_elsewhere:
            block = checked(replace(block, shaft_hz=Fields(self.sensor, self._standing.get).shaft_hz()))
        last, self.last = self.last, block
        if not block.snapshot:
            lost = last is None or (
                last.first_sample is not None and block.first_sample != last.first_sample + len(last.samples)
            )
            self.meter.count(block, now_s, lost)
        return block

    def _sparkplug(self, session: Session, topic: str, payload: bytes, now_s: float) -> list[Block]:
        blocks = []
        for values, time_ns in session.read(topic, payload):
            if session.lost:
                session.lost = False
                self._numbering.interrupt()
            self._waveforms += 1
            fields = self._selected(session.values.get)
            blocks.append(self._block(values, fields, fields.time_ns() or time_ns, self._waveforms, now_s))
        return blocks

    def _collect(self, message: Fields, data: bytes | None, now_s: float) -> list[Block]:
        sensor, captures = self.sensor, self._captures
        name = str(message.get("capture"))[:128]
        value_bytes = sample_bytes(str(sensor.sample_type)) if sensor.format == "binary" else 4
        place = None if data is None else message.count("chunk" if sensor.chunk else "offset")
        capture = captures.open(self.point, name, now_s, sensor.timeout_s or _CAPTURE_TIMEOUT_S)
        capture.facts = self._facts(message) | capture.facts
        if data is not None and place is not None:
            captures.add(self.point, name, place * (1 if sensor.chunk else value_bytes), data)
        fields = Fields(sensor, capture.facts.get, self._standing.get)
        try:
            if (size := fields.count("chunk_count" if sensor.chunk else "total", needed=False)) is None:
                return []
            if sensor.chunk:
                whole = capture.by_index(size, bool(sensor.counts_down))
            else:
                whole = capture.by_offset(size * value_bytes)
        except Rejected:
            captures.close(self.point, name)
            raise
        if whole is None:
            return []
        captures.close(self.point, name)
        values = (
            binary_samples(whole, sensor) if sensor.format == "binary" else np.frombuffer(whole, np.float32)
        )
        return [self._block(values, fields, fields.time_ns(), None, now_s)]

    def _block(
        self, values: np.ndarray, fields: Fields, time_ns: int | None, sequence: int | None, now_s: float
    ) -> Block:
        sensor = self.sensor
        self._check_whole(len(values), fields)
        first_sample = fields.count("first_sample")
        snapshot = sensor.snapshot
        if snapshot is None or sensor.capture:
            snapshot = bool(sensor.capture) or (time_ns, sequence, first_sample) == (None, None, None)
        samples = self._in_g(values, fields)
        block = checked(Block(samples, fields.rate_hz(), time_ns, first_sample, fields.shaft_hz(), snapshot))
        if time_ns is not None and sensor.time_marks == "end":
            block = replace(block, start_ns=time_ns - round((len(samples) - 1) * 1e9 / block.rate_hz))
        if not snapshot:
            block, lost = self._numbering.number(block, sequence)
            self.meter.count(block, now_s, lost)
        self.last = block if (block.start_ns or 0) >= _YEAR_2001_NS else replace(block, start_ns=None)
        return self.last

    def _check_unit(self, stated: object) -> None:
        """With a scale or a range, the mapping has already said what the numbers are."""
        sensor = self.sensor
        if isinstance(stated, str) and not (sensor.scale or sensor.range_g):
            unit = plain_unit(stated[:32])
            if unit in NOT_ACCELERATION or G_PER_UNIT.get(unit, self._g_per_unit) != self._g_per_unit:
                raise Rejected("bad field", f"the message is in {unit}, but `unit` is {sensor.unit}")

    def _check_whole(self, count: int, fields: Fields) -> None:
        total, percent = fields.count("total"), fields.number("percent_received")
        if total is not None and count != total:
            raise Rejected("incomplete", f"{count} values came, of {total}")
        if percent is not None and percent < 100:
            raise Rejected("incomplete", f"only {percent:g} % of its packets came")
        if self.sensor.percent_received and total is None and percent is None:
            raise Rejected(
                "missing field", "nothing shows if packets were lost; set `total` to a capture's samples"
            )

    def _in_g(self, values: np.ndarray, fields: Fields) -> np.ndarray:
        sensor = self.sensor
        if (axes := len(sensor.axes or "")) > 1:
            if len(values) % axes:
                raise Rejected("malformed", f"{len(values)} values cannot be shared among {axes} axes")
            values = values[sensor.axis_index :: axes]
        if sensor.range_g:
            scale = (fields.number("range_g") or 0) / 2 ** (8 * sample_bytes(str(sensor.sample_type)) - 1)
        else:
            scale = self._g_per_unit * ((fields.number("scale") or 0) if sensor.scale else 1)
        if not scale > 0:
            raise Rejected("bad field", "the scale or range is not above 0")
        return scaled(values, scale)
