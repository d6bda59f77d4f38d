"""Compares a collection's rows with one another, and with its keyword and vector indexes."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from hardwon.collections.collection import Collection
from hardwon.collections.replica import Replica
from hardwon.collections.snapshots import Snapshots
from hardwon.collections.tables import Spec, as_keys, in_steps
from hardwon.collections.upkeep_tables import UpkeepTables
from hardwon.collections.writer import abandoned_loads
from hardwon.db import Database
from hardwon.engine import engine
from hardwon.errors import DamagedError

LEAST_RECALL = 0.9
_SAMPLED_QUERIES = 100
_K = 10


class Fault(NamedTuple):
    level: Literal["notice", "problem"]
    message: str
    mend: Callable[[Collection], None] | None = None


class Audit:
    """Writes nothing, and leaves the handle's own index alone. Call `faults` inside a read."""

    def __init__(self, db: Database, spec: Spec, clock: Callable[[], float]) -> None:
        self.recall: float | None = None
        self._db = db
        self._tables = UpkeepTables(db)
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
        keys = self._tables.keys_with_text(self._spec)
        return (
            keys == self._tables.fulltext(self._spec).all_keys() and len(keys) == self._spec.texts
        )

    def _lost(self, live: list[int]) -> int:
        return len(live) - self._tables.count_whole(self._spec) or sum(
            not np.isfinite(np.frombuffer(blob, "<f4")).all()
            for some in in_steps(live)
            for blob in self._tables.vectors(self._spec, some)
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
    return UpkeepTables(db).count_strays()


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


def _recount(collection: Collection) -> None:
    UpkeepTables(collection._db).recount(collection.name)


def _rebuild_keywords(collection: Collection) -> None:
    tables = UpkeepTables(collection._db)
    with tables.db.write():
        if spec := tables.spec(collection.name):
            fulltext, keys = tables.fulltext(spec), tables.keys_with_text(spec)
            fulltext.drop()
            fulltext.create()
            for some in in_steps(keys):
                fulltext.add(tables.texts(some))
            tables.set_text_count(spec, len(keys))


def _reindex(collection: Collection) -> None:
    keeper = collection._keeper
    with collection._db.lock:
        if spec := keeper.tables.spec(keeper.name):
            keeper.snapshots.discard(spec, keeper.snapshots.engine)
        keeper.forget()
        keeper.save()
