"""Vector search over records, where a long text has several vectors but counts once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardwon.collections.floats import PART
from hardwon.collections.replica import Replica
from hardwon.engine.contract import Keys, Mask, Metric, Vectors

Scores = NDArray[np.floating[Any]]


def best_score(metric: Metric) -> float:
    """A score is this, less the distance: the cosine, the inner product or minus squared L2."""
    return 0.0 if metric == "l2sq" else 1.0


def nearest(
    replica: Replica, query: object, k: int, expansion: int, exact: bool, allow: Mask | None
) -> tuple[Keys, Vectors]:
    """The keys of the k nearest records, and their distances."""
    if not replica.later_parts:
        return replica.index.search_one(query, k, expansion, exact, allow)
    wanted = min(2 * k, len(replica.index) + 1)
    while True:
        keys, distances = replica.index.search_one(query, wanted, expansion, exact, allow)
        records = keys % PART
        best_parts = np.sort(np.unique(records, return_index=True)[1])[:k]
        if len(best_parts) == k or len(keys) < wanted:
            return records[best_parts], distances[best_parts]
        wanted *= 4


def nearest_many(
    replica: Replica, queries: Vectors, k: int, expansion: int, exact: bool, allow: Mask | None
) -> list[tuple[Keys, Vectors]]:
    if replica.later_parts:
        return [nearest(replica, query, k, expansion, exact, allow) for query in queries]
    return list(zip(*replica.index.search(queries, k, expansion, 0, exact, allow), strict=True))


def similarities(replica: Replica, query: Vectors, records: Keys) -> Scores:
    """The score of each record's best part. `records` is sorted."""
    keys = replica.with_parts(records)
    distances = replica.index.distances(query, keys)
    least, later = distances[: len(records)].astype(np.float64), slice(len(records), None)
    if len(keys) > len(records):
        np.minimum.at(least, np.searchsorted(records, keys[later] % PART), distances[later])
    return best_score(replica.spec.metric) - least


def diverse(vectors: Vectors, scores: Scores, k: int, diversity: float) -> list[int]:
    """Maximal marginal relevance: each pick trades its score against likeness to earlier picks."""
    directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    likeness = np.full(len(scores), -np.inf)
    picks = [int(scores.argmax())]
    while len(picks) < min(k, len(scores)):
        likeness = np.maximum(likeness, directions @ directions[picks[-1]])
        gain = (1 - diversity) * scores - diversity * likeness
        gain[picks] = -np.inf
        picks.append(int(gain.argmax()))
    return picks


def unit_range(scores: Scores, metric: Metric) -> Scores:
    """Scores that can be weighed against cosines and keyword strengths."""
    if metric == "cos" or not len(scores):
        return scores
    spread = np.ptp(scores)
    return (scores - scores.min()) / spread if spread else np.ones_like(scores)
