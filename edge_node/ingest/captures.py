"""Putting chunked snapshots together, in bounded memory. One with a chunk missing is never given out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from edge_node.ingest.block import Rejected

MAX_CAPTURE_BYTES = 16 << 20
MAX_WAITING_BYTES = 64 << 20  # of all sensors together
MAX_OPEN_CAPTURES = 4  # of one sensor
_BOOKKEEPING_BYTES = 256  # charged for each chunk, so that empty ones are bounded too


@dataclass
class Capture:
    expires_s: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)
    chunks: dict[int, bytes] = field(default_factory=dict)  # by index, or by offset in bytes
    data_bytes: int = 0

    @property
    def cost(self) -> int:
        return self.data_bytes + _BOOKKEEPING_BYTES * len(self.chunks)

    def by_index(self, count: int, counts_down: bool) -> bytes | None:
        if len(self.chunks) < count:
            return None
        if len(self.chunks) > count or max(self.chunks, default=-1) != count - 1:
            raise Rejected("incomplete", f"its chunks are not numbered 0 to {count - 1}")
        return b"".join(self.chunks[index] for index in sorted(self.chunks, reverse=counts_down))

    def by_offset(self, total_bytes: int) -> bytes | None:
        if self.data_bytes < total_bytes:
            return None
        whole = bytearray()
        for offset in sorted(self.chunks):
            if offset != len(whole) or self.data_bytes != total_bytes:
                raise Rejected("incomplete", "its chunks overlap, or run past its end")
            whole += self.chunks[offset]
        return bytes(whole)


class Captures:
    """`abandoned` is told of each capture that is given up: the measuring point, and why."""

    def __init__(self, abandoned: Callable[[str, Rejected], None]) -> None:
        self.waiting_bytes = 0
        self._abandoned = abandoned
        self._open: dict[str, dict[str, Capture]] = {}

    def open(self, point: str, name: str, now_s: float, timeout_s: float) -> Capture:
        captures = self._open.setdefault(point, {})
        if name in captures and captures[name].expires_s < now_s:
            self._abandon(point, name, "the rest never came")
        if name not in captures and len(captures) == MAX_OPEN_CAPTURES:
            self._abandon(point, next(iter(captures)), "newer ones have started")
        capture = captures.setdefault(name, Capture())
        capture.expires_s = now_s + timeout_s
        return capture

    def add(self, point: str, name: str, place: int, data: bytes) -> None:
        capture = self._open[point][name]
        if place in capture.chunks:
            if capture.chunks[place] == data:
                raise Rejected("repeated", f"a chunk of capture {name} came twice")
            # The name has been used again, and there is no telling which capture each chunk is of.
            self.close(point, name)
            raise Rejected("incomplete", f"capture {name} has two different chunks in one place")
        capture.chunks[place] = data
        capture.data_bytes += len(data)
        self.waiting_bytes += len(data) + _BOOKKEEPING_BYTES
        if capture.cost > MAX_CAPTURE_BYTES:
            self.close(point, name)
            raise Rejected("too large", f"capture {name} is over {MAX_CAPTURE_BYTES >> 20} MB")
        while self.waiting_bytes > MAX_WAITING_BYTES:
            others = [entry for entry in self._all() if entry[2] is not capture]
            largest = max(others, key=lambda entry: entry[2].cost)
            self._abandon(*largest[:2], "there is no more memory for waiting chunks")

    def close(self, point: str, name: str) -> None:
        self.waiting_bytes -= self._open[point].pop(name).cost

    def expire(self, now_s: float) -> None:
        for point, name, capture in self._all():
            if capture.expires_s < now_s:
                self._abandon(point, name, "the rest never came")

    def _all(self) -> list[tuple[str, str, Capture]]:
        return [(point, *entry) for point, captures in self._open.items() for entry in captures.items()]

    def _abandon(self, point: str, name: str, why: str) -> None:
        count = len(self._open[point][name].chunks)
        self.close(point, name)
        self._abandoned(point, Rejected("incomplete", f"capture {name} had {count} chunks, and {why}"))
