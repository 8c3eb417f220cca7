"""A plant's round machine. Messages and the time go in; messages and requests gather in `outbox`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from msgspec.structs import replace
from numpy.typing import NDArray

from protocol import messages as m
from protocol.cohorts import CohortLimit, Joined, Members
from protocol.errors import InputError, ProtocolError
from protocol.identity import Identity, Roster, Signed
from protocol.jobs import Job, MemberJob, State, job_id, open_job, read_job
from protocol.quantise import Scale
from protocol.secure_sum import PlainSum, Seat, SecureSum

NOT_FINITE = "its last update was not finite"
CANNOT_TRAIN = "it cannot train this job, perhaps for being of another release; its log says why"
"""All that the aggregator is told, since the cause may name a class, a model or a recording."""


class Rule(Protocol):
    """How a job's model moves. Each plant's `step` must give the same bits."""

    @property
    def weight(self) -> int: ...
    def scale(self, state: State) -> Scale: ...
    def step(self, state: State, mean: NDArray[np.float64], step: int) -> State: ...


class Compute(NamedTuple):
    """A request for a fresh update from this state, to be handed to `submit`."""

    job: bytes
    round: int
    state: State


class Advanced(NamedTuple):
    job: MemberJob
    step: int
    state: State
    clipped_share: float = 0.0


class PlantRounds:
    """`prepare` makes a job's rule, or raises InputError to say why this plant cannot follow the job."""

    def __init__(
        self,
        identity: Identity,
        roster: Roster,
        prepare: Callable[[MemberJob], Rule],
        *,
        min_cohort: int = 3,
        allow_unencrypted: bool = False,
        oldest_serial: int = 0,
        joined: Iterable[Joined] = (),
    ) -> None:
        self.outbox: list[m.FromPlant | Compute | Joined | Advanced] = []
        self.job: MemberJob | None = None
        self.state: State | None = None
        self.step, self.digest = 0, b""
        self._identity, self._roster, self._prepare = identity, roster, prepare
        self._min_cohort, self._allow_unencrypted, self._serial = min_cohort, allow_unencrypted, oldest_serial
        self._limit = CohortLimit(joined)
        self._mask_key = X25519PrivateKey.generate()
        self._signed_key = identity.state(m.MaskKey(self._mask_key.public_key().public_bytes_raw()))
        self._start: m.Start | None = None
        self._start_serial = self._start_sent_after = self._hellos = 0
        self._hello_at = self._rest_until = self._uploaded_at = -np.inf
        self._refused, self._note = b"", ""
        self.excuse = "it follows the model, with nothing to train on"
        """What the others are told while the rule's weight is 0."""
        self._members: Members = ()
        self._seat: Seat | None = None
        self._begin(None)

    def _begin(self, job: MemberJob | None) -> None:
        self.job, self.state, self.step, self.digest, self._round = job, None, 0, b"", 0
        self._sums: dict[int, m.Sum] = {}
        self._opening: m.Round | None = None
        self._request: Compute | None = None
        self._upload: m.Upload | None = None

    def found(self, start: m.Start) -> None:
        """As the founder: hand this job to the aggregator whenever it lacks it."""
        self._start, self._start_serial = start, read_job(start.job, self._roster.founder).serial
        self.greet_soon()

    def greet_soon(self) -> None:
        """Say hello at the next tick."""
        self._hello_at = -np.inf

    def receive(self, message: m.FromAggregator, now: float) -> None:
        match message:
            case m.WantJob() if self._start and self._start_sent_after < self._hellos:
                # Once a hello, or a broker that repeats the request could fill the audit log's disk.
                self._start_sent_after = self._hellos
                self.outbox.append(self._start)
            case m.Invitation():
                self._take_job(message.job)
            case m.Cohort():
                self._take_cohort(message)
            case m.Forget() if message.digest == self.digest:
                self.state, self.step, self.digest, self._opening = None, 0, b"", None
                self._sums.clear()
                self.greet_soon()
            case m.Round() | m.Sum() | m.Checkpoint() if self.job:
                if message.job != self.job.id:
                    raise ProtocolError("it belongs to another job")
                self._follow(self.job, message, now)
        self._contribute(now)

    def tick(self, now: float, busy: bool = False) -> None:
        if now - self._hello_at < (self.job.public.terms.heartbeat_s if self.job else 1.0):
            return
        self._hello_at, self._hellos = now, self._hellos + 1
        self._limit.expire(self.digest, now)
        note = self._reluctance(now)
        hello = m.Hello(
            self._signed_key,
            self._hellos,
            max(self._serial, self._start_serial),
            job=self.job.id if self.job else b"",
            step=None if self.state is None else self.step,
            digest=self.digest,
            round=self._round,
            willing=not note,
            min_cohort=self._min_cohort,
            only=self._limit.only(self.digest),
            refused=self._refused,
            busy=busy,
            note=note,
        )
        self.outbox.append(hello)

    def submit(self, request: Compute, values: NDArray, now: float) -> None:
        """Upload the update, unless its round has passed: then it is dropped, and never sent."""
        job, seat = self.job, self._seat
        if request is not self._request:
            return
        self._request = None
        if not (
            job and seat and request.state is self.state and request.round == self._round and self._invited()
        ):
            return
        terms = job.public.terms
        if values.shape != (terms.size,):
            raise ValueError(f"an update of shape {values.shape} in a job of {terms.size} values")
        if not np.isfinite(values).all():
            self._rest_until = now + terms.deadline_s
            self.greet_soon()
            return
        weight, scale = min(self._rule.weight, terms.max_weight), self._rule.scale(request.state)
        data = self._sum.seal(values, weight, scale, request.round, self.digest, seat)
        position = self._identity.state(m.Position(job.id, self.step, self.digest))
        self._upload = m.Upload(job.id, request.round, seat.cohort, self.digest, position, data)
        self._uploaded_at = now
        self._limit.add(joined := Joined(now, self.digest, self._members))
        self.outbox += [joined, self._upload]

    def _take_job(self, signed: Signed) -> None:
        if self.job and job_id(signed) == self.job.id:
            return
        public = read_job(signed, self._roster.founder)
        if public.serial < self._serial + bool(self.job):
            raise ProtocolError(f"job {public.serial} is not newer than job {self._serial}")
        self.greet_soon()
        objection = self._objection(public)
        try:
            if objection:
                raise InputError(objection)
            job = open_job(signed, public, self._identity)
            if public.terms.steps:
                self._rule = self._prepare(job)
        except InputError as error:
            self._refused, self._note = job_id(signed), objection or CANNOT_TRAIN
            raise ProtocolError(f"this plant refuses job {public.serial}: {error}") from error
        self._sum = PlainSum(job) if public.terms.cipher == "none" else SecureSum(job)
        self._serial, self._note = public.serial, "" if public.terms.steps else "stopped"
        self._begin(job)

    def _objection(self, job: Job) -> str:
        if job.roster != self._roster:
            return f"its operator has not approved member list {job.roster.fingerprint}"
        if job.terms.cipher == "none" and not self._allow_unencrypted:
            return "it does not take part in unencrypted jobs"
        return ""

    def _take_cohort(self, cohort: m.Cohort) -> None:
        if self._seat and self._seat.cohort == cohort.id:
            return
        names, known = cohort.members, self._roster.by_name
        if not len(names) == len(known.keys() & names) == len(cohort.mask_keys):
            raise ProtocolError("the cohort repeats a plant, or has one that is no member")
        if len(names) < self._min_cohort:
            raise ProtocolError(f"a cohort of {len(names)} is below this plant's minimum, {self._min_cohort}")
        keys = dict(zip(names, cohort.mask_keys, strict=True))
        if keys.pop(self._identity.name, None) != self._signed_key:
            return  # meant for an earlier process
        public = [known[name].read(signed, m.MaskKey).key for name, signed in keys.items()]
        try:
            shared = [self._mask_key.exchange(X25519PublicKey.from_public_bytes(key)) for key in public]
        except ValueError:
            raise ProtocolError("a member's mask key is weak") from None
        self._members, self._seat = names, Seat(cohort.id, names.index(self._identity.name), shared)

    def _follow(self, job: MemberJob, message: m.Round | m.Sum | m.Checkpoint, now: float) -> None:
        total = message.sum if isinstance(message, m.Round) else message
        if isinstance(message, m.Round):
            self._take_opening(job, message, now)
        step = self.step
        if isinstance(total, m.Checkpoint):
            self._take_checkpoint(job, total)
        elif total and self.state is not None and 0 <= total.step - self.step < self._room(total):
            self._sums[total.step] = total
        while self.state is not None and self.step < job.public.terms.steps and self.step in self._sums:
            self._apply(job, self.state, self._sums.pop(self.step))
        # Catching up goes as fast as the answers come, not at the heartbeat's pace.
        if self.step != step and not (isinstance(message, m.Round) and self.step == step + 1):
            self.greet_soon()

    @staticmethod
    def _room(total: m.Sum) -> int:
        """How many steps ahead a sum may be and still be kept."""
        return 2 * m.SUMS_AT_ONCE if len(total.data) < 1 << 22 else 2

    def _take_opening(self, job: MemberJob, opening: m.Round, now: float) -> None:
        if opening.number < self._round:
            raise ProtocolError(f"round {opening.number} is past")
        if opening.cohorts:
            self._round = opening.number
            self._opening = replace(opening, sum=None)
        upload, due = self._upload, now - self._uploaded_at >= job.public.terms.heartbeat_s
        if upload and due and upload.round == opening.number and upload.cohort in opening.cohorts:
            self._uploaded_at = now
            self.outbox.append(upload)

    def _take_checkpoint(self, job: MemberJob, checkpoint: m.Checkpoint) -> None:
        if self.state is not None and checkpoint.step <= self.step:
            return
        try:
            position, known = m.Position(job.id, checkpoint.step, checkpoint.digest), self._roster.by_name
            witnesses = sum(
                name in known and known[name].read(signed, m.Position) == position
                for name, signed in checkpoint.witnesses.items()
            )
            if checkpoint.digest != job.public.start_digest and witnesses < job.public.terms.min_cohort:
                raise ProtocolError("no whole cohort vouches for the checkpoint")
            state = job.unlock(checkpoint.state)
            if job.digest(checkpoint.step, state) != checkpoint.digest:
                raise ProtocolError("the checkpoint is not the state that it claims to be")
        except ProtocolError:
            self._refuse(checkpoint.digest)
            raise
        self.state, self.step, self.digest, self._refused = state, checkpoint.step, checkpoint.digest, b""
        self._sums.clear()
        self.greet_soon()
        self.outbox.append(Advanced(job, self.step, state))

    def _refuse(self, what: bytes) -> None:
        if what != self._refused:
            self._refused = what
            self.greet_soon()

    def _apply(self, job: MemberJob, state: State, total: m.Sum) -> None:
        if total.digest != self.digest:
            raise ProtocolError("the sum is for another model state")
        try:
            if len(total.cohorts) < len(job.public.terms.fixed_cohorts or ()):
                raise ProtocolError("the sum lacks one of the job's fixed cohorts")
            mean = self._sum.open(
                total.data, self._rule.scale(state), total.round, self.digest, total.cohorts
            )
        except ProtocolError:
            self._refuse(total.id)
            raise
        self.state = self._rule.step(state, mean.values, self.step)
        self.step, self._refused = self.step + 1, b""
        self.digest = job.digest(self.step, self.state)
        self.outbox.append(Advanced(job, self.step, self.state, mean.clipped_share))

    def _reluctance(self, now: float) -> str:
        if self._note or not self.job:
            return self._note or "it has no job yet"
        if not self._rule.weight:
            return self.excuse
        return NOT_FINITE if now < self._rest_until else ""

    def _invited(self) -> bool:
        """The open round is for our state and cohort, and we may join that cohort."""
        opening, seat = self._opening, self._seat
        if not (
            self.job and opening and seat and opening.step == self.step and seat.cohort in opening.cohorts
        ):
            return False
        terms, only = self.job.public.terms, self._limit.only(self.digest)
        if only and self._members not in only:
            self.greet_soon()
            return False
        allowed = terms.fixed_cohorts is None or self._members in terms.fixed_cohorts
        return allowed and self.step < terms.steps and len(self._members) >= terms.min_cohort

    def _contribute(self, now: float) -> None:
        job, opening, state = self.job, self._opening, self.state
        if not (job and opening and state is not None):
            return
        fresh = all(last is None or last.round < opening.number for last in (self._request, self._upload))
        if fresh and self._invited() and not self._reluctance(now):
            if opening.checkpoint_from == self._identity.name:
                self.outbox.append(m.Checkpoint(job.id, self.step, self.digest, job.lock(state)))
            self._request = Compute(job.id, opening.number, state)
            self.outbox.append(self._request)
