"""All of a gateway's sensors: MQTT messages in, blocks out, and a count of every message that gave none."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache

from edge_node.ingest.block import Block, Rejected
from edge_node.ingest.captures import Captures
from edge_node.ingest.decoder import Decoder
from edge_node.ingest.mapping import Sensor, topic_pattern

__all__ = ["Sensor", "Sensors"]

MAX_PAYLOAD_BYTES = 4 << 20
_REPEATS_FOR_FAULT = 3  # a broker may deliver a message twice, but not again and again
_REBIRTH_EVERY_S = 60.0

_Handler = Callable[[str, dict[str, str], bytes, float], list[Block]]


class Sensors:
    def __init__(self, mapping: Mapping[str, Sensor]) -> None:
        self.rejected: Counter[tuple[str, str]] = Counter()
        """By measuring point and reason."""
        self.details: dict[tuple[str, str], str] = {}
        """The last of each kind of rejection, in words."""
        self.faults: dict[str, str] = {}
        """Points whose sensor is misbehaving now, and how. Their blocks must not be diagnosed."""
        self._captures = Captures(self._reject)
        self._decoders = {point: Decoder(point, sensor, self._captures) for point, sensor in mapping.items()}
        self._last: dict[str, tuple[str, bytes, int]] = {}
        self._requests: dict[str, bytes] = {}
        self._asked_s: dict[str, float] = {}
        self._filters: dict[str, list[tuple[re.Pattern[str], Decoder, _Handler]]] = defaultdict(list)
        self._topics: dict[str, dict[str, None]] = defaultdict(dict)
        for decoder in self._decoders.values():
            topic = decoder.session.filter if decoder.session else str(decoder.sensor.topic)
            handlers = [
                (topic, decoder.waveform),
                *((other, decoder.companion) for other in decoder.sensor.companions),
            ]
            for topic, handler in handlers:
                subscription, pattern = topic_pattern(topic)
                self._filters[subscription].append((pattern, decoder, handler))
                self._topics[decoder.point][subscription] = None
        self._wildcards = [name for name in self._filters if "+" in name or "#" in name]
        self._routes = lru_cache(maxsize=2 * len(self._filters) + 256)(self._find_routes)

    @property
    def topics(self) -> list[str]:
        """The filters to subscribe to."""
        return list(self._filters)

    def topics_of(self, point: str) -> list[str]:
        return list(self._topics[point])

    def observed_rate_hz(self, point: str) -> float | None:
        """Known for a stream after a few seconds of it."""
        return self._decoders[point].meter.observed_hz

    def decode(self, topic: str, payload: bytes, now_s: float) -> list[tuple[str, Block]]:
        """Never raises for a bad payload. `now_s` is a steady clock's, such as `time.monotonic()`."""
        decoded = []
        for decoder, handler, levels in self._routes(topic):
            point = decoder.point
            try:
                if len(payload) > MAX_PAYLOAD_BYTES:
                    raise Rejected("too large", f"{len(payload):,} bytes; the limit is {MAX_PAYLOAD_BYTES:,}")
                self._refuse_repeat(point, topic, payload)
                blocks = handler(topic, levels, payload, now_s)
            except Rejected as rejection:
                self._reject(point, rejection)
                if rejection.reason == "no birth" and decoder.session:
                    self._ask(*decoder.session.rebirth_request(), now_s)
                continue
            if blocks:
                self._last[point] = topic, payload, 0
                self.faults.pop(point, None)
                if decoder.meter.wrong:
                    self.faults[point] = (
                        f"it declares {blocks[-1].rate_hz:.5g} Hz but delivers "
                        f"{decoder.meter.observed_hz:.4g}; if it rests between blocks, set `snapshot = true`"
                    )
                decoded += [(point, block) for block in blocks]
        return decoded

    def expire(self, now_s: float) -> None:
        """Give up, and count, captures whose chunks have stopped coming. Call it every second or so."""
        self._captures.expire(now_s)

    def take_requests(self) -> list[tuple[str, bytes]]:
        """Messages to publish: Sparkplug's request that a node repeat its birth, which names its aliases."""
        requests, self._requests = self._requests, {}
        return list(requests.items())

    def _find_routes(self, topic: str) -> list[tuple[Decoder, _Handler, dict[str, str]]]:
        return [
            (decoder, handler, found.groupdict())
            for name in dict.fromkeys((topic, *self._wildcards))
            for pattern, decoder, handler in self._filters.get(name, ())
            if (found := pattern.fullmatch("/" + topic))
        ]

    def _refuse_repeat(self, point: str, topic: str, payload: bytes) -> None:
        last = self._last.get(point)
        if last and last[0] == topic and last[1] == payload:
            self._last[point] = topic, payload, last[2] + 1
            if last[2] + 1 >= _REPEATS_FOR_FAULT:
                self.faults[point] = "it sends the same message again and again"
            raise Rejected("repeated", "the same message as the last")

    def _reject(self, point: str, rejection: Rejected) -> None:
        self.rejected[point, rejection.reason] += 1
        self.details[point, rejection.reason] = rejection.detail

    def _ask(self, topic: str, payload: bytes, now_s: float) -> None:
        if now_s >= self._asked_s.get(topic, -math.inf) + _REBIRTH_EVERY_S:
            self._asked_s[topic], self._requests[topic] = now_s, payload
