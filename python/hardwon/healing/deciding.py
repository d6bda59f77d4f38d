"""Picks the actions of a cycle, takes them, and learns from the earlier ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from hardwon.healing.records import Action, ActionName, Issue
from hardwon.healing.remedies import Remedies, Step
from hardwon.healing.situation import Situation
from hardwon.privacy import mask_secrets
from hardwon.values import new_id

if TYPE_CHECKING:
    from hardwon.qlearning import QLearner

# An action has until the second cycle after it to show an effect.
_PATIENCE_CYCLES = 1.5
# Memory that is running out leaves time for one only.
_URGENT_ISSUES, _URGENT_PATIENCE_CYCLES = ("memory", "leak"), 0.5
_REWARD = 0.5


def judge(action: Action, issues: set[tuple[str, str]], now: Situation) -> Action | None:
    """The action with its effect filled in, or None if it is too soon to say."""
    health = now.seen.summary.health
    if action.outcome == "failed":
        return msgspec.structs.replace(action, health_after=health, helped=False)
    started = now.seen.agents.get(action.started or "")
    if started and started.status == "starting" and started.available:
        return None
    if action.action == "scale_down":
        helped = health >= action.health_before
    else:
        helped = (action.issue, action.target) not in issues and not (started and not started.live)
    patience = _URGENT_PATIENCE_CYCLES if action.issue in _URGENT_ISSUES else _PATIENCE_CYCLES
    if not helped and now.now - action.at < patience * now.policy.interval:
        return None
    return msgspec.structs.replace(action, health_after=health, helped=helped)


def reward(action: Action) -> float:
    """In a large swarm one repair barely moves the health, so a fault that is gone counts too."""
    change = (action.health_after or 0.0) - action.health_before
    return change + (_REWARD if action.helped else -_REWARD)


class Decider:
    def __init__(self, now: Situation, remedies: Remedies, learner: Callable[[], QLearner]) -> None:
        self._now = now
        self._remedies = remedies
        self._learner = learner
        self._ranked: dict[str, list[ActionName]] = {}
        self._cooling = {
            (action.action, action.target)
            for action in now.recent
            if now.now - action.at < now.policy.pause
        }
        self._awaited = {
            (action.issue, action.target)
            for action in now.recent
            if action.outcome == "done" and action.helped is None
        }

    def choose(self, issue: Issue) -> tuple[ActionName, Step] | str:
        """The best remedy that can be had now, or why there is none."""
        if (issue.kind, issue.target) in self._awaited:
            return "waiting for the effect of the last action"
        obstacles = []
        for name in self._rank(issue):
            cooling = (name, issue.target) in self._cooling
            plan = "cooling down" if cooling else getattr(self._remedies, name)(issue)
            if isinstance(plan, Step):
                return name, plan
            obstacles.append(f"{name}: {plan}")
        return "; ".join(obstacles)

    def take(self, issue: Issue, name: ActionName, step: Step) -> Action:
        self._cooling.add((name, issue.target))
        action = Action(
            id=new_id(),
            at=self._now.now,
            action=name,
            target=issue.target,
            issue=issue.kind,
            severity=issue.severity,
            reason=issue.reason,
            detail=step.detail,
            outcome="planned" if self._now.policy.dry_run else "done",
            health_before=self._now.seen.summary.health,
            started=step.started,
        )
        if action.outcome == "planned":
            return action
        try:
            step.run()
            self._now.executor.applied(action)
        except Exception as error:
            message = mask_secrets(f"{type(error).__name__}: {error}")[:1000]
            return msgspec.structs.replace(action, outcome="failed", error=message)
        return action

    def _rank(self, issue: Issue) -> list[ActionName]:
        """What has helped, then what is untried, then what has not helped. Never at random."""
        if len(issue.remedies) == 1:
            return list(issue.remedies)
        if issue.kind not in self._ranked:
            learner = self._learner()
            order = sorted(issue.remedies, key=lambda name: -learner.value(issue.kind, name))
            self._ranked[issue.kind] = order
        return self._ranked[issue.kind]
