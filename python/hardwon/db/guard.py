"""Keeps a store locked when the host program opens and closes its file.

Closing any descriptor of a file drops all of the process's POSIX locks on it, SQLite's included.
Another process would then take itself for the last user and delete the live write-ahead log.
Open-file-description locks on the same bytes are not dropped that way. Only Linux has them.
"""

import mmap
import os
import struct
import sys
from dataclasses import dataclass

# File suffix, first byte and length of the locks by which SQLite knows that a store is in use.
_IN_USE_RANGES = (("", 0x40000002, 510), ("-shm", 128, 1))
# Both copies of the header of the log's index, which every commit rewrites before it returns:
# see "The WAL-Index Header" in SQLite's "WAL-mode File Format".
_HEADER_BYTES = 96


@dataclass
class Guard:
    """One for each store in the process. Callers serialise `hold`, `unlock` and `release`."""

    identity: tuple[int, int]
    descriptors: list[int]
    log_header: mmap.mmap | None
    """Kept here because a map holds a descriptor, which must outlive every connection too."""
    holders: int = 0

    def unlock(self) -> None:
        """Call before a connection closes, so that the last one can remove the log."""
        if self.holders == 1:
            _lock(self.descriptors, hold=False)

    def release(self) -> None:
        """Call after the connection has closed."""
        self.holders -= 1
        if not self.holders:
            del _guards[self.identity]
            if self.log_header is not None:
                self.log_header.close()
            for descriptor in self.descriptors:
                os.close(descriptor)


_guards: dict[tuple[int, int], Guard] = {}


def hold(path: str) -> Guard:
    """Guard the store at `path`, on which a connection has just read."""
    stat = os.stat(path)
    identity = (stat.st_dev, stat.st_ino)
    if identity not in _guards:
        names = [path + suffix for suffix, _, _ in _IN_USE_RANGES if sys.platform == "linux"]
        descriptors = [os.open(name, os.O_RDONLY) for name in names if os.path.exists(name)]
        _lock(descriptors, hold=True)
        header = None
        # Where it may not write the file, SQLite may keep the log's index in private memory.
        if len(descriptors) == len(_IN_USE_RANGES) and os.access(names[-1], os.W_OK):
            header = mmap.mmap(descriptors[-1], _HEADER_BYTES, access=mmap.ACCESS_READ)
        _guards[identity] = Guard(identity, descriptors, header)
    _guards[identity].holders += 1
    return _guards[identity]


def _lock(descriptors: list[int], *, hold: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        kind = fcntl.F_RDLCK if hold else fcntl.F_UNLCK
        for descriptor, (_, start, length) in zip(descriptors, _IN_USE_RANGES, strict=False):
            request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
