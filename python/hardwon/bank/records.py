"""What the bank gives back."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from hardwon.bank.tiers import Tier
from hardwon.outcomes import check_names
from hardwon.prompts import Section, render


class Pattern(msgspec.Struct, frozen=True):
    """A strategy, and the task that it was learned on."""

    id: str
    task: str
    strategy: str
    category: str | None
    success_score: float | None
    """As its author judged it. Under 0.5 it records a failure, and is recalled as a pitfall."""
    context: Any
    tags: list[str]
    duration: float | None
    tokens: int | None
    created_at: float
    updated_at: float
    usage_count: int
    """How many recalls have shown it."""
    last_used_at: float | None
    successes: float
    """Fractions come from graded rewards, and from credit that was shared among matches."""
    failures: float
    last_outcome_at: float | None
    retired_at: float | None
    merged_into: str | None
    tier: Tier
    confidence: float
    """Its chance of success, as learned from recent outcomes."""


class Match(msgspec.Struct, frozen=True):
    """A recalled pattern. `score` is the sum of `similarity` and the three `from_` terms."""

    pattern: Pattern
    score: float
    similarity: float
    """The cosine between this task and the pattern's."""
    from_precedent: float
    """Earned where the pattern has solved a task that is closer to this one than its own is."""
    from_outcomes: float
    from_agreement: float
    expected_success: float
    """On tasks like this one."""
    evidence: float
    """The weight of the outcomes behind `expected_success`; the prior weighs 1."""
    agreeing: list[str]
    """The ids of other relevant patterns that give the same strategy."""

    def explain(self) -> str:
        return (
            f"score {self.score:.3f} = similarity {self.similarity:.3f}"
            f", {self.from_precedent:+.3f} for closer tasks that it solved"
            f", {self.from_outcomes:+.3f} for an expected success of {self.expected_success:.0%}"
            f" (weight of outcomes {self.evidence:.1f})"
            f", {self.from_agreement:+.3f} for {len(self.agreeing)} more with this strategy"
        )


class Recall(msgspec.Struct, frozen=True):
    id: str
    task: str
    matches: list[Match]
    """Advice, best first, each strategy once."""
    pitfalls: list[Match]
    """What failed on tasks like this one."""

    def prompt(
        self, max_tokens: int = 1000, count_tokens: Callable[[str], int] | None = None
    ) -> str:
        """Text for a model's prompt, within `max_tokens`. Empty if nothing was recalled."""
        return render(self._sections(), max_tokens, count_tokens)

    def _sections(self) -> list[Section]:
        def lines(found: list[Match]) -> list[str]:
            return [f"{each.pattern.strategy} (task: {each.pattern.task})" for each in found]

        return [
            Section("What worked on similar tasks:", lines(self.matches)),
            Section("Pitfalls met on similar tasks:", lines(self.pitfalls)),
        ]


class Credit(msgspec.Struct, frozen=True):
    """What one report of an outcome did."""

    reward: float
    shares: dict[str, float]
    """How much of an outcome each pattern was given, by id."""
    counted: bool
    """False if the recall already had its feedback, which the other fields then describe."""


class TaskOutcome(msgspec.Struct, frozen=True):
    """How a pattern has done on one task."""

    task: str
    weight: float
    success_rate: float
    at: float


class Strategy(msgspec.Struct, frozen=True):
    """The patterns that give one strategy, taken together."""

    strategy: str
    score: float
    success_rate: float
    samples: float
    duration: float | None
    tokens: float | None
    pattern_ids: list[str]


class Recommendation(Strategy, frozen=True):
    alternatives: list[Strategy]


class Stats(msgspec.Struct, frozen=True):
    patterns: int
    """Active ones, as are those in `categories` and `tiers`."""
    retired: int
    categories: dict[str, int]
    tiers: dict[str, int]
    usage: int
    outcomes: float
    success_rate: float | None
    recalls: int
    """Those still in the log."""
    recalls_with_feedback: int


def summary(pattern: Pattern, works: bool) -> str:
    """The text by which `query` shows a pattern, and may embed it."""
    return f"{pattern.task}\n{'' if works else 'Pitfall: '}{pattern.strategy}"


def pattern_ids(patterns: Any) -> list[str]:
    """From one or several ids, patterns or matches."""
    if isinstance(patterns, str) or not isinstance(patterns, Iterable):
        patterns = [patterns]
    patterns = [each.pattern if isinstance(each, Match) else each for each in patterns]
    return check_names([each.id if isinstance(each, Pattern) else each for each in patterns], "ids")
