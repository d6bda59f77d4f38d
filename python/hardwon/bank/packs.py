"""A pattern's outcomes, packed into one row, so that a recall reads no more rows as they grow."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from hardwon.bank.tables import OWN_TASK, Task
from hardwon.db import IN_LIST, Database, Row, sql_list
from hardwon.outcomes import wording_key

FIRST_HAND = 0
_TALLY = struct.Struct("<qqdddd")
TALLY_FIELDS = [
    *((name, "<i8") for name in ("origin", "key")),
    *((name, "<f8") for name in ("weight", "gain", "turn", "at")),
]
"""`_TALLY`, as NumPy reads it."""


class Outcome(NamedTuple):
    """What a pattern has done on a task. Repeats of the task add to it."""

    origin: int
    """The `origin_key` of the merged pattern that this is copied from, or `FIRST_HAND`."""
    task: Task
    weight: float
    gain: float
    """The weighted sum of rewards."""
    turn: float
    at: float


def origin_key(id: str) -> int:
    return wording_key(id.encode().hex())


def _packed(outcome: Outcome) -> bytes:
    return _TALLY.pack(outcome.origin, outcome.task.key, *outcome[2:])


class OutcomeTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def packed(self, ids: Iterable[str]) -> list[Row]:
        """Pattern, model, tallies and vectors, of those patterns that have outcomes."""
        return self._db.rows(
            "SELECT pattern_id, model, tallies, vectors FROM bank_outcomes "
            f"WHERE pattern_id {IN_LIST}",
            (sql_list(ids),),
        )

    def of(self, id: str, *, with_texts: bool = True) -> list[Outcome]:
        texts: dict[int, str] = dict(self.texts([id])) if with_texts else {}
        outcomes = []
        for _, model, packed, vectors in self.packed([id]):
            tallies, start = list(_TALLY.iter_unpack(packed)), 0
            size = len(vectors) // max(1, sum(tally[1] != OWN_TASK for tally in tallies))
            for origin, key, *record in tallies:
                task = Task()
                if key != OWN_TASK:
                    task = Task(key, model, vectors[start : start + size], texts.get(key))
                    start += size
                outcomes.append(Outcome(origin, task, *record))
        return outcomes

    def replace(self, id: str, outcomes: Iterable[Outcome]) -> None:
        """A task that the pattern has already needs no text."""
        kept = list(outcomes)
        tasks = [each.task for each in kept if each.task.key != OWN_TASK]
        self._db.execute(
            f"DELETE FROM bank_tasks WHERE pattern_id = ? AND NOT task_key {IN_LIST}",
            (id, sql_list(task.key for task in tasks)),
        )
        if not kept:
            self._db.execute("DELETE FROM bank_outcomes WHERE pattern_id = ?", (id,))
            return
        self._db.execute_many(
            "INSERT INTO bank_tasks (pattern_id, task_key, task) VALUES (?, ?, ?) "
            "ON CONFLICT DO NOTHING",
            [(id, task.key, task.text) for task in tasks if task.text is not None],
        )
        model = tasks[0].model if tasks else None
        vectors = b"".join([task.vector or b"" for task in tasks])
        if any(task.model != model for task in tasks):
            model, vectors = "", b""  # Like those of any other model, they are made again.
        self._save([(id, model, b"".join(map(_packed, kept)), vectors)])

    def begin(self, outcomes: dict[str, Outcome]) -> None:
        """Give each of some new patterns an outcome on its own task."""
        self._save((id, None, _packed(outcome), b"") for id, outcome in outcomes.items())

    def _save(self, rows: Iterable[Row]) -> None:
        self._db.execute_many(
            "INSERT INTO bank_outcomes (pattern_id, model, tallies, vectors) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (pattern_id) DO UPDATE SET model = excluded.model, "
            "tallies = excluded.tallies, vectors = excluded.vectors",
            rows,
        )

    def drop_tasks(self, keys: set[int]) -> None:
        for id in self._db.column(
            f"SELECT DISTINCT pattern_id FROM bank_tasks WHERE task_key {IN_LIST}",
            (sql_list(keys),),
        ):
            self.replace(id, [each for each in self.of(id) if each.task.key not in keys])

    def texts(self, ids: Iterable[str]) -> list[Row]:
        """The key and text of the tasks that some patterns have outcomes on."""
        return self._db.rows(
            f"SELECT task_key, task FROM bank_tasks WHERE pattern_id {IN_LIST}", (sql_list(ids),)
        )

    def patterns_unlike(self, model: str) -> list[str]:
        return self._db.column("SELECT pattern_id FROM bank_outcomes WHERE model != ?", (model,))
