"""agentic-qe's test outcomes and coverage sessions."""

from collections import defaultdict

from hardwon.db.foreign import Foreign
from hardwon.errors import InputError
from hardwon.feedback import Case
from hardwon.transfer.earlier.intake import Fields, Intake, moment


def read(db: Foreign, intake: Intake) -> None:
    feedback, kind = intake.parts["feedback"], "test outcomes"
    # The tool has no runs, so the outcomes of one second make one.
    runs = defaultdict(list)
    for id, at, case in intake.converted(kind, db.rows("test_outcomes"), _case):
        runs[at].append((id, case))
    for at, outcomes in runs.items():
        try:
            cases = [case for _, case in outcomes]
            run = feedback.record_tests(cases, id=f"{outcomes[0][0]}@{at}", at=at)
            intake.tally.offered(kind, len(cases), 0 if run.duplicate else len(cases))
        except InputError as error:
            intake.tally.pass_over(kind, str(error)[:200], len(outcomes))

    def add(sessions: list[Fields]) -> int:
        with intake.context.db.write():
            return sum(not feedback.record_coverage(**session).duplicate for session in sessions)

    sessions = intake.converted("coverage sessions", db.rows("coverage_sessions"), _session)
    intake.store("coverage sessions", sessions, add)


def _case(row: Fields) -> tuple[str, float | None, Case]:
    case = Case(
        row.get("test_name") or row["test_id"],
        "passed" if row["passed"] else "failed",
        classname=row.get("file_path", ""),
        file=row.get("file_path"),
        time=row.get("execution_time_ms", 0) / 1000,
        message=row.get("error_message"),
        flaky=bool(row.get("flaky")),
    )
    return row["id"], moment(row.get("created_at")), case


def _session(row: Fields) -> Fields:
    at = moment(row.get("completed_at") or row.get("created_at"))
    return {
        "after": row["after_lines"] / 100,
        "before": row["before_lines"] / 100 if "before_lines" in row else None,
        "technique": row.get("technique") or None,
        "scope": row.get("target_path") or None,
        "id": f"{row['id']}@{at}",
        "at": at,
    }
