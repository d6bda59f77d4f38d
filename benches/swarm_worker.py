"""The worker of the chaos run. SIGUSR1 makes its next task stick, and SIGUSR2 starts a leak."""

import os
import signal
import threading
import time
from typing import Any

import psutil

import hardwon
from hardwon.swarm import Task
from hardwon.values import new_id

SECONDS_TO_RUN_OUT = 4.0
_LEAK_STEPS = 40


def leak(limit: int) -> None:
    hoard = []
    piece = (limit - psutil.Process().memory_info().rss) // _LEAK_STEPS
    for _ in range(_LEAK_STEPS + 8):
        hoard.append(b"x" * piece)
        time.sleep(SECONDS_TO_RUN_OUT / _LEAK_STEPS)
    os._exit(137)  # As the kernel would end it.


def main() -> None:
    stuck = threading.Event()

    def handle(task: Task) -> str:
        time.sleep(3600 if stuck.is_set() else task.payload)
        return new_id()

    with hardwon.open() as mem, open("accepted.log", "a", buffering=1) as accepted:
        limit = mem.swarm.agent(os.environ["HARDWON_AGENT"]).memory_limit or 0
        leaking = threading.Thread(target=leak, args=(limit,), daemon=True)
        signal.signal(signal.SIGUSR1, lambda *_: stuck.set())
        signal.signal(signal.SIGUSR2, lambda *_: leaking.start())
        complete = mem.swarm.tasks.complete

        def witnessed(task: Task, result: Any = None) -> bool:
            """A record, outside the store, of every result that the store said it took."""
            if taken := complete(task, result):
                accepted.write(f"{task.id} {result}\n")
            return taken

        mem.swarm.tasks.complete = witnessed  # type: ignore[method-assign]
        mem.swarm.work(handle, task_timeout=1.0)


if __name__ == "__main__":
    main()
