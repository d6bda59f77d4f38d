"""Carries a run forward, saving it before and after every step."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from hardwon.errors import BusyError
from hardwon.parts import Context
from hardwon.planning import calling
from hardwon.planning.model import (
    Action,
    Condition,
    Rule,
    State,
    Task,
    check_state,
    check_task,
    describe,
    unmet,
)
from hardwon.planning.records import Plan, RunStatus, Step, StepStatus
from hardwon.planning.search import NoPlanError
from hardwon.planning.tables import Journal, Tables
from hardwon.privacy import mask_secrets
from hardwon.processes import identify
from hardwon.values import new_id

_LONGEST_DELAY = 300.0
_ERROR_CHARS = 2000


def is_held(tables: Tables, run_id: str) -> bool:
    """Whether a living process on this machine is carrying the run out."""
    holder = tables.holder(run_id)
    return bool(holder) and identify(holder[0]) == holder[1]


@dataclass
class Executor:
    context: Context
    tables: Tables
    journal: Journal
    actions: dict[str, Action]
    rules: dict[str, Rule]
    find_plan: Callable[[Task, str, float, int], Plan]
    observe: Callable[[], Any] | None
    on_step: Callable[[Step], object] | None

    def run(self) -> None:
        """Until the run ends. After an exception it stays unfinished, and can be resumed."""
        with self._held():
            steps = self.tables.steps(self.journal.id)
            self._number, self._last_action = len(steps), steps[-1].action if steps else None
            if steps and steps[-1].status == "running":
                self._settle_interrupted(steps[-1])
            elif self.journal.status == "running":
                self._look()
            while self.journal.status == "running":
                self._advance()

    @contextmanager
    def _held(self) -> Iterator[None]:
        id, db = self.journal.id, self.context.db
        self._holder = [os.getpid(), identify(os.getpid()), new_id()]
        with db.write():
            if is_held(self.tables, id):
                raise BusyError(f"process {self.tables.holder(id)[0]} is carrying out run {id}")
            self.journal = self.tables.journal(id) or self.journal
            self.tables.save(self.journal)
            self.tables.hold(id, self._holder)
            self.tables.trim_runs()
        try:
            yield
        finally:
            with db.write():
                if self.tables.holder(id) == self._holder:
                    self.tables.hold(id, None)

    def _advance(self) -> None:
        journal = self.journal
        rule = self.rules.get(journal.ahead[0]) if journal.ahead else None
        if not unmet(journal.goal, journal.state):
            self._end("succeeded")
        elif rule and not unmet(rule.requires, journal.state):
            self._attempt(rule)
        else:
            self._replan()

    def _replan(self) -> None:
        journal = self.journal
        if journal.ahead is not None:
            if journal.replans == journal.max_replans:
                missing = describe(unmet(journal.goal, journal.state))
                self._end("failed", f"still without {missing} after {journal.replans} replans")
                return
            journal.replans += 1
        rules = [rule for name, rule in self.rules.items() if name not in journal.given_up]
        task = check_task(journal.goal, rules, journal.state)
        try:
            plan = self.find_plan(task, journal.name, self._budget(), journal.max_states)
        except NoPlanError as error:
            self._end("failed", str(error))
        else:
            if not journal.attempts or plan.steps[0] != self._last_action:
                journal.attempts = 0
            journal.ahead, journal.first_plan = plan.steps, journal.first_plan or plan.steps

    def _budget(self) -> float:
        limit = self.journal.max_cost
        return math.inf if limit is None else max(0.0, limit - self.journal.spent)

    def _attempt(self, rule: Rule) -> None:
        journal, action = self.journal, self.actions[rule.name]
        if journal.attempts:
            delay = action.retry_delay * 2 ** (journal.attempts - 1)
            time.sleep(min(delay, max(action.retry_delay, _LONGEST_DELAY)))
        self._number, self._last_action = self._number + 1, rule.name
        now = self.context.clock()
        step = Step(self._number, rule.name, journal.attempts + 1, "running", now, None, None)
        journal.spent += rule.cost
        self._save(step)
        try:
            assert action.run
            result = calling.call(action.run, (dict(journal.state),), action.timeout)
        except Exception as error:
            status: StepStatus = (
                "timed out" if isinstance(error, calling.TimedOutError) else "failed"
            )
            # Starting it again while it still runs could do its work twice.
            retry = not isinstance(error, calling.AbandonedError)
            self._failed(step, status, f"{type(error).__name__}: {error}", retry=retry)
            self._look()
            return
        if result is False:
            self._failed(step, "failed", "it returned False")
            self._look()
        else:
            self._completed(step, rule, result if isinstance(result, Mapping) else {})

    def _completed(self, step: Step, rule: Rule, result: object) -> None:
        journal = self.journal
        before, planned = journal.state, journal.ahead or []
        journal.state, journal.ahead = rule.apply(before), planned[1:]
        step = msgspec.structs.replace(step, status="succeeded", finished_at=self.context.clock())
        try:
            self._accept(seen := check_state(result, f"what action {rule.name!r} returned"))
        finally:
            # Neither a result that is no state nor an observer that fails may repeat this step.
            self._save(step)
        seen = seen | self._look()
        if missing := _missing_effects(rule, before, journal.state):
            # Nor can the effects that nobody sees be taken on trust.
            journal.state, journal.ahead = before, planned
            self._accept(seen)
            self._failed(step, "ineffective", f"it did not bring about {', '.join(missing)}")
        else:
            journal.attempts = 0
            self._finish(step, success=True)

    def _failed(self, step: Step, status: StepStatus, error: str, *, retry: bool = True) -> None:
        journal, error = self.journal, mask_secrets(error)[:_ERROR_CHARS]
        error = error.encode(errors="replace").decode()
        journal.attempts += 1
        affordable = self.rules[step.action].cost <= self._budget()
        if not (retry and affordable) or journal.attempts > self.actions[step.action].retries:
            journal.given_up[step.action] = error
            journal.ahead = []
        now = self.context.clock()
        step = msgspec.structs.replace(step, status=status, finished_at=now, error=error)
        self._finish(step, success=False)

    def _settle_interrupted(self, step: Step) -> None:
        """A crash came during this step. It is done again unless its effects can be seen."""
        journal, rule = self.journal, self.rules.get(step.action)
        before, seen = journal.state, self._observed()
        effects = {*rule.sets, *rule.adds} if rule else set()
        happened = not _same(before, seen, effects & seen.keys())
        if rule and happened and not _missing_effects(rule, before, rule.apply(before) | seen):
            self._completed(step, rule, seen)
            return
        now = self.context.clock()
        self._finish(msgspec.structs.replace(step, status="interrupted", finished_at=now), None)
        self._look()

    def _look(self) -> State:
        self._accept(seen := self._observed())
        return seen

    def _accept(self, seen: State) -> None:
        """A world that is not as expected empties the plan, and so has a new one made."""
        journal = self.journal
        state = journal.state | seen
        if journal.ahead and not _same(state, journal.state, self._planned_keys & seen.keys()):
            journal.ahead = []
        journal.state = state

    def _observed(self) -> State:
        if self.observe is None:
            return {}
        return check_state(calling.call(self.observe, (), None), "what `observe` gave")

    @cached_property
    def _planned_keys(self) -> set[str]:
        """A clock or a counter that no condition mentions is no reason to plan again."""
        needs = (need for rule in self.rules.values() for need in rule.requires)
        return {condition.key for condition in (*self.journal.goal, *needs)}

    def _finish(self, step: Step, success: bool | None) -> None:
        with self.context.db.write():
            self._save(step)
            if success is not None:
                self.tables.record_outcome(step.action, success, self.context.clock())
        if self.on_step:
            self.on_step(step)

    def _end(self, status: RunStatus, error: str | None = None) -> None:
        journal = self.journal
        causes = [f"{action} failed: {why}" for action, why in journal.given_up.items()]
        journal.error = error and "; ".join([*causes, error])
        journal.status, journal.finished_at = status, self.context.clock()
        self._save()

    def _save(self, step: Step | None = None) -> None:
        with self.context.db.write():
            if self.tables.holder(self.journal.id) != self._holder:
                raise BusyError(f"another process has taken over run {self.journal.id}")
            self.tables.save(self.journal)
            if step:
                self.tables.put_step(self.journal.id, step)


def _missing_effects(rule: Rule, before: State, after: State) -> list[str]:
    """A number counts as changed if it moved the right way, by whatever amount."""
    effects = [Condition(key, "is", value) for key, value in rule.sets.items()]
    effects += [
        Condition(key, "above" if amount > 0 else "below", before.get(key) or 0)
        for key, amount in rule.adds.items()
        if amount
    ]
    return list(map(str, unmet(effects, after)))


def _same(one: State, other: State, keys: set[str]) -> bool:
    return not unmet((Condition(key, "is", one.get(key)) for key in keys), other)
