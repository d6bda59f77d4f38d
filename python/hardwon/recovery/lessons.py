"""Recoveries in the bank. It orders the playbook's steps, and never supplies a command."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hardwon.errors import Error
from hardwon.outcomes import natural_id
from hardwon.recovery.playbook import Step
from hardwon.recovery.records import Attempt, Diagnosis

if TYPE_CHECKING:
    from hardwon.bank import Bank

CATEGORY = "recovery"
_UNTRIED = 0.5
_RELEVANT = 0.45


@contextlib.contextmanager
def reporting(warnings: list[str], consequence: str) -> Iterator[None]:
    """A full disk or a missing model must not change the verdict on the user's tests."""
    try:
        yield
    except Error as error:
        warnings.append(f"{consequence}: {error}")


class Lessons:
    def __init__(self, bank: Bank, warnings: list[str]) -> None:
        self._bank = bank
        self._warnings = warnings

    def order(self, steps: list[Step], diagnosis: Diagnosis) -> list[Step]:
        """What has worked on this failure, then what is untried, then what has not worked."""
        chances = {}
        with reporting(self._warnings, "past recoveries were not consulted"):
            for step in steps:
                if pattern := self._bank.get(_pattern_id(step.name, diagnosis)):
                    chances[step.name] = pattern.confidence
        return sorted(steps, key=lambda step: -chances.get(step.name, _UNTRIED))

    def learn(self, attempt: Attempt) -> None:
        """A step enters the bank when it first works. From then on each outcome counts."""
        task = _task(attempt.diagnosis)
        name = _pattern_id(attempt.step, attempt.diagnosis)
        with reporting(self._warnings, "the recovery was not stored in the bank"):
            if attempt.worked:
                strategy = f"Run the step {attempt.step!r} of the heal playbook"
                self._bank.add(task, strategy, CATEGORY, 1.0, id=name, duration=attempt.seconds)
            if attempt.worked is not None and self._bank.get(name):
                self._bank.credit(name, task, attempt.worked)

    def past_fixes(self, diagnoses: list[Diagnosis], error: str) -> list[str]:
        fixes: list[str] = []
        with reporting(self._warnings, "past fixes were not looked up"):
            # An empty bank has nothing to say, and the model need not be loaded to hear it.
            for task in ([*map(_task, diagnoses)] or [error]) if len(self._bank) else ():
                if task:
                    recall = self._bank.recall(task, min_similarity=_RELEVANT)
                    fixes += [match.pattern.strategy for match in recall.matches]
        return list(dict.fromkeys(fixes))


def _task(diagnosis: Diagnosis) -> str:
    return f"Recover from a {diagnosis.label} failure: {diagnosis.evidence}"


def _pattern_id(step: str, diagnosis: Diagnosis) -> str:
    return natural_id(CATEGORY, diagnosis.label, step)
