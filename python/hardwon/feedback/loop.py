"""Takes in results, keeps them, and credits the recalls and routing decisions behind them."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import msgspec

from hardwon.db import Row
from hardwon.errors import InputError, InputTypeError, NotFoundError
from hardwon.feedback import analysis
from hardwon.feedback.coverage import parse_coverage
from hardwon.feedback.files import ReportPath, content_id, read_report
from hardwon.feedback.junit import Case, parse_junit, reports_in
from hardwon.feedback.results import (
    CoverageSession,
    FlakyTest,
    Technique,
    TestResult,
    TestRun,
    Trends,
)
from hardwon.feedback.store import Store
from hardwon.outcomes import optional
from hardwon.parts import Context, Part
from hardwon.privacy import mask_secrets
from hardwon.routing import DecisionRecord, Router
from hardwon.values import check_count, check_name, check_number, check_text, new_id

MESSAGE_CHARS = 1000

_SEVERITY = {"skipped": 0, "passed": 1, "failed": 2, "error": 3}


class PatternBank(Protocol):
    def feedback(self, recall_id: str, /, success: bool) -> object: ...


class CodeGraph(Protocol):
    def attach_coverage(
        self,
        files: Mapping[str, Mapping[int, int]],
        tests: Mapping[str, Mapping[str, list[int]]] | None = None,
    ) -> object: ...


class Feedback(Part):
    """A report is known by its contents, or by `id` if one is given, and counts once."""

    def __init__(
        self,
        context: Context,
        router: Router,
        bank: Callable[[], PatternBank],
        code: Callable[[], CodeGraph],
    ) -> None:
        self._clock = context.clock
        self._db = context.db
        self._store = Store(context.db)
        self._router = router
        self._bank = bank
        self._code = code

    def routing(
        self,
        decision_id: str,
        success: bool | None = None,
        cost: float | None = None,
        *,
        reward: float | None = None,
        agent: str | None = None,
    ) -> DecisionRecord:
        """Tell the router what came of a decision. Name `agent` if another took the task."""
        return self._router.report(decision_id, success, cost, reward=reward, agent=agent)

    def junit(
        self,
        path: ReportPath | Iterable[ReportPath],
        *,
        revision: str | None = None,
        recall_id: str | None = None,
        decision_id: str | None = None,
        id: str | None = None,
        at: float | None = None,
    ) -> TestRun:
        """Store a test run from JUnit XML: one file, a list of them, or a folder.

        The recall and the decision are credited with success if tests ran and none failed.
        """
        paths = _report_paths(path)
        cases_of: dict[str, list[Case]] = {}
        for one in paths:
            data = read_report(one)
            cases_of[content_id(data)] = parse_junit(data, one)
        if id is None:
            id = min(cases_of) if len(cases_of) == 1 else content_id(str(sorted(cases_of)).encode())
        cases = [case for found in cases_of.values() for case in found]
        return self._add_run(cases, id, at, revision, _source(paths), recall_id, decision_id)

    def record_tests(
        self,
        cases: Iterable[Case],
        *,
        revision: str | None = None,
        recall_id: str | None = None,
        decision_id: str | None = None,
        id: str | None = None,
        at: float | None = None,
    ) -> TestRun:
        """As `junit`, for results that are in no file."""
        checked = [_check_case(case) for case in cases]
        id = new_id() if id is None else id
        return self._add_run(checked, id, at, revision, None, recall_id, decision_id)

    def coverage(
        self,
        path: ReportPath,
        *,
        technique: str | None = None,
        scope: str | None = None,
        recall_id: str | None = None,
        decision_id: str | None = None,
        id: str | None = None,
        at: float | None = None,
    ) -> CoverageSession:
        """Store a Cobertura, JaCoCo, LCOV or coverage.py JSON report, and add it to the code graph.

        Its gain is over the previous report of the same `scope`: by default, the previous one of
        much the same files. The recall and the decision are credited with success if it rose.
        """
        data = read_report(path)
        report = parse_coverage(data, path)
        counts, sketch = report.counts(), analysis.sketch_of(report.files)
        rate = counts["lines_covered"] / counts["lines_total"]
        id = content_id(data) if id is None else id
        with self._db.write():
            if scope is None:
                scope = analysis.scope_of(sketch, self._store.sketches())
            session = self._session(id, at, scope, technique, rate, None)
            session = msgspec.structs.replace(session, **counts, source=_source([path]))
            session = self._add_session(session, sketch, recall_id, decision_id)
        # This may index changed files, which is too slow to do while other writers wait.
        tests = {test: dict(lines) for test, lines in report.tests.items()}
        self._code().attach_coverage(dict(report.files), tests or None)
        return session

    def record_coverage(
        self,
        after: float,
        before: float | None = None,
        *,
        technique: str | None = None,
        scope: str | None = None,
        recall_id: str | None = None,
        decision_id: str | None = None,
        id: str | None = None,
        at: float | None = None,
    ) -> CoverageSession:
        """As `coverage`, from the fractions of lines covered, 0 to 1."""
        after = check_number(after, "after", 0, 1)
        before = optional(check_number, before, "before", 0, 1)
        id = new_id() if id is None else id
        scope = analysis.DEFAULT_SCOPE if scope is None else scope
        with self._db.write():
            session = self._session(id, at, scope, technique, after, before)
            return self._add_session(session, [], recall_id, decision_id)

    def runs(self, limit: int = 20) -> list[TestRun]:
        """Newest first."""
        return self._store.runs(check_count(limit, "limit"))

    def sessions(self, limit: int = 20, scope: str | None = None) -> list[CoverageSession]:
        """Newest first."""
        return self._store.sessions(
            check_count(limit, "limit"), optional(check_name, scope, "scope")
        )

    def last_failed_run_at(self) -> float | None:
        return self._store.last_failed_run_at()

    def history(self, test: str) -> list[TestResult]:
        """The latest results of the test named `classname::name`, oldest first."""
        if results := self._store.history(check_text(test, "test")):
            return results
        raise NotFoundError(f"no test named {test!r} has run; names read classname::name")

    def flaky(self) -> list[FlakyTest]:
        """Tests whose recent results change for no lasting reason, the worst first."""
        return analysis.flaky_tests(self._store.histories_with_a_failure())

    def trends(self, last: int = 30, scope: str | None = None) -> Trends:
        """Over the last runs and coverage sessions. `scope` is by default the latest one."""
        last = check_count(last, "last", 1)
        with self._db.read():
            if scope is None and (latest := self.sessions(1)):
                scope = latest[0].scope
            sessions = self.sessions(last, scope)[::-1]
            runs = [run for run in reversed(self.runs(last)) if run.total > run.skipped]
        return Trends(
            analysis.trend([(run.at, run.passed / (run.total - run.skipped)) for run in runs]),
            analysis.trend([(run.at, run.duration) for run in runs]),
            analysis.trend([(session.at, session.rate) for session in sessions]),
        )

    def techniques(self) -> list[Technique]:
        """How much each technique raised coverage, the best first."""
        return self._store.techniques()

    def status(self) -> dict[str, Any]:
        return {
            "test_runs": self._store.count("runs"),
            "coverage_sessions": self._store.count("coverage"),
        }

    def _add_run(
        self,
        cases: list[Case],
        id: str,
        at: float | None,
        revision: str | None,
        source: str | None,
        recall_id: str | None,
        decision_id: str | None,
    ) -> TestRun:
        count = Counter(case.status for case in cases)
        run = TestRun(
            *(check_name(id, "id"), self._time(at), len(cases)),
            *(count["passed"], count["failed"], count["error"], count["skipped"]),
            flaky=sum(case.flaky and case.status == "passed" for case in cases),
            duration=sum((case.time for case in cases), 0.0),
            revision=optional(check_name, revision, "revision"),
            source=source,
        )
        results = _results(cases)
        with self._db.write():
            if known := self._store.run(run.id):
                run = msgspec.structs.replace(known, duplicate=True)
            else:
                self._store.add_run(run, results)
            if run.total > run.skipped:
                self._credit(not (run.failed or run.errors), recall_id, decision_id)
        return run

    def _session(
        self,
        id: str,
        at: float | None,
        scope: str,
        technique: str | None,
        rate: float,
        before: float | None,
    ) -> CoverageSession:
        at, scope = self._time(at), check_name(scope, "scope")
        before = self._store.rate_before(scope, at) if before is None else before
        technique = optional(check_name, technique, "technique")
        return CoverageSession(check_name(id, "id"), at, scope, technique, rate, before)

    def _add_session(
        self,
        session: CoverageSession,
        sketch: list[int],
        recall_id: str | None,
        decision_id: str | None,
    ) -> CoverageSession:
        if known := self._store.session(session.id):
            session = msgspec.structs.replace(known, duplicate=True)
        else:
            self._store.add_session(session, sketch)
        if session.gain is not None:
            self._credit(session.gain > 0 or session.rate == 1, recall_id, decision_id)
        return session

    def _credit(self, success: bool, recall_id: str | None, decision_id: str | None) -> None:
        if recall_id is not None:
            self._bank().feedback(recall_id, success=success)
        if decision_id is not None:
            self._router.report(decision_id, success)

    def _time(self, at: float | None) -> float:
        return self._clock() if at is None else check_number(at, "at")


def _report_paths(given: ReportPath | Iterable[ReportPath]) -> list[ReportPath]:
    many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    paths: list[ReportPath] = []
    for path in given if many else [given]:  # type: ignore[union-attr]
        if isinstance(path, str | os.PathLike) and os.path.isdir(path):
            paths += reports_in(path)
        else:
            paths.append(path)  # type: ignore[arg-type]
    if not paths:
        raise InputError(f"there is no XML report in {given}")
    return paths


def _source(paths: list[ReportPath]) -> str:
    name = os.path.basename(paths[0]).encode(errors="replace").decode()
    return name if len(paths) == 1 else f"{name} and {len(paths) - 1} more"


def _check_case(case: object) -> Case:
    if not isinstance(case, Case):
        raise InputTypeError(f"each case must be a Case, not {type(case).__name__}")
    if case.status not in tuple(_SEVERITY):
        raise InputError(f"status must be one of {list(_SEVERITY)}, not {case.status!r}")
    check_text(case.name, "name")
    for field in ("suite", "classname", "message"):
        check_text(getattr(case, field) or "", field, allow_blank=True)
    return msgspec.structs.replace(
        case, time=check_number(case.time, "time", 0, 1e12), flaky=bool(case.flaky)
    )


def _results(cases: list[Case]) -> list[Row]:
    """One for each test that ran. Cases that share a name count as the worst of them."""
    ranked = sorted(cases, key=lambda case: (_SEVERITY[case.status], case.flaky))
    worst = {case.test: case for case in ranked if case.status != "skipped"}
    return [
        (test, case.status, case.flaky, case.time, _excerpt(case.message))
        for test, case in sorted(worst.items())
    ]


def _excerpt(message: str | None) -> str | None:
    return mask_secrets(message[: 10 * MESSAGE_CHARS])[:MESSAGE_CHARS] if message else None
