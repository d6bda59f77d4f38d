"""Closes the holes that erased records leave in the pages of the others.

New keys go at the end of the tables, and SQLite merges a page only once it is two thirds empty.
So a cursor goes round the keys and writes the rows again, several bytes for each one erased.
"""

from collections.abc import Sequence
from contextlib import closing

from hardwon.collections.tables import positions
from hardwon.db import IN_LIST, Database, settings, sql_list

DEBT, CURSOR = "repack_debt", "repack_cursor"
# The holes that arise during one round are at most one part in this many.
_PACE = 8
_LEAST_STEP_BYTES = 256 * 2**10
_MOST_STEP_BYTES = 4 * 2**20
# A longer value lies almost wholly in pages of its own, which are freed whole.
_LONGEST_MOVED = 32 * 2**10
_ROW_OVERHEAD = 16
_ROWS_PER_STEP = 8192
_ROW_BYTES = "octet_length(id) + coalesce(octet_length(text), 0) + octet_length(metadata)"
_SIZES = (
    f"SELECT key, {_ROW_BYTES}, (SELECT coalesce(max(length(vectors)), 0) FROM record_vectors "
    "WHERE position BETWEEN 2 * key AND 2 * key + 1) FROM records"
)


def note_erasure(db: Database, keys: Sequence[int]) -> bool:
    """Call in the write that erases records, before it does. Says whether `repack` has work."""
    sizes = db.rows(f"{_SIZES} WHERE key {IN_LIST}", (sql_list(keys),))
    debt: int = (settings.get(db, DEBT) or 0) + _PACE * sum(_weight(*row[1:]) for row in sizes)
    settings.put(db, DEBT, debt)
    return debt >= _LEAST_STEP_BYTES


def repack(db: Database) -> None:
    """Work off the debt in short transactions. One whole round settles any."""
    start, wrapped = settings.get(db, CURSOR) or 0, False
    while (settings.get(db, DEBT) or 0) >= _LEAST_STEP_BYTES:
        with db.write(wait=False):
            debt, cursor = settings.get(db, DEBT) or 0, settings.get(db, CURSOR) or 0
            reached, paid = _step(db, cursor, min(debt, _MOST_STEP_BYTES))
            whole_round = (wrapped or not start) and (not reached or reached >= start > 0)
            debt, wrapped = 0 if whole_round else max(0, debt - paid), wrapped or not reached
            settings.put(db, DEBT, debt)
            settings.put(db, CURSOR, reached)
        if debt >= _LEAST_STEP_BYTES:
            db.give_way()


def repack_all(db: Database) -> None:
    """After a re-embedding, which leaves a hole beside every vector."""
    cursor = None
    while cursor != 0:
        with db.write():
            cursor, _ = _step(db, cursor or 0, _MOST_STEP_BYTES, always=True)
        db.give_way()


def _step(db: Database, after: int, budget: int, *, always: bool = False) -> tuple[int, int]:
    """Gives the last key that it reached, 0 at the end of the table, and the bytes it passed."""
    rows, passed, reached = [], 0, 0
    with closing(db.each(f"{_SIZES} WHERE key > ? ORDER BY key", (after,))) as following:
        for key, *sizes in following:
            rows.append((key, *sizes))
            passed += _weight(*sizes)
            if passed >= budget or len(rows) == _ROWS_PER_STEP:
                reached = key
                break
    # Where few keys are missing there are few holes.
    if rows and (always or rows[-1][0] - rows[0][0] > len(rows) * (1 + 1 / (2 * _PACE))):
        keys = [key for key, size, _ in rows if size <= _LONGEST_MOVED]
        _rewrite(db, "records", "key", keys)
        keys = [key for key, _, size in rows if size <= _LONGEST_MOVED]
        _rewrite(db, "record_vectors", "position", positions(keys))
    return reached, passed


def _rewrite(db: Database, table: str, column: str, keys: list[int]) -> None:
    chosen = f"FROM {table} WHERE {column} {IN_LIST}"
    if rows := db.rows(f"SELECT * {chosen} ORDER BY {column}", (sql_list(keys),)):
        db.execute(f"DELETE {chosen}", (sql_list(keys),))
        db.execute_many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _weight(row_bytes: int, vector_bytes: int) -> int:
    return min(row_bytes, _LONGEST_MOVED) + min(vector_bytes, _LONGEST_MOVED) + _ROW_OVERHEAD
