"""Writes a file beside the store, such as a backup or an export: whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hardwon.errors import (
    Error,
    InputError,
    InputTypeError,
    MissingFileError,
    ReadOnlyError,
    StorageError,
)

SIDE_FILES = ("-wal", "-shm", "-journal")


def check_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"{what} must be a string or a Path, not {path!r}")
    if not os.fspath(path).strip() or "\0" in os.fspath(path):
        raise InputError(f"{what} must be a path, not {path!r}")
    return Path(os.path.expanduser(path))


def belongs_to(store: str, path: Path) -> bool:
    """Whether `path` is the store or one of its side files."""
    own = [store + suffix for suffix in ("", *SIDE_FILES)]
    return os.path.realpath(path) in own or (
        path.exists() and any(os.path.exists(one) and path.samefile(one) for one in own)
    )


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns the system's errors into ours. `action` completes "cannot ..."."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        kinds = {FileNotFoundError: MissingFileError, PermissionError: ReadOnlyError}
        kind = kinds.get(type(error), StorageError)
        raise kind(f"cannot {action}: {error.strerror or error}") from error


@contextmanager
def replacing(target: Path, store: str, overwrite: bool) -> Iterator[str]:
    """A private temporary file, which becomes `target` once the block has filled it."""
    with explained(f"write {target}"):
        if belongs_to(store, target):
            raise InputError(f"{target} is the store itself; name another file")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is not a regular file; name a file")
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists; choose another name, or ask to overwrite it")
        target = Path(os.path.realpath(target))
        if os.path.exists(f"{target}-wal"):
            # SQLite would replay that log into the new file.
            raise InputError(f"{target} is a store that is in use, or was not closed")
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(".partial", f".{target.name}.", target.parent)
        try:
            try:
                yield temporary
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            os.replace(temporary, target)
        finally:
            Path(temporary).unlink(missing_ok=True)
        if sys.platform != "win32":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
