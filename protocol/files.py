"""Settings files in, state files out, the same way for both services."""

import os
import tempfile
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from protocol.errors import InputError

T = TypeVar("T")


class Settings(msgspec.Struct, forbid_unknown_fields=True, frozen=True, omit_defaults=True):
    """A table of a TOML file. An InputError from `__post_init__` is reported with the file and key."""


def load_settings(path: Path, kind: type[T]) -> T:
    """Read a TOML file. `Path` fields are taken relative to the file's folder."""

    def locate(wanted: type, value: Any) -> Path:
        if wanted is not Path or not isinstance(value, str):
            raise TypeError("Expected a path")
        return path.absolute().parent / Path(value).expanduser()

    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=kind, dec_hook=locate)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}") from error


def check_web_url(key: str, url: str | None) -> None:
    if url is not None and ((parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname):
        raise InputError(f"`{key}` is not an http:// or https:// address")


def read_secret(path: Path | None) -> str | None:
    """Passwords and tokens live in files of their own, so that a config can be shown to others."""
    try:
        return path.read_text(encoding="utf-8-sig").strip() if path else None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it again as that") from None


def save_settings(path: Path, settings: Settings) -> None:
    replace_file(path, msgspec.toml.encode(settings, enc_hook=str))


def replace_file(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write all of `data` or nothing, readable by the owner alone. `durable` also outlasts a power cut."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        Path(draft).replace(path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
    if durable:  # or a power cut could undo the renaming
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
