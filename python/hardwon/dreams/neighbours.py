"""Finds concepts near a vector in the index alone: a search's hits would each cost a row."""

from collections.abc import Sequence

import numpy as np

from hardwon.collections import Collection
from hardwon.collections.nearest import nearest
from hardwon.collections.replica import Replica
from hardwon.dreams.concepts import Concept
from hardwon.engine.contract import Vectors


class Neighbours:
    """The concepts of one source. It leaves out what another writer has since added or removed."""

    def __init__(self, index: Collection, concepts: dict[str, Concept]) -> None:
        self._index = index
        spec = index._spec()
        self._keys = index._tables.keys_of(spec, sorted(concepts), index._now()) if spec else {}
        self._concepts = {key: concepts[id] for id, key in self._keys.items()}

    def vectors(self, concepts: Sequence[Concept]) -> list[tuple[Concept, Vectors]]:
        """That of a long text is the mean of its parts."""
        known = [self._keys[each.id] for each in concepts if each.id in self._keys]
        keys = np.array(known, np.uint64)

        def read(replica: Replica, _: object) -> list[tuple[Concept, Vectors]]:
            held = keys[replica.holds(keys, None)]
            found = dict(zip(held.tolist(), replica.index.get(held), strict=True))
            for key in found.keys() & replica.later_parts.keys():
                parts = replica.with_parts(np.array([key], np.uint64))
                found[key] = replica.index.get(parts).mean(axis=0)
            return [(self._concepts[key], vector) for key, vector in found.items()]

        return (self._index._searcher.in_one_state(read, None) if known else None) or []

    def near(
        self, vectors: Sequence[Vectors], k: int, floor: float
    ) -> list[list[tuple[Concept, float]]]:
        """For each vector, up to `k` concepts with their cosines, nearest first."""

        def search(replica: Replica, _: object) -> list[list[tuple[Concept, float]]]:
            if replica.later_parts:
                found = [nearest(replica, vector, k, 0, False, None) for vector in vectors]
            else:
                keys, distances = replica.index.search(np.array(vectors), k, 0, 0, False, None)
                found = [*zip(keys, distances, strict=True)]
            return [
                [
                    (concept, 1 - distance)
                    for key, distance in zip(keys.tolist(), distances.tolist(), strict=True)
                    if 1 - distance >= floor and (concept := self._concepts.get(key))
                ]
                for keys, distances in found
            ]

        links = self._index._searcher.in_one_state(search, None) if vectors and self._keys else None
        return links or [[] for _ in vectors]
