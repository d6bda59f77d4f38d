"""Opens and closes connections, with the settings that make commits durable."""

import errno
import mmap
import os
import random
import threading
import time
from pathlib import Path

import apsw

from hardwon.db import format, guard
from hardwon.errors import ReadOnlyError, StorageError

IN_MEMORY = ":memory:"
# Earlier versions can lose a commit when the write-ahead log is reset.
OLDEST_SQLITE = (3, 51, 3)
# Holds five 384-dimension vectors with little waste, where 4,096 bytes hold two.
PAGE_SIZE = 8192

opening = threading.RLock()
"""Held while a descriptor of a store is opened or closed outside SQLite's knowledge."""


pausing = threading.Lock()
"""Threads wait in line, since a crowd that polls at once leaves the lock's holder no CPU."""
_jitter = random.SystemRandom()


def pause() -> None:
    """Short, uneven waits give every writer a chance, where SQLite's back-off starves some."""
    with pausing:
        time.sleep(_jitter.uniform(0.0002, 0.002))


class Connection:
    """One checked and guarded SQLite connection."""

    def __init__(self, path: str, timeout: float, vfs: str | None = None) -> None:
        if tuple(map(int, apsw.sqlite_lib_version().split("."))) < OLDEST_SQLITE:
            raise StorageError(f"SQLite {apsw.sqlite_lib_version()} can lose commits: upgrade apsw")
        self.patient = True
        self._timeout = timeout
        self._busy_since = 0.0
        self._guard: guard.Guard | None = None
        self._guards_write = False
        self._path = path
        self.frozen: tuple[int, ...] | None = None
        """The stamp of a file that we may not write, and that nobody had open."""
        flags, name = apsw.SQLITE_OPEN_READWRITE, path
        if path != IN_MEMORY:
            _create_privately(Path(path))
            self.frozen = None if _writable(path) else _stamp_at_rest(path)
        if self.frozen:
            # SQLite would fail to make its side files, or leave read-only ones that bar writers.
            flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
            name = f"{Path(path).as_uri()}?immutable=1"
        self.sqlite = apsw.Connection(name, flags=flags, vfs=vfs)
        try:
            if path != IN_MEMORY and not self.frozen:
                with opening:
                    self._guard = guard.join(path)
            self._prepare(path)
        except BaseException:
            self.close()
            raise

    @property
    def log_header(self) -> mmap.mmap | None:
        """Bytes that change with every commit of any process, where we can see them."""
        return self._guard.log_header if self._guard else None

    @property
    def identity(self) -> object:
        """Differs between two connections if another file may have taken the store's place."""
        return self.frozen or (self._guard and self._guard.identity)

    def thawed(self) -> bool:
        """Whether someone has opened or changed the frozen file since we did."""
        return _stamp_at_rest(self._path) != self.frozen

    def begin_write(self) -> None:
        """Call `end_write` once the transaction is over."""
        header = self.log_header
        before = header and header[:]
        self.sqlite.execute("BEGIN IMMEDIATE")
        if self._guard and header:
            try:
                self._guards_write = self._guard.hold_write_lock()
                # Another thread may have dropped SQLite's lock just now, and let a writer in.
                if not self._guards_write or header[:] != before:
                    raise apsw.BusyError
            except BaseException:
                self.sqlite.execute("ROLLBACK")
                self.end_write()
                raise

    def end_write(self) -> None:
        if self._guard and self._guards_write:
            self._guards_write = False
            self._guard.drop_write_lock()

    def close(self) -> None:
        with opening:
            self.end_write()
            held, self._guard = self._guard, None
            if held:
                held.unlock()
            try:
                self.sqlite.close()
            finally:
                if held:
                    held.release()

    def _prepare(self, path: str) -> None:
        sqlite = self.sqlite
        sqlite.set_busy_handler(self._keep_waiting)
        # Closing a file that turns out not to be ours must not fold its log into it.
        sqlite.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(os.path.exists(f"{path}-wal")))
        version = format.stored_format(sqlite, path)
        sqlite.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        sqlite.execute(
            f"PRAGMA page_size = {PAGE_SIZE}; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;"
            "PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864;"
            # Or a nested write would copy the pages that it changes to a temporary file.
            "PRAGMA temp_store = MEMORY"
        ).fetchall()
        if version == 0 and not sqlite.readonly("main"):
            # Lets free pages go back to the file system. It must precede the first write.
            sqlite.pragma("auto_vacuum", "INCREMENTAL")
        if path != IN_MEMORY and not sqlite.readonly("main"):
            self._use_write_ahead_log(path)
        if version < format.FORMAT:
            format.bring_up_to_date(sqlite, path)
        if self._guard:
            sqlite.pragma("user_version")  # A read opens the shared-memory file.
            with opening:
                self._guard.lock(path)

    def _use_write_ahead_log(self, path: str) -> None:
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                mode = self.sqlite.execute("PRAGMA journal_mode = WAL").get
                break
            except apsw.BusyError:
                # Processes that create a store together get this without the busy handler.
                if time.monotonic() > deadline:
                    raise
                pause()
        if mode != "wal":
            raise StorageError(f"the file system of {path} cannot hold a write-ahead log")

    def _keep_waiting(self, earlier_calls: int) -> bool:
        if not earlier_calls:
            self._busy_since = time.monotonic()
        if not self.patient or time.monotonic() - self._busy_since > self._timeout:
            return False
        pause()
        return True


def _writable(path: str) -> bool:
    return os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)


def _stamp_at_rest(path: str) -> tuple[int, ...] | None:
    if os.path.exists(f"{path}-wal") or not os.path.exists(path):
        return None
    stat = os.stat(path)
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _create_privately(path: Path) -> None:
    """SQLite would make the file world-readable. Its side files copy the mode given here."""
    with opening:
        try:
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, "it is a folder; name a file in it")
            if not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(mode=0o600)
        except OSError as error:
            refused = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
            kind = ReadOnlyError if refused else StorageError
            raise kind(f"cannot create {path}: {error.strerror}") from error
