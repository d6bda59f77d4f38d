"""Reads large values straight into the caller's memory."""

from collections.abc import Iterable

from hardwon.db.database import Database


def read_into(
    db: Database, table: str, column: str, rows: Iterable[tuple[int, memoryview]]
) -> None:
    """Each rowid comes with a buffer of just the size of its value. Call inside a read."""
    with db.native() as sqlite:
        for rowid, buffer in rows:
            with sqlite.blob_open("main", table, column, rowid, False) as blob:
                blob.read_into(buffer)
