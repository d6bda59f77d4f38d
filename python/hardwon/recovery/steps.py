"""Takes the steps of a playbook: check, recover, verify, with back-off."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from hardwon.recovery.lessons import Lessons
from hardwon.recovery.playbook import Playbook, Step
from hardwon.recovery.processes import run_step
from hardwon.recovery.records import Attempt, Diagnosis

_VERIFY_EVERY = 0.25


class Treatment:
    """The steps taken during one run."""

    def __init__(
        self, playbook: Playbook, folder: Path, lessons: Lessons, say: Callable[[str], object]
    ) -> None:
        self.attempts: list[Attempt] = []
        self._playbook = playbook
        self._folder = folder
        self._lessons = lessons
        self._say = say

    def treat(self, diagnoses: list[Diagnosis], lines: list[str]) -> bool:
        """Try steps until each failure has one that recovers. True if a rerun could now pass."""
        round_began = len(self.attempts)
        hopeful = False
        for diagnosis in diagnoses:
            self._say(f"{diagnosis.label} failure: {diagnosis.evidence}")
            steps = [step for step in self._playbook.steps if step.answers(diagnosis, lines)]
            just_recovered = {
                a.step for a in self.attempts[round_began:] if a.result == "recovered"
            }
            if any(step.name in just_recovered for step in steps):
                continue
            for step in self._lessons.order(steps, diagnosis):
                earlier = [a.result for a in self.attempts if a.step == step.name]
                # Only a check can show that a step which has been taken is needed again.
                if earlier and ("failed" in earlier or not step.check):
                    continue
                attempt = self._take(step, diagnosis)
                if attempt.result == "not_needed" and earlier:
                    continue
                self.attempts.append(attempt)
                # A check that passes may mean that the service has come back by itself.
                hopeful |= attempt.result != "failed"
                if attempt.result == "recovered":
                    break
        return hopeful

    def judge(self, remaining: list[Diagnosis]) -> None:
        """Credit each new recovery by whether its failure is still there."""
        labels = {diagnosis.label for diagnosis in remaining}
        for index, attempt in enumerate(self.attempts):
            if attempt.result == "recovered" and attempt.worked is None:
                worked = attempt.diagnosis.label not in labels
                self.attempts[index] = msgspec.structs.replace(attempt, worked=worked)

    def judge_by_checks(self) -> None:
        """With no rerun, only a step's own `verify` or `check` can show that it worked."""
        verified = {step.name for step in self._playbook.steps if step.verify or step.check}
        for index, attempt in enumerate(self.attempts):
            if attempt.result == "recovered" and attempt.step in verified:
                self.attempts[index] = msgspec.structs.replace(attempt, worked=True)

    def _take(self, step: Step, diagnosis: Diagnosis) -> Attempt:
        began = time.monotonic()
        if step.check and not run_step(step.check, self._folder, step.timeout):
            self._say(f"step {step.name!r}: its check finds nothing wrong")
            return Attempt(step.name, diagnosis, "not_needed", 0, time.monotonic() - began)
        error = None
        for tries in range(1, step.attempts + 1):
            self._say(f"step {step.name!r}: recovering, try {tries} of {step.attempts}")
            pause = step.backoff[min(tries, len(step.backoff)) - 1]
            if error := run_step(step.recover, self._folder, step.timeout):
                time.sleep(pause if tries < step.attempts else 0)
            elif not (error := self._verify(step, pause)):
                return Attempt(step.name, diagnosis, "recovered", tries, time.monotonic() - began)
            self._say(f"step {step.name!r}: {error}")
        seconds = time.monotonic() - began
        return Attempt(step.name, diagnosis, "failed", step.attempts, seconds, error, worked=False)

    def _verify(self, step: Step, patience: float) -> str | None:
        """The back-off is spent asking, so a service that starts quickly is not waited for."""
        command, deadline = step.verify or step.check, time.monotonic() + patience
        while command and (error := run_step(command, self._folder, step.timeout)):
            if time.monotonic() >= deadline:
                return error
            time.sleep(_VERIFY_EVERY)
        return None
