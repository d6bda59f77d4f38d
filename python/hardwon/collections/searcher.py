"""Runs searches on a collection's replica, and turns the keys that they find into hits."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from hardwon.collections.filters import Filter
from hardwon.collections.floats import VanishedError
from hardwon.collections.keeper import Keeper
from hardwon.collections.nearest import best_score, diverse, nearest, nearest_many, unit_range
from hardwon.collections.rankings import Query, rank
from hardwon.collections.records import Hit
from hardwon.collections.replica import Replica
from hardwon.engine.checks import check_vectors
from hardwon.engine.contract import Keys, Mask, Vectors
from hardwon.errors import InputError, InputTypeError
from hardwon.values import check_number

Reranker: TypeAlias = Callable[[Any, list[Hit]], Sequence[float]]
T = TypeVar("T")


class Selection(NamedTuple):
    """What is kept of a ranking."""

    k: int
    min_score: float | None = None
    diversity: float | None = None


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
                if not replica.is_warm:
                    replica.warm()
                allow = where and replica.matching(where)
                found = nearest(replica, query, k, expansion, exact, allow)
                hits = _vector_hits(replica, *found)
                # Metadata changes in place, so a hit might no longer match.
                if where is None or self._keeper.unchanged():
                    return hits
            except VanishedError:
                pass
            return self.run(Query(None, query, k, expansion, exact), where, Selection(k))

    def by_vectors(
        self, queries: object, k: int, where: Filter | None, expansion: int, exact: bool
    ) -> list[list[Hit]]:
        def search(replica: Replica, allow: Mask | None) -> list[list[Hit]]:
            vectors = check_vectors(queries, replica.ndim, replica.spec.metric)
            replica.warm(len(vectors))
            found = nearest_many(replica, vectors, k, expansion, exact, allow)
            if not found:
                return []
            hits = iter(_vector_hits(replica, *map(np.concatenate, zip(*found, strict=True))))
            return [list(islice(hits, len(keys))) for keys, _ in found]

        return self.in_one_state(search, where) or [[] for _ in check_vectors(queries, None, "ip")]

    def run(self, query: Query, where: Filter | None, selection: Selection) -> list[Hit]:
        return self.in_one_state(partial(self._run, query, selection), where) or []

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

    def _run(
        self, query: Query, selection: Selection, replica: Replica, allow: Mask | None
    ) -> list[Hit]:
        replica.warm()
        keys, scores, similarity = rank(self._tables, replica, query, allow)
        chosen: Any = np.arange(len(keys))
        if selection.min_score is not None:
            # Float32 puts an exact match a hair under its perfect score.
            chosen = chosen[scores >= selection.min_score - 1e-6]
        if selection.diversity and len(chosen):
            relevance = unit_range(scores[chosen], replica.spec.metric)
            vectors = replica.index.get(keys[chosen])
            chosen = chosen[diverse(vectors, relevance, selection.k, selection.diversity)]
        similarities = [None] * len(chosen) if similarity is None else similarity[chosen].tolist()
        return _hits(replica, keys[chosen], scores[chosen].tolist(), similarities)


def _vector_hits(replica: Replica, keys: Keys, distances: Vectors) -> list[Hit]:
    top = best_score(replica.spec.metric)
    scores = [top - distance for distance in distances.tolist()]
    return _hits(replica, keys, scores, scores)


def _hits(replica: Replica, keys: Keys, scores: list[float], similarities: list[Any]) -> list[Hit]:
    fields = iter(replica.fields(keys))
    return list(map(Hit, fields, scores, fields, fields, similarities))


def reranked(rerank: Reranker, query: object, hits: list[Hit], k: int) -> list[Hit]:
    if not hits:
        return hits
    given = rerank(query, hits)
    if not isinstance(given, Iterable):
        raise InputTypeError(f"the reranker must give a list of scores, not {type(given).__name__}")
    scores = [check_number(score, "a reranker's score") for score in given]
    if len(scores) != len(hits):
        raise InputError(f"the reranker gave {len(scores)} scores for {len(hits)} hits")
    for hit, score in zip(hits, scores, strict=True):
        hit.score = score
    return sorted(hits, key=lambda hit: -hit.score)[:k]
