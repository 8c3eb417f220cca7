"""Publishing recordings as if they were live sensors."""

import heapq
import math
import time
from collections.abc import Callable, Iterator, Mapping

from edge_node.ingest.block import Block, default_topic, encode_block
from edge_node.machinery import Recording
from protocol.errors import InputError
from protocol.link import Link

BLOCK_S = 0.1
_PATIENCE_S = 30.0


def replay(
    streams: Mapping[str, Recording],
    link: Link,
    *,
    speed: float = 1.0,
    duration_s: float | None = None,
    loop: bool = False,
    on_progress: Callable[[float], None] | None = None,
) -> int:
    """Publish all streams side by side, each on its point's default topic. Returns the blocks sent.

    `duration_s` is wall time, and `on_progress` is told the seconds of signal sent. Blocks carry the
    signal's own time, which at a `speed` above 1 runs ahead of the clock.
    """
    if not speed > 0:
        raise InputError(f"the speed must be above 0, not {speed:g}")
    link.connect()
    began_s, began_ns = time.monotonic(), time.time_ns()
    end_s = math.inf if duration_s is None else began_s + duration_s
    schedules = [_blocks(point, recording, began_ns, loop) for point, recording in streams.items()]
    sent = 0
    for signal_s, topic, block in heapq.merge(*schedules, key=lambda entry: entry[0]):
        due_s = began_s + signal_s / speed
        if max(due_s, time.monotonic()) > end_s:
            break
        while (wait_s := due_s - time.monotonic()) > 0:
            link.receive(wait_s)
        payload = encode_block(block)
        while not link.publish(topic, payload):
            link.connect(_PATIENCE_S)
            _flush(link)
        sent += 1
        if on_progress:
            on_progress(signal_s)
    _flush(link)
    return sent


def _flush(link: Link) -> None:
    if not link.flush(_PATIENCE_S) and link.connected:
        raise InputError(f"the broker has not taken the waiting blocks in {_PATIENCE_S:g} s")


def _blocks(
    point: str, recording: Recording, began_ns: int, loop: bool
) -> Iterator[tuple[float, str, Block]]:
    """Each block, with the second at which its last sample is taken."""
    rate_hz, length = recording.rate_hz, len(recording.samples)
    size = max(1, round(BLOCK_S * rate_hz))
    lap_start = 0
    while length:
        for start in range(0, length, size):
            samples, index = recording.samples[start : start + size], lap_start + start
            block = Block(
                samples, rate_hz, began_ns + round(index * 1e9 / rate_hz), index, recording.shaft_hz
            )
            yield (index + len(samples)) / rate_hz, default_topic(point), block
        if not loop:
            return
        lap_start += length + 1  # the skipped index keeps a window from spanning the join
