"""Insights, and the cycles that yield them."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import msgspec

from hardwon.outcomes import natural_id

Kind: TypeAlias = Literal["duplicate", "contradiction", "lesson", "association", "failing", "gap"]
State: TypeAlias = Literal["open", "applied", "undone", "dismissed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
STATES: tuple[State, ...] = get_args(State)


class Member(msgspec.Struct, frozen=True, array_like=True):
    key: str
    stamp: int
    link: float


class Notion(NamedTuple):
    """An insight as it is found and stored. Its first member is the one that it is about."""

    kind: Kind
    members: list[Member]
    strength: float
    actionable: bool = True

    @property
    def keys(self) -> list[str]:
        return [member.key for member in self.members]

    @property
    def id(self) -> str:
        return natural_id(self.kind, sorted((each.key, each.stamp) for each in self.members))


class Stored(NamedTuple):
    id: str
    notion: Notion
    state: State
    created_at: float


class Evidence(msgspec.Struct, frozen=True):
    """A pattern or an experience behind an insight, as it stands now."""

    source: str
    id: str
    task: str
    strategy: str
    category: str | None
    confidence: float
    outcomes: float
    link: float
    """Its similarity to the first piece of evidence, or the activation that reached it."""


class Insight(msgspec.Struct, frozen=True):
    id: str
    kind: Kind
    state: State
    summary: str
    action: str | None
    """What applying it does. None where it is for a person to act on."""
    strength: float
    evidence: list[Evidence]
    created_at: float


class Cycle(msgspec.Struct, frozen=True):
    id: str
    cause: str
    started_at: float
    seconds: float
    concepts: int
    examined: int
    """The concepts that were new or changed, and that there was time for."""
    remaining: int
    links: int
    found: int
    experiences: int
    failed_run_at: float | None
    """This and `experiences` are what the scheduler compares with, to see what is new."""
    insights: list[Insight] = []
    """The new ones. Empty in `history`."""
