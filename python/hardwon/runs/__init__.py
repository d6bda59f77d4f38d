"""Learning from runs: recall before a task, and credit and distil after it."""

from hardwon.runs.records import Learned, Lesson, Rollout, Verdict
from hardwon.runs.run import Attempt, Run
from hardwon.runs.runs import Runs

__all__ = ["Attempt", "Learned", "Lesson", "Rollout", "Run", "Runs", "Verdict"]
