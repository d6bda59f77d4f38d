"""Ranks the nearest patterns by how they have done on tasks like the one at hand."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardwon.bank import tiers
from hardwon.bank.evidence import RETENTION, Observations
from hardwon.bank.records import Match, Pattern
from hardwon.db import Row
from hardwon.outcomes import WORKS_FROM

SHARPNESS = 10.0
"""A score that is higher by 0.1 has e times the weight."""
OUTCOME_SCALE = 0.3
LIKENESS = 5.0
MOST_LIKENESS = 0.2
SHARED_EVIDENCE = 0.3
"""What an outcome counts for with the other patterns that give the same strategy."""
PITFALL_BELOW = 0.3
FAIR_TRIES = 2
RUNNER_UP_ODDS = 0.1
"""That a success is owed to a later match and not the first, where their scores are equal."""
LEAST_ODDS = 0.02
MOST_CREDITED = 3


class Ranked(NamedTuple):
    id: str
    score: float
    similarity: float
    from_precedent: float
    from_outcomes: float
    from_agreement: float
    expected_success: float
    evidence: float
    agreeing: list[str]

    def match(self, pattern: Pattern) -> Match:
        return Match(pattern, *self[1:])


class Ranking(NamedTuple):
    advice: list[Ranked]
    pitfalls: list[Ranked]


def rank(
    ids: Sequence[str],
    similarity: NDArray[np.float64],
    facts: Sequence[Row],
    seen: Observations | None,
    now: float,
) -> Ranking:
    """The ids come nearest first, each with its row of `PatternTable.ranking_facts`."""
    strategies, scores, turns, last_outcomes, failures = zip(*facts, strict=True)
    prior = np.array([tiers.prior(score) for score in scores])
    weight, gain, precedent = np.zeros((3, len(ids)))
    if seen:
        fresh = np.array([tiers.freshness(now - (last or now)) for last in last_outcomes])
        closer = seen.similarity - similarity[seen.owner]
        # An outcome on an unlike task says little, so a sound pattern is not blamed for it.
        worth = np.exp(LIKENESS * np.minimum(closer, MOST_LIKENESS)) * fresh[seen.owner]
        worth *= RETENTION ** (np.array(turns)[seen.owner] - seen.turn)
        weight += np.bincount(seen.owner, worth * seen.weight, len(ids))
        gain += np.bincount(seen.owner, worth * seen.gain, len(ids))
        solved = seen.gain / np.maximum(seen.weight, 1.0)
        np.maximum.at(precedent, seen.owner, closer * solved)
    keys = np.array(strategies)
    alike = keys[:, None] == keys
    sharing = SHARED_EVIDENCE * alike + (1 - SHARED_EVIDENCE) * np.eye(len(ids))
    weight = sharing @ weight
    expected = (prior + sharing @ gain) / (1 + weight)
    precedent = precedent * np.minimum(1.0, expected / tiers.UNTRIED_SUCCESS)
    from_outcomes = OUTCOME_SCALE * np.log(np.maximum(expected, 0.01) / tiers.UNTRIED_SUCCESS)
    failing = np.where(
        prior < WORKS_FROM,
        expected < WORKS_FROM,
        (expected < PITFALL_BELOW) & (alike @ np.array(failures) >= FAIR_TRIES),
    )
    advice: dict[int, list[int]] = {}
    pitfalls: dict[int, list[int]] = {}
    for row, fails in enumerate(failing.tolist()):
        (pitfalls if fails else advice).setdefault(strategies[row], []).append(row)
    # One strategy is never both. The verdict that was reached nearer to this task stands.
    for strategy in advice.keys() & pitfalls.keys():
        failed, worked = (
            np.exp(SHARPNESS * similarity[side[strategy]]).sum() for side in (pitfalls, advice)
        )
        del (advice if failed >= worked else pitfalls)[strategy]
    own = (similarity + precedent + from_outcomes).tolist()
    terms = np.array([similarity, precedent, from_outcomes, expected, weight]).T.tolist()

    def ranked(row: int, others: list[int], bonus: float) -> Ranked:
        near, closer, learned, chance, evidence = terms[row]
        agreeing = [ids[other] for other in others]
        score = own[row] + bonus
        return Ranked(ids[row], score, near, closer, learned, bonus, chance, evidence, agreeing)

    def pooled(rows: list[int]) -> Ranked:
        """Patterns with one strategy add their weights, and the best of them stands for all."""
        best, *others = sorted(rows, key=own.__getitem__, reverse=True)
        extra = sum([math.exp(SHARPNESS * (own[other] - own[best])) for other in others])
        return ranked(best, others, math.log1p(extra) / SHARPNESS)

    return Ranking(
        sorted(map(pooled, advice.values()), key=attrgetter("score"), reverse=True),
        [ranked(nearest, others, 0.0) for nearest, *others in pitfalls.values()],
    )


def shares(scores: dict[str, float], reward: float) -> dict[str, float]:
    """One outcome, divided among a recall's matches by the chance that each was followed.

    A success may be owed to a later match. A failure is the first one's alone: were it shared,
    the matches behind a failing one would sink with it, and never get their try.
    """
    ids = sorted(scores, key=scores.__getitem__, reverse=True)
    weights = dict.fromkeys(ids[:1], 1.0)
    for id in ids[1:]:
        odds = reward * RUNNER_UP_ODDS * math.exp(SHARPNESS * (scores[id] - scores[ids[0]]))
        if odds >= LEAST_ODDS and len(weights) < MOST_CREDITED:
            weights[id] = odds
    total = sum(weights.values())
    return {id: weight / total for id, weight in weights.items()}
