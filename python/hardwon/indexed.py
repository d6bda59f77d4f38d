"""Rows whose tasks are also kept in an internal collection: patterns and experiences."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from hardwon.collections import Collection, Hit
    from hardwon.db import Database
    from hardwon.embedding import Embedder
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


def credible(embedder: Embedder, task: str, hits: list[Hit]) -> list[Hit]:
    """Texts that a model cannot read all get one vector, so their spelling has to decide."""
    understands = getattr(embedder, "understands", None)
    if hits and understands and not understands(task):
        for hit in hits:
            hit.score = min(hit.score, _likeness(task, hit.text or ""))
        hits.sort(key=lambda hit: -hit.score)
    return hits


def _likeness(one: str, other: str) -> float:
    """The Dice coefficient of their runs of three characters."""
    left, right = (
        {text[at : at + 3] for at in range(max(1, len(text) - 2))} for text in (one, other)
    )
    return 2 * len(left & right) / (len(left) + len(right))
