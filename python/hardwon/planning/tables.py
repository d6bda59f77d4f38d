"""The planner's SQL."""

from typing import Any

import msgspec

from hardwon.db import Database
from hardwon.db.lists import IN_LIST, sql_list
from hardwon.planning.model import Condition, State, show
from hardwon.planning.records import ActionRecord, Plan, Run, RunStatus, Step
from hardwon.values import from_json

KEPT_PLANS = 1000
KEPT_RUNS = 1000
# An untried action is trusted as if it had worked three times, so one failure adds a third.
PRIOR_SUCCESSES = 3.0
LOWEST_RATE = 0.05
KEPT_PER_OUTCOME = 0.9
# An action that is avoided is never tried, so only time can give it another chance.
HALF_LIFE = 7 * 86_400


class Journal(msgspec.Struct):
    """A run, as it is saved before and after every step."""

    id: str
    name: str
    goal: tuple[Condition, ...]
    state: State
    started_at: float
    max_cost: float | None
    max_states: int
    max_replans: int
    status: RunStatus = "running"
    ahead: list[str] | None = None
    """What is left of the present plan. None until there is one."""
    first_plan: list[str] = []
    given_up: dict[str, str] = {}
    """Actions that have used up their retries in this run, with their last error."""
    attempts: int = 0
    """Failed ones, at the next action."""
    spent: float = 0.0
    replans: int = 0
    error: str | None = None
    finished_at: float | None = None
    pattern_id: str | None = None


class Tables:
    def __init__(self, db: Database) -> None:
        self._db = db

    def plan(self, id: str) -> tuple[Plan, tuple[Condition, ...]] | None:
        row = self._db.row("SELECT name, steps, cost, goal FROM planner_plans WHERE id = ?", (id,))
        if row is None:
            return None
        goal = msgspec.json.decode(row[3], type=tuple[Condition, ...])
        return Plan(id, row[0], from_json(row[1]), row[2]), goal

    def plans(self, limit: int) -> list[Plan]:
        rows = self._db.rows(
            "SELECT id, name, steps, cost FROM planner_plans ORDER BY made_at DESC LIMIT ?",
            (limit,),
        )
        return [Plan(id, name, from_json(steps), cost) for id, name, steps, cost in rows]

    def put_plan(self, plan: Plan, goal: tuple[Condition, ...], now: float) -> None:
        with self._db.write():
            self._db.execute(
                "DELETE FROM planner_plans WHERE id = ? OR made_at < (SELECT made_at "
                "FROM planner_plans ORDER BY made_at DESC LIMIT 1 OFFSET ?)",
                (plan.id, KEPT_PLANS - 2),
            )
            self._db.execute(
                "INSERT INTO planner_plans VALUES (?, ?, ?, ?, ?, ?, 0)",
                (plan.id, plan.goal, show(goal), show(plan.steps), plan.cost, now),
            )

    def is_reported(self, plan_id: str) -> bool:
        return bool(self._db.value("SELECT reported FROM planner_plans WHERE id = ?", (plan_id,)))

    def set_reported(self, plan_id: str, reported: bool) -> None:
        self._db.execute("UPDATE planner_plans SET reported = ? WHERE id = ?", (reported, plan_id))

    def actions(self, now: float, names: list[str] | None = None) -> list[ActionRecord]:
        where, wanted = ("", ()) if names is None else (f"WHERE name {IN_LIST}", (sql_list(names),))
        records = []
        for name, successes, failures, *recent in self._db.rows(
            "SELECT name, successes, failures, recent_successes, recent_failures, tried_at "
            f"FROM planner_actions {where} ORDER BY name",
            wanted,
        ):
            worked, failed = _faded(*recent, now=now)
            rate = (PRIOR_SUCCESSES + worked) / (PRIOR_SUCCESSES + worked + failed)
            # Rounded, so that the mere passing of a second does not outdate every stored plan.
            records.append(
                ActionRecord(name, successes, failures, max(LOWEST_RATE, round(rate, 2)))
            )
        return records

    def record_outcome(self, action: str, success: bool, now: float) -> None:
        with self._db.write():
            recent = self._db.row(
                "SELECT recent_successes, recent_failures, tried_at FROM planner_actions "
                "WHERE name = ?",
                (action,),
            )
            worked, failed = _faded(*recent, now=now) if recent else (0.0, 0.0)
            weights = worked * KEPT_PER_OUTCOME + success, failed * KEPT_PER_OUTCOME + (not success)
            self._db.execute(
                "INSERT INTO planner_actions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) "
                "DO UPDATE SET successes = planner_actions.successes + excluded.successes, "
                "failures = planner_actions.failures + excluded.failures, "
                "recent_successes = excluded.recent_successes, "
                "recent_failures = excluded.recent_failures, tried_at = excluded.tried_at",
                (action, int(success), int(not success), *weights, now),
            )

    def journal(self, id: str) -> Journal | None:
        text = self._db.value("SELECT progress FROM planner_runs WHERE id = ?", (id,))
        return msgspec.json.decode(text, type=Journal) if text else None

    def save(self, journal: Journal) -> None:
        self._db.execute(
            "INSERT INTO planner_runs VALUES (?, ?, ?, NULL, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET status = excluded.status, learned = excluded.learned, "
            "progress = excluded.progress",
            (
                *(journal.id, journal.status, journal.started_at),
                *(int(journal.pattern_id is not None or not journal.first_plan), show(journal)),
            ),
        )

    def holder(self, id: str) -> Any:
        return from_json(
            self._db.value("SELECT holder FROM planner_runs WHERE id = ?", (id,)) or "0"
        )

    def hold(self, id: str, holder: object) -> None:
        self._db.execute("UPDATE planner_runs SET holder = ? WHERE id = ?", (show(holder), id))

    def run(self, journal: Journal) -> Run:
        shared = {name: getattr(journal, name) for name in Run.__struct_fields__[5:]}
        steps = self.steps(journal.id)
        return Run(journal.id, journal.name, journal.status, journal.state, steps, **shared)

    def run_ids(self, limit: int, status: str | None = None) -> list[str]:
        """Newest first."""
        return self._db.column(
            "SELECT id FROM planner_runs WHERE status = coalesce(?, status) "
            "ORDER BY started_at DESC LIMIT ?",
            (status, limit),
        )

    def unlearned_runs(self) -> list[str]:
        return self._db.column(
            "SELECT id FROM planner_runs WHERE status <> 'running' AND learned = 0"
        )

    def steps(self, run_id: str) -> list[Step]:
        rows = self._db.rows(
            f"SELECT {', '.join(Step.__struct_fields__)} FROM planner_steps "
            "WHERE run_id = ? ORDER BY number",
            (run_id,),
        )
        return [Step(*row) for row in rows]

    def put_step(self, run_id: str, step: Step) -> None:
        self._db.execute(
            "INSERT INTO planner_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (run_id, number) DO UPDATE SET status = excluded.status, "
            "finished_at = excluded.finished_at, error = excluded.error",
            (run_id, *msgspec.structs.astuple(step)),
        )

    def trim_runs(self) -> None:
        """Unfinished runs stay, however old."""
        self._db.execute(
            "DELETE FROM planner_runs WHERE status <> 'running' AND started_at < "
            "(SELECT started_at FROM planner_runs ORDER BY started_at DESC LIMIT 1 OFFSET ?)",
            (KEPT_RUNS - 1,),
        )

    def counts(self) -> dict[str, int]:
        by_status = self._db.rows("SELECT status, count(*) FROM planner_runs GROUP BY status")
        runs: dict[str, int] = dict(by_status)
        return {
            "plans": self._db.value("SELECT count(*) FROM planner_plans"),
            "actions": self._db.value("SELECT count(*) FROM planner_actions"),
            "runs": sum(runs.values()),
            "failed": runs.get("failed", 0),
            "unfinished": runs.get("running", 0),
        }


def _faded(worked: float, failed: float, tried_at: float, *, now: float) -> tuple[float, float]:
    kept = 0.5 ** (max(0.0, now - tried_at) / HALF_LIFE)
    return worked * kept, failed * kept
