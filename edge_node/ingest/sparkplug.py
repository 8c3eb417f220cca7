"""Sparkplug B: the few fields of its payload that carry waveforms, and one device's session."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from edge_node.ingest.block import Rejected

_SCHEMA = {
    "Metric": "string name 1, uint64 alias 2, uint64 timestamp 3, uint32 datatype 4, bool is_null 7, "
    "uint32 int_value 10, uint64 long_value 11, float float_value 12, double double_value 13, "
    "bool boolean_value 14, string string_value 15, bytes bytes_value 16",
    "Payload": "uint64 timestamp 1, Metric metrics 2, uint64 seq 3",
}
_ARRAYS = dict(enumerate(["i1", "<i2", "<i4", "<i8", "u1", "<u2", "<u4", "<u8", "<f4", "<f8"], start=22))
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_BOOLEAN = 11


def _payload_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for kind, key, number in map(str.split, fields.split(",")):
            added = message.field.add(name=key, number=int(number), label=field.LABEL_OPTIONAL)
            if kind in _SCHEMA:
                added.type_name, added.label = kind, field.LABEL_REPEATED
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


class Session:
    """`seq` counts all of a node's messages, so all are followed, though only one device's are read."""

    def __init__(self, data_topic: str, samples: str, others: Iterable[str]) -> None:
        namespace, group, kind, node, *device = data_topic.split("/")
        self.filter = f"{namespace}/{group}/+/{node}/#"
        self.values: dict[str, Any] = {}
        """The latest of each other metric: they are sent only when they change."""
        self.lost = False
        """Whether a waveform may have gone missing. For the caller to clear."""
        self._command_topic = f"{namespace}/{group}/NCMD/{node}"
        self._data_topic = data_topic
        self._birth_topic = "/".join([namespace, group, kind[0] + "BIRTH", node, *device])
        self._samples, self._wanted = samples, {samples, *others}
        self._names: dict[int, str] | None = None
        self._types: dict[str, int] = {}
        self._seq: int | None = None

    def rebirth_request(self) -> tuple[str, bytes]:
        now_ms = time.time_ns() // 10**6
        metric = {
            "name": "Node Control/Rebirth",
            "timestamp": now_ms,
            "datatype": _BOOLEAN,
            "boolean_value": True,
        }
        return self._command_topic, Payload(timestamp=now_ms, metrics=[metric]).SerializeToString()

    def read(self, topic: str, payload: bytes) -> list[tuple[np.ndarray, int | None]]:
        """Each waveform in a message, with its time in nanoseconds."""
        kind = topic.split("/")[2]
        if kind.endswith("CMD"):
            return []
        message = Payload()
        try:
            message.ParseFromString(payload)
        except DecodeError:
            raise Rejected("malformed", "not a Sparkplug B payload") from None
        if kind in ("NBIRTH", "NDEATH"):  # aliases end with the node's session
            self._names, self.lost = None, True
        if message.HasField("seq"):
            if message.seq == self._seq and kind != "NBIRTH":
                raise Rejected("repeated", f"seq {message.seq} came twice")
            self.lost |= self._seq is None or message.seq != (self._seq + 1) % 256
            self._seq = message.seq
        if topic == self._birth_topic:
            known = [metric for metric in message.metrics if metric.name in self._wanted]
            self._names = {metric.alias: metric.name for metric in known if metric.HasField("alias")}
            self._types = {metric.name: metric.datatype for metric in known}
            self.values, self.lost = {}, True
            self._metrics(message)
            if self._samples not in self._types:
                offered = ", ".join(repr(metric.name) for metric in message.metrics[:20])
                raise Rejected("missing field", f"the birth has no metric {self._samples!r}, only {offered}")
        return self._metrics(message) if topic == self._data_topic else []

    def _metrics(self, message: Any) -> list[tuple[np.ndarray, int | None]]:
        waveforms = []
        for metric in message.metrics:
            name = metric.name or (self._names or {}).get(metric.alias)
            datatype = metric.datatype or self._types.get(name or "")
            if self._names is None and (not name or (name == self._samples and not datatype)):
                raise Rejected("no birth", "a metric has no name or type, and no birth message has been seen")
            if name not in self._wanted:
                continue
            if name != self._samples:
                self.values[name] = _scalar(metric, datatype)
            elif metric.bytes_value and not metric.is_null:
                dtype = np.dtype(_ARRAYS.get(datatype or 0, "V1"))
                if dtype.kind == "V" or len(metric.bytes_value) % dtype.itemsize:
                    raise Rejected("malformed", f"{name!r} is not a whole array of numbers (type {datatype})")
                time_ms = metric.timestamp or message.timestamp
                waveforms.append((np.frombuffer(metric.bytes_value, dtype), time_ms * 10**6 or None))
            elif datatype not in _ARRAYS:
                raise Rejected(
                    "no waveform", f"{name!r} has type {datatype}, which is not an array of numbers"
                )
        return waveforms


def _scalar(metric: Any, datatype: int | None) -> Any:
    value = next((value for field, value in metric.ListFields() if 10 <= field.number <= 15), None)
    if isinstance(value, int) and (bits := _SIGNED_BITS.get(datatype or 0)):
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    return value
