"""Labelled recordings into and out of the store, as a manifest."""

import contextlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from edge_node.ingest.manifest import Row, write_manifest
from edge_node.store import Store
from protocol.errors import InputError


def export_recordings(store: Store, folder: Path, track: Callable[[list], Iterable] = iter) -> int:
    """Write each as an NPY file in g, with `manifest.csv`, and count them."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    for waveform in track(store.recordings.all()):
        source = store.waveforms.path(waveform.id)
        with contextlib.suppress(InputError, FileNotFoundError):  # thinned meanwhile, or cut short
            bearing = store.waveforms.load(waveform).bearing
            path = shutil.copyfile(source, folder.absolute() / source.name)
            row = Row(
                len(rows),
                path,
                waveform.label,
                rate_hz=waveform.rate_hz,
                rpm=waveform.shaft_hz and 60 * waveform.shaft_hz,
                bearing=bearing,
                specimen=waveform.point,
            )
            rows.append(row)
    write_manifest(folder / "manifest.csv", rows)
    return len(rows)
