"""`mem.recovery`: runs a test or build command, and mends its environment when that fails."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from hardwon.errors import InputError, InputTypeError, MissingFileError
from hardwon.parsing import Command, convert
from hardwon.parts import Context, Finding, Part
from hardwon.privacy import scrub
from hardwon.recovery import signatures
from hardwon.recovery.lessons import Lessons, reporting
from hardwon.recovery.playbook import read_playbook
from hardwon.recovery.processes import Echo, read_lines
from hardwon.recovery.records import Diagnosis, Outcome, Report
from hardwon.recovery.steps import Treatment
from hardwon.recovery.suite import Suite
from hardwon.swarm.log import Log
from hardwon.values import check_text, new_id

if TYPE_CHECKING:
    from hardwon.bank import Bank
    from hardwon.feedback import Feedback

_RUNS_KEPT = 1000
_TESTS_KEPT = 100
_MESSAGE_CHARS = 2000

Location = str | os.PathLike[str]


def pass_on(piece: bytes, is_error: bool) -> None:
    stream = sys.stderr if is_error else sys.stdout
    if buffer := getattr(stream, "buffer", None):
        buffer.write(piece)
    else:
        stream.write(piece.decode(errors="replace"))
    stream.flush()


class Recovery(Part):
    def __init__(self, context: Context, bank: Bank, feedback: Feedback) -> None:
        self._context = context
        self._bank = bank
        self._feedback = feedback
        self._runs = Log(context.db, "recovery_runs", Report, _RUNS_KEPT)

    def diagnose(self, output: str) -> list[Diagnosis]:
        """The failures of the environment that a command's output shows. Runs nothing."""
        text = check_text(output, "output", limit=2**26, allow_blank=True)
        return signatures.diagnose(signatures.lines_of(text))

    def run(
        self,
        command: Sequence[Location],
        playbook: Location | None = None,
        *,
        junit: Location | None = None,
        cwd: Location | None = None,
        echo: Echo = pass_on,
        say: Callable[[str], object] = lambda message: None,
    ) -> Report:
        """Run `command`. If its environment fails, take the playbook's steps and rerun what failed.

        `junit` is the report that the command writes; pytest needs none. `echo` is handed the
        command's output, and `say` a line for each thing that recovery does.
        """
        words, folder = _words(command), Path(cwd or ".").resolve()
        if not folder.is_dir():
            raise MissingFileError(f"there is no folder {folder}")
        book, home = read_playbook(playbook)
        tests = book.tests
        if junit is not None:
            tests = msgspec.structs.replace(tests, junit=os.fspath(junit))
        began = time.monotonic()
        with contextlib.ExitStack() as cleanup:
            scratch = None
            with contextlib.suppress(OSError):  # A full disk is one of the things to recover from.
                scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory("-hardwon")))
            suite = Suite(words, tests, folder, scratch, echo)
            lessons = Lessons(self._bank, suite.warnings)
            treatment = Treatment(book, home, lessons, say)
            suite.run()
            found = book.diagnose(suite.lines) if suite.exit_code else []
            met = {diagnosis.label: diagnosis for diagnosis in found}
            reruns: list[int | None] = []
            while found and len(reruns) < tests.max_reruns and treatment.treat(found, suite.lines):
                say("running again")
                suite.rerun()
                reruns.append(suite.ran)
                found = book.diagnose(suite.lines) if suite.exit_code else []
                met |= {each.label: each for each in found if each.label not in met}
                treatment.judge(found)

        outcome: Outcome = "recovered" if reruns else "passed"
        fixes: list[str] = []
        if suite.exit_code:
            outcome = (
                "failed" if not found else "unrecovered" if treatment.attempts else "diagnosed"
            )
            fixes = lessons.past_fixes(found, signatures.code_error(suite.lines))
        for attempt in treatment.attempts:
            lessons.learn(attempt)
        self._record_tests(suite)
        return self._store(
            suite.warnings,
            command=scrub(shlex.join(words)),
            outcome=outcome,
            exit_code=suite.exit_code,
            seconds=time.monotonic() - began,
            diagnoses=list(met.values()),
            attempts=treatment.attempts,
            reruns=reruns,
            failed_tests=[scrub(case.test) for case in suite.failed[:_TESTS_KEPT]],
            past_fixes=fixes,
        )

    def treat_log(
        self,
        log: Location,
        playbook: Location | None = None,
        *,
        say: Callable[[str], object] = lambda message: None,
    ) -> Report:
        """Diagnose the saved output of a failed run, and take the playbook's steps for it.

        Nothing is rerun, so the exit code is 1 only if a step was tried and none recovered.
        """
        book, home = read_playbook(playbook)
        try:
            with open(log, "rb") as file:
                lines = read_lines(file)
        except FileNotFoundError:
            raise MissingFileError(f"there is no file {log}") from None
        except OSError as error:
            raise InputError(f"cannot read {log}: {error.strerror}") from None
        if not any(lines):
            raise InputError(f"{log} is empty")
        if "\0" in lines[0]:
            raise InputError(f"{log} is not text in UTF-8")
        began, found = time.monotonic(), book.diagnose(lines)
        warnings: list[str] = []
        lessons = Lessons(self._bank, warnings)
        treatment = Treatment(book, home, lessons, say)
        treatment.treat(found, lines)
        treatment.judge_by_checks()
        fixes = lessons.past_fixes(found, signatures.code_error(lines))
        for attempt in treatment.attempts:
            lessons.learn(attempt)
        results = {attempt.result for attempt in treatment.attempts}
        outcome: Outcome = "diagnosed" if found else "failed"
        if results - {"not_needed"}:
            outcome = "recovered" if "recovered" in results else "unrecovered"
        return self._store(
            warnings,
            command=None,
            outcome=outcome,
            exit_code=int(outcome == "unrecovered"),
            seconds=time.monotonic() - began,
            diagnoses=found,
            attempts=treatment.attempts,
            past_fixes=fixes,
        )

    def history(self, limit: int = 30) -> list[Report]:
        """The latest runs, oldest first."""
        return self._runs.latest(limit)

    def status(self) -> dict[str, Any]:
        return {"runs": len(self._runs)}

    def _audit(self, fix: bool) -> list[Finding]:
        return [
            Finding("recovery", "notice", f"the last run met a {found.label} failure, not mended")
            for report in self.history(1)
            if report.outcome in ("diagnosed", "unrecovered")
            for found in report.diagnoses
        ]

    def _record_tests(self, suite: Suite) -> None:
        """Only each test's last result: one that an outage failed is not flaky."""
        cases = [
            msgspec.structs.replace(
                case, message=case.message and scrub(case.message)[:_MESSAGE_CHARS]
            )
            for case in suite.cases.values()
        ]
        if cases:
            with reporting(suite.warnings, "the test results were not stored"):
                self._feedback.record_tests(cases)

    def _store(self, warnings: list[str], **fields: Any) -> Report:
        warnings = list(dict.fromkeys(map(scrub, warnings)))
        report = Report(id=new_id(), at=self._context.clock(), warnings=warnings, **fields)
        with reporting(warnings, "the run was not stored"):
            self._runs.put(report)
        return report


def _words(command: Sequence[Location]) -> list[str]:
    if not isinstance(command, list | tuple):
        raise InputTypeError(f'command must be a list, such as ["pytest", "-x"], not {command!r}')
    words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
    checked: list[str] = convert(words, Command, "command")
    return [check_text(word, "command", allow_blank=True) for word in checked]
