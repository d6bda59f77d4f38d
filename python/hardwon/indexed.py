"""Adds rows whose tasks are also kept in an internal collection: patterns and experiences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from hardwon.collections import Collection
    from hardwon.db import Database
    from hardwon.engine.contract import Progress

Fields: TypeAlias = dict[str, Any]


@contextmanager
def adding(
    db: Database,
    index: Collection,
    rows: Sequence[Fields],
    present: Callable[[Iterable[str]], set[str]],
    labels: Callable[[Fields], Fields],
    progress: Progress | None,
) -> Iterator[list[Fields]]:
    """A write that indexes the rows whose ids are new, and hands them over to be inserted."""
    first: dict[str, Fields] = {}
    for row in rows:
        first.setdefault(row["id"], row)

    def absent() -> list[Fields]:
        known = present(first)
        return [row for id, row in first.items() if id not in known]

    def prepare(new: list[Fields]) -> Any:
        ids, tasks = [row["id"] for row in new], [row["task"] for row in new]
        return index.prepare(ids, tasks, metadata=[*map(labels, new)], progress=progress)

    expected = absent()
    prepared = prepare(expected) if expected else None
    with db.write():
        # Another writer may have come between the embedding and the lock.
        if new := absent():
            index.write(prepared if prepared is not None and new == expected else prepare(new))
        yield new
