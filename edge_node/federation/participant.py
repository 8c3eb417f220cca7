"""Drives a plant's round machine on a real broker."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from numpy.typing import NDArray

from edge_node.federation import folder as files
from edge_node.federation.audit import AuditLog, describe
from edge_node.federation.config import Membership
from protocol.identity import MEMBERS_FILE, load_party
from protocol.jobs import MemberJob, State, read_job
from protocol.messages import Checkpoint, FromAggregator, Hello, Start, Upload
from protocol.plant_rounds import Advanced, Compute, Joined, PlantRounds, Rule
from protocol.post import Post
from protocol.topics import AGGREGATOR

log = logging.getLogger(__name__)

_TICK_S = 0.2


class Learning(Rule, Protocol):
    def update(self, state: State) -> NDArray: ...


class Trainer(Protocol):
    def prepare(self, job: MemberJob) -> Learning: ...
    def advanced(self, progress: Advanced) -> None: ...


def take_part(membership: Membership, trainer: Trainer, stop: threading.Event) -> None:
    """Follow each new job until `stop` is set, under whichever member list is approved at the time."""
    while not stop.is_set():
        _Participant(membership, trainer).run(stop)


class _Participant:
    def __init__(self, membership: Membership, trainer: Trainer) -> None:
        self._folder, self._trainer = membership.folder, trainer
        self._roster_stamp = _stamp(self._folder / MEMBERS_FILE)
        self._job_stamp: tuple[int, int] | None = None
        identity, self._roster = load_party(self._folder)
        self._audit = AuditLog(self._folder)
        newest = files.load(self._folder / files.NEWEST_JOB, files.NewestJob)
        self._rounds = PlantRounds(
            identity,
            self._roster,
            self._prepare,
            min_cohort=membership.min_cohort,
            allow_unencrypted=membership.allow_unencrypted,
            oldest_serial=newest.serial
            if newest and newest.founder_key == self._roster.founder.signing_key
            else 0,
            joined=self._audit.joined(),
        )
        self._post = Post.to_aggregator(membership.broker, self._roster, identity)
        self._cohort: tuple[str, ...] = ()
        self._request: Compute | None = None

    def run(self, stop: threading.Event) -> None:
        rounds, post, connections = self._rounds, self._post, 0
        running: tuple[Compute, Future[NDArray]] | None = None
        # Updates are computed aside, so that heartbeats and chunks go on however long one takes.
        with post, ThreadPoolExecutor(1) as worker:
            while not stop.is_set() and self._roster_stamp == _stamp(self._folder / MEMBERS_FILE):
                post.deliver(self._receive, _TICK_S)
                if running and running[1].done():
                    rounds.submit(running[0], running[1].result(), time.monotonic())
                    running = None
                if connections != (connections := post.link.connections):
                    rounds.call()
                self._look_for_own_job()
                rounds.tick(time.monotonic(), post.courier.busy)
                self._send()
                if self._request and not running:
                    running = self._request, worker.submit(self._learning.update, self._request.state)
                    running[1].add_done_callback(lambda _: post.link.wake())
                    self._request = None

    def _receive(self, _sender: str, message: FromAggregator, now: float) -> None:
        self._rounds.receive(message, now)
        self._send()

    def _prepare(self, job: MemberJob) -> Rule:
        self._send()
        self._learning, self._request = self._trainer.prepare(job), None
        newest = files.NewestJob(1, self._roster.founder.signing_key, job.public.serial)
        files.save(self._folder / files.NEWEST_JOB, newest)
        log.info("accepted job %d from %s", job.public.serial, self._roster.founder.name)
        return self._learning

    def _look_for_own_job(self) -> None:
        if self._job_stamp != (stamp := _stamp(self._folder / files.OWN_JOB)):
            self._job_stamp = stamp
            if own := files.load(self._folder / files.OWN_JOB, files.OwnJob):
                self._rounds.found(own.start)

    def _send(self) -> None:
        items, self._rounds.outbox = self._rounds.outbox, []
        for item in items:
            match item:
                case Compute():
                    self._request = item
                case Joined():
                    self._cohort = item.members
                case Advanced():
                    self._trainer.advanced(item)
                case Hello():
                    self._post.send(AGGREGATOR, item)
                case _:
                    self._send_audited(item)

    def _send_audited(self, message: Start | Upload | Checkpoint) -> None:
        if isinstance(message, Start):
            job = read_job(message.job, self._roster.founder)
        else:
            assert self._rounds.job
            job = self._rounds.job.public
        size = self._post.courier.send(AGGREGATOR, message)
        self._audit.record(describe(message, job, size, self._cohort))
        self._post.publish()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        return (found := path.stat()).st_ino, found.st_mtime_ns
    except FileNotFoundError:
        return None
