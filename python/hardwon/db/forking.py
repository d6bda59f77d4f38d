"""Closes every connection before a fork; parent and child each reopen when they next need one.

SQLite keeps its lock counts in the process. A child that inherited them would believe that it
held locks which only its parent holds.
"""

import os
import sys
import threading
import weakref
from typing import Any, Protocol

from hardwon.db import connection, guard
from hardwon.errors import StorageError

_WAIT_SECONDS = 10


class Handle(Protocol):
    path: str
    lock: Any

    def suspend(self) -> bool: ...
    def abandon(self) -> object: ...


_handles: weakref.WeakSet[Handle] = weakref.WeakSet()
_registry = threading.RLock()
_locked: list[Handle] = []
_in_use: list[Handle] = []
_unusable_paths: set[str] = set()


def watch(handle: Handle) -> None:
    with _registry:
        _handles.add(handle)


def check_usable(path: str) -> None:
    if path in _unusable_paths:
        raise StorageError(
            f"this process was forked during a transaction on {path}, and cannot use that store; "
            "fork outside transactions, or use the 'spawn' start method"
        )


def _before() -> None:
    _registry.acquire()
    for handle in list(_handles):
        if locked := handle.lock.acquire(timeout=_WAIT_SECONDS):
            _locked.append(handle)
        if not (locked and handle.suspend()):
            _in_use.append(handle)
    connection.opening.acquire()


def _after() -> None:
    connection.opening.release()
    for handle in _locked:
        handle.lock.release()
    _locked.clear()
    _in_use.clear()
    _registry.release()


def _after_in_child() -> None:
    connection.pausing = threading.Lock()
    guard.leave_to_parent()
    for handle in _in_use:
        import ctypes

        # Never freed: closing it would roll the parent's transaction back in shared memory.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(handle.abandon()))
        _unusable_paths.add(handle.path)
        if handle not in _locked:
            handle.lock = threading.RLock()
    _after()


if sys.platform != "win32":
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
