"""The life of a worker process: register, beat, take tasks, finish them, leave."""

from __future__ import annotations

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from hardwon.errors import BusyError, NotFoundError
from hardwon.swarm.checks import memory_share
from hardwon.swarm.records import Task
from hardwon.values import to_json

if TYPE_CHECKING:
    from hardwon.swarm.swarm import Swarm

AGENT_VARIABLE = "HARDWON_AGENT"
_SHORTEST_PAUSE = 0.02
_LONGEST_PAUSE = 0.25
_ERROR_CHARS = 4000


class Worker:
    def __init__(
        self, swarm: Swarm, agent: str, handler: Callable[[Task], Any], task_timeout: float
    ) -> None:
        self._swarm = swarm
        self._agent = agent
        self._handler = handler
        self._task_timeout = task_timeout
        timeout = swarm.thresholds.timeout
        self._beat_every = min(1.0, timeout / 4)
        self._lease = 6 * timeout
        self._memory_limit = swarm.agent(agent).memory_limit
        self._current: tuple[Task, float] | None = None
        self._idle_seconds = 0.0
        self._idle_since: float | None = time.monotonic()
        self._terminated = False
        self._finished = threading.Event()

    def run(self, stop: threading.Event, until_idle: bool) -> int:
        with ExitStack() as leaving:
            if threading.current_thread() is threading.main_thread():
                previous = signal.signal(signal.SIGTERM, self._terminate)
                leaving.callback(signal.signal, signal.SIGTERM, previous)
            self._swarm.heartbeat(self._agent)
            beating = threading.Thread(target=self._beat, name="hardwon-heartbeat", daemon=True)
            beating.start()
            leaving.callback(beating.join)
            leaving.callback(self._finished.set)
            return self._take_tasks(stop, until_idle)

    def _terminate(self, *_: object) -> None:
        self._terminated = True

    def _take_tasks(self, stop: threading.Event, until_idle: bool) -> int:
        completed, pause = 0, _SHORTEST_PAUSE
        while not (self._terminated or stop.is_set()):
            try:
                task = self._swarm.tasks.take(self._agent, self._lease)
            except NotFoundError:
                break  # It has been retired.
            if task:
                if self._idle_since is not None:
                    idle, self._idle_since = time.monotonic() - self._idle_since, None
                    self._idle_seconds += idle
                completed += self._do(task)
                pause = _SHORTEST_PAUSE
            elif until_idle:
                break
            else:
                self._idle_since = self._idle_since or time.monotonic()
                stop.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        return completed

    def _do(self, task: Task) -> bool:
        self._current = (task, time.monotonic())
        try:
            result = self._handler(task)
            to_json(result, "the handler's result")
        except Exception:
            trace = traceback.format_exc()[-_ERROR_CHARS:].encode(errors="replace").decode()
            self._swarm.tasks.fail(task, trace)
            return False
        finally:
            self._current = None
        return self._swarm.tasks.complete(task, result)

    def _clocks(self) -> tuple[float, float, float]:
        now, since = time.monotonic(), self._idle_since
        return now, self._idle_seconds + (now - since if since else 0), time.process_time()

    def _beat(self) -> None:
        before = self._clocks()
        while not self._finished.wait(self._beat_every):
            after, current = self._clocks(), self._current
            elapsed, idle, cpu = (new - old for new, old in zip(after, before, strict=True))
            before = after
            if current and after[0] - current[1] > self._task_timeout:
                continue  # Silence is how a stuck worker asks to be restarted.
            try:
                self._swarm.heartbeat(
                    self._agent,
                    load=min(1.0, max(0.0, 1 - idle / elapsed)),
                    memory=memory_share(os.getpid(), self._memory_limit),
                    cpu=min(1.0, cpu / elapsed),
                )
                if current:
                    self._swarm.tasks.renew(current[0], self._lease)
            except BusyError:
                continue  # The checks count the missed beat.
            except NotFoundError:
                return
