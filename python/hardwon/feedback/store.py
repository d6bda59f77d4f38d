"""The SQL of the feedback loop."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from hardwon.db import Database, Row
from hardwon.feedback.results import CoverageSession, Technique, TestResult, TestRun
from hardwon.values import from_json, to_json

REPORTS = 20_000
RESULTS_PER_TEST = 30

_NEWEST_FIRST = "ORDER BY at DESC, position DESC"
_SELECT_RUN = f"SELECT {', '.join(TestRun.__struct_fields__[:-1])} FROM feedback_runs"
_SELECT_SESSION = (
    f"SELECT {', '.join(CoverageSession.__struct_fields__[:-1])} FROM feedback_coverage"
)


class Store:
    def __init__(self, db: Database) -> None:
        self._db = db

    def run(self, id: str) -> TestRun | None:
        row = self._db.row(f"{_SELECT_RUN} WHERE id = ?", (id,))
        return TestRun(*row) if row else None

    def runs(self, limit: int) -> list[TestRun]:
        rows = self._db.rows(f"{_SELECT_RUN} {_NEWEST_FIRST} LIMIT ?", (limit,))
        return [TestRun(*row) for row in rows]

    def last_failed_run_at(self) -> float | None:
        at: float | None = self._db.value(
            f"SELECT at FROM feedback_runs WHERE failed + errors > 0 {_NEWEST_FIRST} LIMIT 1"
        )
        return at

    def add_run(self, run: TestRun, results: Sequence[Row]) -> None:
        """`results` are (test, status, retried, time, message)."""
        position = self._append("feedback_runs", run)
        self._db.execute_many(
            "INSERT INTO feedback_results (run_id, at, position, test, status, retried, time, "
            "message) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            ((run.id, run.at, position, *result) for result in results),
        )
        self._db.execute_many(
            "DELETE FROM feedback_results WHERE test = ?1 AND run_id IN (SELECT run_id "
            f"FROM feedback_results WHERE test = ?1 {_NEWEST_FIRST} LIMIT ?2 OFFSET ?3)",
            ((result[0], REPORTS, RESULTS_PER_TEST) for result in results),
        )

    def history(self, test: str) -> list[TestResult]:
        return self._results("test = ?", (test,))

    def histories_with_a_failure(self) -> list[TestResult]:
        return self._results(
            "test IN (SELECT test FROM feedback_results WHERE status <> 'passed' OR retried = 1)"
        )

    def session(self, id: str) -> CoverageSession | None:
        row = self._db.row(f"{_SELECT_SESSION} WHERE id = ?", (id,))
        return CoverageSession(*row) if row else None

    def sessions(self, limit: int, scope: str | None = None) -> list[CoverageSession]:
        where, scopes = ("", ()) if scope is None else ("WHERE scope = ?", (scope,))
        rows = self._db.rows(f"{_SELECT_SESSION} {where} {_NEWEST_FIRST} LIMIT ?", (*scopes, limit))
        return [CoverageSession(*row) for row in rows]

    def rate_before(self, scope: str, at: float) -> float | None:
        rate: float | None = self._db.value(
            "SELECT rate FROM feedback_coverage WHERE scope = ? AND at <= ? "
            f"{_NEWEST_FIRST} LIMIT 1",
            (scope, at),
        )
        return rate

    def sketches(self) -> dict[str, list[int]]:
        """The latest of each scope that has had a report, newest first."""
        rows = self._db.rows(
            "SELECT scope, sketch FROM feedback_coverage WHERE position IN (SELECT max(position) "
            "FROM feedback_coverage WHERE sketch IS NOT NULL GROUP BY scope) "
            f"AND sketch IS NOT NULL {_NEWEST_FIRST}"
        )
        return {scope: from_json(sketch) for scope, sketch in rows}

    def add_session(self, session: CoverageSession, sketch: Iterable[int]) -> None:
        hashes = list(sketch)
        self._append("feedback_coverage", session, sketch=to_json(hashes, "") if hashes else None)

    def techniques(self) -> list[Technique]:
        rows = self._db.rows(
            "SELECT technique, count(*), count(*) FILTER (WHERE rate > before), "
            "avg(rate - before), sum(rate - before) FROM feedback_coverage "
            "WHERE technique IS NOT NULL AND before IS NOT NULL "
            "GROUP BY technique ORDER BY 4 DESC, technique"
        )
        return [Technique(*row) for row in rows]

    def count(self, table: str) -> int:
        return int(self._db.value(f"SELECT count(*) FROM feedback_{table}"))

    def _results(self, condition: str, parameters: Sequence[Any] = ()) -> list[TestResult]:
        rows = self._db.rows(
            "SELECT test, run_id, result.at, revision, status, retried, time, message "
            "FROM feedback_results AS result JOIN feedback_runs AS run ON run.id = run_id "
            f"WHERE {condition} ORDER BY test, result.at, result.position",
            parameters,
        )
        return [TestResult(*row[:5], bool(row[5]), *row[6:]) for row in rows]  # type: ignore[call-arg]

    def _append(self, table: str, record: TestRun | CoverageSession, **more: object) -> int:
        position = int(self._db.value(f"SELECT coalesce(max(position), 0) + 1 FROM {table}"))
        columns = msgspec.structs.asdict(record) | more | {"position": position}
        del columns["duplicate"]
        self._db.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
            list(columns.values()),
        )
        self._db.execute(f"DELETE FROM {table} WHERE position <= ?", (position - REPORTS,))
        return position
