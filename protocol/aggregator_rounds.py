"""The aggregator's round machine. Messages and the time go in; messages and reports gather in `outbox`."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from protocol import messages as m
from protocol.ciphers import Adder, adder_for
from protocol.cohorts import accepts, plan_cohorts
from protocol.courier import CHUNK_BYTES, Sender
from protocol.errors import ProtocolError
from protocol.history import History, Shelf
from protocol.identity import Party, Roster
from protocol.jobs import job_id, read_job
from protocol.tally import Tally
from protocol.topics import EVERYONE

_MAX_ROUND_JUMP = 1 << 20  # or one hello could use up the round numbers


class Send(NamedTuple):
    recipient: str
    message: m.FromAggregator


class Closed(NamedTuple):
    """How a round went."""

    serial: int
    round: int
    step: int
    """Steps made so far."""
    seconds: float
    summed: list[str]
    voided: list[str]
    missing: list[str]
    """Those of the voided whose upload did not come."""
    upload_bytes: int


@dataclass
class _Member:
    hello: m.Hello
    heard_at: float
    counts: dict[bytes, int] = field(default_factory=dict)
    """The last hello's count under each recent mask key, to tell a replay."""
    in_step: bool = False
    late: bool = False
    cohort: bytes = b""


class AggregatorRounds:
    """Runs the newest job of the roster's founder, with that job's members. It is given no secret."""

    def __init__(self, roster: Roster, shelf: Shelf, now: float) -> None:
        self.outbox: list[Send | Closed] = []
        self._roster, self._founder, self._shelf = roster, roster.founder, shelf
        self._begin(History.resume(shelf, roster.founder), now)

    def _begin(self, history: History | None, now: float) -> None:
        self.history = history
        self._members: dict[str, _Member] = {}
        self._tally: Tally | None = None
        self._round = history.last_round if history else 0
        self._checked_at = self._stepped_at = -math.inf
        self._changed, self._digest = False, b""
        self._asked: tuple[str, int] | None = None
        self._draft: m.Checkpoint | None = None
        self._vouched: m.Checkpoint | None = None
        if history:
            job = history.job
            self._adder: Adder = adder_for(job.terms, len(job.roster.members), job.modulus)
            # Or the first three to start would train without the rest.
            self._gather_until = now + min(job.terms.deadline_s, 30 * job.terms.heartbeat_s)

    def sender(self, name: str) -> Sender | None:
        if name == self._founder.name:
            return Sender(self._founder, m.MAX_MESSAGE_BYTES)
        job = self.history.job if self.history else None
        if (party := (job.roster if job else self._roster).by_name.get(name)) is None:
            return None
        return Sender(party, max(self._adder.upload_bytes, 4 * job.state_size) + 1024 if job else 0)

    def receive(self, name: str, message: m.FromPlant, now: float) -> None:
        history = self.history
        if (sender := self.sender(name)) is None:
            raise ProtocolError("not from a member")
        founder = sender.party == self._founder
        match message:
            case m.Start() if founder:
                self._take_job(message, now)
            case m.Hello() if founder and message.serial > (history.job.serial if history else 0):
                self.outbox.append(Send(name, m.WantJob()))
            case m.Hello():
                if history:
                    self._take_hello(history, sender.party, message, now)
            case m.Upload() if history and message.job == history.id:
                self._take_upload(sender.party, message)
            case m.Checkpoint() if history and message.job == history.id:
                if (name, message.step) == self._asked:
                    self._draft = message
                    self._commit_checkpoint(history)
            case _:
                raise ProtocolError(f"its {type(message).__name__} is not for the running job")

    def tick(self, now: float) -> None:
        """Close and open rounds. Call it after each batch of messages, and at least once a heartbeat."""
        if not (history := self.history):
            return
        terms, tally = history.job.terms, self._tally
        beat = now - self._checked_at >= terms.heartbeat_s
        if beat:
            self._checked_at = now
        if not tally:
            if self._changed or beat:
                self._open(history, None, now)
            return
        for name in filter(tally.awaits, tally.seats if beat else ()):
            if now - self._members[name].heard_at > terms.silence_s:
                tally.give_up_on(name)
        if not tally.open or now - tally.opened_at >= terms.deadline_s:
            self._open(history, self._close(history, tally, now), now)

    def status(self, now: float) -> m.Status:
        if not (history := self.history):
            return m.Status(0, 0, 0, 0, f"a job from the founder, {self._founder.name}", {})
        terms = history.job.terms
        names = history.job.roster.by_name
        room = (CHUNK_BYTES - 1000) // len(names) - max(map(len, names)) - 5  # so that it fits one payload
        members = {name: self._hindrance(history, name, now)[:room] or "ready" for name in names}
        ready = sum(doing == "ready" for doing in members.values())
        if history.step >= terms.steps:
            waiting = "the next job: this one is " + ("finished" if terms.steps else "a stop")
        elif self._tally:
            late = list(filter(self._tally.awaits, self._tally.seats))
            waiting = f"{len(late)} uploads, from {', '.join(late[:8])}"
        elif terms.fixed_cohorts is not None:
            waiting = f"every plant of the job's fixed cohorts; {ready} ready"
        elif now < self._gather_until:
            waiting = f"all members, for {self._gather_until - now:.0f} s more; {ready} ready"
        else:
            hellos = [member.hello for name, member in self._members.items() if members[name] == "ready"]
            waiting = f"a cohort of at least {max([terms.min_cohort, *(h.min_cohort for h in hellos)])}"
            if any(hello.only for hello in hellos):
                waiting += " that has been tried before, or for an hour to pass"
            waiting += f"; {ready} ready"
        return m.Status(history.job.serial, self._round, history.step, terms.steps, waiting, members)

    def _take_job(self, start: m.Start, now: float) -> None:
        if self.history and job_id(start.job) == self.history.id:
            return
        job = read_job(start.job, self._founder)
        if job.roster.federation != self._roster.federation:
            raise ProtocolError(f"the job is for federation {job.roster.federation}")
        if self.history and job.serial <= self.history.job.serial:
            raise ProtocolError(f"job {job.serial} is not newer than job {self.history.job.serial}")
        self._begin(History.begin(self._shelf, start, job), now)
        self.outbox.append(Send(EVERYONE, m.Invitation(start.job)))

    def _take_hello(self, history: History, party: Party, hello: m.Hello, now: float) -> None:
        name, key = party.name, hello.mask_key.body
        member = self._members.get(name) or _Member(hello, now)
        if key not in member.counts:
            party.read(hello.mask_key, m.MaskKey)
        elif hello.count <= member.counts[key]:
            raise ProtocolError("a hello that was seen before")
        member.counts = dict([*member.counts.items()][-7:]) | {key: hello.count}
        member.hello, member.heard_at, member.late, member.in_step = hello, now, False, False
        self._members[name], self._changed = member, True
        if hello.job == history.id:
            self._round = min(max(self._round, hello.round), self._round + _MAX_ROUND_JUMP)
            if not self._catch_up(history, name, member, now):
                self._begin(History.resume(self._shelf, self._founder), now)
                return
        elif hello.refused != history.id and hello.serial <= history.job.serial and not hello.busy:
            self.outbox.append(Send(name, m.Invitation(history.signed)))
        if (tally := self._tally) and tally.awaits(name):
            cohort = tally.cohorts[tally.seats[name]]
            same_process = hello.mask_key in cohort.mask_keys
            if not (same_process and accepts(hello, cohort.members)) or self._round > tally.opening.number:
                tally.give_up_on(name)
            elif now - tally.opened_at >= history.job.terms.heartbeat_s:
                self.outbox += [Send(name, cohort), Send(name, tally.opening)]

    def _catch_up(self, history: History, name: str, member: _Member, now: float) -> bool:
        """False if part of the history has turned out to be of no use, so that the job must go back."""
        hello, answers = member.hello, list[m.FromAggregator | None]()
        step = -1 if hello.step is None else hello.step
        known = self._digest if step == history.step else history.digests.get(step, b"")
        if hello.step is not None and (step > history.step or known not in (b"", hello.digest)):
            answers += [m.Forget(hello.digest)] if len(hello.digest) == 32 else []
        elif step == history.step:
            member.in_step = True
        elif not known:
            usable = [
                at for at, digest in history.checkpoints.items() if digest != hello.refused and at > step
            ]
            answers += [] if hello.busy else [history.checkpoint(max(usable or history.checkpoints))]
        elif self._last_sum_is_refused(history, hello):
            history.drop_last_sum()
            return False
        else:
            member.in_step = step == history.step - 1
            on_its_way = member.in_step and now - self._stepped_at < history.job.terms.heartbeat_s
            if not (hello.busy or on_its_way):
                count = m.SUMS_AT_ONCE if self._adder.upload_bytes < CHUNK_BYTES // 2 else 1
                answers += map(history.sum, range(step, min(history.step, step + count)))
        self.outbox += [Send(name, answer) for answer in answers if answer]
        return all(answers)

    def _last_sum_is_refused(self, history: History, hello: m.Hello) -> bool:
        """One member's bad upload spoils a sum, which the aggregator cannot see and the plants can."""
        total = history.sum(hello.step) if hello.refused and hello.step == history.step - 1 else None
        if total is None or total.id != hello.refused:
            return False
        refusers = sum(member.hello.refused == hello.refused for member in self._members.values())
        return 2 * refusers > sum(size for _, size in total.cohorts)

    def _take_upload(self, party: Party, upload: m.Upload) -> None:
        if not self._tally or upload.round != (opening := self._tally.opening).number:
            raise ProtocolError(f"its upload is for round {upload.round}, which is not open")
        if opening.checkpoint_from:
            position = party.read(upload.position, m.Position)
            if position != m.Position(upload.job, opening.step, upload.digest):
                raise ProtocolError("its upload vouches for another model state")
        self._tally.add(party.name, upload)

    def _close(self, history: History, tally: Tally, now: float) -> m.Sum | None:
        self._tally, self._digest = None, tally.agreed_digest()
        late = list(filter(tally.awaits, tally.seats))
        for name in late:
            self._members[name].late = True
        for name, digest in tally.digests.items():
            self._members[name].heard_at = max(self._members[name].heard_at, tally.opened_at)
            if digest != self._digest and len(set(tally.digests.values())) > 1:
                self._members[name].in_step = False
                self.outbox.append(Send(name, m.Forget(digest)))
        summed = set()
        if total := tally.sum(need_all=history.job.terms.fixed_cohorts is not None):
            summed = {name for key, _ in total.cohorts for name in tally.cohorts[key].members}
            history.add_sum(total)
            self._digest, self._stepped_at = b"", now
            if tally.opening.checkpoint_from:
                witnesses = tally.witnesses(total.cohorts[0][0])
                self._vouched = m.Checkpoint(history.id, total.step, total.digest, b"", witnesses)
                self._commit_checkpoint(history)
        facts = history.job.serial, tally.opening.number, history.step, now - tally.opened_at
        voided = sorted(tally.seats.keys() - summed)
        self.outbox.append(
            Closed(*facts, sorted(summed), voided, tally.gone + late, self._adder.upload_bytes)
        )
        return total

    def _commit_checkpoint(self, history: History) -> None:
        """A checkpoint counts once it has come, and a whole cohort has uploaded from that very state."""
        draft, vouched = self._draft, self._vouched
        if draft and vouched and (draft.step, draft.digest) == (vouched.step, vouched.digest):
            history.add_checkpoint(msgspec.structs.replace(vouched, state=draft.state))
            self._draft = self._vouched = None

    def _hindrance(self, history: History, name: str, now: float) -> str:
        """Why a member cannot be in the next round, if it cannot."""
        terms, member = history.job.terms, self._members.get(name)
        if member is None:
            return "not heard from"
        if now - member.heard_at > terms.silence_s:
            return f"silent for {now - member.heard_at:.0f} s"
        if member.late:
            return "missed the deadline"
        if not member.hello.willing:
            return member.hello.note or "unwilling"
        return "" if member.in_step else "catching up"

    def _gathered(self, history: History) -> bool:
        return len(self._members) == len(history.job.roster.members) and all(
            member.in_step or member.hello.refused == history.id for member in self._members.values()
        )

    def _open(self, history: History, total: m.Sum | None, now: float) -> None:
        self._changed = False
        cohorts, every, author = self._plan(history, now), history.job.terms.checkpoint_every, None
        self._round += bool(cohorts)
        if cohorts and history.step % every == 0 and history.step not in history.checkpoints:
            seated = [name for cohort in cohorts for name in cohort.members]
            author = seated[history.step // every % len(seated)]
            self._asked = author, history.step
        opening = m.Round(history.id, self._round, history.step, [cohort.id for cohort in cohorts], author)
        for key, cohort in zip(opening.cohorts, cohorts, strict=True):
            self.outbox += [
                Send(name, cohort) for name in cohort.members if self._members[name].cohort != key
            ]
            for name in cohort.members:
                self._members[name].cohort = key
        if cohorts:
            self._tally = Tally(opening, cohorts, self._adder, now)
        if total or cohorts:
            self.outbox.append(Send(EVERYONE, msgspec.structs.replace(opening, sum=total)))

    def _plan(self, history: History, now: float) -> list[m.Cohort]:
        terms, names = history.job.terms, list(history.job.roster.by_name)
        if history.step >= terms.steps or (now < self._gather_until and not self._gathered(history)):
            return []
        self._gather_until = -math.inf
        ready = {name: self._members[name].hello for name in names if not self._hindrance(history, name, now)}
        return [
            m.Cohort(members, [ready[name].mask_key for name in members])
            for members in plan_cohorts(terms, names, ready)
        ]
