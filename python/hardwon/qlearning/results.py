"""What a learner reports."""

from typing import Any

import msgspec


class Entry(msgspec.Struct, frozen=True):
    state: Any
    action: Any
    value: float
    visits: int


class Option(msgspec.Struct, frozen=True):
    action: Any
    value: float
    confidence: float
    """From 0 to 1: how sure the learner is that no other action is better."""
    visits: int


class Recommendation(Option, frozen=True):
    alternatives: list[Option]


class Discovery(msgspec.Struct, frozen=True):
    """A state and action that keeps paying off, and the pattern that the bank holds for it."""

    state: Any
    action: Any
    pattern_id: str | None


class HistoryPoint(msgspec.Struct, frozen=True):
    """Means over the updates since the previous point."""

    updates: int
    mean_reward: float
    mean_error: float
    epsilon: float
    at: float


class Stats(msgspec.Struct, frozen=True):
    agent: str
    algorithm: str
    alpha: float
    gamma: float
    epsilon: float
    updates: int
    states: int
    pairs: int
    mean_reward: float | None
    """Over the last 500 updates or so, as is `mean_error`."""
    mean_error: float | None
    earlier_error: float | None
    """The mean error of the 500 before those. Noisy rewards make errors level off above 0."""
    converged: bool
    """After 500 updates or more, `mean_error` is within 1% of the mean absolute value."""
