"""Drives a plant's round machine on a real broker."""

import logging
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from numpy.typing import NDArray

from edge_node.federation import folder as files
from edge_node.federation.audit import AuditLog, describe
from edge_node.federation.config import Membership
from protocol.cohorts import Joined, Members
from protocol.identity import MEMBERS_FILE, Identity, Roster, load_party
from protocol.jobs import Job, MemberJob, State, read_job
from protocol.messages import Checkpoint, FromAggregator, Hello, Start, Upload
from protocol.plant_rounds import Advanced, Compute, PlantRounds, Rule
from protocol.post import Post
from protocol.topics import AGGREGATOR

log = logging.getLogger(__name__)

_TICK_S = 0.2


class Learning(Rule, Protocol):
    def update(self, state: State) -> NDArray: ...


class Trainer(Protocol):
    excuse: str
    """Why the last job prepared has nothing to train on here, if so."""

    def prepare(self, job: MemberJob) -> Learning: ...
    def advanced(self, progress: Advanced) -> None: ...


def take_part(membership: Membership, trainer: Trainer) -> None:
    """Follow each new job for ever, under whichever member list is approved at the time."""
    approved = membership.folder / MEMBERS_FILE
    with ThreadPoolExecutor(1) as worker:
        while True:
            stamp = _stamp(approved)
            participant = Participant(membership, *load_party(membership.folder), trainer, worker)
            with participant.post:
                while stamp == _stamp(approved):
                    participant.turn(_TICK_S)


class Participant:
    """Updates are computed by `worker`, so that heartbeats and chunks go on however long one takes."""

    def __init__(
        self, membership: Membership, identity: Identity, roster: Roster, trainer: Trainer, worker: Executor
    ) -> None:
        self._folder, self._founder = membership.folder, roster.founder
        self._trainer, self._worker = trainer, worker
        self._audit = AuditLog(self._folder)
        newest = files.load(self._folder / files.NEWEST_JOB, files.NewestJob)
        self._rounds = PlantRounds(
            identity,
            roster,
            self._prepare,
            min_cohort=membership.min_cohort,
            allow_unencrypted=membership.allow_unencrypted,
            oldest_serial=newest.serial if newest and newest.founder_key == self._founder.signing_key else 0,
            joined=self._audit.joined(),
        )
        self.post = Post.to_aggregator(membership.broker.enrolled(self._folder), roster, identity)
        self._cohort: Members = ()
        self._request: Compute | None = None
        self._running: tuple[Compute, Future[NDArray]] | None = None
        self._job_stamp: tuple[int, int] | None = None
        self._connections = 0

    def turn(self, timeout_s: float) -> None:
        rounds, post = self._rounds, self.post
        post.deliver(self._receive, timeout_s)
        if self._running and self._running[1].done():
            rounds.submit(self._running[0], self._running[1].result(), time.monotonic())
            self._running = None
        if self._connections != post.link.connections:
            self._connections = post.link.connections
            rounds.greet_soon()
        if self._job_stamp != (stamp := _stamp(self._folder / files.OWN_JOB)):
            self._job_stamp = stamp
            if own := files.load(self._folder / files.OWN_JOB, files.OwnJob):
                rounds.found(own.start)
        rounds.tick(time.monotonic(), post.courier.busy)
        self._send()
        if self._request and not self._running:
            future = self._worker.submit(self._learning.update, self._request.state)
            future.add_done_callback(lambda _: post.link.wake())
            self._running, self._request = (self._request, future), None

    def _receive(self, _sender: str, message: FromAggregator, now: float) -> None:
        before = self._rounds.job
        try:
            self._rounds.receive(message, now)
        finally:
            self._send()
        if (job := self._rounds.job) and job is not before:
            newest = files.NewestJob(1, self._founder.signing_key, job.public.serial)
            files.save(self._folder / files.NEWEST_JOB, newest)
            log.info("accepted job %d of %d rounds", job.public.serial, job.public.terms.steps)

    def _prepare(self, job: MemberJob) -> Rule:
        self._learning, self._request = self._trainer.prepare(job), None
        self._rounds.excuse = self._trainer.excuse
        return self._learning

    def _send(self) -> None:
        items, self._rounds.outbox, job = self._rounds.outbox, [], self._rounds.job
        for item in items:
            match item:
                case Compute():
                    self._request = item
                case Joined():
                    self._cohort = item.members
                case Advanced():
                    self._trainer.advanced(item)
                case Hello():
                    self.post.send(AGGREGATOR, item)
                case Start():
                    self._send_audited(item, read_job(item.job, self._founder))
                case Upload() | Checkpoint() if job:
                    self._send_audited(item, job.public)

    def _send_audited(self, message: Start | Upload | Checkpoint, job: Job) -> None:
        size = self.post.courier.send(AGGREGATOR, message)
        self._audit.record(describe(message, job, self.post.courier.outbox[-1][1], size, self._cohort))
        self.post.publish()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        return (found := path.stat()).st_ino, found.st_mtime_ns
    except FileNotFoundError:
        return None
