"""Worker threads for an event loop, at a fraction of what `run_in_executor` costs a call."""

import asyncio
import contextvars
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_QUICK_SECONDS = 150e-6
# Windows would round the wait up to its timer's 16 ms.
_PATIENCE_SECONDS = 0 if sys.platform == "win32" else 2 * _QUICK_SECONDS


@dataclass(slots=True)
class Pace:
    """How one kind of call went last time.

    The loop waits a moment for a quick one. That takes less of its time than being woken does,
    and it could not have run meanwhile, since such a call holds the GIL nearly throughout.
    """

    quick: bool = False


@dataclass(slots=True)
class _Job:
    work: Callable[[], Any]
    context: contextvars.Context
    outcome: asyncio.Future[Any]
    pace: Pace | None
    awaited_by: "threading.Lock | None" = None
    """What the loop is blocked on, until it runs out of patience."""
    ended: tuple[Any, BaseException | None] | None = None


class _Unstoppable(asyncio.Future[T]):
    """A task that awaits this gets its cancellation only once there is a result."""

    def cancel(self, msg: Any = None) -> bool:
        return False


class Threads:
    """Starts a thread whenever all are busy, up to `most`. With one, work runs in order."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._started = 0
        self._unfinished = 0
        self._counting = threading.Lock()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()

    def run(
        self, work: Callable[[], T], finish: bool = False, pace: Pace | None = None
    ) -> asyncio.Future[T]:
        """With `finish`, a cancelled caller waits for the work to end before it goes on."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = _Unstoppable(loop=loop) if finish else loop.create_future()
        job = _Job(work, contextvars.copy_context(), outcome, pace)
        with self._counting:
            self._start_for(self._unfinished + 1)
            self._unfinished += 1
            is_alone = self._unfinished == 1
        if pace and pace.quick and is_alone:
            self._wait_briefly_for(job)
        else:
            self._jobs.put(job)
        return outcome

    @contextmanager
    def one_more(self) -> Iterator[None]:
        """For a thread that waits for the loop, where something may wait for a thread in turn."""
        try:
            with self._counting:
                self._most += 1
                self._start_for(self._unfinished)
            yield
        finally:
            with self._counting:
                self._most -= 1

    def stop(self) -> None:
        """The threads end once they have done the work that they were given."""
        for _ in range(self._started):
            self._jobs.put(None)

    def _wait_briefly_for(self, job: _Job) -> None:
        job.awaited_by = signal = threading.Lock()
        signal.acquire()
        self._jobs.put(job)
        signal.acquire(timeout=_PATIENCE_SECONDS)
        with self._counting:
            job.awaited_by, ended = None, job.ended
        if ended:
            _settle(job.outcome, *ended)

    def _start_for(self, jobs: int) -> None:
        if self._started < min(jobs, self._most):
            threading.Thread(target=self._serve, name="hardwon", daemon=True).start()
            self._started += 1

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._do(job)
            del job  # An idle thread must not keep a store or a result alive.
            with self._counting:
                if self._started > self._most:
                    self._started -= 1
                    return

    def _do(self, job: _Job) -> None:
        result, failure, started = None, None, time.perf_counter()
        try:
            if not job.outcome.cancelled():
                result = job.context.run(job.work)
        except BaseException as error:
            failure = error
        if job.pace:
            job.pace.quick = time.perf_counter() - started < _QUICK_SECONDS
        with self._counting:
            self._unfinished -= 1
            job.ended, signal = (result, failure), job.awaited_by
        if signal:
            signal.release()
            return
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            job.outcome.get_loop().call_soon_threadsafe(_settle, job.outcome, result, failure)


def _settle(outcome: asyncio.Future[Any], result: object, failure: BaseException | None) -> None:
    if outcome.cancelled():
        return
    if failure is None:
        outcome.set_result(result)
    elif isinstance(failure, StopIteration):
        # A future refuses this one, and its caller would wait for ever.
        outcome.set_exception(RuntimeError("the call raised StopIteration"))
    else:
        outcome.set_exception(failure)
