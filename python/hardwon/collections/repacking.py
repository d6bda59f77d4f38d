"""Closes the holes that erased records leave in the pages of the others.

New keys go at the end of the tables, and SQLite merges a page only once it is two thirds empty.
So a cursor goes round the keys and writes the rows again, several bytes for each one erased.
"""

from collections.abc import Sequence
from contextlib import closing

from hardwon.collections.upkeep_tables import UpkeepTables
from hardwon.db import Database, settings

DEBT, CURSOR = "repack_debt", "repack_cursor"
# The holes that arise during one round are at most one part in this many.
_PACE = 8
_LEAST_STEP_BYTES = 256 * 2**10
_MOST_STEP_BYTES = 4 * 2**20
# A longer value lies almost wholly in pages of its own, which are freed whole.
_LONGEST_MOVED = 32 * 2**10
_ROW_OVERHEAD = 16
_ROWS_PER_STEP = 8192


def note_erasure(db: Database, keys: Sequence[int]) -> bool:
    """Call in the write that erases records, before it does. Says whether `repack` has work."""
    sizes = UpkeepTables(db).sizes(keys)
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
    tables, rows, passed, reached = UpkeepTables(db), [], 0, 0
    with closing(tables.sizes_after(after)) as following:
        for key, *sizes in following:
            rows.append((key, *sizes))
            passed += _weight(*sizes)
            if passed >= budget or len(rows) == _ROWS_PER_STEP:
                reached = key
                break
    # Where few keys are missing there are few holes.
    if rows and (always or rows[-1][0] - rows[0][0] > len(rows) * (1 + 1 / (2 * _PACE))):
        tables.rewrite_rows([key for key, size, _ in rows if size <= _LONGEST_MOVED])
        tables.rewrite_vectors([key for key, _, size in rows if size <= _LONGEST_MOVED])
    return reached, passed


def _weight(row_bytes: int, vector_bytes: int) -> int:
    return min(row_bytes, _LONGEST_MOVED) + min(vector_bytes, _LONGEST_MOVED) + _ROW_OVERHEAD
