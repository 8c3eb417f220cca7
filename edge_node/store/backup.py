"""The store as one zip file, and back."""

import contextlib
import os
import re
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from edge_node.store import Store, exclusive
from edge_node.store.database import FILE
from protocol.errors import InputError

_PARTS = (FILE, f"{FILE}-wal", f"{FILE}-shm", "waveforms", "models")
_MEMBER = re.compile(rf"{FILE}|waveforms/[0-9]+\.npy|models/[0-9a-f]+\.onnx")


def _is_backup(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return FILE in archive.namelist() and all(map(_MEMBER.fullmatch, archive.namelist()))
    except zipfile.BadZipFile:
        return False


def back_up(store: Store, file: Path, track: Callable[[list], Iterable] = iter) -> None:
    """Safe while the gateway runs. `file` appears only once it is whole."""
    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent}")
    if file.exists() and not _is_backup(file):
        raise InputError(f"{file} exists and is not a backup")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".draft-") as folder:
        snapshot, draft = Path(folder, FILE), Path(folder, "backup")
        store.database.run("VACUUM INTO ?", str(snapshot))
        draft.touch(0o600)
        with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
            archive.write(snapshot, FILE)
            for path in track([*store.waveforms.folder.glob("*.npy"), *store.models.folder.glob("*.onnx")]):
                with contextlib.suppress(FileNotFoundError):  # thinned meanwhile
                    archive.write(path, path.relative_to(store.folder))
        with draft.open("rb") as whole:
            os.fsync(whole.fileno())  # or a power cut could leave neither this backup nor the last
        draft.replace(file)


def restore(file: Path, data_dir: Path) -> Path | None:
    """Returns the folder to which a store that was already there has been moved."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with exclusive(data_dir), tempfile.TemporaryDirectory(dir=data_dir, prefix=".draft-") as folder:
        try:
            with zipfile.ZipFile(file) as archive:
                if not _is_backup(file):
                    raise InputError(f"{file} is not a fedvib backup")
                archive.extractall(folder)
        except zipfile.BadZipFile as error:
            raise InputError(f"{file} is damaged or not a fedvib backup: {error}") from error
        store = Store(Path(folder))
        # The snapshot came first, so it may name waveforms that were thinned before they were copied, and a
        # file captured after it has no row.
        files = {int(path.stem) for path in store.waveforms.folder.iterdir()}
        rows = {row[0] for row in store.database.run("SELECT id FROM waveforms")}
        with store.database.transaction():
            for waveform_id in files ^ rows:
                store.database.run("DELETE FROM waveforms WHERE id = ?", waveform_id)
                store.waveforms.path(waveform_id).unlink(missing_ok=True)
        store.database.close()
        aside = None
        if old := [data_dir / part for part in _PARTS if (data_dir / part).exists()]:
            aside = Path(tempfile.mkdtemp(dir=data_dir, prefix=time.strftime("replaced-%Y%m%d-")))
            for path in old:
                path.rename(aside / path.name)
        for path in Path(folder).iterdir():
            path.rename(data_dir / path.name)
    return aside
