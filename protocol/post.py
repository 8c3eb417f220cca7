"""A party's courier on its link: signed messages in and out of a real broker."""

import logging
import secrets
import time
from collections.abc import Callable
from typing import Any, Self

from protocol.broker import Broker
from protocol.courier import Courier, Sender
from protocol.errors import ProtocolError
from protocol.identity import Identity, Roster, Statement
from protocol.link import Link
from protocol.messages import MAX_MESSAGE_BYTES
from protocol.topics import AGGREGATOR, inbox

log = logging.getLogger(__name__)

_LOGGED_PER_MINUTE = 30


class Post:
    def __init__(
        self, broker: Broker, federation: str, identity: Identity, senders: Callable[[str], Sender | None]
    ) -> None:
        broker.require_tls()
        # A fixed client id would let a dying process and its successor evict each other.
        self.link = Link(broker, f"fedvib-{secrets.token_hex(8)}", inbox(federation, identity.name))
        self.courier = Courier(federation, identity, senders)
        self.counters = {"sent_bytes": 0, "received_bytes": 0, "refused": 0}
        self._minute = self._logged = 0

    @classmethod
    def to_aggregator(cls, broker: Broker, roster: Roster, identity: Identity) -> Self:
        senders = {AGGREGATOR: Sender(roster.aggregator, MAX_MESSAGE_BYTES)}
        return cls(broker, roster.federation, identity, senders.get)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.link.__exit__()

    def send(self, recipient: str, message: Statement) -> None:
        """Lost if the link is down: the round machines ask again for what they lack."""
        self.courier.send(recipient, message)
        self.publish()

    def deliver(self, receive: Callable[[str, Any, float], None], timeout_s: float) -> None:
        """Wait for messages and hand each over. One that breaks the rules is logged, counted and dropped."""
        for message in self.link.receive(timeout_s):
            self.counters["received_bytes"] += len(message.payload)
            try:
                if opened := self.courier.receive(message.topic, message.payload, now := time.monotonic()):
                    receive(*opened, now)
            except ProtocolError as error:
                self._refuse(message.topic, error)
            self.publish()
        self.courier.tick(time.monotonic())
        self.publish()

    def publish(self) -> None:
        for topic, payload in self.courier.outbox:
            self.counters["sent_bytes"] += len(payload) * self.link.publish(topic, payload)
        self.courier.outbox.clear()

    def _refuse(self, topic: str, error: ProtocolError) -> None:
        minute = int(time.monotonic() // 60)
        self._minute, self._logged = minute, self._logged + 1 if minute == self._minute else 1
        self.counters["refused"] += 1
        if self._logged <= _LOGGED_PER_MINUTE:
            log.warning(
                "refused a message on %.200r: %.500r (%d so far)", topic, str(error), self.counters["refused"]
            )
