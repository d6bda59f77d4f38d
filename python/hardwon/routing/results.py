"""What the router is given, and what it reports."""

import msgspec


class Choice(msgspec.Struct, frozen=True):
    agent: str
    confidence: float
    """The chance that this agent succeeds at this task."""
    expected_cost: float | None
    outcomes: int
    """How many of its outcomes the router holds."""


class Decision(Choice, frozen=True):
    id: str
    alternatives: list[Choice]
    """The other agents that qualify, best first."""


class DecisionRecord(msgspec.Struct, frozen=True):
    """A decision and what came of it. `agent` and `reward` are None until that is reported."""

    id: str
    at: float
    task: str
    advised: str
    confidence: float
    agent: str | None
    reward: float | None
    cost: float | None
    followed: bool | None
    duplicate: bool = False
    """The outcome had been reported before, and this report changed nothing."""


class Outcome(msgspec.Struct, frozen=True):
    """How an agent did at a task that the router was not asked about."""

    task: str
    agent: str
    reward: float
    cost: float | None = None
    advised: str | None = None
    id: str | None = None
    at: float | None = None


class AgentStats(msgspec.Struct, frozen=True):
    name: str
    capabilities: list[str]
    active: bool
    """Whether `route` considers it when no agents are named."""
    outcomes: int
    success_rate: float | None
    cost: float | None
    """The mean of those reported, or else the one registered."""


class RoutingStats(msgspec.Struct, frozen=True):
    pending: int
    followed: int
    overridden: int
    success_when_followed: float | None
    success_when_overridden: float | None
    agents: list[AgentStats]
