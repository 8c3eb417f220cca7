"""One thread for each destination, which empties its queue in the store. A slow one holds up nothing else."""

import contextlib
import logging
import threading
import urllib.request
import zlib
from collections import deque
from collections.abc import Sequence
from http.client import HTTPException

import msgspec

from edge_node.store.outbox import INFLUX, MQTT, WEBHOOK, Outbox
from protocol.broker import Broker
from protocol.influx import Influx, InfluxUnavailable, InfluxWriter
from protocol.link import Link

log = logging.getLogger(__name__)

_MAX_BACKOFF_S = 8.0
_HELD_ITEMS = 500

Publication = tuple[str, bytes, bool]
"""Topic, payload, retain."""


class Courier(threading.Thread):
    batch, poll_s = 1, 0.5

    def __init__(self, outbox: Outbox, destination: str) -> None:
        super().__init__(name=destination, daemon=True)
        self._outbox, self.destination = outbox, destination
        self.trouble: str | None = None
        self.lost = 0
        """Items dropped for want of room."""
        self.stopping = threading.Event()
        self._held: deque[bytes] = deque()
        self._sent_id = 0

    def send(self, bodies: Sequence[bytes]) -> None:
        """Deliver all, or raise OSError."""
        raise NotImplementedError

    def rest(self, seconds: float) -> None:
        self.stopping.wait(seconds)

    def put(self, body: bytes) -> None:
        """On disk, or in memory while the disk is full."""
        try:
            self._outbox.put(self.destination, body)
        except OSError:
            if len(self._held) < _HELD_ITEMS:
                self._held.append(body)
            else:
                self.lost += 1

    def run(self) -> None:
        wait_s, last_try = self.poll_s, False
        while not last_try:
            last_try = self.stopping.is_set()
            try:
                self._deliver()
                self.trouble, wait_s = None, self.poll_s
            except OSError as error:
                if self.trouble is None:
                    log.warning("%s: %s; results wait on disk", self.destination, error)
                self.trouble, wait_s = str(error), min(1.5 * wait_s, _MAX_BACKOFF_S)
            self.rest(wait_s)

    def _deliver(self) -> None:
        while self._held:
            self.send([self._held[0]])
            self._held.popleft()
        while items := self._outbox.peek(self.destination, self.batch, after_id=self._sent_id):
            self.send([body for _, body in items])
            self._sent_id = items[-1][0]
            # A full disk may refuse even this, and `_sent_id` then keeps them from going twice.
            with contextlib.suppress(OSError):
                self._outbox.remove(self.destination, self._sent_id)


class InfluxCourier(Courier):
    # A request keeps the interpreter from the live thread for a few milliseconds, so they are kept rare.
    batch, poll_s = 10, 2.0

    def __init__(self, outbox: Outbox, settings: Influx) -> None:
        super().__init__(outbox, INFLUX)
        self._writer = InfluxWriter(settings)

    @staticmethod
    def pack(lines: Sequence[str]) -> bytes:
        return zlib.compress("\n".join(lines).encode(), 1)

    def send(self, bodies: Sequence[bytes]) -> None:
        try:
            self._writer.write([zlib.decompress(body).decode() for body in bodies])
        except InfluxUnavailable as error:
            raise OSError(str(error)) from error


class BrokerCourier(Courier):
    """Has a connection of its own, so that waiting for acknowledgements never delays a diagnosis."""

    def __init__(self, outbox: Outbox, broker: Broker, client_id: str) -> None:
        super().__init__(outbox, MQTT)
        self._link = Link(broker, client_id)

    @staticmethod
    def pack(publications: Sequence[Publication]) -> bytes:
        return msgspec.msgpack.encode(publications)

    def run(self) -> None:
        with self._link:
            self._link.receive(self.poll_s)
            super().run()

    def rest(self, seconds: float) -> None:
        if not self.stopping.is_set():
            self._link.receive(self.poll_s)

    def send(self, bodies: Sequence[bytes]) -> None:
        publications = [
            each for body in bodies for each in msgspec.msgpack.decode(body, type=list[Publication])
        ]
        taken = all(self._link.publish(topic, payload, 1, retain) for topic, payload, retain in publications)
        if not (taken and self._link.flush(30)):
            raise OSError(self._link.trouble)


class WebhookCourier(Courier):
    def __init__(self, outbox: Outbox, url: str) -> None:
        super().__init__(outbox, WEBHOOK)
        self._url = url
        # Following a redirect would turn the POST into a GET, and lose the change.
        no_redirects = urllib.request.HTTPRedirectHandler()
        no_redirects.redirect_request = lambda *_: None  # type: ignore[method-assign]
        self._opener = urllib.request.build_opener(no_redirects)

    def send(self, bodies: Sequence[bytes]) -> None:
        """A refusal is an OSError too: a receiver that answers 400 is usually set up wrongly."""
        for body in bodies:
            request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
            try:
                self._opener.open(request, timeout=10).close()
            except (HTTPException, ValueError) as error:
                # Only its kind is shown: the text may quote the address, which is often a secret.
                raise OSError(type(error).__name__) from error
