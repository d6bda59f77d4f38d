"""Statements and transactions on a store, safe across threads and forks."""

import mmap
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import apsw

from hardwon.db import connection, forking
from hardwon.db.connection import IN_MEMORY, Connection
from hardwon.db.failures import translate
from hardwon.errors import BusyError, ClosedError, InputError, StorageError

Row: TypeAlias = tuple[Any, ...]
Callback: TypeAlias = Callable[[], object]

# Closing waits this long for readers to leave the log; failing that, the next to close empties it.
_CLOSING_PATIENCE_SECONDS = 0.1


class Database:
    """One handle on a store. Its threads take turns through `lock`, which a transaction holds."""

    def __init__(self, path: str, timeout: float = 60.0, vfs: str | None = None) -> None:
        self.path = path if path == IN_MEMORY else os.path.realpath(path)
        self.lock = threading.RLock()
        self.closed = False
        self.identity: object = None
        """While it stays the same, the store has changed through commits alone."""
        self._timeout = timeout
        self._vfs = vfs
        self._connection: Connection | None = None
        self._cursor: apsw.Cursor | None = None
        self._reading = False
        self._write_depth = 0
        self._own_changes = 0
        self._log_header: mmap.mmap | None = None
        self._seen_header = b""
        self._seen_version = 0
        self._has_written = False
        self._task: object = None
        self._after_commit: list[Callback] = []
        self._on_rollback: list[Callback] = []
        forking.watch(self)
        with self.native():
            pass

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """The rows of a query, or of a `RETURNING` statement inside `write`."""
        with self.lock:
            try:
                return (self._cursor or self._connect()).execute(sql, parameters).fetchall()
            except apsw.Error as error:
                raise self._failure(error) from error

    def row(self, sql: str, parameters: Sequence[Any] = ()) -> Row | None:
        rows = self.rows(sql, parameters)
        return rows[0] if rows else None

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def each(self, sql: str, parameters: Sequence[Any] = ()) -> Generator[Row, None, None]:
        """Rows one at a time, for more than fit in memory. It holds `lock` until it is closed."""
        with self.native() as sqlite:
            yield from sqlite.execute(sql, parameters)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Write, in the open transaction or one of its own. Gives the number of rows changed."""
        with self.lock:
            if self._write_depth:
                self._check_task()
                self.rows(sql, parameters)
                assert self._connection
                return self._connection.sqlite.changes()
        with self.write():
            return self.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.lock:
            if self._write_depth:
                self._check_task()
                with self.native() as sqlite:
                    sqlite.executemany(sql, rows)
                return
        with self.write():
            self.execute_many(sql, rows)

    def version(self) -> int:
        """Stays the same only while no transaction, here or elsewhere, has changed the store.

        Inside `write` it is new on every call. Compare it for equality alone.
        """
        with self.lock:
            if self._write_depth:
                self._own_changes += 1
            elif self._log_header is not None and not self._reading:
                # Asking SQLite takes locks, which costs as much as a third of a search.
                if (header := self._log_header[:]) != self._seen_header:
                    self._seen_version = self.value("PRAGMA data_version")
                    # An unfinished query would have held the answer back.
                    assert self._connection
                    self._seen_header = b"" if self._connection.sqlite.txn_state() else header
                return self._seen_version + (self._own_changes << 32)
            return int(self.value("PRAGMA data_version")) + (self._own_changes << 32)

    @property
    def writing(self) -> bool:
        """Whether the calling thread is inside `write`."""
        with self.lock:
            return self._write_depth > 0

    @property
    def idle(self) -> bool:
        """Whether the calling thread is inside neither `read` nor `write`."""
        with self.lock:
            return not (self._reading or self._write_depth)

    @property
    def read_only(self) -> bool:
        with self.native() as sqlite:
            return sqlite.readonly("main")

    @contextmanager
    def read(self) -> Iterator[None]:
        """Several queries that see one state of the store. It must not contain a `write`."""
        with self.lock:
            if self._reading or self._write_depth:
                yield
                return
            self.rows("BEGIN")
            self._reading = True
            try:
                yield
            finally:
                self._reading = False
                self._roll_back("ROLLBACK")

    @contextmanager
    def write(self, *, wait: bool = True) -> Iterator[None]:
        """All or nothing. A nested one that fails undoes its own part only."""
        self._begin(self._timeout if wait else 0)
        outermost = self._write_depth == 0
        earlier_callbacks = len(self._after_commit)
        committed: list[Callback] = []
        try:
            self._write_depth += 1
            yield
            self.rows("COMMIT" if outermost else "RELEASE nested")
            if outermost:
                self._has_written = True
                committed, self._after_commit, self._on_rollback = self._after_commit, [], []
        except BaseException:
            del self._after_commit[earlier_callbacks:]
            for callback in self._on_rollback:
                callback()
            if outermost:
                self._on_rollback = []
            self._roll_back("ROLLBACK" if outermost else "ROLLBACK TO nested; RELEASE nested")
            raise
        finally:
            if outermost and self._connection:
                self._connection.end_write()
            self._write_depth -= 1
            self._own_changes += 1
            self.lock.release()
        for callback in committed:
            callback()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A `write` for users' code, which may `await` and so let other tasks use its thread."""
        with self.write():
            outer, self._task = self._task, _current_task()
            try:
                yield
            finally:
                self._task = outer

    @contextmanager
    def twin(self) -> Iterator["Database"]:
        """A second handle for a long read, which leaves this one to its threads."""
        if self.path == IN_MEMORY or self.closed or self.writing:
            yield self
            return
        other = Database(self.path, self._timeout, self._vfs)
        try:
            yield other
        finally:
            other.close()

    def empty_log(self, patience: float | None = None) -> bool:
        """Fold the log, which holds deleted bytes, into the file. False if readers prevent it."""
        deadline = time.monotonic() + (self._timeout if patience is None else patience)
        while True:
            with self.native() as sqlite, self._without_waiting():
                if not sqlite.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                    return True
            if time.monotonic() >= deadline:
                return False
            connection.pause()

    def after_commit(self, callback: Callback) -> None:
        """Run once the outermost `write` has committed, or now if none is open."""
        with self.lock:
            if self._write_depth:
                if callback not in self._after_commit:
                    self._after_commit.append(callback)
                return
        callback()

    def on_rollback(self, callback: Callback) -> None:
        """Run if any part of the open `write` is undone: for caches of uncommitted rows."""
        with self.lock:
            if self._write_depth and callback not in self._on_rollback:
                self._on_rollback.append(callback)

    def give_way(self) -> None:
        """Call between the transactions of a long job, so that waiting writers get a turn."""
        if not self.writing:
            time.sleep(0.004)

    @contextmanager
    def native(self) -> Iterator[apsw.Connection]:
        """The APSW connection, for the other modules of this folder."""
        with self.lock:
            try:
                yield (self._cursor or self._connect()).connection
            except apsw.Error as error:
                raise self._failure(error) from error

    def close(self) -> None:
        with self.lock:
            try:
                if self._has_written and not self.closed and self.idle:
                    # Every commit is safe in the log, so a failure here loses nothing.
                    with suppress(StorageError):
                        self.empty_log(_CLOSING_PATIENCE_SECONDS)
            finally:
                self.closed = True
                self._disconnect()

    def suspend(self) -> bool:
        """Close the connection until it is next needed, and say whether that was possible."""
        if not self.idle:
            return False
        if self.path != IN_MEMORY:
            self._disconnect()
        return True

    def abandon(self) -> Connection | None:
        """In a forked child, give up the parent's connection without touching it."""
        inherited = self._connection
        self._connection = self._cursor = self._log_header = None
        if inherited:
            self._finalizer.detach()
        return inherited

    def _connect(self) -> apsw.Cursor:
        if self.closed:
            raise ClosedError(f"{self.path} has been closed")
        forking.check_usable(self.path)
        if self._connection and self._connection.frozen:
            if not self._connection.thawed():
                return self._connection.sqlite.cursor()
            if self._reading:
                raise BusyError(f"{self.path} was written during a read-only read; try again")
            self._disconnect()
        if self._connection:
            raise StorageError(f"{self.path}: an earlier failure undid this whole transaction")
        self._connection = Connection(self.path, self._timeout, self._vfs)
        self._finalizer = weakref.finalize(self, self._connection.close)
        self._finalizer.atexit = False
        cursor = self._connection.sqlite.cursor()
        # Without a cursor, each statement on a frozen file comes here to look for a writer.
        self._cursor = None if self._connection.frozen else cursor
        self._log_header, self._seen_header = self._connection.log_header, b""
        self.identity = self._connection.identity
        self._own_changes += 1
        return cursor

    def _disconnect(self) -> None:
        if self._connection:
            self._connection = self._cursor = self._log_header = None
            self._finalizer()

    def _begin(self, timeout: float) -> None:
        """Start a write, and return with `lock` held. Waiting leaves other threads free to read."""
        deadline = time.monotonic() + timeout
        while True:
            while not self.lock.acquire(timeout=0.1):
                # Another thread that only reads or indexes is sure to finish.
                if self._write_depth and time.monotonic() >= deadline:
                    raise BusyError(f"another thread held a transaction on {self.path} too long")
            try:
                self._check_task()
            except BusyError:
                self.lock.release()
                raise
            try:
                return self._try_to_begin()
            except BaseException as error:
                self.lock.release()
                if not isinstance(error, BusyError) or time.monotonic() >= deadline:
                    raise
            connection.pause()

    def _try_to_begin(self) -> None:
        if self._write_depth:
            self.rows("SAVEPOINT nested")
            return
        if self._reading:
            raise InputError("the store cannot be written from inside a read of it")
        with self.native() as sqlite, self._without_waiting():
            if sqlite.readonly("main"):
                raise apsw.ReadOnlyError
            assert self._connection
            self._connection.begin_write()

    @contextmanager
    def _without_waiting(self) -> Iterator[None]:
        assert self._connection
        self._connection.patient = False
        try:
            yield
        finally:
            self._connection.patient = True

    def _check_task(self) -> None:
        # The write would join a stranger's transaction, and vanish if that were rolled back.
        if self._task is not None and self._task is not _current_task():
            raise BusyError(
                "another asyncio task is inside `transaction()` on this handle; "
                "do not await in a transaction"
            )

    def _roll_back(self, sql: str) -> None:
        if not self._connection:
            return
        sqlite = self._connection.sqlite
        if self._write_depth <= 1 and not self._connection.frozen:
            self._cursor = sqlite.cursor()
        if sqlite.in_transaction:
            self.rows(sql)

    def _failure(self, error: apsw.Error) -> Exception:
        # After a full disk or an I/O error SQLite may have ended the transaction by itself.
        # Without a cursor, a caller who goes on gets an error, and does not commit the rest.
        if self._write_depth and self._connection and not self._connection.sqlite.in_transaction:
            self._cursor = None
        return translate(error, self.path)


def _current_task() -> object:
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError):
            return asyncio.current_task()
    return None
