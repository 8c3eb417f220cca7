"""What people found, as stretches of time. Nothing else ever gives a captured waveform a label."""

from collections.abc import Sequence

import msgspec

from edge_node.machinery import STANDARD_CLASSES, plain_label, standard_label
from edge_node.store.database import Database
from edge_node.store.times import parse_time
from edge_node.store.waveforms import RUNNING, Waveforms
from protocol.errors import InputError

MAX_NOTE = 2000


class Label(msgspec.Struct, frozen=True):
    id: int
    point: str
    start_ns: int
    end_ns: int
    label: str | None
    """None takes earlier labels off the stretch."""
    note: str
    case_id: int | None


def check_label(label: str | None, classes: Sequence[str] = ()) -> str:
    """The one of `classes` that it means, so that `Outer race` is no class beside `outer_race`."""
    if label is None or not 0 < len(label.strip()) <= 64 or not label.isprintable():
        raise InputError(f"a label is 1 to 64 printable characters, such as outer_race, and not {label!r}")
    label = standard_label(label)
    alike = [known for known in classes if plain_label(known) == plain_label(label)]
    return label if label in alike or not alike else alike[0]


def check_note(note: str) -> str:
    if len(note) > MAX_NOTE:
        raise InputError(f"a note is at most {MAX_NOTE} characters")
    return note


class Labels:
    def __init__(self, database: Database, waveforms: Waveforms) -> None:
        self._db, self._waveforms = database, waveforms

    def classes(self) -> list[str]:
        """Those that waveforms have, then the standard ones."""
        return [*self._waveforms.labels(), *STANDARD_CLASSES]

    def spelling(self, label: str) -> str:
        return check_label(label, self.classes())

    def mark(
        self,
        points: Sequence[str],
        start_ns: int,
        end_ns: int,
        label: str | None,
        note: str = "",
        case_id: int | None = None,
    ) -> int:
        """Label a stretch, over whatever it had before. Returns how many stored waveforms that touched."""
        if not 0 <= start_ns <= end_ns < 2**63:
            raise InputError("the stretch must start before it ends, between 1970 and 2262")
        label, note, touched = None if label is None else self.spelling(label), check_note(note), 0
        update = f"UPDATE waveforms SET label = ? WHERE point = ? AND start_ns BETWEEN ? AND ? AND {RUNNING}"
        with self._db.transaction():
            for point in points:
                row = (point, start_ns, end_ns, label, note, case_id)
                self._db.run("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)
                touched += len(self._db.run(f"{update} RETURNING id", label, point, start_ns, end_ns))
        return touched

    def mark_past(
        self, points: Sequence[str], start: str, end: str, label: str | None, note: str, now_ns: int
    ) -> tuple[int, int, int]:
        """`mark`, with times as a person typed them. Returns both times, and the count of waveforms."""
        start_ns, end_ns = parse_time(start, now_ns), parse_time(end, now_ns)
        if end_ns > now_ns:
            raise InputError(f"the end, {end}, is in the future, and only the past can be labelled")
        return start_ns, end_ns, self.mark(points, start_ns, end_ns, label, note)

    def all(self, point: str | None = None, case_id: int | None = None, most: int = -1) -> list[Label]:
        """The latest `most`, in the order given: where two overlap, the later one holds."""
        condition = "point = ?1" if point else "case_id = ?1" if case_id else "1"
        query = f"SELECT * FROM labels WHERE {condition} ORDER BY id DESC LIMIT ?2"
        return [Label(*row) for row in reversed(self._db.run(query, point or case_id, most))]
