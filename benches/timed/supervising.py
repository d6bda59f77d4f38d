"""Gives each run a process and a core, and goes on past an operation that crashes or hangs."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from benches.timed.journal import Journal, Result
from benches.timed.running import Run

_OUT_OF_TIME = "the time for the whole benchmark ran out"


class Supervisor:
    def __init__(self, runs: Sequence[Run], seconds: float, patience: float) -> None:
        self.results: list[Result] = []
        self.unfinished: list[tuple[Run, str, str]] = []
        """Each stage that did not come to its end, and why."""
        self._waiting = iter(runs)  # The workers share it, so each run is taken once.
        self._deadline = time.monotonic() + seconds
        self._patience = patience

    def run(self, jobs: int) -> None:
        """Runs that go on at once keep to a core each. Ctrl-C counts as the end of the time."""
        cores = os.sched_getaffinity(0)
        shares = [{core} for core in sorted(cores)[:jobs]] if jobs > 1 else [cores]
        with ThreadPoolExecutor(len(shares)) as pool:
            workers = [pool.submit(self._work, share) for share in shares]
            try:
                for worker in workers:
                    worker.result()
            except KeyboardInterrupt:
                self._deadline = 0.0

    def _work(self, cores: set[int]) -> None:
        os.sched_setaffinity(0, cores)  # Of this thread, and so of the processes that it starts.
        for run in self._waiting:
            self._finish(run)

    def _finish(self, run: Run) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            folder, reason = Path(scratch), _OUT_OF_TIME
            while time.monotonic() < self._deadline:
                reason = self._attempt(run, folder)
                if not Journal(folder).blame(reason):
                    break
            else:
                reason = _OUT_OF_TIME
            journal = Journal(folder)
        results, stages = journal.results().values(), journal.stages()
        self.results += [each for each in results if each.error or not each.incidental]
        for name in run.stages():
            if name not in stages or not stages[name].ended or stages[name].error:
                why = stages[name].error if name in stages else None
                self.unfinished.append((run, name, why or reason))

    def _attempt(self, run: Run, folder: Path) -> str:
        """Says how the process ended."""
        journal, patience = Journal(folder).path, self._patience * max(1, run.rows / 100_000)
        journal.touch()  # The patience runs from its last change.
        process = subprocess.Popen(
            [sys.executable, "-m", "benches.timed.running", msgspec.json.encode(run), folder],
            stdout=sys.stderr,
            start_new_session=True,
        )
        try:
            while time.monotonic() < self._deadline:
                with suppress(subprocess.TimeoutExpired):
                    return f"its process ended with status {process.wait(0.5)}"
                if time.time() - journal.stat().st_mtime > patience:
                    return f"stopped after {patience:g} s"
            return _OUT_OF_TIME
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With its commands and its server.
            process.wait()
