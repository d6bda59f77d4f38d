"""The three ways to rank records: by vector, by keyword, and by both."""

from typing import Any, NamedTuple

import numpy as np

from hardwon.collections import sequence
from hardwon.collections.keywords import Keywords
from hardwon.collections.nearest import Scores, best_score, nearest, similarities, unit_range
from hardwon.collections.replica import Replica
from hardwon.collections.tables import Tables
from hardwon.engine.checks import check_query
from hardwon.engine.contract import Keys, Mask

_CANDIDATES_AT_LEAST = 24


class Query(NamedTuple):
    """With both a text and a vector, the ranking is hybrid."""

    text: str | None
    vector: object
    k: int
    expansion: int
    exact: bool
    context: float | None = None


class Ranking(NamedTuple):
    keys: Keys
    scores: Scores
    similarities: Scores | None


def rank(tables: Tables, replica: Replica, query: Query, allow: Mask | None) -> Ranking:
    if query.text is None:
        found = nearest(replica, query.vector, query.k, query.expansion, query.exact, allow)
        scores = best_score(replica.spec.metric) - found[1].astype(np.float64)
        return Ranking(found[0], scores, scores)
    if query.vector is not None:
        return _hybrid(Keywords(tables, replica, query.text, allow), replica, query, allow)
    keywords = Keywords(tables, replica, query.text, allow, at_least=query.k)
    keys, strengths = keywords.contenders(query.k)
    order = _best(strengths, query.k)
    return Ranking(keys[order], strengths[order], None)


def _hybrid(keywords: Keywords, replica: Replica, query: Query, allow: Mask | None) -> Ranking:
    """Each side names candidates, and both sides score them all."""
    metric, depth = replica.spec.metric, max(_CANDIDATES_AT_LEAST, 2 * query.k)
    vector = check_query(query.vector, replica.ndim, metric)
    near, _ = nearest(replica, vector, depth, query.expansion, query.exact, allow)
    keys = np.union1d(near, keywords.likeliest(2 * depth, query.k))

    def score(keys: Keys) -> tuple[Scores, Scores]:
        similarity = similarities(replica, vector, keys)
        return unit_range(similarity, metric) + keywords.strengths(keys), similarity

    scores, similarity = score(keys)
    credit = sequence.default_credit(replica) if query.context is None else query.context
    if credit and len(keys):
        lenders = keys[_best(scores, query.k)]
        beside, lender, steps = sequence.neighbours(replica, lenders, allow)
        keys = np.union1d(keys, beside)
        scores, similarity = score(keys)
        at = keys.searchsorted(beside)
        lead = scores[keys.searchsorted(lenders)][lender] - scores[at]
        np.maximum.at(scores, at, scores[at] + lead * credit**steps)
    order = _best(scores, query.k)
    return Ranking(keys[order], scores[order], similarity[order])


def _best(scores: Scores, k: int) -> Any:
    """The positions of the k highest scores. Ties go to the earlier, which has the lower key."""
    return np.argsort(-scores, kind="stable")[:k]
