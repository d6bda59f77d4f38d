"""Runs one agent's command, and ends it and all its descendants when the runner goes.

Started as `python keeper.py GRACE COMMAND...`. It prints the command's pid, then waits for an
order on standard input. That pipe closes however the runner ends, `kill -9` included, and it is
open before the command exists, so there is no moment at which an orphan can be left.
"""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from typing import Any

STOP, KILL, ABANDONED = b"s", b"k", b""
_GRACE_WHEN_ABANDONED = 1.0
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36


def main(grace: float, command: list[str]) -> None:
    runner = os.getppid()
    orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: orders.put(STOP))
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, **_tie_to_us())
    except (OSError, ValueError) as error:
        print(error, flush=True)
        return
    order = ABANDONED
    try:
        print(child.pid, flush=True)
        threading.Thread(target=lambda: orders.put(os.read(0, 1)), daemon=True).start()
        threading.Thread(target=_await_exit, args=(child, orders), daemon=True).start()
        # A fork of the runner would keep the pipe open after the runner itself has gone.
        while os.getppid() == runner:
            with contextlib.suppress(queue.Empty):
                order = orders.get(timeout=1)
                break
    finally:
        _end_descendants({STOP: grace, KILL: 0.0}.get(order, _GRACE_WHEN_ABANDONED))
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)  # We lead a group of our own.


def _tie_to_us() -> dict[str, Any]:
    """On Linux, adopt the command's daemons, and take the command along if we are killed."""
    if sys.platform != "linux":
        return {}
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    return {"preexec_fn": lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)}


def _await_exit(child: "subprocess.Popen[bytes]", orders: "queue.SimpleQueue[bytes]") -> None:
    if sys.platform == "win32":
        child.wait()
        orders.put(KILL)
    else:
        with contextlib.suppress(ChildProcessError):
            while True:
                if os.wait()[0] == child.pid:
                    orders.put(KILL)


def _end_descendants(grace: float) -> None:
    import psutil

    def living() -> list[psutil.Process]:
        found = []
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    deadline = time.monotonic() + grace
    for process in living() if grace else ():
        with contextlib.suppress(psutil.Error):
            process.terminate()
            process.resume()
    # The limit is for a process that cannot be killed, such as one that another user now owns.
    while (left := living()) and time.monotonic() < deadline + 5:
        for process in left if time.monotonic() >= deadline else ():
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
