"""A stretch of one channel as a sensor sends it, and fedvib's own binary form of it."""

import math
import struct
from dataclasses import dataclass

import numpy as np

from edge_node.machinery import Samples

MAGIC = b"FVIB"
VERSION = 1
MIN_RATE_HZ, MAX_RATE_HZ = 1.0, 2e6
MAX_SHAFT_HZ = 1e4

# magic, version, flags, reserved, count, shaft_hz, rate_hz, start_ns, first_sample
_HEADER = struct.Struct("<4sBBHIfdqQ")
_SNAPSHOT, _HAS_TIME, _HAS_INDEX, _HAS_SPEED = 1, 2, 4, 8


class Rejected(Exception):
    """A message that gives no waveform. `reason` is one of a few fixed phrases, so that it can be counted."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason, self.detail = reason, detail[:300]


@dataclass(frozen=True, eq=False, slots=True)
class Block:
    samples: Samples  # in g
    rate_hz: float
    start_ns: int | None = None  # the device's time of the first sample, since 1970 UTC
    first_sample: int | None = None  # a running index, by which gaps are found
    shaft_hz: float | None = None
    snapshot: bool = False  # joins neither the block before nor the one after


def default_topic(point: str) -> str:
    return f"fedvib/sensors/{point}"


def encode_block(block: Block) -> bytes:
    flags = (
        _SNAPSHOT * block.snapshot
        | _HAS_TIME * (block.start_ns is not None)
        | _HAS_INDEX * (block.first_sample is not None)
        | _HAS_SPEED * (block.shaft_hz is not None)
    )
    facts = block.shaft_hz or 0.0, block.rate_hz, block.start_ns or 0, block.first_sample or 0
    header = _HEADER.pack(MAGIC, VERSION, flags, 0, len(block.samples), *facts)
    return header + np.asarray(block.samples, "<f4").tobytes()


def decode_block(payload: bytes) -> Block:
    if len(payload) < _HEADER.size or not payload.startswith(MAGIC):
        raise Rejected("malformed", "not a fedvib block")
    _, version, flags, _, count, shaft_hz, rate_hz, start_ns, first_sample = _HEADER.unpack_from(payload)
    if version != VERSION:
        raise Rejected("unknown version", f"the block has version {version}; this fedvib reads {VERSION}")
    if len(payload) != _HEADER.size + 4 * count:
        raise Rejected("malformed", f"{len(payload) - _HEADER.size} bytes cannot hold {count} samples")
    return checked(
        Block(
            np.frombuffer(payload, "<f4", offset=_HEADER.size),
            rate_hz,
            start_ns if flags & _HAS_TIME else None,
            first_sample if flags & _HAS_INDEX else None,
            shaft_hz if flags & _HAS_SPEED else None,
            bool(flags & _SNAPSHOT),
        )
    )


def checked(block: Block) -> Block:
    """Samples that are not finite pass: they are the sensor's fault, and are diagnosed as such."""
    if not len(block.samples):
        raise Rejected("no waveform", "the message holds no samples")
    if not MIN_RATE_HZ <= block.rate_hz <= MAX_RATE_HZ:
        raise Rejected(
            "bad rate", f"{block.rate_hz:g} Hz is outside {MIN_RATE_HZ:g} to {MAX_RATE_HZ:,.0f} Hz"
        )
    if block.shaft_hz is not None and not (
        math.isfinite(block.shaft_hz) and 0 <= block.shaft_hz <= MAX_SHAFT_HZ
    ):
        raise Rejected("bad speed", f"{block.shaft_hz:g} Hz is outside 0 to {MAX_SHAFT_HZ:,.0f} Hz")
    if block.start_ns is not None and not 0 <= block.start_ns < 2**62:
        raise Rejected("bad time", "the time is outside the years 1970 to 2116")
    return block
