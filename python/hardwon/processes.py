"""Tells processes apart, since a pid alone gets reused."""

import socket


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
