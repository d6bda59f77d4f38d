"""Runs the user's command, reads its JUnit report, and runs again only what is still failing."""

import glob
import json
import os
import re
import shutil
from pathlib import Path

from hardwon.errors import Error
from hardwon.feedback.junit import Case, read_junit
from hardwon.recovery import pytest_plugin, signatures
from hardwon.recovery.playbook import Tests
from hardwon.recovery.processes import Echo, run_command

_PLUGIN = "hardwon_heal_plugin"
# A name from a report becomes an argument only if no program or shell could take it for more.
_PLAIN_NAME = re.compile(r"\w[\w./:#=+-]*")
_MAX_ARGUMENT_CHARS = 30_000
_PYTEST_RAN_NOTHING = 5


def failing(case: Case) -> bool:
    return case.status in ("failed", "error")


class Suite:
    def __init__(
        self, command: list[str], tests: Tests, folder: Path, scratch: Path | None, echo: Echo
    ) -> None:
        self.exit_code = 0
        self.lines: list[str] = []
        """Those of the latest run that may show why it failed."""
        self.cases: dict[str, Case] = {}
        """The latest result of each test, over all runs."""
        self.ran: int | None = None
        self.warnings: list[str] = []
        self._command = command
        self._tests = tests
        self._folder = folder
        self._scratch = scratch
        self._echo = echo
        self._sessions: list[str] = []
        """The report of each pytest that the latest run started."""

    @property
    def failed(self) -> list[Case]:
        return list(filter(failing, self.cases.values()))

    def run(self) -> None:
        self.cases = {}
        self._run(self._command, [])

    def rerun(self) -> None:
        """Only the tests that have not passed, where that can be done safely. Otherwise all."""
        failed = self.failed
        if not (failed and self._tests.only_failed):
            self.run()
        elif self._tests.rerun:
            command = self._rerun_command(failed)
            latest = self._run(command, []) if command else {}
            # No report shows what a runner left out when it stopped at a failure, and a filter
            # that matches nothing exits with 0 too.
            complete = self._tests.reaches_every_test and all(
                case.test in latest and latest[case.test].status == "passed" for case in failed
            )
            if not command or not (self.exit_code or complete):
                self.run()
        elif len(self._sessions) == 1:
            # A test may have skipped itself because of the outage.
            self.cases = {name: c for name, c in self.cases.items() if c.status == "passed"}
            self._run(self._command, list(self.cases))
            # What passed in one pytest, as under nox, says nothing of its namesake in the next.
            if self.exit_code == _PYTEST_RAN_NOTHING or len(self._sessions) > 1:
                self.run()
        else:
            self.run()

    def _is_pytest(self) -> bool:
        named = any(Path(word).stem in ("pytest", "py.test") for word in self._command)
        # These would hide the plugin from it.
        sealed = any(w in ("-I", "-E") or w.startswith("PYTHONPATH=") for w in self._command)
        return named and not sealed

    def _run(self, command: list[str], settled: list[str]) -> dict[str, Case]:
        environment = dict(os.environ)
        plugged = command is self._command and self._is_pytest()
        if plugged:
            environment |= self._plugin_environment(settled)
        before = self._reports(None)
        self.exit_code, output = run_command(command, self._folder, environment, self._echo)
        pointer = self._scratch / "pointer" if plugged and self._scratch else None
        pointer = pointer if pointer and pointer.is_file() else None
        self._sessions = pointer.read_text("utf-8").splitlines() if pointer else []
        fresh = [
            path for path, stamp in self._reports(pointer).items() if before.get(path) != stamp
        ]

        latest: dict[str, Case] = {}
        for path in fresh:
            try:
                for case in read_junit(path):
                    if case.test not in latest or not failing(latest[case.test]):
                        latest[case.test] = case
            except Error as error:
                self.warnings.append(f"the report was not used: {error}")
                self.cases, latest = {}, {}
                break
        if self._tests.junit and not fresh:
            self.warnings.append(f"the command wrote no report at {self._tests.junit}")
        self.cases |= latest
        self.ran = len(latest) or None
        messages = "\n".join(case.message or "" for case in latest.values() if failing(case))
        self.lines = signatures.lines_of(messages) + output
        if plugged:
            # pytest quotes the test's source, where any message may be a mere string.
            self.lines = [line for line in self.lines if not line.startswith(("    ", ">"))]
        return latest

    def _reports(self, pointer: Path | None) -> dict[str, tuple[int, int]]:
        """Each report, with a stamp that tells a new one from one that an earlier run left."""
        paths = []
        if pointer:
            paths = self._sessions[-1:]
        elif self._tests.junit:
            found = glob.glob(self._tests.junit, root_dir=self._folder, recursive=True)
            paths = sorted(os.path.abspath(self._folder / name) for name in found)
        stats = {path: os.stat(path) for path in paths if os.path.isfile(path)}
        stamps = {path: (stat.st_mtime_ns, stat.st_size) for path, stat in stats.items()}
        if pointer:
            started = pointer.stat().st_mtime_ns
            return {path: stamp for path, stamp in stamps.items() if stamp[0] >= started}
        return stamps

    def _plugin_environment(self, settled: list[str]) -> dict[str, str]:
        if not (scratch := self._scratch):
            return {}
        try:
            for earlier in ("pointer", "report.xml"):
                (scratch / earlier).unlink(missing_ok=True)
            shutil.copyfile(pytest_plugin.__file__, scratch / f"{_PLUGIN}.py")
            (scratch / "settled.json").write_text(json.dumps(settled), encoding="utf-8")
        except OSError as error:
            self.warnings.append(f"every test is run, with no report: {error}")
            return {}
        names = ("PYTHONPATH", "PYTEST_PLUGINS", pytest_plugin.VARIABLE)
        path, plugins, _ = earlier_values = [os.environ.get(name) for name in names]
        settings = {
            "report": str(scratch / "report.xml"),
            "pointer": str(scratch / "pointer"),
            "settled": str(scratch / "settled.json") if settled else None,
            "restore": dict(zip(names, earlier_values, strict=True)),
        }
        values = (
            os.pathsep.join(filter(None, [path, str(scratch)])),
            ",".join(filter(None, [plugins, _PLUGIN])),
            json.dumps(settings),
        )
        return dict(zip(names, values, strict=True))

    def _rerun_command(self, failed: list[Case]) -> list[str] | None:
        template, names = self._tests.rerun or [], []
        for case in failed:
            fields = {"name": case.name, "classname": case.classname, "file": case.file or ""}
            names.append(_fill(self._tests.test, fields | {"suite": case.suite}))
        if any("{tests}" in word for word in template) and (
            not all(map(_PLAIN_NAME.fullmatch, names)) or sum(map(len, names)) > _MAX_ARGUMENT_CHARS
        ):
            self.warnings.append("every test is rerun: their names cannot be passed as arguments")
            return None
        values = {"tests": self._tests.separator.join(names)}
        if any("{tests_file}" in word for word in template):
            if not self._scratch or not all(name.isprintable() for name in names):
                return None
            listing = self._scratch / "tests.txt"
            listing.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
            values["tests_file"] = str(listing)
        return [
            argument
            for word in template
            for argument in (names if word == "{tests}" else [_fill(word, values)])
        ]


def _fill(template: str, values: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
