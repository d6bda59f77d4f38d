"""Work on the file as a whole: measuring, checking, copying and shrinking it."""

import os
from collections.abc import Callable
from contextlib import closing

import apsw

from hardwon.db import schema
from hardwon.db.database import Database
from hardwon.db.failures import translate
from hardwon.errors import DamagedError

_PAGES_PER_STEP = 4096
_MOST_FAULTS = 10
# Later writes will use this many free pages, so giving them back would only make work.
_SPARE_SHARE = 1 / 16
_SPARE_BYTES = 256 * 2**10
_FREED_PER_STEP = 1024


def sizes(db: Database) -> dict[str, int]:
    """In bytes: the database, the part of it that `vacuum` would give back, and its log."""
    size, pages, free = db.rows(
        "SELECT * FROM pragma_page_size, pragma_page_count, pragma_freelist_count"
    )[0]
    try:
        log = os.path.getsize(f"{db.path}-wal")
    except FileNotFoundError:
        log = 0
    return {"database": size * pages, "free": size * free, "log": log}


def faults(db: Database) -> list[str]:
    """What SQLite finds wrong with pages, indexes and references. Reads the whole file."""
    try:
        found = db.column(f"PRAGMA integrity_check({_MOST_FAULTS})")
        if found != ["ok"]:
            return found
        missing = sorted(set(schema.declared()).difference(schema.present(db)))
        return [f"the table {name} is missing" for name in missing] or db.column(
            "SELECT count(*) || ' rows of ' || \"table\" || ' refer to missing rows of ' || parent "
            'FROM pragma_foreign_key_check GROUP BY "table", parent'
        )
    except DamagedError as error:
        return [str(error.__cause__ or error)]


def copy(db: Database, target: str, progress: Callable[[int, int], object] | None) -> None:
    """Write one state of the store into an empty file, and check the result."""
    with db.read(), db.native() as source:
        source.pragma("user_version")  # Pins the state, so that writers cannot restart the copy.
        try:
            with closing(apsw.Connection(target)) as destination:
                # The caller syncs the file, and removes it after a failure.
                destination.execute(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"
                ).fetchall()
                with destination.backup("main", source, "main") as backup:
                    while not backup.step(_PAGES_PER_STEP):
                        if progress:
                            progress(backup.page_count - backup.remaining, backup.page_count)
                verdict = destination.execute("PRAGMA quick_check(1)").get
        except (apsw.FullError, apsw.CantOpenError) as error:
            raise translate(error, target) from error
    if verdict != "ok":
        raise DamagedError(f"{db.path} is damaged ({verdict}), so no backup was made")


def release_free_pages(db: Database) -> None:
    """Shorten the file, in short transactions, if much of it is free. Gives way to any writer."""
    size = sizes(db)
    if size["free"] <= max(_SPARE_BYTES, size["database"] * _SPARE_SHARE):
        return
    for _ in range(0, db.value("PRAGMA freelist_count"), _FREED_PER_STEP):
        with db.write(wait=False):
            db.rows(f"PRAGMA incremental_vacuum({_FREED_PER_STEP})")
        db.give_way()


def vacuum(db: Database) -> None:
    """Rewrite the file without its free space, in one transaction."""
    with db.lock:
        db.rows("PRAGMA temp_store = FILE")  # Its working copy is as large as the store.
        try:
            db.rows("VACUUM")
        finally:
            db.rows("PRAGMA temp_store = MEMORY")
