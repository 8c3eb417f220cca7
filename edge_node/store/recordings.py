"""Labelled waveforms, imported or captured, as data to train on and to test new models with."""

import contextlib
import hashlib
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_node.machinery import Recording
from edge_node.store.database import Database
from edge_node.store.labels import check_label
from edge_node.store.waveforms import HOLD_BACK_EVERY, Waveform, Waveforms
from protocol.errors import InputError

_SPLIT_FROM_S = 5.0


class Recordings:
    def __init__(self, database: Database, waveforms: Waveforms) -> None:
        self._db, self._waveforms = database, waveforms

    def add(self, recording: Recording, held_back: bool | None = None) -> None:
        """Import a labelled recording, which is never thinned. Adding it again only sets its label.

        Left to choose, this holds back the last fifth, or every fifth recording of a label if they are short.
        """
        label = check_label(self._db, recording.label)
        if held_back is None and recording.seconds >= _SPLIT_FROM_S:
            self.add(recording.part(0, 0.8), held_back=False)
            self.add(recording.part(0.8, 1), held_back=True)
            return
        samples = np.ascontiguousarray(recording.samples, "<f4")
        digest = hashlib.sha256(samples.data).hexdigest()
        with tempfile.TemporaryDirectory(dir=self._db.folder, prefix=".draft-") as folder:
            draft = Path(folder, "samples")
            with draft.open("wb") as file:
                np.save(file, samples)
                file.flush()
                os.fsync(file.fileno())
            with self._db.transaction():
                if self._db.run(
                    "UPDATE waveforms SET label = ? WHERE digest = ? RETURNING id", label, digest
                ):
                    return
                if held_back is None:
                    others = self._db.value("SELECT count() FROM waveforms WHERE label = ?", label)
                    held_back = (others + 1) % HOLD_BACK_EVERY == 0
                row = Waveform(
                    rate_hz=float(recording.rate_hz),
                    shaft_hz=recording.shaft_hz and float(recording.shaft_hz),
                    bearing=str(recording.bearing) if recording.bearing else None,
                    count=len(samples),
                    label=label,
                    held_back=held_back,
                )
                draft.replace(self._waveforms.path(self._waveforms.insert(row, digest=digest)))

    def all(self) -> list[Waveform]:
        return self._waveforms.where("label IS NOT NULL ORDER BY id")

    def training(self) -> list[Recording]:
        return self._gather([row for row in self.all() if not row.held_back])

    def held_back(self) -> list[Recording]:
        return self._gather([row for row in self.all() if row.held_back])

    def _gather(self, rows: list[Waveform]) -> list[Recording]:
        """Copy into one nameless file and map that: a map for each of thousands would use up descriptors."""
        found = []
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
