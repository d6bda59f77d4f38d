"""Compares a collection's rows with one another, and with its keyword and vector indexes."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from hardwon.collections.collection import Collection
from hardwon.collections.replica import Replica
from hardwon.collections.snapshots import Snapshots
from hardwon.collections.tables import Spec, Tables, as_keys
from hardwon.collections.writer import abandoned_loads
from hardwon.db import IN_LIST, Database, sql_list
from hardwon.engine import engine
from hardwon.errors import DamagedError

LEAST_RECALL = 0.9
_SAMPLED_QUERIES = 100
_K = 10
_ROWS_PER_READ = 4096
_OWNED = (
    "SELECT key FROM live_records WHERE collection = ?1 "
    "UNION ALL SELECT key FROM dead_records WHERE collection = ?1 "
    "UNION ALL SELECT key FROM staged_records CROSS JOIN records "
    "ON key BETWEEN first_key AND last_key WHERE collection = ?1"
)


class Fault(NamedTuple):
    level: Literal["notice", "problem"]
    message: str
    mend: Callable[[Collection], None] | None = None


class Audit:
    """Writes nothing, and leaves the handle's own index alone. Call `faults` inside a read."""

    def __init__(self, db: Database, spec: Spec, clock: Callable[[], float]) -> None:
        self.recall: float | None = None
        self._db = db
        self._tables = Tables(db)
        self._snapshots = Snapshots(db, str(engine()))
        self._spec = spec
        self._clock = clock

    def faults(self) -> Iterator[Fault]:
        live = self._tables.live_keys(self._spec)
        if lost := self._lost(live):
            yield Fault("problem", f"{lost} records lack their row or vector; restore a backup")
            return
        if len(live) != self._spec.size:
            message = f"its count is {self._spec.size}, but it has {len(live)} records"
            yield Fault("problem", message, _recount)
        if self._spec.has_keywords and not self._keywords_agree():
            yield Fault("problem", "the keyword index disagrees with the rows", _rebuild_keywords)
        if self._spec.ndim:
            yield from self._index_faults(live)
        yield from self._leftovers()

    def _keywords_agree(self) -> bool:
        keys = _keys_with_text(self._db, self._spec)
        return (
            keys == self._tables.fulltext(self._spec).all_keys() and len(keys) == self._spec.texts
        )

    def _lost(self, live: list[int]) -> int:
        whole = self._db.value(
            "SELECT count(*) FROM live_records AS l CROSS JOIN records AS r USING (key, id) "
            "CROSS JOIN record_vectors ON position = 2 * key + ? WHERE collection = ? "
            "AND length(vectors) > 0 AND length(vectors) % ? = 0",
            (self._spec.generation % 2, self._spec.number, 4 * (self._spec.ndim or 1)),
        )
        return len(live) - int(whole) or sum(
            not np.isfinite(np.frombuffer(blob, "<f4")).all()
            for start in range(0, len(live), _ROWS_PER_READ)
            for blob in self._tables.vectors(self._spec, live[start : start + _ROWS_PER_READ])
        )

    def _index_faults(self, live: list[int]) -> Iterator[Fault]:
        try:
            replica = Replica(self._tables, self._snapshots, self._spec, self._clock)
            if replica.damaged_snapshot:
                raise DamagedError
            replica.catch_up(self._spec)
            if not np.array_equal(np.sort(replica.record_keys()), np.sort(as_keys(live))):
                raise DamagedError
            self.recall = _sampled_recall(replica)
        except DamagedError:
            yield Fault("problem", "the saved index is damaged, but the rows are whole", _reindex)
        if self.recall is not None and self.recall < LEAST_RECALL:
            message = f"a search finds only {self.recall:.0%} of the nearest records"
            yield Fault("notice", f"{message}; raise `expansion_search`, or run `hardwon compact`")

    def _leftovers(self) -> Iterator[Fault]:
        spec, tables = self._spec, self._tables
        if abandoned_loads(tables, spec, self._clock()) or tables.has_buried(spec):
            yield Fault("notice", "an interrupted write left rows that nobody sees", tidy)
        if self._snapshots.orphans(spec):
            yield Fault("notice", "an interrupted save left parts of an index", tidy)
        if self._snapshots.outdated_engines(spec):
            yield Fault("notice", "the saved index still holds traces of deleted vectors", tidy)


def stray_rows(db: Database) -> int:
    """How many records and vectors belong to no collection."""
    owned = _OWNED.replace(" WHERE collection = ?1", "")
    return int(
        db.value(
            f"SELECT (SELECT count(*) FROM records WHERE key NOT IN ({owned})) + (SELECT count(*) "
            "FROM record_vectors WHERE position / 2 NOT IN (SELECT key FROM records))"
        )
    )


def tidy(collection: Collection) -> None:
    """Erase all that nobody can see any more."""
    keeper = collection._keeper
    collection._writer.sweep()
    if keeper.last_save_failed:
        keeper.save()
    keeper.settle()
    if spec := keeper.tables.spec(keeper.name):
        keeper.snapshots.prune(spec)


def _sampled_recall(replica: Replica) -> float | None:
    """Queries lie between pairs of stored vectors, since finding a stored one is too easy."""
    index, keys = replica.index, replica.index.keys()
    if not len(keys):
        return None
    first, second = np.random.default_rng(0).choice(keys, (2, _SAMPLED_QUERIES))
    queries = (0.8 * index.get(first) + 0.2 * index.get(second)).astype(np.float32)
    queries = queries[np.linalg.norm(queries, axis=1) > 1e-9]
    if not len(queries):
        return None
    found, exact = (index.search(queries, _K, exact=exact)[1] for exact in (False, True))
    # By distance, so that equal vectors stand in for one another.
    farthest = exact[:, -1:]
    return float(np.mean(found <= farthest + 1e-6 * (1 + np.abs(farthest))))


def _keys_with_text(db: Database, spec: Spec) -> list[int]:
    return db.column(
        f"SELECT key FROM records WHERE key IN ({_OWNED}) AND text <> '' ORDER BY key",
        (spec.number,),
    )


def _recount(collection: Collection) -> None:
    collection._db.execute(
        "UPDATE collections SET size = "
        "(SELECT count(*) FROM live_records WHERE collection = number) WHERE name = ?",
        (collection.name,),
    )


def _rebuild_keywords(collection: Collection) -> None:
    db, tables = collection._db, collection._tables
    with db.write():
        if spec := tables.spec(collection.name):
            fulltext, keys = tables.fulltext(spec), _keys_with_text(db, spec)
            fulltext.drop()
            fulltext.create()
            for start in range(0, len(keys), _ROWS_PER_READ):
                some = sql_list(keys[start : start + _ROWS_PER_READ])
                fulltext.add(db.rows(f"SELECT key, text FROM records WHERE key {IN_LIST}", (some,)))
            db.execute(
                "UPDATE collections SET texts = ? WHERE number = ?", (len(keys), spec.number)
            )


def _reindex(collection: Collection) -> None:
    keeper = collection._keeper
    with collection._db.lock:
        if spec := keeper.tables.spec(keeper.name):
            keeper.snapshots.discard(spec, keeper.snapshots.engine)
        keeper.forget()
        keeper.save()
