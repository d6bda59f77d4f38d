"""A load too big for one transaction: staged in unseen chunks, then published by a small commit."""

from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from hardwon.collections.floats import VanishedError
from hardwon.collections.records import Batch
from hardwon.collections.replica import Replica
from hardwon.collections.snapshots import Manifest
from hardwon.collections.tables import Spec, as_keys
from hardwon.collections.writer import ROWS_PER_TRANSACTION, Writer, new_load
from hardwon.engine.contract import Progress
from hardwon.errors import MismatchError, StorageError

_BYTES_PER_TRANSACTION = 16 * 2**20
# A smaller load is indexed in place, since a snapshot of the whole would cost more than it does.
_SHARE_WORTH_INDEXING_AHEAD = 1 / 16
_LEAST_WORTH_INDEXING_AHEAD = 1000


def rows_per_transaction(batch: Batch) -> int:
    text_bytes = sum(map(len, filter(None, batch.texts))) + sum(map(len, batch.metadata))
    # The keyword index makes a byte of text several times as dear as a byte of vector.
    row_bytes = 4 * batch.ndim + 4 * text_bytes // len(batch)
    return max(1, min(ROWS_PER_TRANSACTION, _BYTES_PER_TRANSACTION // row_bytes))


class Load:
    """Nothing shows until the `with` block ends, and nothing at all if it fails."""

    def __init__(
        self, writer: Writer, prepare: Callable[..., Batch], progress: Progress | None
    ) -> None:
        self._writer = writer
        self._keeper = writer.keeper
        self._tables = writer.tables
        self._db = writer.db
        self._prepare = prepare
        self._progress = progress
        self._id = new_load()
        self._sample: Batch | None = None
        self._spec: Spec | None = None
        self._chunks = 0
        self._key_of: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        published = False
        try:
            if error is None:
                self.publish()
                published = True
        finally:
            if self._spec and not published:
                # If this fails too, the rows stay unseen until a later sweep erases them.
                with suppress(StorageError), self._db.write():
                    self._writer.abandon(self._spec, self._id)

    def publish(self) -> None:
        """Ahead of the block's end, so that a transaction inside it can hold other writes too."""
        sample, self._sample = self._sample, None
        if sample:
            self._publish(sample)
            self._chunks, self._key_of = 0, {}

    def put(
        self, ids: Any, texts: Any = None, vectors: Any = None, *more: Any, **options: Any
    ) -> None:
        """As `Collection.put`. An id that an earlier call gave is replaced."""
        self.write(self._prepare(ids, texts, vectors, *more, **options))

    def write(self, batch: Batch) -> None:
        if not batch:
            return
        sample = self._sample = self._sample or batch[:1]
        if (batch.ndim, batch.embedded) != (sample.ndim, sample.embedded):
            raise MismatchError("all the records of a load need vectors of one size and source")
        step = rows_per_transaction(batch)
        for start in range(0, len(batch), step):
            chunk = batch[start : start + step]
            with self._db.write():
                spec = self._admit(chunk)
                keys = self._tables.insert(spec, chunk)
                self._tables.stage(spec, self._id, keys, self._keeper.clock())
            self._chunks += 1
            self._key_of.update(zip(chunk.ids, keys, strict=True))
            self._db.give_way()

    def _admit(self, batch: Batch) -> Spec:
        spec = self._writer.admit(batch)
        self._spec = self._spec or spec
        if (spec.number, spec.generation) != (self._spec.number, self._spec.generation):
            raise MismatchError(f"{spec.name!r} was dropped or re-embedded during the load")
        return spec

    def _publish(self, sample: Batch) -> None:
        replica = self._index_ahead(sample)
        digests = [] if replica is None else self._keeper.stage(replica, replica.index.dump())
        if replica is not None:
            self._tables.merge_keywords(replica.spec)
        with self._db.write():
            spec = self._admit(sample)
            staged = self._tables.unstage(self._id)
            if len(staged) != self._chunks:
                raise StorageError("the load stood idle for hours and was swept; run it again")
            change = self._writer.publish(spec, sample, staged)
            if replica is None:
                self._db.after_commit(self._keeper.after_bulk_write)
            else:
                # If others wrote meanwhile, their changes and ours are replayed over it.
                reached = change if replica.change == spec.change else replica.spec.change
                self._keeper.snapshots.publish(spec, Manifest(reached, digests))
                replica.resume_from(reached)
                self._db.after_commit(lambda: self._keeper.attach(replica))

    def _index_ahead(self, sample: Batch) -> Replica | None:
        """Index the staged rows while nobody waits, so that no reader has to afterwards."""
        with self._db.read():
            spec = self._tables.spec(self._keeper.name)
            least = spec.size * _SHARE_WORTH_INDEXING_AHEAD if spec else float("inf")
            if not spec or len(self._key_of) < max(least, _LEAST_WORTH_INDEXING_AHEAD):
                return None
            if self._db.writing or spec.ndim not in (None, sample.ndim):
                return None
            metric = spec.metric if spec.ndim else sample.metric
            replica = self._keeper.detach(spec._replace(ndim=sample.ndim, metric=metric))
            replaced = self._tables.keys_of(spec, list(self._key_of), -float("inf"))
        try:
            replica.remove(as_keys(list(replaced.values())))
            replica.add(as_keys(sorted(self._key_of.values())), self._progress)
        except VanishedError:
            return None  # A delete overtook us. The rows are indexed once they are published.
        return replica
