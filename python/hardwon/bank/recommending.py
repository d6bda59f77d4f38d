"""Chooses among strategies by their record, its size, and what they cost."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from hardwon.bank.ranking import SHARPNESS, Ranked
from hardwon.bank.records import Pattern, Recommendation, Strategy
from hardwon.outcomes import WORKS_FROM

ALTERNATIVES = 4


class Record(NamedTuple):
    """The patterns that give one strategy, and their standing."""

    patterns: list[Pattern]
    success_rate: float
    samples: float
    relevance: float = 0.0


def pooled(patterns: list[Pattern]) -> Record:
    """Each pattern counts as one observation, and each of its outcomes as another."""
    weights = [1 + pattern.successes + pattern.failures for pattern in patterns]
    rate = fmean([pattern.confidence for pattern in patterns], weights)
    return Record(patterns, rate, sum(weights))


def for_task(ranked: Ranked, patterns: list[Pattern]) -> Record:
    """As `pooled`, but on tasks like one that has been ranked for."""
    relevance = ranked.similarity + ranked.from_precedent + ranked.from_agreement
    return Record(patterns, ranked.expected_success, 1 + ranked.evidence, relevance)


def recommend(
    records: list[Record], time_weight: float, token_weight: float
) -> Recommendation | None:
    records = [record for record in records if record.success_rate >= WORKS_FROM]
    if not records:
        return None
    durations = [_mean(pattern.duration for pattern in record.patterns) for record in records]
    tokens = [_mean(pattern.tokens for pattern in record.patterns) for record in records]
    nearest = max(record.relevance for record in records)
    strategies = []
    for record, duration, spent, slowness, expense in zip(
        records, durations, tokens, _relative(durations), _relative(tokens), strict=True
    ):
        score = _lower_bound(record.success_rate, record.samples)
        score *= (1 - time_weight * slowness) * (1 - token_weight * expense)
        score *= math.exp(SHARPNESS / 2 * (record.relevance - nearest))
        ids = [pattern.id for pattern in record.patterns]
        text = record.patterns[0].strategy
        strategies.append(
            Strategy(text, score, record.success_rate, record.samples, duration, spent, ids)
        )
    best, *others = sorted(strategies, key=lambda strategy: -strategy.score)
    fields = {name: getattr(best, name) for name in Strategy.__struct_fields__}
    return Recommendation(**fields, alternatives=others[:ALTERNATIVES])


def _lower_bound(rate: float, samples: float) -> float:
    """Wilson's, at one standard error: 45 successes in 50 beat one in one."""
    spread = math.sqrt(rate * (1 - rate) / samples + 0.25 / samples**2)
    return (rate + 0.5 / samples - spread) / (1 + 1 / samples)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _relative(costs: list[float | None]) -> list[float]:
    """Each cost as a share of the highest. One that is not known counts as the mean."""
    highest, usual = max(cost or 0.0 for cost in costs) or 1.0, _mean(costs) or 0.0
    return [(usual if cost is None else cost) / highest for cost in costs]
