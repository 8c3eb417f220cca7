"""Drives the aggregator's round machine on a real broker, until interrupted."""

import logging
import time
from contextlib import ExitStack

from cloud_aggregator.config import AggregatorConfig
from cloud_aggregator.metrics import Metrics
from cloud_aggregator.shelf import FolderShelf
from protocol.aggregator_rounds import AggregatorRounds, Closed
from protocol.errors import InputError, ProtocolError
from protocol.identity import load_party
from protocol.messages import FromPlant
from protocol.post import Post
from protocol.topics import AGGREGATOR, WATCHERS

log = logging.getLogger(__name__)

_TICK_S, _STATUS_EVERY_S = 0.1, 0.5


def serve(config: AggregatorConfig) -> None:
    identity, roster = load_party(config.folder)
    if identity.name != AGGREGATOR:
        raise InputError(
            f"{config.folder} holds the keys of plant {identity.name}, which would open the sums"
        )
    try:
        rounds = AggregatorRounds(roster, FolderShelf(config.data_dir), time.monotonic())
    except ProtocolError as error:
        raise InputError(f"{config.data_dir} holds a job that is not this federation's: {error}") from error
    with ExitStack() as stack:
        post = stack.enter_context(
            Post(config.broker.enrolled(config.folder), roster.federation, identity, rounds.sender)
        )
        metrics = Metrics(config.influx, roster.federation) if config.influx else None
        if metrics:
            stack.callback(metrics.close)

        def send() -> None:
            for item in rounds.outbox:
                if not isinstance(item, Closed):
                    post.send(*item)
                    continue
                if item.voided:
                    log.warning(
                        "round %d: %d plants voided; late: %s", item.round, len(item.voided), item.missing
                    )
                if metrics:
                    metrics.round(item)
            rounds.outbox.clear()

        def receive(name: str, message: FromPlant, now: float) -> None:
            rounds.receive(name, message, now)
            send()

        status_at, logged = 0.0, (-1, False)
        while True:
            post.deliver(receive, _TICK_S)
            rounds.tick(now := time.monotonic())
            send()
            if now >= status_at:
                status, status_at = rounds.status(now), now + _STATUS_EVERY_S
                post.send(WATCHERS, status)
                if logged != (logged := (status.serial, status.step >= status.steps)):
                    log.info(
                        "job %d, step %d: waiting for %s", status.serial, status.step, status.waiting_for
                    )
                if metrics:
                    metrics.status(status, post.counters, now)
