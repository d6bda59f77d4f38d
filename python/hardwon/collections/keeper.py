"""Keeps a collection's replica level with the store, and decides when to save a snapshot."""

from collections.abc import Callable
from contextlib import suppress

from hardwon.collections import repacking
from hardwon.collections.replica import Replica, warn
from hardwon.collections.snapshots import Manifest, Snapshots
from hardwon.collections.tables import Spec, Tables
from hardwon.db import upkeep
from hardwon.db.jobs import Jobs
from hardwon.engine import engine
from hardwon.errors import BusyError, DamagedError, ReadOnlyError, StorageError

# Indexing this many records takes about as long as reading a snapshot.
_WORTH_A_SNAPSHOT = 256
# The share of a collection that may have changed since its snapshot before we write another.
_BACKLOG_WHILE_LOADING = 0.25
_BACKLOG_AT_REST = 0.01
_BACKLOG_WORTH_RELOADING = 0.05
_GAPS_WORTH_A_MERGE = 1 / 16


class Keeper:
    def __init__(self, tables: Tables, name: str, clock: Callable[[], float], jobs: Jobs) -> None:
        self.tables = tables
        self.name = name
        self.clock = clock
        self.snapshots = Snapshots(tables.db, str(engine()))
        self.has_written = False
        self.wants_keywords = True
        self.check_embedder: Callable[[], object] = lambda: None
        self._db = tables.db
        self._jobs = jobs
        self._job = f"snapshot of {name}"
        self._replica: Replica | None = None
        self._version: int | None = None
        self._file = self._db.identity
        self._saving = False
        self._read_since_write = False

    def current(self) -> Replica | None:
        """The replica, with every commit so far; None before the first put. Hold `db.lock`."""
        self._read_since_write = True
        if self._db.version() != self._version:
            self._refresh()
        replica = self._replica
        if replica is not None and replica.next_expiry is not None:
            replica.expire()
        return replica

    def unchanged(self) -> bool:
        """Whether nothing has been committed since `current`."""
        return self._db.version() == self._version

    def forget(self) -> None:
        self._replica = self._version = None

    def detach(self, spec: Spec) -> Replica:
        """A replica for the caller alone, to work on without `db.lock`. Call inside a read."""
        replica = self.current()
        self.forget()
        if replica is None:
            replica = Replica(self.tables, self.snapshots, spec, self.clock)
            replica.catch_up(spec)
        return replica

    def attach(self, replica: Replica) -> None:
        with self._db.lock:
            self._replica, self._version = replica, None

    def after_write(self) -> None:
        """Between searches a write indexes itself. A run of writes leaves that to the next read."""
        with self._db.lock:
            if self._read_since_write and self._replica is not None:
                # The write is committed. Whatever fails here fails again, aloud, in the next read.
                with suppress(StorageError, DamagedError):
                    self.current()
            self._read_since_write = False

    def after_bulk_write(self) -> None:
        self._save_if_behind(_BACKLOG_WHILE_LOADING)

    def reclaim_space(self) -> None:
        """The rows are safe as they lie, so what cannot be done now is left to a later write."""
        try:
            repacking.repack(self._db)
            spec = self.tables.spec(self.name)
            if spec and spec.erased_texts > spec.texts * _GAPS_WORTH_A_MERGE:
                self.tables.merge_keywords(spec)
            upkeep.release_free_pages(self._db)
        except (BusyError, ReadOnlyError):
            pass
        except (StorageError, DamagedError) as error:
            warn(f"could not reclaim the space of erased records: {error}")

    def settle(self) -> None:
        """Leave a snapshot that opens quickly, and that holds no trace of deleted vectors."""
        with self._db.lock:
            spec = self.tables.spec(self.name)
            if spec is None:
                return
            if self._replica is not None and not _same_vectors(self._replica.spec, spec):
                self.forget()
            if self.snapshots.engine in self.snapshots.outdated_engines(spec):
                self._save_if_possible(wait=True)
            else:
                self._save_if_behind(_BACKLOG_AT_REST)
            for outdated in self.snapshots.outdated_engines(spec):
                self.snapshots.discard(spec, outdated)

    def save(self, *, wait: bool = True) -> None:
        with self._db.lock:
            replica = self.current()
            if replica is None or replica.change is None:
                return
            spec, change, snapshot = replica.spec, replica.change, replica.index.dump()
        digests = self.stage(replica, snapshot, wait=wait)
        with self._db.write(wait=wait):
            now = self.tables.spec(self.name)
            if now and _same_vectors(now, spec) and (self.snapshots.change(now) or 0) <= change:
                self.snapshots.publish(spec, Manifest(change, digests))
            else:
                self.snapshots.prune(spec, digests)
            self.forget_failure()

    @property
    def last_save_failed(self) -> bool:
        return self._jobs.get(self._job) is not None

    def forget_failure(self) -> None:
        self._jobs.forget(self._job)

    def stage(self, replica: Replica, snapshot: bytes | None, *, wait: bool = True) -> list[bytes]:
        self.has_written = not self._db.read_only
        if replica.damaged_snapshot:
            # The damaged chunks have the right names, so they would not be written again.
            with self._db.write(wait=wait):
                self.snapshots.discard(replica.spec, self.snapshots.engine)
            replica.damaged_snapshot = False
        return [] if snapshot is None else self.snapshots.stage(replica.spec, snapshot, wait=wait)

    def _refresh(self) -> None:
        self._version = None
        self._db.on_rollback(self.forget)
        with self._db.read():
            version, spec = self._db.version(), self.tables.spec(self.name)
            if self._file != self._db.identity:
                # Another file has the same keys and change numbers for other records.
                self._replica, self._file = None, self._db.identity
            if spec is None or spec.ndim is None:
                self._replica, self._version = None, version
                return
            if self._replica is not None and self._replica.spec.generation < spec.generation:
                self.check_embedder()  # The query in hand may come from the old model.
            if self._replica is None or self._should_reload(self._replica, spec):
                self._replica = Replica(self.tables, self.snapshots, spec, self.clock)
            try:
                indexed = self._replica.catch_up(spec)
            except BaseException:
                self.forget()
                raise
            self._version = version
        if (
            self._db.idle
            and not self._saving
            and (self._replica.damaged_snapshot or _exceeds(indexed, spec, _BACKLOG_WHILE_LOADING))
        ):
            self._save_if_possible(wait=False)

    def _should_reload(self, replica: Replica, spec: Spec) -> bool:
        if not _same_vectors(replica.spec, spec):
            return True
        change = replica.change or 0
        return (
            _exceeds(spec.change - change, spec, _BACKLOG_WORTH_RELOADING)
            and _exceeds(spec.size - len(replica), spec, _BACKLOG_WORTH_RELOADING)
            and (self.snapshots.change(spec) or 0) > change
        )

    def _save_if_behind(self, share: float) -> None:
        spec = self.tables.spec(self.name)
        if spec and _exceeds(spec.change - (self.snapshots.change(spec) or 0), spec, share):
            self._save_if_possible(wait=True)

    def _save_if_possible(self, *, wait: bool) -> None:
        """The rows are safe without a snapshot, so a failure here must not fail the caller."""
        self._saving = True
        try:
            self.save(wait=wait)
        except (BusyError, ReadOnlyError):
            pass
        except StorageError as error:
            warn(f"could not save the {self._job}: {error}")
            with suppress(StorageError):
                self._jobs.failed(self._job, error)
        finally:
            self._saving = False


def _same_vectors(one: Spec, other: Spec) -> bool:
    return (one.number, one.generation) == (other.number, other.generation)


def _exceeds(records: int, spec: Spec, share: float) -> bool:
    return records >= max(_WORTH_A_SNAPSHOT, spec.size * share)
