"""Agents that work together through one store: their health, links, tasks and beliefs."""

from hardwon.swarm.records import (
    Agent,
    Event,
    Link,
    Observation,
    Snapshot,
    Task,
    Thresholds,
    Topology,
)
from hardwon.swarm.swarm import Swarm

__all__ = [
    "Agent",
    "Event",
    "Link",
    "Observation",
    "Snapshot",
    "Swarm",
    "Task",
    "Thresholds",
    "Topology",
]
