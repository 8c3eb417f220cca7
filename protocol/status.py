"""Watching the aggregator's signed status, which needs the member list and no key."""

from typing import Self

from protocol.broker import Broker
from protocol.identity import Identity, Roster
from protocol.messages import Status
from protocol.post import Post
from protocol.topics import WATCHERS


class StatusWatch:
    def __init__(self, broker: Broker, roster: Roster) -> None:
        self.post = Post.to_aggregator(broker, roster, Identity(WATCHERS))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.post.__exit__()

    def next(self, timeout_s: float) -> Status | None:
        """The aggregator sends one twice a second."""
        heard: list[object] = []
        self.post.deliver(lambda _, message, _now: heard.append(message), timeout_s)
        return next((message for message in reversed(heard) if isinstance(message, Status)), None)
