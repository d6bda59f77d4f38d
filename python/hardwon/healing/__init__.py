"""The loop that watches a swarm and repairs it."""

from hardwon.healing.executor import Executor, ExecutorError
from hardwon.healing.healing import Healing
from hardwon.healing.records import Action, Cycle, Issue, Policy

__all__ = ["Action", "Cycle", "Executor", "ExecutorError", "Healing", "Issue", "Policy"]
