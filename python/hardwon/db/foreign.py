"""Reads another program's SQLite file through a copy, since even a read would touch its folder."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from hardwon.db.format import APPLICATION_ID
from hardwon.errors import BusyError, FormatError

MAGIC = b"SQLite format 3\0"
_ATTEMPTS = 5


class Foreign:
    def __init__(self, sqlite: apsw.Connection) -> None:
        self._sqlite = sqlite
        self.copy: str = sqlite.filename
        self.is_store: bool = sqlite.pragma("application_id") == APPLICATION_ID
        listed = sqlite.execute(
            "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' "
            "AND name NOT GLOB 'sqlite_*' ORDER BY name"
        )
        self.tables: list[str] = [name for (name,) in listed.fetchall()]  # type: ignore[misc]

    def columns(self, table: str) -> list[str]:
        listed = self._sqlite.execute("SELECT name FROM pragma_table_info(?)", (table,))
        return [str(name) for (name,) in listed]

    def count(self, table: str) -> int:
        return int(self._sqlite.execute(f"SELECT count(*) FROM {_quoted(table)}").get)

    def rows(self, table: str) -> Iterator[dict[str, Any]]:
        """Without their NULLs, so that an empty column is like one that was never added."""
        if table in self.tables:
            names = self.columns(table)
            selected = ", ".join(map(_quoted, names))
            for row in self._sqlite.execute(f"SELECT {selected} FROM {_quoted(table)}"):
                yield {name: v for name, v in zip(names, row, strict=True) if v is not None}


@contextmanager
def opened(path: Path) -> Iterator[Foreign]:
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "copy.db")
        _copy_at_rest(os.path.realpath(path), copy)
        try:
            with closing(apsw.Connection(copy)) as sqlite:
                sqlite.pragma("trusted_schema", False)
                if (verdict := sqlite.execute("PRAGMA quick_check(1)").get) != "ok":
                    raise FormatError(f"{path} is damaged: {verdict}")
                yield Foreign(sqlite)
        except (apsw.Error, UnicodeDecodeError) as error:
            raise FormatError(f"{path} cannot be read as a database: {error}") from error


def _copy_at_rest(source: str, copy: str) -> None:
    """The side files hold commits that have not reached the database yet."""
    for _ in range(_ATTEMPTS):
        before = _stamps(source)
        for suffix in ("", "-wal", "-journal"):
            Path(copy + suffix).unlink(missing_ok=True)
            if suffix in before:
                shutil.copyfile(source + suffix, copy + suffix)
        if _stamps(source) == before:
            return
    raise BusyError(f"{source} keeps changing; stop the program that writes it, and try again")


def _stamps(path: str) -> dict[str, tuple[int, int]]:
    there = [suffix for suffix in ("", "-wal", "-journal") if os.path.exists(path + suffix)]
    return {
        suffix: ((stat := os.stat(path + suffix)).st_size, stat.st_mtime_ns) for suffix in there
    }


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
