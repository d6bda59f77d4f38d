"""Users' paths: checking one, writing it whole or not at all, and explaining what went wrong."""

import os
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


def check_path(path: object, what: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"{what} must be a string or a Path, not {path!r}")
    if not os.fspath(path).strip() or "\0" in os.fspath(path):
        raise InputError(f"{what} must be a path, not {path!r}")
    return Path(os.path.expanduser(path))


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
def drafting(target: Path, mode: int) -> Iterator[str]:
    """A temporary file, which becomes `target` once the block has filled it.

    After a failure or a power cut, `target` is the whole old file or the whole new one.
    """
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a regular file; name a file")
    target = Path(os.path.realpath(target))
    draft = target.parent / f".hardwon-{os.urandom(8).hex()}.partial"
    descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
    try:
        try:
            yield str(draft)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # Windows cannot open a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
