"""Waveforms as files, each with a row. Those captured from sensors are thinned to stay under a cap."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge_node.machinery import HEALTHY, Bearing, Recording, plain_label
from edge_node.store.database import Database
from protocol.errors import InputError
from protocol.files import replace_file

RUNNING = "state IN ('ok', 'fault', 'unknown')"
"""Only a waveform of a running machine from a working sensor can take a label."""
HOLD_BACK_EVERY = 5
_LAST = 2**63 - 1
_BYTES = "((4 * count + 128) / 4096 + 1) * 4096"
_PRECIOUS = "(label IS NOT NULL OR evidence)"


class Waveform(msgspec.Struct, frozen=True, kw_only=True):
    """A waveform's row. An imported one has no machine, point, times or state."""

    id: int = 0
    machine: str | None = None
    point: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    state: str | None = None
    rate_hz: float
    shaft_hz: float | None = None
    bearing: str | None = None
    gear_teeth: int | None = None
    count: int
    label: str | None = None
    held_back: bool = False
    evidence: bool = False
    """Taken while a lasting finding was present."""
    reference: bool = False
    """Taken, with no finding, as the point's baseline was learnt."""
    serial: int | None = None
    """Counts a point's captures."""


class Waveforms:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.folder = database.folder / "waveforms"
        self.folder.mkdir(exist_ok=True)

    def path(self, waveform_id: int) -> Path:
        return self.folder / f"{waveform_id}.npy"

    def insert(self, waveform: Waveform, **more: Any) -> int:
        columns = msgspec.structs.asdict(waveform) | {"id": None} | more
        query = f"INSERT INTO waveforms ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self._db.value(f"{query} RETURNING id", *columns.values())

    def capture(self, waveform: Waveform, samples: np.ndarray) -> int:
        """Keep a sensor's waveform. One that comes late takes the label already given to its time."""
        content = io.BytesIO()
        np.save(content, samples.astype("<f4", copy=False))
        point = waveform.point
        with self._db.transaction():
            serial = 1 + (self._db.value("SELECT max(serial) FROM waveforms WHERE point = ?", point) or 0)
            if waveform.reference:
                self._db.run("UPDATE waveforms SET reference = 0 WHERE point = ? AND reference", point)
            new = self.insert(waveform, serial=serial, held_back=serial % HOLD_BACK_EVERY == 0)
            self._db.run(
                f"""UPDATE waveforms SET label = (SELECT label FROM labels WHERE point = waveforms.point AND
                waveforms.start_ns BETWEEN start_ns AND end_ns ORDER BY id DESC)
                WHERE id = ? AND {RUNNING}""",
                new,
            )
            replace_file(self.path(new), content.getvalue(), durable=False)
        return new

    def where(self, condition: str, *values: Any) -> list[Waveform]:
        rows = self._db.run(f"SELECT * FROM waveforms WHERE {condition}", *values)
        return msgspec.convert([dict(row) for row in rows], list[Waveform], strict=False)

    def _first(self, condition: str, *values: Any) -> Waveform | None:
        return next(iter(self.where(f"{condition} LIMIT 1", *values)), None)

    def get(self, waveform_id: int) -> Waveform | None:
        return self._first("id = ?", min(max(waveform_id, 0), _LAST))

    def latest(self, point: str) -> Waveform | None:
        return self._first("point = ? ORDER BY serial DESC", point)

    def nearest(self, point: str, time_ns: int) -> Waveform | None:
        time_ns = min(max(time_ns, 0), _LAST)
        sides = "start_ns <= ? ORDER BY start_ns DESC", "start_ns > ? ORDER BY start_ns"
        found = filter(None, (self._first(f"point = ? AND {side}", point, time_ns) for side in sides))
        return min(found, key=lambda each: abs((each.start_ns or 0) - time_ns), default=None)

    def neighbours(self, waveform: Waveform) -> list[Waveform | None]:
        """The one captured before it at its point, and the one after."""
        sides = "serial < ? ORDER BY serial DESC", "serial > ? ORDER BY serial"
        return [self._first(f"point = ? AND {side}", waveform.point, waveform.serial) for side in sides]

    def labels(self) -> list[str]:
        """Each label that some waveform has."""
        query, labels = "SELECT min(label) FROM waveforms WHERE label > ?", [""]
        while label := self._db.value(query, labels[-1]):  # DISTINCT would read every row
            labels.append(label)
        return labels[1:]

    def healthy(self, point: str) -> Waveform | None:
        """To compare with: the point's reference, or else the last that was labelled healthy, in any word."""
        words = (label for label in self.labels() if plain_label(label) == HEALTHY)
        found = (self._first("label = ? AND point = ? ORDER BY serial DESC", word, point) for word in words)
        return self._first("point = ? AND reference", point) or max(
            filter(None, found), key=lambda each: each.id, default=None
        )

    def evidence(self, point: str, start_ns: int, end_ns: int) -> Waveform | None:
        """The last waveform that shows a finding which lasted from `start_ns` to `end_ns`."""
        condition = "point = ? AND evidence AND start_ns BETWEEN ? AND ? ORDER BY start_ns DESC"
        return self._first(condition, point, start_ns, end_ns)

    def load(self, waveform: Waveform) -> Recording:
        """Mapped from its file. InputError if that has been thinned away, or cut short by a power cut."""
        try:
            samples = np.load(self.path(waveform.id), mmap_mode="r")
        except (FileNotFoundError, ValueError, EOFError):
            raise InputError(f"waveform {waveform.id} is no longer stored") from None
        recording = Recording(samples, waveform.rate_hz, waveform.shaft_hz, label=waveform.label)
        return replace(recording, bearing=Bearing.parse(waveform.bearing)) if waveform.bearing else recording

    def _bytes(self, condition: str = "1") -> int:
        return int(self._db.value(f"SELECT total({_BYTES}) FROM waveforms WHERE serial AND {condition}"))

    def thin(self, cap_bytes: float) -> None:
        """Past the cap, go down to nine tenths of it, taking labelled and case waveforms last.

        A quarter stays for ordinary waveforms, or nothing that happens from now on could be labelled.
        """
        if self._bytes() > cap_bytes:
            goal = 0.9 * cap_bytes
            self._thin(f"NOT {_PRECIOUS}", max(goal - self._bytes(_PRECIOUS), goal / 4))
            self._thin(_PRECIOUS, goal - self._bytes(f"NOT {_PRECIOUS}"))

    def _thin(self, kind: str, goal_bytes: float) -> None:
        # A waveform's worth is the largest power of two in its serial number over its age in captures, so the
        # spacing of those that stay grows in step with their age, whatever the clock did. A label adds to it,
        # or a case left open would push out what people have found.
        order = "(serial & -serial) * iif(label IS NULL, 1.0, 64.0) / (newest - serial), serial"
        query = f"""DELETE FROM waveforms WHERE id IN (SELECT id FROM (
            SELECT id, sum({_BYTES}) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING) - {_BYTES} AS freed
            FROM waveforms JOIN (SELECT point, max(serial) AS newest FROM waveforms GROUP BY point)
            USING (point) WHERE {kind} AND NOT reference AND serial < newest) WHERE freed < ?) RETURNING id"""
        if (excess := self._bytes(kind) - goal_bytes) > 0:
            # Files go before the commit: a row with no file is skipped, but a lone file would never go.
            with self._db.transaction():
                for row in self._db.run(query, excess):
                    self.path(row[0]).unlink(missing_ok=True)
