"""The one rule set for promotion, demotion and decay."""

from typing import Literal, TypeAlias

Tier: TypeAlias = Literal["trial", "proven", "failing"]
TIERS: tuple[Tier, ...] = ("trial", "proven", "failing")

UNTRIED_SUCCESS = 0.7
"""What a pattern with no score is expected to achieve. It is hopeful, so that each gets a try."""
ENOUGH_OUTCOMES = 3
RECENT_OUTCOMES = 10
PROMOTION_RATE = 0.7
DEMOTION_RATE = 0.4

DAY = 86_400.0
GRACE = 30 * DAY
HALF_LIFE = 90 * DAY
LEAST_FRESHNESS = 0.25


def prior(success_score: float | None) -> float:
    return UNTRIED_SUCCESS if success_score is None else success_score


def freshness(idle: float) -> float:
    """What outcomes still count for, `idle` seconds after a pattern's last one."""
    return 1.0 if idle <= GRACE else max(LEAST_FRESHNESS, 0.5 ** ((idle - GRACE) / HALF_LIFE))


def recent_rate(rate: float | None, outcomes: float, reward: float, weight: float) -> float:
    """The mean reward so far, which turns into a moving mean after `RECENT_OUTCOMES`."""
    if rate is None:
        return reward
    return rate + (reward - rate) * min(1.0, weight / min(outcomes + weight, RECENT_OUTCOMES))


def standing(
    success_score: float | None, successes: float, failures: float, rate: float | None, idle: float
) -> tuple[Tier, float]:
    """A pattern's tier, and its chance of success on the tasks that it has been used for."""
    if rate is None:
        return "trial", prior(success_score)
    fresh, outcomes = freshness(idle), successes + failures
    weight = fresh * min(outcomes, RECENT_OUTCOMES)
    confidence = (prior(success_score) + weight * rate) / (1 + weight)
    if fresh * outcomes >= ENOUGH_OUTCOMES and rate < DEMOTION_RATE:
        return "failing", confidence
    if fresh * successes >= ENOUGH_OUTCOMES and rate >= PROMOTION_RATE:
        return "proven", confidence
    return "trial", confidence
