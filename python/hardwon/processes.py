"""Tells processes apart, since a pid alone gets reused, and ends those that we started."""

import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_GRACE = 3.0


def identify(pid: int) -> str | None:
    """What tells a process from any later one with its pid. None if it is not running."""
    import psutil

    # Linux counts from boot, and its boot time moves whenever the clock is set.
    origin = psutil.boot_time() if psutil.LINUX else 0
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        started = process.create_time() - origin
    except (psutil.NoSuchProcess, OverflowError):
        return None
    return f"{socket.gethostname()} {started:.2f}"


def is_local(identity: str) -> bool:
    """Whether what `identify` gave describes a process of this host."""
    return identity.rpartition(" ")[0] == socket.gethostname()


def wait_or_end(process: subprocess.Popen[bytes], timeout: float | None) -> int:
    """Its exit status. A time-out or an interruption takes it and its descendants along."""
    try:
        return process.wait(timeout)
    finally:
        # Until it is reaped, its pid cannot have passed to another process.
        if process.returncode is None:
            _end_family(process.pid)
            process.wait()


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """For a command: leaving by an exception is what ends the process that it waits for."""
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _end_family(pid: int) -> None:
    import psutil

    family = []
    with suppress(psutil.Error):
        family = [(top := psutil.Process(pid)), *top.children(recursive=True)]
    for member in family:
        with suppress(psutil.Error):
            member.terminate()
    for member in psutil.wait_procs(family, _GRACE)[1]:
        with suppress(psutil.Error):
            member.kill()
