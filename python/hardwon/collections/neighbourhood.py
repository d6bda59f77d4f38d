"""Vectors and nearest neighbours from the index alone, for parts that need no texts."""

from collections.abc import Iterable, Sequence

import numpy as np

from hardwon.collections.collection import Collection
from hardwon.collections.nearest import best_score, nearest_many
from hardwon.collections.replica import Replica
from hardwon.collections.tables import as_keys
from hardwon.engine.contract import Vectors


class Neighbourhood:
    """Some of a collection's records. It leaves out any that are later replaced or removed."""

    def __init__(self, collection: Collection, ids: Iterable[str]) -> None:
        self._searcher = collection._searcher
        spec, now = collection._spec(), collection._now()
        self._key_of = collection._tables.keys_of(spec, sorted(ids), now) if spec else {}
        self._id_of = {key: id for id, key in self._key_of.items()}

    def vectors(self, ids: Iterable[str]) -> dict[str, Vectors]:
        """In the order of the ids. That of a long text is the mean of its parts."""
        keys = as_keys([self._key_of[id] for id in ids if id in self._key_of])

        def read(replica: Replica, _: object) -> dict[str, Vectors]:
            held = keys[replica.holds(keys, None)]
            found = dict(zip(held.tolist(), replica.index.get(held), strict=True))
            for key in found.keys() & replica.later_parts.keys():
                found[key] = replica.index.get(replica.with_parts(as_keys([key]))).mean(axis=0)
            return {self._id_of[key]: vector for key, vector in found.items()}

        return (self._searcher.in_one_state(read, None) if len(keys) else None) or {}

    def near(
        self, vectors: Sequence[Vectors], k: int, min_score: float
    ) -> list[list[tuple[str, float]]]:
        """For each vector, up to `k` ids with their scores, best first."""

        def search(replica: Replica, _: object) -> list[list[tuple[str, float]]]:
            top = best_score(replica.spec.metric)
            return [
                [
                    (self._id_of[key], top - distance)
                    for key, distance in zip(keys.tolist(), distances.tolist(), strict=True)
                    if top - distance >= min_score and key in self._id_of
                ]
                for keys, distances in nearest_many(replica, np.array(vectors), k, 0, False, None)
            ]

        found = self._searcher.in_one_state(search, None) if len(vectors) and self._id_of else None
        return found or [[] for _ in vectors]
