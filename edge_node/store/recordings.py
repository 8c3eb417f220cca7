"""Labelled waveforms, imported or captured, as data to train on and to test new models with."""

import contextlib
import hashlib
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from edge_node.machinery import HEALTHY, Recording, plain_label
from edge_node.store.database import Database
from edge_node.store.labels import Labels, check_label
from edge_node.store.waveforms import HOLD_BACK_EVERY, Waveform, Waveforms
from protocol.errors import InputError

_SPLIT_FROM_S = 5.0
_TEST_A_LABEL = 200  # recordings


class Recordings:
    def __init__(self, database: Database, waveforms: Waveforms, labels: Labels) -> None:
        self._db, self._waveforms, self._labels = database, waveforms, labels

    def add(self, recording: Recording, held_back: bool | None = None) -> None:
        self.add_all([recording], held_back)

    def add_all(self, recordings: Iterable[Recording], held_back: bool | None = None) -> None:
        """Import labelled recordings, all or none. Samples that are already here only take the new facts.

        Left to choose, this holds back the last fifth, or every fifth recording of a label if they are short.
        """
        # A word for healthy stays as written, since a model gives back the names that it was trained with.
        classes = [label for label in self._labels.classes() if plain_label(label) != HEALTHY]
        drafts: list[tuple[Waveform, str, bool | None]] = []
        with tempfile.TemporaryDirectory(dir=self._db.folder, prefix=".draft-") as folder:
            # Files first, so that the running gateway waits only for the rows.
            for recording in recordings:
                label = check_label(recording.label, classes)
                classes += [label] * (label not in classes and plain_label(label) != HEALTHY)
                new = [(recording, held_back)]
                if held_back is None and recording.seconds >= _SPLIT_FROM_S:
                    new = list(zip(_fifths(recording), (False, True), strict=True))
                for part, held in [(part, held_back) for part in self._stored(recording)] or new:
                    row = Waveform(
                        rate_hz=float(part.rate_hz),
                        shaft_hz=part.shaft_hz and float(part.shaft_hz),
                        bearing=str(part.bearing) if part.bearing else None,
                        count=len(part.samples),
                        label=label,
                    )
                    drafts.append((row, self._draft(part, Path(folder)), held))
            with self._db.transaction():
                counts = Counter({label: count for label, count, *_ in self.totals()})
                for row, digest, held in drafts:
                    self._enter(row, digest, held, Path(folder, digest), counts)

    def _stored(self, recording: Recording) -> list[Recording]:
        """The pieces in which these samples are already here: imported whole or split, or captured."""
        captured = "digest IS NULL AND label IS NOT NULL AND count = ?"
        for row in self._waveforms.where(captured, len(recording.samples)):
            with contextlib.suppress(InputError):
                digest = _digest(self._waveforms.load(row))
                self._db.run("UPDATE OR IGNORE waveforms SET digest = ? WHERE id = ?", digest, row.id)
        for parts in ([recording], _fifths(recording)):
            if any(self._waveforms.where("digest = ?", _digest(part)) for part in parts):
                return parts
        return []

    def _draft(self, recording: Recording, folder: Path) -> str:
        self._db.need_room(4 * len(recording.samples), "nothing was imported")
        with (folder / (digest := _digest(recording))).open("wb") as file:
            np.save(file, np.ascontiguousarray(recording.samples, "<f4"))
            file.flush()
            os.fsync(file.fileno())
        return digest

    def _enter(
        self, row: Waveform, digest: str, held_back: bool | None, draft: Path, counts: Counter
    ) -> None:
        update = """UPDATE waveforms SET label = ?, rate_hz = ?, shaft_hz = ?, bearing = ?,
            held_back = coalesce(?, held_back) WHERE digest = ? RETURNING id"""
        if self._db.run(update, row.label, row.rate_hz, row.shaft_hz, row.bearing, held_back, digest):
            return
        counts[row.label] += 1
        if held_back is None:
            held_back = counts[row.label] % HOLD_BACK_EVERY == 0
        row = msgspec.structs.replace(row, held_back=held_back)
        draft.replace(self._waveforms.path(self._waveforms.insert(row, digest=digest)))

    def remove(self, recordings: Iterable[Recording] = (), label: str | None = None) -> int:
        """Delete these imported recordings and those with this label, and count the pieces."""
        digests = [_digest(part) for recording in recordings for part in self._stored(recording)]
        wanted = label and check_label(label, self._labels.classes())
        query = """DELETE FROM waveforms WHERE point IS NULL AND
            (label = ? OR digest IN (SELECT value FROM json_each(?))) RETURNING id"""
        rows = self._db.run(query, wanted, msgspec.json.encode(digests).decode())
        for row in rows:
            self._waveforms.path(row[0]).unlink(missing_ok=True)
        return len(rows)

    def all(self) -> list[Waveform]:
        return self._waveforms.where("label IS NOT NULL ORDER BY id")

    def totals(self) -> list[tuple[str, int, float, float]]:
        """For each label: how many recordings, and the seconds for training and held back."""
        query = """SELECT label, count(), total(count / rate_hz * (NOT held_back)),
            total(count / rate_hz * held_back) FROM waveforms WHERE label IS NOT NULL GROUP BY label"""
        return [tuple(row) for row in self._db.run(query)]

    def training(self) -> list[Recording]:
        return self._gather(self._waveforms.where("label IS NOT NULL AND NOT held_back ORDER BY id"))

    def held_back(self) -> list[Recording]:
        """Of a label with very many, an even sample."""
        groups = defaultdict(list)
        for row in self._waveforms.where("label IS NOT NULL AND held_back ORDER BY id"):
            groups[row.label].append(row)
        return self._gather(
            [row for rows in groups.values() for row in rows[:: 1 + len(rows) // _TEST_A_LABEL]]
        )

    def _gather(self, rows: list[Waveform]) -> list[Recording]:
        """Copy into one nameless file and map that: a map for each of thousands would use up descriptors."""
        found = []
        self._db.need_room(sum(4 * row.count for row in rows), "there is no room to work on the recordings")
        with tempfile.TemporaryFile(dir=self._db.folder) as file:
            for row in rows:
                with contextlib.suppress(InputError):
                    recording = self._waveforms.load(row)
                    start = file.tell() // 4
                    file.write(recording.samples.data)
                    found.append((replace(recording, samples=np.empty(0, "<f4")), start, file.tell() // 4))
            if not file.tell():
                return []
            file.flush()
            pool = np.asarray(np.memmap(file, "<f4", "r"))
        return [replace(recording, samples=pool[start:end]) for recording, start, end in found]


def _fifths(recording: Recording) -> list[Recording]:
    """The first four, and the last."""
    return [recording.part(0, 0.8), recording.part(0.8, 1)]


def _digest(recording: Recording) -> str:
    return hashlib.sha256(np.ascontiguousarray(recording.samples, "<f4").data).hexdigest()
