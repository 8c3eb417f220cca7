"""One case a machine, from the first lasting finding until someone says what was found."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from edge_node.signal.line import Line
from edge_node.store.database import Database
from edge_node.store.labels import Labels, check_note
from edge_node.store.outbox import CHANGES, Outbox
from protocol.errors import InputError

CaseStatus = Literal["open", "acknowledged", "shelved", "closed"]
_MOST_EPISODES = 50  # of a finding; older ones are not labelled


class Finding(msgspec.Struct, frozen=True):
    """Its waveform is `store.waveforms.evidence(point, since_ns, last_ns)`."""

    point: str
    check: Literal["model", "iso_zone", "baseline", "sensor"]
    name: str
    """The class, the zone, the indicator, or the sensor's state."""
    text: str
    value: float
    limit: float
    since_ns: int = 0
    last_ns: int = 0
    lines: tuple[Line, ...] = ()
    episodes: tuple[tuple[int, int], ...] = ()
    """In a case: the start and end of each time that it lasted. It had cleared between them."""

    @property
    def key(self) -> str:
        return f"{self.point}/{self.check}/{self.name}"


class Event(msgspec.Struct, frozen=True):
    time_ns: int
    change: Literal["opened", "finding", "acknowledged", "shelved", "unshelved", "closed"]
    note: str = ""


class Case(msgspec.Struct, frozen=True):
    id: int
    machine: str
    status: CaseStatus = "open"
    findings: tuple[Finding, ...] = ()
    events: tuple[Event, ...] = ()
    shelved_until_ns: int | None = None
    found: str | None = None

    @property
    def summary(self) -> str:
        return "; ".join(f"{finding.point}: {finding.text}" for finding in self.findings[:3])


class Cases:
    def __init__(self, database: Database, labels: Labels, outbox: Outbox) -> None:
        self._db, self._labels, self._outbox = database, labels, outbox

    def _where(self, condition: str, *values: Any) -> list[Case]:
        rows = self._db.run(f"SELECT body FROM cases WHERE {condition}", *values)
        return [msgspec.json.decode(row[0], type=Case) for row in rows]

    def all(self) -> list[Case]:
        return self._where("1 ORDER BY id")

    def unclosed(self) -> list[Case]:
        return self._where("status IN ('open', 'acknowledged', 'shelved') ORDER BY id")

    def closed(self, most: int) -> list[Case]:
        """The newest first."""
        return self._where("status = 'closed' ORDER BY id DESC LIMIT ?", most)

    def count(self, status: CaseStatus) -> int:
        return self._db.value("SELECT count() FROM cases WHERE status = ?", status)

    def unclosed_of(self, machine: str) -> Case | None:
        return next(iter(self._where("machine = ? AND status != 'closed'", machine)), None)

    def get(self, case_id: int) -> Case:
        for case in self._where("id = ?", str(case_id)):
            return case
        raise InputError(f"there is no case {case_id}")

    def follow_renames(self, machine_of_point: Mapping[str, str]) -> None:
        """A case whose machine has left the config goes to the machine that now has its points."""
        with self._db.transaction():
            named = {row[0] for row in self._db.run("SELECT DISTINCT machine FROM cases")}
            for gone in sorted(named - {*machine_of_point.values()}):
                for case in self._where("machine = ?", gone):
                    heirs = (machine_of_point.get(finding.point) for finding in case.findings)
                    heir = next(filter(None, heirs), None)
                    if heir and (case.status == "closed" or not self.unclosed_of(heir)):
                        self._save(replace(case, machine=heir), None)

    def report(self, machine: str, findings: Sequence[Finding], now_ns: int) -> None:
        """Take findings that have lasted: open the machine's case, or bring its evidence up to date."""
        findings = [replace(each, episodes=((each.since_ns, each.last_ns),)) for each in findings]
        with self._db.transaction():
            if case := self.unclosed_of(machine):
                known = {finding.key: finding for finding in case.findings}
                new = [finding for finding in findings if finding.key not in known]
                for finding in findings:
                    first = known.get(finding.key, finding)
                    episodes = tuple(dict(first.episodes + finding.episodes).items())[-_MOST_EPISODES:]
                    since_ns = min(first.since_ns, finding.since_ns)
                    known[finding.key] = replace(finding, since_ns=since_ns, episodes=episodes)
                case = replace(case, findings=tuple(known.values()))
                # What was acknowledged was less than this, so it asks for attention again.
                status = "open" if new and case.status == "acknowledged" else case.status
                self._save(
                    replace(case, status=status), Event(now_ns, "finding", new[0].text) if new else None
                )
            elif not self._answered(machine, findings):
                case_id = 1 + (self._db.value("SELECT max(id) FROM cases") or 0)
                self._save(Case(case_id, machine, findings=tuple(findings)), Event(now_ns, "opened"))

    def _answered(self, machine: str, findings: Sequence[Finding]) -> bool:
        """Each was in a closed case, and has since neither cleared nor doubled."""
        closed = [old for case in self._where("machine = ?", machine) for old in case.findings]
        return all(
            any(
                new.since_ns <= old.last_ns and new.key == old.key and new.value < 2 * old.value
                for old in closed
            )
            for new in findings
        )

    def acknowledge(self, case_id: int, now_ns: int, note: str = "") -> Case:
        event = Event(now_ns, "acknowledged", note)
        return self._change(case_id, event, status="acknowledged", shelved_until_ns=None)

    def shelve(self, case_id: int, until_ns: int, now_ns: int, note: str = "") -> Case:
        if not now_ns < until_ns < 2**63:
            raise InputError("a case is shelved until a time in the future")
        event = Event(now_ns, "shelved", note)
        return self._change(case_id, event, status="shelved", shelved_until_ns=until_ns)

    def unshelve_due(self, now_ns: int) -> None:
        with self._db.transaction():
            for case in self._where("status = 'shelved'"):
                if (case.shelved_until_ns or 0) <= now_ns:
                    self._change(case.id, Event(now_ns, "unshelved"), status="open", shelved_until_ns=None)

    def close(
        self, case_id: int, found: str | None, now_ns: int, note: str = "", points: Sequence[str] = ()
    ) -> tuple[Case, int]:
        """Close with what was found, if that is known. Also returns how many waveforms took it as a label.

        The label goes to the points that had a finding, or to those of them in `points`, for as long as one
        lasted. The time between episodes is left alone, as is that after: the repair may be weeks old.
        """
        found, labelled = None if found is None else self._labels.spelling(found), 0
        with self._db.transaction():
            event = Event(now_ns, "closed", note)
            case = self._change(case_id, event, status="closed", found=found, shelved_until_ns=None)
            involved = dict.fromkeys(finding.point for finding in case.findings)
            if strangers := [point for point in points if point not in involved]:
                raise InputError(f"case {case_id} has findings at {', '.join(involved)}, not {strangers[0]}")
            for point in (points or involved) if found else ():
                seen = [each for each in case.findings if each.point == point and each.check != "sensor"]
                for start_ns, end_ns in _joined([span for each in seen for span in each.episodes]):
                    labelled += self._labels.mark([point], start_ns, end_ns, found, note, case_id)
        return case, labelled

    def _change(self, case_id: int, event: Event, **fields: Any) -> Case:
        check_note(event.note)
        with self._db.transaction():
            case = self.get(case_id)
            if case.status == "closed":
                raise InputError(f"case {case_id} is closed; `fedvib label` corrects what was found")
            return self._save(replace(case, **fields), event)

    def _save(self, case: Case, event: Event | None) -> Case:
        if event:
            case = replace(case, events=(*case.events, event))
        body = msgspec.json.encode(case)
        self._db.run("REPLACE INTO cases VALUES (?, ?, ?, ?)", case.id, case.machine, case.status, body)
        if event:
            self._outbox.put(CHANGES, body)
        return case


def _joined(spans: list[tuple[int, int]]) -> list[list[int]]:
    """Those that overlap become one. A clock that went back may have put an end before its start."""
    joined: list[list[int]] = []
    for start, end in sorted((min(span), span[1]) for span in spans):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined
