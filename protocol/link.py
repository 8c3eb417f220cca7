"""The one wrapper round paho.

It has no thread: the caller drives the socket through `receive`, so no message waits for a thread's turn
and no callback can die unseen. Nothing is carried over from one connection to the next.
"""

import contextlib
import logging
import random
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion

from protocol.broker import Broker
from protocol.errors import InputError
from protocol.files import read_secret

log = logging.getLogger(__name__)

MAX_UNSENT_BYTES = 32 << 20
MAX_UNSENT_MESSAGES = 20_000
_BATCH_MESSAGES, _BATCH_BYTES = 256, 16 << 20
_CONNECT_S, _KEEPALIVE_S, _MAX_BACKOFF_S = 5.0, 30, 8.0


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    received_ns: int
    """`time.time_ns()` when it was read from the socket."""


class Link:
    """A connection that comes back, to the next address if there are several, and subscribes again."""

    def __init__(
        self, broker: Broker, client_id: str, subscriptions: Sequence[str] = (), qos: int = 0
    ) -> None:
        self.connected = False
        """Accepted by the broker, with every subscription answered."""
        self.connections = 0
        self.trouble = "no answer"
        """Why the last attempt failed."""
        self.refused_topics: list[str] = []
        """The subscriptions that the broker turned down."""
        self._broker, self._client_id = broker, client_id
        self._subscriptions = [(topic, qos) for topic in subscriptions]
        self._addresses = deque(broker.addresses)
        self._tls = broker.tls_context() if any(address.tls for address in self._addresses) else None
        self._password = read_secret(broker.password_file)
        self._client: Client | None = None
        self._inbox: list[Message] = []
        self._unsent: deque[tuple[MQTTMessageInfo, int]] = deque()
        self._inbox_bytes = self._unsent_bytes = self._failures = 0
        self._dial_at = self._dialled_at = 0.0
        self._bell, self._button = socket.socketpair()
        self._button.setblocking(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._client is not None:
            self.flush(1.0)
        if self._client is not None:
            self._client.disconnect()
            self._hang_up()
        self._bell.close()
        self._button.close()

    def connect(self, timeout_s: float = 10.0) -> None:
        """Wait for a first connection, for callers that would rather fail than go on trying."""
        deadline = time.monotonic() + timeout_s
        while not self.connected:
            if (left := deadline - time.monotonic()) <= 0:
                raise InputError(f"cannot use the broker at {self._broker.url}: {self.trouble}")
            self._drive(left)

    def receive(self, timeout_s: float) -> list[Message]:
        """The messages that have come. Waits for the first, `wake`, a new connection or the timeout."""
        deadline, connections = time.monotonic() + timeout_s, self.connections
        while True:
            woken = self._drive(0.0 if self._inbox else max(0.0, deadline - time.monotonic()))
            if self._inbox or woken or self.connections != connections or time.monotonic() >= deadline:
                messages, self._inbox, self._inbox_bytes = self._inbox, [], 0
                return messages

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False) -> bool:
        """False if it was not taken, because the link is down or backed up."""
        self._settle()
        full = self._unsent_bytes >= MAX_UNSENT_BYTES or len(self._unsent) >= MAX_UNSENT_MESSAGES
        if self._client is None or not self.connected or full:
            return False
        info = self._client.publish(topic, payload, qos, retain)
        if info.rc > 0:
            self._lose("the connection was lost")
            return False
        self._unsent.append((info, len(payload)))
        self._unsent_bytes += len(payload)
        return True

    @property
    def unsent(self) -> int:
        """Messages of this connection not yet written or, at QoS 1, not yet acknowledged."""
        self._settle()
        return len(self._unsent)

    def flush(self, timeout_s: float) -> bool:
        """True once all that was published on this connection is sent and, at QoS 1, acknowledged."""
        deadline = time.monotonic() + timeout_s
        while self.connected and self.unsent and (left := deadline - time.monotonic()) > 0:
            self._drive(left)
        return self.connected and not self.unsent

    def wake(self) -> None:
        """End a `receive`. The one method that another thread may call."""
        with contextlib.suppress(OSError):
            self._button.send(b"!")

    def _settle(self) -> None:
        while self._unsent and self._unsent[0][0].is_published():
            self._unsent_bytes -= self._unsent.popleft()[1]

    def _drive(self, timeout_s: float) -> bool:
        if self._client is None and time.monotonic() >= self._dial_at:
            self._dial()
        client = self._client
        wire: Any = client and client.socket()
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        if client and wire:
            poller.register(wire, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        wait_s = 1.0 if client else max(0.0, self._dial_at - time.monotonic())
        events = dict(poller.poll(0 if _buffered(wire) else 1000 * min(timeout_s, wait_s)))
        if client:
            try:
                self._exchange(client)
            except (OSError, ValueError) as error:
                self._lose(str(error))
        return self._bell.fileno() in events and bool(self._bell.recv(4096))

    def _exchange(self, client: Client) -> None:
        while True:
            count = len(self._inbox)
            client.loop_read()
            drained = len(self._inbox) == count and not _buffered(client.socket())
            if drained or len(self._inbox) >= _BATCH_MESSAGES or self._inbox_bytes >= _BATCH_BYTES:
                break
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        if client.socket() is None:
            self._lose("the connection was lost" if self.connected else self.trouble)
        elif not self.connected and time.monotonic() > self._dialled_at + _CONNECT_S:
            self._lose("no answer")

    def _dial(self) -> None:
        address = self._addresses[0]
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        # Without this, a small message waits about 40 ms for the last one's acknowledgement.
        client.on_socket_open = _send_at_once
        client.connect_timeout = _CONNECT_S
        client.max_inflight_messages = 200
        if address.tls:
            client.tls_set_context(self._tls)
        if self._broker.username:
            client.username_pw_set(self._broker.username, self._password)
        self._client, self._dialled_at = client, time.monotonic()
        self.trouble = "it closed the connection; check the scheme, port and client certificate"
        try:
            client.connect(address.host, address.port, _KEEPALIVE_S)
        except (OSError, UnicodeError) as error:
            self._lose(str(error))

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self.trouble = f"it refused: {reason}"
        elif self._subscriptions:
            client.subscribe(self._subscriptions)
        else:
            self._on_ready()

    def _on_subscribe(self, _client: Client, _data: Any, _id: int, reasons: Any, _properties: Any) -> None:
        # The link stays up, as the other topics may be all that matters now.
        answers = zip(self._subscriptions, reasons, strict=False)
        self.refused_topics = [topic for (topic, _), reason in answers if reason.is_failure]
        if self.refused_topics:
            log.error("the broker refuses these subscriptions: %.500r", self.refused_topics)
        self._on_ready()

    def _on_ready(self) -> None:
        self.connected = True
        self.connections += 1
        log.info("connected to %s:%d", *self._addresses[0][:2])

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        with contextlib.suppress(UnicodeDecodeError):
            # amqtt also sends retained messages that match other clients' filters.
            if message.retain and not any(
                topic_matches_sub(f, message.topic) for f, _ in self._subscriptions
            ):
                return
            self._inbox.append(Message(message.topic, bytes(message.payload), message.retain, time.time_ns()))
            self._inbox_bytes += len(message.payload)

    def _lose(self, trouble: str) -> None:
        # A connection that did not last is a failure too, or two clients with one id would spin.
        if self.connected and time.monotonic() > self._dialled_at + _MAX_BACKOFF_S:
            self._failures = 0
        if self.connected or self._failures < len(self._addresses):
            log.warning("broker %s:%d: %s; trying again", *self._addresses[0][:2], trouble)
        laps = min(self._failures // len(self._addresses), 10)
        self._dial_at = time.monotonic() + min(0.1 * 2**laps, _MAX_BACKOFF_S) * random.uniform(0.5, 1)
        self._failures += 1
        self.trouble = trouble
        self._addresses.rotate(-1)
        self._hang_up()

    def _hang_up(self) -> None:
        if self._client is not None and (wire := self._client.socket()) is not None:
            wire.close()
        self._client, self.connected, self._unsent_bytes = None, False, 0
        self._unsent.clear()


def _send_at_once(_client: Client, _data: Any, wire: Any) -> None:
    wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _buffered(wire: Any) -> bool:
    """TLS may hold decrypted bytes that polling the socket does not show."""
    return isinstance(wire, ssl.SSLSocket) and wire.pending() > 0
