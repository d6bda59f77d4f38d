"""The loop's settings, and what it finds, decides and does."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from hardwon.swarm.records import Condition, Count, Method, Seconds, Share

ActionName: TypeAlias = Literal[
    "spawn_redundant_agent",
    "add_connection",
    "remove_connection",
    "redistribute_load",
    "restart_agent",
    "isolate_agent",
    "promote_to_coordinator",
    "demote_coordinator",
    "trigger_failover",
    "scale_up",
    "scale_down",
    "rebalance_topology",
]
Severity: TypeAlias = Literal["critical", "high", "medium", "low"]


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """How often and how boldly the loop acts. Times are in seconds."""

    interval: Seconds = 5.0
    cooldown: Annotated[float, Meta(ge=0, le=1e7)] | None = None
    """Before one action is taken again on one target. Two intervals unless given."""
    max_actions: Count = 5
    """In one cycle."""
    min_agents: Count = 1
    max_agents: Count = 64
    group_sizes: dict[str, tuple[Count, Count]] = {}
    """The least and the most agents of a group."""
    max_coordinators: Count = 2
    low_load: Share = 0.2
    sustain: Annotated[int, Meta(ge=1, le=1000)] = 6
    """For how many cycles load must stay high or low before the swarm is scaled."""
    max_backoff: Seconds = 300.0
    quarantine: Seconds = 300.0
    """For an isolated agent, and for a removed link."""
    reconcile: Method = "vote"
    dry_run: bool = False

    def __post_init__(self) -> None:
        sizes = {"the swarm": (self.min_agents, self.max_agents)} | self.group_sizes
        for name, (least, most) in sizes.items():
            if least > most:
                raise ValueError(f"the least size of {name}, {least}, is over its most, {most}")

    @property
    def pause(self) -> float:
        return 2 * self.interval if self.cooldown is None else self.cooldown


class Issue(Struct, frozen=True):
    kind: str
    severity: Severity
    target: str
    reason: str
    remedies: tuple[ActionName, ...]
    """In the order that they are tried until experience says otherwise."""
    peer: str | None = None
    held: str | None = None
    """Why the cycle did nothing about it."""


class Action(Struct, frozen=True):
    id: str
    at: float
    action: ActionName
    target: str
    issue: str
    severity: Severity
    reason: str
    detail: str
    outcome: Literal["done", "failed", "planned"]
    health_before: float
    started: str | None = None
    """The agent whose process it started."""
    error: str | None = None
    health_after: float | None = None
    helped: bool | None = None
    """None until a later cycle has seen the effect."""


class Cycle(Struct, frozen=True):
    id: str
    at: float
    leader: bool
    """False if another loop holds the lease."""
    health: float | None = None
    condition: Condition | None = None
    issues: list[Issue] = []
    actions: list[Action] = []
