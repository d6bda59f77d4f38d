"""Worker threads for an event loop, at a fraction of what `run_in_executor` costs a call."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    """Starts a thread whenever all are busy, up to `most`. With one, work runs in order."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._started = 0
        self._unfinished = 0
        self._counting = threading.Lock()
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()

    async def run(self, work: Callable[[], T], finish: bool = False) -> T:
        """With `finish`, a cancelled caller waits for the work to end before it goes on."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._counting:
            if self._unfinished >= self._started < self._most:
                threading.Thread(target=self._serve, name="hardwon", daemon=True).start()
                self._started += 1
            self._unfinished += 1
        self._jobs.put((work, contextvars.copy_context(), outcome))
        if not finish:
            return await outcome
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            await asyncio.wait([outcome])
            raise

    def stop(self) -> None:
        """The threads end once they have done the work that they were given."""
        for _ in range(self._started):
            self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._do(*job)
            del job  # An idle thread must not keep a store or a result alive.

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
