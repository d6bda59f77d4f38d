"""Changes a collection's rows. It never touches the index, which follows the change log."""

import os
from collections.abc import Sequence

from hardwon.collections import repacking
from hardwon.collections.keeper import Keeper
from hardwon.collections.records import Batch
from hardwon.collections.tables import Spec, Tables
from hardwon.embedding.embeddings import Embeddings
from hardwon.engine.contract import Metric
from hardwon.errors import MismatchError, VectorError
from hardwon.values import new_id

ROWS_PER_TRANSACTION = 10_000
_SWEPT_BY_A_WRITE = 200
# For a process that we cannot see, as in another container: this long idle, it has died.
_ABANDONED_AFTER_SECONDS = 6 * 3600


class Writer:
    """Methods that take a `spec` are called inside a write, with the spec that it read."""

    def __init__(self, keeper: Keeper, embeddings: Embeddings) -> None:
        self.keeper = keeper
        self.tables = keeper.tables
        self.db = keeper.tables.db
        self._embeddings = embeddings
        keeper.check_embedder = embeddings.check

    def put(self, batch: Batch) -> None:
        with self.db.write():
            spec = self.admit(batch)
            self.publish(spec, batch, [self.tables.insert(spec, batch)])
            self._sweep_some(_SWEPT_BY_A_WRITE)
            self.db.after_commit(self.keeper.after_write)
            if len(batch) > 1:
                self.db.after_commit(self.keeper.after_bulk_write)

    def ensure(self, metric: Metric) -> Spec:
        name, keywords = self.keeper.name, self.keeper.wants_keywords
        return self.tables.spec(name) or self.tables.create(name, metric, keywords)

    def admit(self, batch: Batch) -> Spec:
        """The collection, created if need be, once it is sure that the batch belongs in it."""
        name = self.keeper.name
        spec = self.ensure(batch.metric)
        if batch.embedded:
            self._embeddings.check()
            if batch.model not in (None, self._embeddings.name):
                raise MismatchError("the store moved to another model during this write; repeat it")
        if spec.ndim is None:
            return spec
        check_source(spec, batch.embedded)
        if spec.metric != batch.metric:
            raise MismatchError(f"{name!r} uses the metric {spec.metric!r}, not {batch.metric!r}")
        if spec.ndim != batch.ndim:
            raise VectorError(f"{name!r} has vectors of dimension {spec.ndim}, not {batch.ndim}")
        return spec

    def publish(self, spec: Spec, sample: Batch, inserted: Sequence[range]) -> int:
        """Make inserted rows visible, and give the number of the change."""
        if spec.ndim is None:
            self.tables.describe(spec, sample.metric, sample.ndim, sample.embedded)
        written = [key for keys in inserted for key in keys]
        replaced = [key for keys in inserted for key in self.tables.publish(spec, keys)]
        change = self.tables.log(spec, written, replaced, len(written) - len(replaced))
        self._retire(spec, replaced)
        if sample.embedded:
            self._embeddings.record()
        self.keeper.has_written = True
        return change

    def delete(self, spec: Spec, keys: Sequence[int]) -> None:
        if keys:
            self.tables.unpublish(spec, keys)
            self.tables.log(spec, [], keys, -len(keys))
            self._retire(spec, keys)
            self.keeper.has_written = True

    def abandon(self, spec: Spec, load: str) -> None:
        self._retire(spec, [key for keys in self.tables.unstage(load) for key in keys])

    def sweep(self) -> None:
        """Erase what has expired or been replaced, and what dead processes left staged."""
        while True:
            with self.db.write():
                if not self._sweep_some(ROWS_PER_TRANSACTION):
                    break
            self.db.give_way()
        self.db.after_commit(self._reclaim_space)

    def drop(self, spec: Spec) -> None:
        for load in self.tables.loads_idle_since(spec, float("inf")):
            self.abandon(spec, load)
        live = self.tables.live_keys(spec)
        self.tables.unpublish(spec, live)
        self._erase(spec, live + self.tables.take_buried(spec, 2**62))
        self.tables.drop(spec)
        self.keeper.forget_failure()

    def _retire(self, spec: Spec, keys: Sequence[int]) -> None:
        if len(keys) > ROWS_PER_TRANSACTION:
            self.tables.bury(spec, keys)
            self.db.after_commit(self.sweep)
        elif keys:
            self._erase(spec, keys)

    def _erase(self, spec: Spec, keys: Sequence[int]) -> None:
        if repacking.note_erasure(self.db, keys):
            self.db.after_commit(self._reclaim_space)
        self._embeddings.forget(self.tables.erase(spec, keys))

    def _reclaim_space(self) -> None:
        spec = self.tables.spec(self.keeper.name)
        # A sweep that is under way would make new holes.
        if not (spec and self.tables.has_buried(spec)):
            self.keeper.reclaim_space()

    def _sweep_some(self, limit: int) -> bool:
        spec = self.tables.spec(self.keeper.name)
        if spec is None:
            return False
        now = self.keeper.clock()
        for load in abandoned_loads(self.tables, spec, now):
            self.tables.bury(spec, [key for keys in self.tables.unstage(load) for key in keys])
        expired = self.tables.expired_keys(spec, now, limit)
        self.delete(spec, expired)
        if self.tables.has_buried(spec):
            self._erase(spec, self.tables.take_buried(spec, limit))
            return True
        return len(expired) == limit


def new_load() -> str:
    """The name of a load, which tells others whether its process still runs."""
    from hardwon.processes import identify

    return f"{new_id()}|{os.getpid()}|{_process_space()}|{identify(os.getpid())}"


def abandoned_loads(tables: Tables, spec: Spec, now: float) -> list[str]:
    loads = tables.loads_idle_since(spec, float("inf"))
    if not loads:
        return []
    from hardwon.processes import identify, is_local

    long_idle = tables.loads_idle_since(spec, now - _ABANDONED_AFTER_SECONDS)

    def is_abandoned(load: str) -> bool:
        _, pid, space, identity = load.split("|", 3)
        if space == _process_space() and is_local(identity):
            return identify(int(pid)) != identity
        return load in long_idle

    return list(filter(is_abandoned, loads))


def _process_space() -> str:
    """Containers may share a host name, yet number their processes apart."""
    return os.path.basename(os.path.realpath("/proc/self/ns/pid"))


def check_source(spec: Spec, embedded: bool) -> None:
    if spec.embedded and not embedded:
        raise MismatchError(f"{spec.name!r} embeds its own texts, so it takes no vectors")
    if embedded and spec.embedded == 0:
        raise MismatchError(f"{spec.name!r} holds its callers' vectors, so each record needs one")
