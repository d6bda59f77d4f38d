"""Keeps a store locked when the host program opens and closes its file.

Closing any descriptor of a file drops all of the process's POSIX locks on it, SQLite's included.
Another process would then take itself for the last user and delete the live write-ahead log,
or write into it in the middle of our transaction.
Open-file-description locks on the same bytes are not dropped that way. Only Linux has them.
"""

import mmap
import os
import struct
import sys
from dataclasses import dataclass, field

# File suffix, first byte and length of the locks by which SQLite knows that a store is in use.
_IN_USE_RANGES = (("", 0x40000002, 510), ("-shm", 128, 1))
# Both copies of the header of the log's index, which every commit rewrites before it returns:
# see "The WAL-Index Header" in SQLite's "WAL-mode File Format".
_HEADER_BYTES = 96
# WAL_WRITE_LOCK on the same page.
_WRITER_BYTE = 120


@dataclass
class Guard:
    """One for each store in the process. Callers serialise `join` and its methods."""

    identity: tuple[int, int]
    descriptors: list[int] = field(default_factory=list)
    log_header: mmap.mmap | None = None
    """Kept here because a map holds a descriptor, which must outlive every connection too."""
    holders: int = 0

    def lock(self, path: str) -> None:
        """Call once a connection has read from the store."""
        if self.descriptors or sys.platform != "linux":
            return
        names = [path + suffix for suffix, _, _ in _IN_USE_RANGES]
        self.descriptors = [os.open(name, os.O_RDONLY) for name in names if os.path.exists(name)]
        _lock(self.descriptors, hold=True)
        # Where it may not write the file, SQLite may keep the log's index in private memory.
        if len(self.descriptors) == len(names) and os.access(names[-1], os.W_OK):
            shared = self.descriptors[-1]
            self.log_header = mmap.mmap(shared, _HEADER_BYTES, access=mmap.ACCESS_READ)

    def hold_write_lock(self) -> bool:
        """Call once SQLite has its write lock. False if another process has taken it since."""
        if sys.platform == "linux":
            import fcntl

            # Our lock would clash with SQLite's exclusive one, so both become shared.
            # Either of them still bars every other writer.
            shm, shared = self.descriptors[-1], _request(fcntl.F_RDLCK, _WRITER_BYTE)
            try:
                fcntl.fcntl(shm, fcntl.F_SETLK, shared)
                rival = fcntl.fcntl(shm, fcntl.F_GETLK, _request(fcntl.F_WRLCK, _WRITER_BYTE))
                if struct.unpack_from("h", rival)[0] != fcntl.F_UNLCK:
                    return False
                fcntl.fcntl(shm, fcntl.F_OFD_SETLK, shared)
            except BlockingIOError:
                return False
        return True

    def drop_write_lock(self) -> None:
        if sys.platform == "linux":
            import fcntl

            request = _request(fcntl.F_UNLCK, _WRITER_BYTE)
            fcntl.fcntl(self.descriptors[-1], fcntl.F_OFD_SETLK, request)

    def unlock(self) -> None:
        """Call before a connection closes, so that the last one can remove the log."""
        if self.holders == 1:
            _lock(self.descriptors, hold=False)

    def release(self) -> None:
        """Call after the connection has closed."""
        self.holders -= 1
        if not self.holders:
            del _guards[self.identity]
            self.close_files()

    def close_files(self) -> None:
        if self.log_header is not None:
            self.log_header.close()
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.descriptors, self.log_header = [], None


_guards: dict[tuple[int, int], Guard] = {}


def join(path: str) -> Guard:
    """Call before a connection's first read, or one that closes meanwhile would drop its locks."""
    stat = os.stat(path)
    identity = (stat.st_dev, stat.st_ino)
    guard = _guards.setdefault(identity, Guard(identity))
    guard.holders += 1
    return guard


def leave_to_parent() -> None:
    """A forked child's descriptors would keep the locks of a parent that was killed."""
    for guard in _guards.values():
        guard.close_files()


def _request(kind: int, start: int, length: int = 1) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)


def _lock(descriptors: list[int], *, hold: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        kind = fcntl.F_RDLCK if hold else fcntl.F_UNLCK
        for descriptor, (_, start, length) in zip(descriptors, _IN_USE_RANGES, strict=False):
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _request(kind, start, length))
