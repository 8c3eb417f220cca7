"""Messages to MQTT payloads and back: signatures, versions, and chunks for what is too large.

A payload is the protocol version, a kind, and then either a signature and a message, or one chunk. A large
message travels as a signed offer of its chunks' hashes, which each receiver pulls at its own pace.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from protocol.errors import ProtocolError
from protocol.identity import Identity, Party, Statement, decode
from protocol.messages import VERSION, FromAggregator, FromPlant, Offer, Pull
from protocol.topics import AGGREGATOR, Topic

CHUNK_BYTES = 120_000
"""With its header and topic, a chunk stays under the 128 KB that the strictest brokers allow."""

_SIGNED, _CHUNK = bytes([VERSION, 0]), bytes([VERSION, 1])
_WINDOW, _TRANSFERS_EACH = 16, 2
_RETRY_S, _GIVE_UP_S, _KEEP_BYTES = 1.0, 120.0, 64 << 20


class Sender(NamedTuple):
    party: Party
    max_bytes: int


@dataclass
class _Transfer:
    offer: Offer
    missing: dict[bytes, None]
    progress_at: float
    asked: set[bytes] = field(default_factory=set)
    chunks: dict[bytes, memoryview] = field(default_factory=dict)
    retries: int = 0


class Courier:
    """`senders` says who may write to us, and how much. Payloads to publish gather in `outbox`."""

    def __init__(self, federation: str, identity: Identity, senders: Callable[[str], Sender | None]) -> None:
        self.outbox: list[tuple[str, bytes]] = []
        self._federation, self._identity, self._senders = federation, identity, senders
        self._kinds: Any = (FromPlant if identity.name == AGGREGATOR else FromAggregator) | Offer | Pull
        self._offered: OrderedDict[bytes, dict[bytes, memoryview]] = OrderedDict()
        self._transfers: dict[str, dict[bytes, _Transfer]] = {}
        self._delivered: dict[tuple[str, bytes], float] = {}

    @property
    def busy(self) -> bool:
        return any(transfer.retries < 3 for each in self._transfers.values() for transfer in each.values())

    def send(self, recipient: str, message: Statement) -> int:
        """Returns the bytes of payload that it takes to deliver."""
        body, chunked = msgspec.msgpack.encode(message), 0
        if len(body) > CHUNK_BYTES:
            offer = self._offer(body)
            body, chunked = msgspec.msgpack.encode(offer), offer.size + len(_CHUNK) * len(offer.chunks)
        topic = self._topic(recipient)
        self.outbox.append((topic, b"".join((_SIGNED, self._identity.sign(topic, body), body))))
        return len(self.outbox[-1][1]) + chunked

    def receive(self, topic: str, payload: bytes, now: float) -> tuple[str, Any] | None:
        """The sender and its message, once a whole one has come and is found to be theirs."""
        federation, name, _ = Topic.parse(topic)
        if federation != self._federation or (sender := self._senders(name)) is None:
            raise ProtocolError("not from a member")
        if not 2 < len(payload) <= CHUNK_BYTES + 66:
            raise ProtocolError(f"a payload of {len(payload)} bytes")
        if payload[0] != VERSION:
            raise ProtocolError(
                f"it speaks protocol {payload[0]}, and this release {VERSION}: upgrade the older"
            )
        view = memoryview(payload)
        if payload.startswith(_CHUNK):
            return self._take_chunk(name, view[2:], now)
        sender.party.verify(topic, view[66:], payload[2:66])
        match message := decode(view[66:], self._kinds):
            case Offer():
                self._take_offer(name, message, sender.max_bytes, now)
            case Pull():
                self._serve(name, message)
            case _:
                return name, message
        return None

    def tick(self, now: float) -> None:
        """Ask again for chunks that have not come, and let go of transfers that never will."""
        self._delivered = {key: at for key, at in self._delivered.items() if now - at < 2 * _RETRY_S}
        for name, transfers in list(self._transfers.items()):
            for key, transfer in list(transfers.items()):
                idle_s = now - transfer.progress_at
                if idle_s > _GIVE_UP_S:
                    del transfers[key]
                elif idle_s > _RETRY_S * 2**transfer.retries:
                    transfer.retries += 1
                    transfer.asked.clear()
                    self._pull(name, transfer)
            if not transfers:
                del self._transfers[name]

    def _topic(self, recipient: str) -> str:
        return str(Topic(self._federation, self._identity.name, recipient))

    def _offer(self, body: bytes) -> Offer:
        parts = [memoryview(body)[start : start + CHUNK_BYTES] for start in range(0, len(body), CHUNK_BYTES)]
        offer = Offer(len(body), [hashlib.sha256(part).digest() for part in parts])
        self._offered[key := _key(offer)] = dict(zip(offer.chunks, parts, strict=True))
        self._offered.move_to_end(key)
        while len(self._offered) > 2 and CHUNK_BYTES * sum(map(len, self._offered.values())) > _KEEP_BYTES:
            self._offered.popitem(last=False)
        return offer

    def _serve(self, name: str, pull: Pull) -> None:
        for key, chunks in reversed(self._offered.items()):
            if pull.chunks and all(chunk in chunks for chunk in pull.chunks):
                self._offered.move_to_end(key)
                self.outbox += [
                    (self._topic(name), _CHUNK + chunks[chunk]) for chunk in pull.chunks[:_WINDOW]
                ]
                return

    def _take_offer(self, name: str, offer: Offer, max_bytes: int, now: float) -> None:
        if not CHUNK_BYTES < offer.size <= max_bytes or len(offer.chunks) != -(-offer.size // CHUNK_BYTES):
            raise ProtocolError(
                f"an offer of {offer.size} bytes in {len(offer.chunks)} chunks; at most {max_bytes}"
            )
        key, transfers = _key(offer), self._transfers.setdefault(name, {})
        if (name, key) in self._delivered:
            return
        if transfer := transfers.get(key):
            if transfer.retries >= 3:  # the sender is back, so there is no need to back off any longer
                transfer.progress_at, transfer.retries = now, 0
            return
        if len(transfers) >= _TRANSFERS_EACH:
            del transfers[min(transfers, key=lambda each: transfers[each].progress_at)]
        transfers[key] = _Transfer(offer, dict.fromkeys(offer.chunks), now)
        self._pull(name, transfers[key])

    def _pull(self, name: str, transfer: _Transfer) -> None:
        wanted = [chunk for chunk in transfer.missing if chunk not in transfer.asked]
        if wanted := wanted[: _WINDOW - len(transfer.asked)]:
            transfer.asked.update(wanted)
            self.send(name, Pull(wanted))

    def _take_chunk(self, name: str, data: memoryview, now: float) -> tuple[str, Any] | None:
        transfers = self._transfers.get(name, {})
        chunk = hashlib.sha256(data).digest() if transfers else b""
        for key, transfer in transfers.items():
            if chunk in transfer.missing:
                del transfer.missing[chunk]
                transfer.asked.discard(chunk)
                transfer.chunks[chunk], transfer.progress_at, transfer.retries = data, now, 0
                if not transfer.missing:
                    del transfers[key]
                    self._delivered[name, key] = now
                    body = b"".join(transfer.chunks[each] for each in transfer.offer.chunks)
                    transfer.chunks.clear()
                    return name, decode(body, self._kinds)
                if len(transfer.asked) <= _WINDOW // 2:
                    self._pull(name, transfer)
                break
        return None


def _key(offer: Offer) -> bytes:
    return hashlib.sha256(b"".join(offer.chunks)).digest()
