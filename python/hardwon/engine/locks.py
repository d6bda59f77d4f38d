"""A lock that a forked child can still take."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from hardwon.errors import EngineError

_locks: "weakref.WeakSet[IndexLock]" = weakref.WeakSet()


class IndexLock:
    """Re-entrant. Its holder may not exist after a fork, so the child starts with it free."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._writer: int | None = None
        self._torn = False
        _locks.add(self)

    def reading(self) -> AbstractContextManager[object]:
        if self._torn:
            raise EngineError(
                "this process was forked while another thread was changing the index; "
                "load the index again"
            )
        return self._lock

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.reading():
            outer, self._writer = self._writer, threading.get_ident()
            try:
                yield
            finally:
                self._writer = outer

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        self._torn |= self._writer not in (None, threading.get_ident())


def _after_fork() -> None:
    for lock in _locks:
        lock._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
