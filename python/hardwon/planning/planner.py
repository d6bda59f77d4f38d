"""`mem.planner`: makes plans, carries them out, and learns from how they go."""

import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import msgspec

from hardwon.errors import EmbedderError, InputError, InputTypeError, MismatchError, NotFoundError
from hardwon.parts import Context, Finding, Part
from hardwon.planning import model
from hardwon.planning.model import Action, Actions, Condition, Task
from hardwon.planning.records import ActionRecord, Plan, PlanCheck, PlanFeedback, Run, Step
from hardwon.planning.search import solve
from hardwon.planning.tables import KEPT_RUNS, Journal, Tables
from hardwon.values import check_count, check_name, check_number, new_id

MAX_STATES = 250_000
_PATTERN_CHARS = 10_000


class Bank(Protocol):
    def add(
        self, task: str, strategy: str, category: str, success_score: float, *, id: str
    ) -> Any: ...

    def credit(self, ids: str, task: None, success: bool) -> Any: ...


class Planner(Part):
    """A goal maps keys to conditions, as an action's `requires` does. `name` says it in words."""

    def __init__(self, context: Context, bank: Callable[[], Bank]) -> None:
        self._context = context
        self._db = context.db
        self._bank = bank
        self._tables = Tables(context.db)

    def plan(
        self,
        goal: Mapping[str, Any],
        actions: Actions,
        state: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        max_cost: float | None = None,
        max_states: int = MAX_STATES,
    ) -> Plan:
        """The plan of least expected cost, or a `NoPlanError` that says what is out of reach."""
        conditions = model.check_goal(goal)
        task = _task(conditions, actions, state)
        limit = math.inf if max_cost is None else check_number(max_cost, "max_cost", 0)
        effort = check_count(max_states, "max_states", 1)
        return self._find_plan(task, model.goal_name(name, conditions), limit, effort)

    def check(
        self, plan_id: str, actions: Actions, state: Mapping[str, Any] | None = None
    ) -> PlanCheck:
        """Whether a stored plan reaches its goal with these actions, from this state."""
        plan, goal = self._stored_plan(plan_id)
        fault = model.fault_in(plan.steps, _task(goal, actions, state))
        return PlanCheck(fault is None, fault)

    def feedback(
        self, plan_id: str, success: bool, *, failed_step: int | None = None
    ) -> PlanFeedback:
        """Report on a plan that you carried out yourself. It counts once each time it is planned.

        `failed_step` counts from 1. The steps before it count as successes.
        """
        plan, _ = self._stored_plan(plan_id)
        if not isinstance(success, bool):
            raise InputTypeError(f"success must be True or False, not {success!r}")
        outcomes = [True] * len(plan.steps) if success else []
        if failed_step is not None:
            if success or check_count(failed_step, "failed_step", 1) > len(plan.steps):
                raise InputError(f"failed_step is from 1 to {len(plan.steps)}, and needs a failure")
            outcomes = [True] * (failed_step - 1) + [False]
        pattern_id = _pattern_id(plan.goal, plan.steps) if plan.steps else None
        if self._tables.is_reported(plan.id):
            return PlanFeedback(False, pattern_id)
        if pattern_id:
            self._add_pattern(plan.goal, plan.steps, success)
        with self._db.write():
            if self._tables.is_reported(plan.id):  # By another, while the pattern was embedded.
                return PlanFeedback(False, pattern_id)
            self._tables.set_reported(plan.id, True)
            for action, worked in zip(plan.steps, outcomes, strict=False):
                self._tables.record_outcome(action, worked, self._context.clock())
            if pattern_id:
                self._bank().credit(pattern_id, None, success)
        return PlanFeedback(True, pattern_id)

    def execute(
        self,
        goal: Mapping[str, Any],
        actions: Actions,
        state: Mapping[str, Any] | None = None,
        *,
        observe: Callable[[], Any] | None = None,
        name: str | None = None,
        run_id: str | None = None,
        max_cost: float | None = None,
        max_states: int = MAX_STATES,
        max_replans: int = 10,
        on_step: Callable[[Step], object] | None = None,
    ) -> Run:
        """Plan and act until the goal holds or nothing more can be tried.

        `observe` gives the real values of whichever keys it can see, and is asked after each step.
        With a `run_id` that is known, that run goes on from where it stopped.
        """
        conditions = model.check_goal(goal)
        journal = Journal(
            new_id() if run_id is None else check_name(run_id, "run_id"),
            model.goal_name(name, conditions),
            conditions,
            model.check_state({} if state is None else state),
            self._context.clock(),
            None if max_cost is None else check_number(max_cost, "max_cost", 0),
            check_count(max_states, "max_states", 1),
            check_count(max_replans, "max_replans"),
        )
        if (known := self._tables.journal(journal.id)) and set(known.goal) != set(conditions):
            raise MismatchError(f"run {journal.id} has another goal: {model.describe(known.goal)}")
        return self._carry_out(journal, actions, observe, on_step)

    def resume(
        self,
        run_id: str,
        actions: Actions,
        *,
        observe: Callable[[], Any] | None = None,
        on_step: Callable[[Step], object] | None = None,
    ) -> Run:
        """Go on with a run that was cut short. No finished step is done again."""
        return self._carry_out(self._journal(run_id), actions, observe, on_step)

    def run(self, run_id: str) -> Run:
        with self._db.read():
            return self._tables.run(self._journal(run_id))

    def runs(self, limit: int = 20, *, unfinished: bool = False) -> list[Run]:
        """Newest first."""
        status = "running" if unfinished else None
        with self._db.read():
            return list(map(self.run, self._tables.run_ids(check_count(limit, "limit", 1), status)))

    def plans(self, limit: int = 20) -> list[Plan]:
        """Newest first."""
        return self._tables.plans(check_count(limit, "limit", 1))

    def actions(self) -> list[ActionRecord]:
        """What has been learned of each action, by its name."""
        return self._tables.actions(self._context.clock())

    def status(self) -> dict[str, Any]:
        return self._tables.counts()

    def _audit(self, fix: bool) -> list[Finding]:
        findings = []
        for id in self._tables.run_ids(KEPT_RUNS, "running"):
            from hardwon.planning.executor import is_held

            if not is_held(self._tables, id):
                message = f"run {id} was cut short; `hardwon plan resume` goes on with it"
                findings.append(Finding("planner", "notice", message))
        for id in self._tables.unlearned_runs():
            if fix:
                self._learn(id)
            findings.append(Finding("planner", "problem", f"run {id} never reached the bank", fix))
        return findings

    def _trim(self) -> None:
        self._tables.trim_runs()

    def _find_plan(self, task: Task, name: str, max_cost: float, max_states: int) -> Plan:
        tried = self._tables.actions(self._context.clock(), [rule.name for rule in task.rules])
        rates = {action.name: action.success_rate for action in tried}
        rules = [
            rule._replace(cost=rule.cost / rates[rule.name]) if rule.name in rates else rule
            for rule in task.rules
        ]
        task = task._replace(rules=rules)
        id = _fingerprint(task, name)
        stored = self._tables.plan(id)
        if stored and stored[0].cost <= max_cost and not model.fault_in(stored[0].steps, task):
            if self._tables.is_reported(id) and not self._db.read_only:
                self._tables.set_reported(id, False)
            return msgspec.structs.replace(stored[0], reused=True)
        plan = Plan(id, name, *solve(task, max_cost, max_states))
        if not self._db.read_only:
            self._tables.put_plan(plan, task.goal, self._context.clock())
        return plan

    def _carry_out(
        self,
        journal: Journal,
        given: Actions,
        observe: Callable[[], Any] | None,
        on_step: Callable[[Step], object] | None,
    ) -> Run:
        from hardwon.planning.executor import Executor

        if self._db.writing:
            raise InputError("a plan cannot run inside a transaction: each step must be committed")
        if observe is not None and not callable(observe):
            raise InputTypeError(f"observe must be a function, not {observe!r}")
        actions = model.check_actions(given)
        rules = {name: _runnable_rule(action) for name, action in actions.items()}
        model.check_task(journal.goal, list(rules.values()), journal.state)
        parts = (self._context, self._tables, journal, actions, rules, self._find_plan)
        Executor(*parts, observe, on_step).run()
        try:
            self._learn(journal.id)
        except EmbedderError as error:
            ended = f"run {journal.id} {self.run(journal.id).status}"
            advice = "`hardwon doctor --fix` will give it to the bank"
            raise EmbedderError(f"{ended}, but was not learned from: {error}; {advice}") from error
        return self.run(journal.id)

    def _learn(self, run_id: str) -> None:
        """What worked becomes a strategy. A plan that did not reach the goal becomes a pitfall."""
        run, first_plan = self.run(run_id), self._journal(run_id).first_plan
        if run.pattern_id or not first_plan:
            return
        worked = [step.action for step in run.steps if step.status == "succeeded"]
        steps = (run.succeeded and worked) or first_plan
        pattern_id = self._add_pattern(run.goal, steps, run.succeeded)
        with self._db.write():
            journal = self._journal(run_id)
            if journal.pattern_id is None:
                self._bank().credit(pattern_id, None, run.succeeded)
                journal.pattern_id = pattern_id
                self._tables.save(journal)

    def _add_pattern(self, goal: str, steps: list[str], success: bool) -> str:
        id = _pattern_id(goal, steps)
        strategy = ", then ".join(steps)[:_PATTERN_CHARS]
        self._bank().add(goal[:_PATTERN_CHARS], strategy, "plan", float(success), id=id)
        return id

    def _stored_plan(self, id: str) -> tuple[Plan, tuple[Condition, ...]]:
        if stored := self._tables.plan(check_name(id, "plan_id")):
            return stored
        raise NotFoundError(f"there is no plan {id!r}")

    def _journal(self, id: str) -> Journal:
        if journal := self._tables.journal(check_name(id, "run_id")):
            return journal
        raise NotFoundError(f"there is no run {id!r}")


def _pattern_id(goal: str, steps: list[str]) -> str:
    """The same steps for the same goal are one pattern, however often they are run."""
    return f"plan-{_digest([goal, steps])}"


def _task(goal: tuple[Condition, ...], actions: Actions, state: object) -> Task:
    rules = list(map(model.rule_of, model.check_actions(actions).values()))
    return model.check_task(goal, rules, model.check_state({} if state is None else state))


def _runnable_rule(action: Action) -> model.Rule:
    model.check_runnable(action)
    return model.rule_of(action)


def _fingerprint(task: Task, name: str) -> str:
    """All that decides which plan is best, so that a stored one is as good as a new one."""
    keys = {need.key for rule in task.rules for need in rule.requires} | {c.key for c in task.goal}
    return _digest([name, task.goal, task.rules, [(k, task.state.get(k)) for k in sorted(keys)]])


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:32]
