"""A file whose name ends in .gz is read and written through gzip."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, cast

from hardwon.errors import InputError
from hardwon.files import check_path

_OTHER_FORMATS = (".7z", ".bz2", ".lz4", ".tar", ".tar.gz", ".tgz", ".xz", ".zip", ".zst")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def check_target(path: object, what: str) -> Path:
    """A name must not promise a format that the file will not have."""
    target = check_path(path, what)
    if target.name.lower().endswith(_OTHER_FORMATS):
        raise InputError(
            f"{target} would not be what its name says; to compress, end it in .gz alone"
        )
    return target


@contextmanager
def through(file: IO[bytes], name: Path, mode: Literal["rb", "wb"]) -> Iterator[IO[bytes]]:
    """The plain contents of `file`, which has that name or is about to."""
    if not is_gzipped(name):
        yield file
        return
    try:
        with gzip.GzipFile("", mode, 1, file) as stream:
            yield cast(IO[bytes], stream)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole gzip file: {error}") from None
