"""Runs argument lists, never a shell, and keeps a bounded part of what they print."""

import contextlib
import os
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from hardwon.processes import wait_or_end
from hardwon.recovery import signatures

Echo = Callable[[bytes, bool], object]
"""Is handed each piece of output, and whether it came from standard error."""

KEPT_BYTES = 4 * 2**20
"""Of the start of a stream, and as much again of its end."""
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


class Capture:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0

    def add(self, piece: bytes) -> None:
        if len(self._head) < KEPT_BYTES:
            self._head += piece
            return
        self._tail.append(piece)
        self._tail_bytes += len(piece)
        while self._tail_bytes - len(self._tail[0]) >= KEPT_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def lines(self) -> list[str]:
        kept = b"".join([self._head, *self._tail])
        return signatures.lines_of(kept.decode("utf-8-sig", errors="replace"))


def read_lines(file: IO[bytes]) -> list[str]:
    capture = Capture()
    while piece := file.read(65536):
        capture.add(piece)
    return capture.lines()


def run_command(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], echo: Echo
) -> tuple[int, list[str]]:
    """The exit code, as a shell would give it, and the lines of output."""
    try:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        line = f"{command[0]}: {'command not found' if missing else error.strerror}"
        echo(f"{line}\n".encode(errors="replace"), True)
        return _NOT_FOUND if missing else _NOT_RUNNABLE, [line]

    captures, passing_on, over = (Capture(), Capture()), threading.Lock(), threading.Event()

    def pump(pipe: IO[bytes], is_error: bool) -> None:
        with pipe:
            while piece := os.read(pipe.fileno(), 2**20):
                # A reader that has gone, as with `| head`, must not stall the command.
                with passing_on, contextlib.suppress(BrokenPipeError):
                    if not over.is_set():
                        captures[is_error].add(piece)
                        echo(piece, is_error)

    pumps = [
        threading.Thread(target=pump, args=(pipe, pipe is process.stderr), daemon=True)
        for pipe in (process.stdout, process.stderr)
    ]
    for thread in pumps:
        thread.start()
    code = wait_or_end(process, None)
    for thread in pumps:
        # A daemon that the command left behind may hold the pipes open for good.
        thread.join(1)
        with passing_on:
            pass
        thread.join(0.1)
    with passing_on:
        over.set()
    return (128 - code if code < 0 else code), captures[0].lines() + captures[1].lines()


def run_step(command: Sequence[str], folder: Path, timeout: float) -> str | None:
    """None on success, else what went wrong. A service that it starts is left running."""
    with contextlib.ExitStack() as cleanup:
        # A pipe would be held open by the service, and on a full disk the step must run anyway.
        output = None
        with contextlib.suppress(OSError):
            output = cleanup.enter_context(tempfile.TemporaryFile())
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output or subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            if not (code := wait_or_end(process, timeout)):
                return None
        except OSError as error:
            return f"cannot run {command[0]}: {error.strerror}"
        except subprocess.TimeoutExpired:
            return f"{command[0]} took more than {timeout:g} s"
        last: list[str] = []
        if output:
            output.seek(0)
            last = read_lines(output)[-3:]
        return f"{command[0]} exited with {code}: {signatures.evidence(' '.join(last))}".rstrip(
            ": "
        )
