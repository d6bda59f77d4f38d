"""The links between concepts, found as they are needed, and the activation that they carry."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from hardwon.collections import Collection, Neighbourhood
from hardwon.dreams.concepts import PATTERN, Concept
from hardwon.dreams.wording import cosine

NEIGHBOURS = 16
LEAST_SIMILARITY = 0.45
SPREAD = 0.5
DECAY = 0.1
LEAST_ACTIVATION = 0.1
ROUNDS = 20
FRONTIER = 12

Links: TypeAlias = list[tuple[Concept, float]]


class Graph:
    def __init__(
        self,
        concepts: dict[str, Concept],
        indexes: dict[str, Collection],
        used_together: dict[tuple[str, str], int],
    ) -> None:
        self.concepts = concepts
        self.links = 0
        by_id: dict[str, dict[str, Concept]] = {source: {} for source in indexes}
        for concept in concepts.values():
            by_id[concept.source][concept.id] = concept
        self._by_id = by_id
        self._sources = {name: Neighbourhood(indexes[name], by_id[name]) for name in indexes}
        self._similar: dict[str, Links] = {}
        self.co_used: dict[str, Links] = {}
        patterns = by_id[PATTERN]
        for (one, other), times in used_together.items():
            if times > 1 and one in patterns and other in patterns:
                self.links += 1
                for start, end in (
                    (patterns[one], patterns[other]),
                    (patterns[other], patterns[one]),
                ):
                    self.co_used.setdefault(start.key, []).append((end, times / (times + 1)))

    def link(self, batch: Sequence[Concept], floor: float) -> None:
        """Find the neighbours of many concepts at once, and forget those of the last batch."""
        self._similar = {concept.key: [] for concept in batch}
        for name, source in self._sources.items():
            ours = source.vectors(concept.id for concept in batch if concept.source == name)
            starts = [self._by_id[name][id] for id in ours]
            for kind, target in self._sources.items():
                ends = self._by_id[kind]
                found = target.near([*ours.values()], NEIGHBOURS + 1, floor)
                for start, near in zip(starts, found, strict=True):
                    self._similar[start.key] += [
                        (end, score) for id, score in near if (end := ends[id]) is not start
                    ]
        self.links += sum(map(len, self._similar.values()))

    def similar(self, concept: Concept) -> Links:
        """Of a concept in the last batch: patterns and then experiences, each nearest first."""
        return self._similar[concept.key]

    def similarity(self, one: Concept, other: Concept) -> float:
        found = self._sources[one.source].vectors([one.id, other.id])
        return cosine(*found.values()) if len(found) == 2 else 0.0

    def spread(self, seed: Concept) -> dict[str, float]:
        """The activation that reaches each concept from `seed`. Several paths add up."""
        reached, frontier = {seed.key: 1.0}, [seed]
        for done in range(ROUNDS):
            self.link(frontier, LEAST_SIMILARITY)
            missed: dict[str, float] = {}
            for concept in frontier:
                sent = reached[concept.key] * SPREAD * (1 - DECAY) ** done
                for other, weight in self._weighted(concept):
                    if other.key not in reached:
                        missed[other.key] = missed.get(other.key, 1.0) * (1 - sent * weight)
            # Nothing gets more than its sources pass on, so a dense cluster cannot keep it going.
            most = max(reached[concept.key] for concept in frontier) * (1 - DECAY)
            fresh = {key: min(1 - miss, most) for key, miss in missed.items()}
            strongest = sorted(fresh, key=lambda key: -fresh[key])
            strongest = [key for key in strongest if fresh[key] >= LEAST_ACTIVATION]
            reached |= {key: fresh[key] for key in strongest}
            frontier = [self.concepts[key] for key in strongest[:FRONTIER]]
            if not frontier:
                break
        return reached

    def _weighted(self, concept: Concept) -> Iterable[tuple[Concept, float]]:
        yield from self.co_used.get(concept.key, ())
        for other, similarity in self.similar(concept):
            # Like outcomes bind more tightly than unlike ones.
            yield other, min(similarity, 1.0) * (1.0 if other.works == concept.works else 0.5)
