"""Runs an action's callable or command within its time."""

import concurrent.futures
import contextvars
import inspect
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any

from hardwon.errors import Error, InputError
from hardwon.planning.model import State, show
from hardwon.processes import wait_or_end

_ERROR_BYTES = 1000
_MAX_OBSERVATION_BYTES = 16 * 2**20


class CommandError(Error, RuntimeError):
    """A command could not start, or exited with a status other than 0."""


class TimedOutError(Error, TimeoutError):
    """An action took longer than its time-out, and has been stopped."""


class AbandonedError(TimedOutError):
    """A function took longer than its time-out. Python cannot stop it, so it is still running."""


@dataclass(frozen=True)
class Command:
    """A program with its arguments, or a line for the shell. $HARDWON_STATE has the state."""

    line: str | Sequence[str]
    cwd: str | None = None

    def __call__(self, state: State, timeout: float | None = None) -> None:
        with tempfile.TemporaryFile() as output:
            self._run(output, output, {"HARDWON_STATE": show(state)}, timeout)

    def observe(self, timeout: float | None = None) -> Any:
        """The JSON that the command prints."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            self._run(output, errors, {}, timeout)
            output.seek(0)
            try:
                return json.loads(output.read(_MAX_OBSERVATION_BYTES))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{self.line} must print a JSON object: {error}") from None

    def _run(
        self, output: IO[bytes], errors: IO[bytes], variables: dict[str, str], timeout: float | None
    ) -> None:
        # Files, unlike pipes, let a command leave a server running in the background.
        try:
            process = subprocess.Popen(
                self.line,
                shell=isinstance(self.line, str),
                cwd=self.cwd,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
        except (OSError, ValueError) as error:
            raise CommandError(f"cannot run {self.line}: {error}") from error
        try:
            status = wait_or_end(process, timeout)
        except subprocess.TimeoutExpired:
            raise TimedOutError(f"{self.line} was stopped after {timeout:g} s") from None
        if status:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _ERROR_BYTES))
            said = errors.read().decode(errors="replace").strip()
            raise CommandError(f"{self.line} exited with status {status}{said and ': '}{said}")


def call(function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float | None) -> Any:
    """With no time-out, a plain function runs in the calling thread."""
    if isinstance(function, Command):
        return function(arguments[0], timeout)
    if timeout is None or inspect.iscoroutinefunction(function):
        result = function(*arguments)
    else:
        result = _in_thread(lambda: function(*arguments), timeout)
    if inspect.isawaitable(result):
        import asyncio

        # The calling thread may have a loop of its own. A coroutine gets time to be cancelled.
        return _in_thread(lambda: asyncio.run(_await(result, timeout)), timeout and timeout + 5)
    return result


async def _await(awaitable: Awaitable[Any], timeout: float | None) -> Any:
    import asyncio

    try:
        async with asyncio.timeout(timeout) as limit:
            return await awaitable
    except TimeoutError:
        if limit.expired():
            raise TimedOutError(f"cancelled after {timeout:g} s") from None
        raise


def _in_thread(work: Callable[[], Any], timeout: float | None) -> Any:
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, so that a function that hangs cannot keep the program from ending.
    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    if not concurrent.futures.wait([outcome], timeout).done:
        raise AbandonedError(f"still running after {timeout:g} s")
    return outcome.result()
