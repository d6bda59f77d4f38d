"""Writes a file beside the store, such as a backup or an export, and never over the store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hardwon.errors import InputError
from hardwon.files import drafting, explained

_SIDE_FILES = ("-wal", "-shm", "-journal")


def belongs_to(store: str, path: Path) -> bool:
    """Whether `path` is the store or one of its side files."""
    own = [store + suffix for suffix in ("", *_SIDE_FILES)]
    return os.path.realpath(path) in own or (
        path.exists() and any(os.path.exists(one) and path.samefile(one) for one in own)
    )


@contextmanager
def replacing(target: Path, store: str, overwrite: bool) -> Iterator[str]:
    """A private temporary file, which becomes `target` once the block has filled it."""
    with explained(f"write {target}"):
        if belongs_to(store, target):
            raise InputError(f"{target} is the store itself; name another file")
        if target.is_file() and not overwrite:
            raise InputError(f"{target} exists; name another, or `overwrite` (--overwrite)")
        real = Path(os.path.realpath(target))
        if os.path.exists(f"{real}-wal"):
            # SQLite would replay that log into the new file.
            raise InputError(f"{real} is a store that is in use, or was not closed")
        real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with drafting(target, 0o600) as draft:
            yield draft
