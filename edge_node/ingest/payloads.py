"""Fields and samples out of JSON and binary payloads."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, get_args

import msgspec
import numpy as np

from edge_node.ingest.block import Rejected
from edge_node.ingest.mapping import SampleType, Sensor, sample_bytes

Source = Callable[[str], Any]
"""A field's value by its name, or None."""

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEADER_FIELD = re.compile(rf"({'|'.join(get_args(SampleType))}|u?int64)@(\d+)")
_QUANTITY = re.compile(r"\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)\s*(khz|hz|g|rpm|%)?\s*", re.IGNORECASE | re.ASCII)


def parse_json(payload: bytes) -> Any:
    try:
        return msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Rejected("malformed", f"not JSON ({error}); it starts {payload[:24]!r}") from None


def json_source(document: Any) -> Source:
    """`.` is the whole document."""

    def look_up(name: str) -> Any:
        if isinstance(document, dict) and name in document:
            return document[name]
        value = document
        for key in name.split(".") if name != "." else ():
            if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            elif isinstance(value, dict):
                value = value.get(key)
            else:
                return None
        return value

    return look_up


def header_source(header: bytes, sensor: Sensor) -> Source:
    def look_up(name: str) -> Any:
        if not (field := _HEADER_FIELD.fullmatch(name)):
            return None
        start, size = int(field[2]), sample_bytes(field[1])
        data = header[start : start + size]
        return unpack(data, field[1], sensor)[0].item() if len(data) == size else None

    return look_up


def topic_source(levels: Mapping[str, str]) -> Source:
    return {f"{{{name}}}": level for name, level in levels.items()}.get


@cache
def _names(spec: str) -> list[str]:
    return spec.removesuffix("?").split("|")


class Fields:
    """The facts that a mapping asks for, from the first source that has each."""

    def __init__(self, sensor: Sensor, *sources: Source) -> None:
        self._sensor, self._sources = sensor, sources

    def find(self, spec: str, scalar: bool = True) -> Any:
        for name in _names(spec):
            for source in self._sources:
                value = source(name)
                if value is not None and not (scalar and isinstance(value, dict | list)):
                    return value
        return None

    def get(self, setting: str, needed: bool = True) -> Any:
        spec = getattr(self._sensor, setting)
        if not isinstance(spec, str):
            return spec
        value = self.find(spec, scalar=setting != "samples")
        if value is None and needed and not spec.endswith("?"):
            raise Rejected("missing field", f"there is no {spec!r}, which `{setting}` names")
        return value

    def number(self, setting: str, needed: bool = True) -> float | None:
        """Also from text such as "8g" or "3.2 kHz"."""
        value = self.get(setting, needed)
        if isinstance(value, str) and (found := _QUANTITY.fullmatch(value[:64])):
            digits, kilo = found[1], (found[2] or "").lower() == "khz"
            value = (int(digits) if digits.isdecimal() else float(digits)) * (1000 if kilo else 1)
        if value is not None and not (type(value) in (int, float) and abs(value) < 2**64):
            raise Rejected("bad field", f"`{setting}` is {str(value)[:40]!r}, not a number")
        return value

    def count(self, setting: str, needed: bool = True) -> int | None:
        value = self.number(setting, needed)
        if value is not None and (value < 0 or value != int(value)):
            raise Rejected("bad field", f"`{setting}` is {value}, not a count")
        return None if value is None else int(value)

    def time_ns(self) -> int | None:
        value, unit = self.get("time"), self._sensor.time_unit
        if isinstance(value, str) and not _QUANTITY.fullmatch(value):
            try:
                moment = datetime.fromisoformat(value)
            except ValueError:
                raise Rejected("bad time", f"{value[:40]!r} is not ISO 8601") from None
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
        if (number := self.number("time")) is None:
            return None
        if unit is None:
            raise Rejected("bad time", f"the time {number} needs a `time_unit`")
        return round(number * _NANOSECONDS[unit])

    def rate_hz(self) -> float:
        if (rate_hz := self.number("rate_hz")) is not None:
            return float(rate_hz)
        for setting, per_second in (("interval_s", 1), ("interval_us", 1e6)):
            if (interval := self.number(setting)) is not None:
                return float(f"{per_second / interval:.9g}") if interval else math.inf
        raise Rejected("missing field", "it has no rate or interval; name one with `rate_hz` or `interval_s`")

    def shaft_hz(self) -> float | None:
        """A machine that runs backwards has the same lines."""
        if (shaft_hz := self.number("shaft_hz", needed=False)) is not None:
            return float(abs(shaft_hz))
        return None if (rpm := self.number("rpm", needed=False)) is None else abs(rpm) / 60


def json_samples(value: Any, sensor: Sensor) -> np.ndarray:
    """From a number, a list of numbers, rows or objects, or an object keyed by axis or sample number."""
    if isinstance(value, dict) and value and all(key.isdecimal() and len(key) < 10 for key in value):
        numbered = {int(key): sample for key, sample in value.items()}
        first, last = min(numbered), max(numbered)
        if first > 1 or last - first + 1 != len(numbered):
            raise Rejected("incomplete", f"of samples up to number {last}, only {len(numbered)} came")
        value = [numbered[number] for number in range(first, last + 1)]
    try:
        if isinstance(value, dict):
            value = value[_axis_key(value, sensor)]
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            key = _axis_key(value[0], sensor)
            value = [sample[key] for sample in value]
        elif sensor.axis is not None and not sensor.axes:
            raise Rejected(
                "no such axis", "the samples are one list; if axes are interleaved in it, give `axes`"
            )
        # Null is how JSON writes a sample that is not a number.
        numbers = msgspec.convert(
            value if isinstance(value, list) else [value], list[float | None], strict=False
        )
    except (LookupError, TypeError, msgspec.ValidationError) as error:
        raise Rejected("malformed", f"the samples are not all numbers ({error})") from None
    with np.errstate(over="ignore"):
        return np.array(numbers, np.float32)


def _axis_key(sample: dict[str, Any] | list[Any], sensor: Sensor) -> Any:
    keys = list(sample) if isinstance(sample, dict) else list(range(len(sample)))
    wanted = str(sensor.axis if isinstance(sample, dict) else sensor.axis_index).lower()
    found = keys if sensor.axis is None else [key for key in keys if str(key).lower() == wanted]
    if len(found) != 1:
        raise Rejected("no such axis", f"`axis` must be one of {', '.join(map(str, keys[:8]))}")
    return found[0]


def unpack(data: bytes, sample_type: str, sensor: Sensor) -> np.ndarray:
    order = ">" if sensor.byte_order == "big" else "<"
    if sample_type != "int24":
        return np.frombuffer(data, order + np.dtype(sample_type).str[1:])
    padded = np.pad(
        np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (0, 1) if order == ">" else (1, 0))
    )
    return padded.view(order + "i4")[:, 0] >> 8


def binary_samples(data: bytes, sensor: Sensor) -> np.ndarray:
    sample_type = str(sensor.sample_type)
    size = sample_bytes(sample_type)
    record = sensor.record_bytes or size
    if len(data) % record:
        raise Rejected("malformed", f"{len(data)} bytes are not a whole number of {record}-byte records")
    if record != size:
        start = sensor.axis_offset or 0
        data = np.frombuffer(data, np.uint8).reshape(-1, record)[:, start : start + size].tobytes()
    return unpack(data, sample_type, sensor)
