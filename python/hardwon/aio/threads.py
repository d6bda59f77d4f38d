"""Worker threads for an event loop, at a fraction of what `run_in_executor` costs a call."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")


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
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run(self, work: Callable[[], T], finish: bool = False) -> asyncio.Future[T]:
        """With `finish`, a cancelled caller waits for the work to end before it goes on."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = _Unstoppable(loop=loop) if finish else loop.create_future()
        with self._counting:
            self._start_for(self._unfinished + 1)
            self._unfinished += 1
        self._jobs.put((work, contextvars.copy_context(), outcome))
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

    def _start_for(self, jobs: int) -> None:
        if self._started < min(jobs, self._most):
            threading.Thread(target=self._serve, name="hardwon", daemon=True).start()
            self._started += 1

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._do(*job)
            del job  # An idle thread must not keep a store or a result alive.
            with self._counting:
                if self._started > self._most:
                    self._started -= 1
                    return

    def _do(
        self, work: Callable[[], T], context: contextvars.Context, outcome: asyncio.Future[T]
    ) -> None:
        result, failure = None, None
        try:
            if not outcome.cancelled():
                result = context.run(work)
        except BaseException as error:
            failure = error
        with self._counting:
            self._unfinished -= 1
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            outcome.get_loop().call_soon_threadsafe(_settle, outcome, result, failure)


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
