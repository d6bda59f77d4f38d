"""Which agent or model should take this task? Learned from the outcomes of similar tasks."""

from hardwon.routing.results import (
    AgentStats,
    Choice,
    Decision,
    DecisionRecord,
    Outcome,
    RoutingStats,
)
from hardwon.routing.router import Router

__all__ = [
    "AgentStats",
    "Choice",
    "Decision",
    "DecisionRecord",
    "Outcome",
    "Router",
    "RoutingStats",
]
