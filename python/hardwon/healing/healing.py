"""`mem.healing`: the loop that observes the swarm, decides and acts."""

from __future__ import annotations

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from hardwon.errors import BusyError, ClosedError, InputError, InputTypeError
from hardwon.healing import deciding
from hardwon.healing.diagnosis import diagnose
from hardwon.healing.executor import Executor, NoExecutor
from hardwon.healing.leadership import JOB, Leadership
from hardwon.healing.records import Action, Cycle, Issue, Policy
from hardwon.healing.remedies import Remedies
from hardwon.healing.situation import Situation
from hardwon.parsing import convert
from hardwon.parts import Context, Finding, Part
from hardwon.swarm import Observation, Swarm
from hardwon.swarm.lifecycle import Lifecycle
from hardwon.swarm.log import Log
from hardwon.values import check_count, new_id

if TYPE_CHECKING:
    from hardwon.qlearning import QLearner, QLearners

LEARNER = "hardwon-healing"
_ISSUES_KEPT = 20
_CYCLES_KEPT = 2000
# Beyond the checks and the cycles themselves, for an agent that is slow to stop.
_LEASE_SLACK = 30.0

_log = logging.getLogger("hardwon.healing")


class Healing(Part):
    def __init__(self, context: Context, swarm: Swarm, learners: QLearners) -> None:
        self._context = context
        self._swarm = swarm
        self._learners = learners
        self._lifecycle = Lifecycle(context)
        self._leadership = Leadership(context)
        self._actions = Log(context.db, "healing_actions", Action)
        self._cycles = Log(context.db, "healing_cycles", Cycle, _CYCLES_KEPT)
        self._one_at_a_time = threading.Lock()
        self._background: tuple[threading.Thread, threading.Event] | None = None

    def cycle(self, executor: Executor | None = None, policy: Policy | None = None) -> Cycle:
        """Check, observe, decide and act, once. Without an executor no process is touched."""
        executor, policy = _checked(executor, policy)
        with self._one_at_a_time, self._watchdog(executor, policy):
            if policy.dry_run:
                return self._cycle(executor, policy, not self._leadership.held_elsewhere())
            if not self._claim(policy):
                return self._standing_by()
            done = self._cycle(executor, policy, leader=True)
            self._context.jobs.succeeded(JOB)
            return done

    def run(
        self,
        executor: Executor | None = None,
        policy: Policy | None = None,
        *,
        cycles: int | None = None,
        stop: threading.Event | None = None,
        on_cycle: Callable[[Cycle], object] | None = None,
    ) -> None:
        """A cycle every `policy.interval` seconds, until `stop` is set or `cycles` have run.

        A cycle that fails is logged and shown by `doctor`, and the loop goes on.
        """
        executor, policy = _checked(executor, policy)
        rounds = None if cycles is None else check_count(cycles, "cycles", 1)
        try:
            self._loop(executor, policy, rounds, stop or threading.Event(), on_cycle)
        finally:
            if not self._context.db.closed:
                with self._watchdog(executor, policy):
                    self._leadership.release()

    def start(self, executor: Executor | None = None, policy: Policy | None = None) -> None:
        """`run` on a thread of its own, until `stop` is called or the store is closed."""
        if self._background:
            raise InputError("the healing loop is running already")
        stop = threading.Event()
        thread = threading.Thread(
            target=self.run,
            args=_checked(executor, policy),
            kwargs={"stop": stop},
            name="hardwon-healing",
            daemon=True,
        )
        self._background = (thread, stop)
        thread.start()

    def stop(self) -> None:
        """End the loop that `start` began, and let another take the lead."""
        if self._background:
            (thread, stop), self._background = self._background, None
            stop.set()
            thread.join()
        self._leadership.release()

    def supervise(
        self,
        config: str | os.PathLike[str],
        *,
        dry_run: bool = False,
        until_done: bool = False,
        stop: threading.Event | None = None,
        on_cycle: Callable[[Cycle], object] | None = None,
    ) -> None:
        """Start the processes that a swarm.toml describes, heal them, and stop them at the end.

        With `until_done`, the end comes when no task is left that a worker can take. With
        `dry_run` the processes run, but actions are only recorded.
        """
        from hardwon.healing.runner import Runner

        runner = Runner(self._context, self._swarm, config, dry_run)
        executor, policy, stop = runner.executor, runner.policy, stop or threading.Event()

        def lead() -> bool:
            if not self._leadership.kept():
                runner.stand_down()
            try:
                leading = self._claim(policy)
            except BusyError:
                _log.warning("the store is locked, so a healing cycle was skipped")
                return False
            if leading:
                runner.launch()
            return leading

        def after(done: Cycle) -> None:
            if on_cycle:
                on_cycle(done)
            if until_done and not runner.has_work():
                stop.set()

        try:
            self._loop(executor, policy, None, stop, after, lead)
        finally:
            if runner.stand_down() and self._leadership.kept():
                runner.record_stop()
            self._leadership.release()

    def actions(self, limit: int = 100) -> list[Action]:
        """The timeline, oldest first, with the health before and after each action."""
        return self._actions.latest(limit)

    def cycles(self, limit: int = 100) -> list[Cycle]:
        """The latest cycles that found issues, with the reason for each one that was left."""
        return self._cycles.latest(limit)

    def preferences(self) -> dict[str, dict[str, float]]:
        """For each kind of issue, the learned value of each action that has been tried."""
        values: dict[str, dict[str, float]] = {}
        for entry in self._learner.entries() if LEARNER in self._learners.agents() else ():
            values.setdefault(entry.state, {})[entry.action] = entry.value
        return values

    def status(self) -> dict[str, Any]:
        return {"actions": len(self._actions), "running": self._leadership.held()}

    def _audit(self, fix: bool) -> list[Finding]:
        messages = [
            f"{action.action} on {action.target} failed: {action.error}"
            for action in self.actions(5)
            if action.outcome == "failed"
        ]
        if not self._leadership.held() and any(agent.expected for agent in self._swarm.agents()):
            messages.append("agents are registered, but no loop heals them: `hardwon swarm heal`")
        return [Finding("healing", "notice", message) for message in messages]

    def _close(self) -> None:
        self.stop()

    @cached_property
    def _learner(self) -> QLearner:
        # Discovery would load the embedding model in the middle of a repair.
        return self._learners(LEARNER, alpha=0.3, discover=False)

    def _claim(self, policy: Policy) -> bool:
        seconds = 3 * policy.interval + self._swarm.thresholds.timeout + _LEASE_SLACK
        return self._leadership.claim(seconds)

    def _loop(
        self,
        executor: Executor,
        policy: Policy,
        rounds: int | None,
        stop: threading.Event,
        on_cycle: Callable[[Cycle], object] | None,
        lead: Callable[[], bool] = lambda: True,
    ) -> None:
        for number in itertools.count(1):
            began = time.monotonic()
            with self._watchdog(executor, policy):
                done = self._guarded_cycle(executor, policy) if lead() else self._standing_by()
                if done and on_cycle:
                    on_cycle(done)
            if number == rounds or stop.wait(max(0.0, began + policy.interval - time.monotonic())):
                return

    def _standing_by(self) -> Cycle:
        return Cycle(new_id(), self._context.clock(), leader=False)

    def _guarded_cycle(self, executor: Executor, policy: Policy) -> Cycle | None:
        try:
            return self.cycle(executor, policy)
        except ClosedError:
            raise
        except Exception as error:
            _log.exception("a healing cycle failed")
            if not isinstance(error, BusyError):
                self._context.jobs.failed(JOB, error)
            return None

    def _cycle(self, executor: Executor, policy: Policy, leader: bool) -> Cycle:
        now = self._observe(executor, policy, leader)
        remedies = Remedies(self._context, self._swarm, now)
        if not policy.dry_run and self._finish_earlier_actions(now, remedies):
            now = self._situation(self._swarm.observe(), executor, policy)
            remedies = Remedies(self._context, self._swarm, now)
        issues = diagnose(now)
        self._learn(now, issues)

        decider = deciding.Decider(now, remedies, lambda: self._learner)
        actions: list[Action] = []
        for index, issue in enumerate(issues):
            full = len(actions) >= policy.max_actions
            choice = "this cycle has had its share of actions" if full else decider.choose(issue)
            if isinstance(choice, str):
                issues[index] = msgspec.structs.replace(issue, held=choice)
            elif policy.dry_run or self._claim(policy):
                actions.append(self._actions.put(decider.take(issue, *choice)))
            else:
                leader = False
                break
        summary = now.seen.summary
        done = Cycle(new_id(), now.now, leader, summary.health, summary.condition, issues, actions)
        if issues:
            self._cycles.put(msgspec.structs.replace(done, issues=issues[:_ISSUES_KEPT]))
        return done

    def _observe(self, executor: Executor, policy: Policy, leader: bool) -> Situation:
        if not leader:
            # A dry run beside the real loop must not count each failed check twice.
            return self._situation(self._swarm.observe(), executor, policy)
        for agent in self._swarm.agents():
            if not agent.exited and executor.manages(agent) and executor.has_exited(agent):
                self._lifecycle.exited(agent.id)
        self._swarm.check()
        if not policy.dry_run:
            self._swarm.beliefs.reconcile(policy.reconcile)
        return self._situation(self._swarm.snapshot(), executor, policy)

    def _situation(self, seen: Observation, executor: Executor, policy: Policy) -> Situation:
        cycles = max(policy.sustain, 4)
        span = max(policy.pause, seen.thresholds.startup) + 2 * cycles * policy.interval
        recent = [
            action
            for action in self._actions.latest(since=seen.summary.at - span)
            if (action.outcome == "planned") == policy.dry_run
        ]
        history = self._swarm.history(cycles) or [seen.summary]
        return Situation(seen, history, recent, policy, executor)

    def _finish_earlier_actions(self, now: Situation, remedies: Remedies) -> bool:
        """End the quarantines and drains that are over, and say whether there were any."""
        changed = False
        for agent in now.seen.agents.values():
            if agent.status == "isolated" and agent.release_at and agent.release_at <= now.now:
                self._swarm.release(agent.id)
                changed = True
            elif (
                agent.retiring
                and now.executor.manages(agent)
                and not (agent.available and agent.id in self._lifecycle.holding_tasks())
            ):
                remedies.retire(agent)
                changed = True
        return changed

    def _learn(self, now: Situation, issues: list[Issue]) -> None:
        present = {(issue.kind, issue.target) for issue in issues}
        for index, action in enumerate(now.recent):
            unjudged = action.outcome != "planned" and action.helped is None
            if unjudged and (judged := deciding.judge(action, present, now)):
                learner = self._learner
                with self._context.db.write():
                    learner.update(judged.issue, judged.action, deciding.reward(judged))
                    now.recent[index] = self._actions.put(judged)

    @contextmanager
    def _watchdog(self, executor: Executor, policy: Policy) -> Iterator[None]:
        """An agent that froze in the middle of a write would otherwise stall its own healer."""
        patience, over = self._swarm.thresholds.timeout + policy.interval, threading.Event()

        def watch() -> None:
            while not over.wait(patience):
                executor.unblock()

        thread = threading.Thread(target=watch, name="hardwon-watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


def _checked(executor: Executor | None, policy: Policy | None) -> tuple[Executor, Policy]:
    if executor is not None and Executor not in type(executor).__mro__:
        raise InputTypeError(f"executor must subclass hardwon.healing.Executor, not {executor!r}")
    if policy is not None and not isinstance(policy, Policy):
        raise InputTypeError(f"policy must be a hardwon.healing.Policy, not {policy!r}")
    checked: Policy = convert(msgspec.structs.asdict(policy or Policy()), Policy, "policy")
    return executor or NoExecutor(), checked
