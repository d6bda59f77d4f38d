"""Runs searches on a collection's replica, and turns the keys that they find into hits."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from hardwon.collections import keywords
from hardwon.collections.filters import Filter
from hardwon.collections.keeper import Keeper
from hardwon.collections.nearest import best_score, diverse, nearest, unit_range
from hardwon.collections.records import Hit
from hardwon.collections.replica import Replica, VanishedError
from hardwon.engine.checks import check_query, check_vectors
from hardwon.engine.contract import Keys, Mask, Vectors
from hardwon.errors import InputError
from hardwon.values import check_number, from_json

Reranker: TypeAlias = Callable[[Any, list[Hit]], Sequence[float]]
T = TypeVar("T")


@dataclass
class Request:
    """With both a text and a vector, the search is hybrid."""

    text: str | None
    vector: object
    k: int
    where: Filter | None
    exact: bool
    expansion: int
    min_score: float | None
    diversity: float | None
    candidates: int


class Searcher:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._tables = keeper.tables
        self._db = keeper.tables.db

    def by_vector(
        self, query: object, k: int, where: Filter | None, expansion: int, exact: bool
    ) -> list[Hit]:
        """The common search, kept short: no transaction, unless a write gets in its way."""
        with self._db.lock:
            try:
                replica = self._keeper.current()
                if replica is None:
                    return []
                allow = where and replica.matching(where)
                found = nearest(replica, query, k, expansion, exact, allow)
                hits = self._vector_hits(replica, *found)
                # Metadata changes in place, so a hit might no longer match.
                if where is None or self._keeper.unchanged():
                    return hits
            except VanishedError:
                pass
            return self.run(Request(None, query, k, where, exact, expansion, None, None, k))

    def by_vectors(
        self, queries: object, k: int, where: Filter | None, expansion: int, exact: bool
    ) -> list[list[Hit]]:
        def search(replica: Replica, allow: Mask | None) -> list[list[Hit]]:
            vectors = check_vectors(queries, replica.ndim, replica.spec.metric)
            if replica.later_parts:
                found = [nearest(replica, one, k, expansion, exact, allow) for one in vectors]
                return [self._vector_hits(replica, *one) for one in found]
            keys, distances = replica.index.search(vectors, k, expansion, 0, exact, allow)
            hits = iter(self._vector_hits(replica, keys.ravel(), distances.ravel()))
            return [list(itertools.islice(hits, keys.shape[1])) for _ in vectors]

        return self.in_one_state(search, where) or [[] for _ in check_vectors(queries, None, "ip")]

    def run(self, request: Request) -> list[Hit]:
        return self.in_one_state(lambda *view: self._run(request, *view), request.where) or []

    def in_one_state(
        self, work: Callable[[Replica, Mask | None], T], where: Filter | None
    ) -> T | None:
        """Run `work` on a replica and rows that agree. None if the collection has no records."""
        with self._db.lock:
            self._keeper.current()  # Outside the read, where it may save a snapshot.
            with self._db.read():
                replica = self._keeper.current()
                if replica is None:
                    return None
                return work(replica, replica.matching(where) if where else None)

    def _run(self, request: Request, replica: Replica, allow: Mask | None) -> list[Hit]:
        metric, k = replica.spec.metric, request.candidates
        similarity: Any = None
        if request.vector is None:
            assert request.text is not None
            keys, scores = keywords.keyword_matches(
                self._tables, replica, request.text, allow, at_least=k
            )
            order = keywords.best(keys, scores, k)
            keys, scores = keys[order], scores[order]
        else:
            vector = check_query(request.vector, replica.ndim, metric)
            settings = (k, request.expansion, request.exact, allow)
            if request.text is None:
                keys, distances = nearest(replica, vector, *settings)
                similarity = scores = best_score(metric) - distances.astype(np.float64)
            else:
                keys, scores, similarity = keywords.hybrid(
                    self._tables, replica, request.text, vector, *settings
                )
        chosen: Any = np.arange(len(keys))
        if request.min_score is not None:
            # Float32 puts an exact match a hair under its perfect score.
            chosen = chosen[scores >= request.min_score - 1e-6]
        if request.diversity and len(chosen):
            relevance = unit_range(scores[chosen], metric)
            vectors = replica.index.get(keys[chosen])
            chosen = chosen[diverse(vectors, relevance, request.k, request.diversity)]
        similarities = [None] * len(chosen) if similarity is None else similarity[chosen].tolist()
        rows = self._rows(keys[chosen])
        return [
            Hit(id, score, text, from_json(metadata), likeness)
            for (id, text, metadata), score, likeness in zip(
                rows, scores[chosen].tolist(), similarities, strict=True
            )
        ]

    def _vector_hits(self, replica: Replica, keys: Keys, distances: Vectors) -> list[Hit]:
        top = best_score(replica.spec.metric)
        return [
            Hit(id, score := top - distance, text, from_json(metadata), score)
            for (id, text, metadata), distance in zip(self._rows(keys), distances.tolist())  # noqa: B905
        ]

    def _rows(self, keys: Keys) -> list[Any]:
        rows = self._tables.hits(keys)
        if len(rows) < len(keys):
            raise VanishedError
        return rows


def reranked(rerank: Reranker, query: object, hits: list[Hit], k: int) -> list[Hit]:
    if not hits:
        return hits
    scores = [check_number(score, "a reranker's score") for score in rerank(query, hits)]
    if len(scores) != len(hits):
        raise InputError(f"the reranker gave {len(scores)} scores for {len(hits)} hits")
    for hit, score in zip(hits, scores, strict=True):
        hit.score = score
    return sorted(hits, key=lambda hit: -hit.score)[:k]
