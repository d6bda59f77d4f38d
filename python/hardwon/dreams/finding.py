"""Looks at one concept and its neighbours at a time, and notices what they amount to."""

import random
from collections.abc import Iterable, Iterator
from statistics import fmean

from hardwon.dreams.concepts import EXPERIENCE, PATTERN, Concept, by_content
from hardwon.dreams.graph import Graph, Links
from hardwon.dreams.records import Kind, Member, Notion, Stored
from hardwon.dreams.wording import Wording

DUPLICATE_TASK = 0.7
SAME_TASK = 0.85
RELATED_TASK = 0.6
"""Only activation follows weaker links, so a concept is examined without them."""
LESSON_SUPPORT = 3
LESSON_RATE = 0.7
CLEAR_LEAD = 0.2
ASSOCIATED = 0.25
SEEDS = 32


def standing(concept: Concept) -> tuple[float, float]:
    """Of two duplicates, the one for which this is greater stays."""
    return concept.confidence * concept.outcomes, concept.confidence


class Finder:
    def __init__(self, graph: Graph, wording: Wording, earlier: Iterable[Stored]) -> None:
        self._graph = graph
        self._wording = wording
        self._found: list[Notion] = []
        self._merges: dict[str, list[Member]] = {}
        self._survivor_of: dict[str, str] = {}
        self._survivors: set[str] = set()
        self._spoken_for: set[tuple[Kind, str]] = set()
        self._associated: set[frozenset[str | None]] = set()
        for stored in earlier:
            self._remember(stored)

    def examine(self, concept: Concept) -> None:
        near = self._graph.similar(concept)
        if concept.works is False:
            self._gap(concept, near)
        if concept.source == EXPERIENCE:
            self._lesson(concept, near)
        elif concept.worn_out:
            self._found.append(Notion("failing", [concept.member()], 1 - concept.confidence))
        else:
            patterns = [link for link in near if link[0].source == PATTERN and not link[0].worn_out]
            self._contradictions(concept, patterns)
            self._duplicates(concept, patterns)

    def seeds(self, examined: list[Concept], rng: random.Random) -> list[Concept]:
        """Where activation starts: patterns that were used together, then a sample of the new."""
        if len({concept.category for concept in self._graph.concepts.values()} - {None}) < 2:
            return []
        chosen: list[Concept] = []
        used = sorted((self._graph.concepts[key] for key in self._graph.co_used), key=by_content)
        for pool in (used, examined):
            fitting = [concept for concept in pool if self._can_associate(concept)]
            chosen += rng.sample(fitting, min(SEEDS, len(fitting)))
        return chosen

    def associate(self, seed: Concept) -> None:
        """At most one insight for a pair of categories."""
        for key, activation in sorted(self._graph.spread(seed).items(), key=lambda item: -item[1]):
            other = self._graph.concepts[key]
            pair = frozenset((seed.category, other.category))
            is_new = len(pair) == 2 and pair not in self._associated
            if activation >= ASSOCIATED and is_new and self._can_associate(other):
                self._associated.add(pair)
                members = [seed.member(), other.member(activation)]
                self._found.append(Notion("association", members, activation))
                return

    def notions(self) -> Iterator[Notion]:
        yield from self._found
        for survivor, members in self._merges.items():
            first = self._graph.concepts[survivor].member()
            yield Notion("duplicate", [first, *members], fmean(each.link for each in members))

    def _remember(self, stored: Stored) -> None:
        """What has been proposed already, or turned down, is not proposed in another guise."""
        kind, keys, concepts = stored.notion.kind, stored.notion.keys, self._graph.concepts
        if kind == "association":
            self._associated.add(
                frozenset(concepts[key].category for key in keys if key in concepts)
            )
        elif kind != "duplicate":
            self._spoken_for.update((kind, key) for key in keys)
        elif stored.state == "open":
            self._survivors.add(keys[0])
            self._survivor_of.update(dict.fromkeys(keys[1:], keys[0]))
        elif stored.state != "applied":
            self._spoken_for.update((kind, key) for key in keys[1:])

    def _can_associate(self, concept: Concept) -> bool:
        stays = concept.source == PATTERN and concept.key not in self._survivor_of
        return stays and bool(concept.works) and concept.category is not None

    def _duplicates(self, concept: Concept, near: Links) -> None:
        if concept.key in self._survivor_of or ("duplicate", concept.key) in self._spoken_for:
            return
        twins = [(other, link) for other, link in near if self._are_twins(concept, other, link)]
        free = [link for link in twins if link[0].key not in self._survivor_of]
        if concept.key not in self._survivors:
            survivor = self._survivor_for(concept, twins, free)
            if survivor:
                self._merge(concept, *survivor)
                return
        for other, link in free:
            if other.key not in self._survivors and standing(other) <= standing(concept):
                self._merge(other, concept, link)

    def _survivor_for(
        self, concept: Concept, twins: Links, free: Links
    ) -> tuple[Concept, float] | None:
        for other, link in free:
            if other.key in self._survivors or standing(other) > standing(concept):
                return other, link
        if twins and not free:
            # Among many copies, the one that stays may not be among the nearest.
            survivor = self._graph.concepts[self._survivor_of[twins[0][0].key]]
            link = self._graph.similarity(concept, survivor)
            if self._are_twins(concept, survivor, link):
                return survivor, link
        return None

    def _merge(self, concept: Concept, survivor: Concept, link: float) -> None:
        self._survivors.add(survivor.key)
        self._survivor_of[concept.key] = survivor.key
        self._merges.setdefault(survivor.key, []).append(concept.member(link))

    def _are_twins(self, one: Concept, other: Concept, link: float) -> bool:
        return (
            link >= DUPLICATE_TASK
            and (one.category, one.tags, one.works) == (other.category, other.tags, other.works)
            and ("duplicate", other.key) not in self._spoken_for
            and self._wording.agree(one.strategy, other.strategy)
            and not self._wording.at_odds(one.task, other.task)
        )

    def _contradictions(self, concept: Concept, near: Links) -> None:
        for other, link in near:
            if link < SAME_TASK or other.category != concept.category:
                continue
            if concept.works == other.works:
                clash = concept.works and self._wording.contradict(concept.strategy, other.strategy)
            else:
                clash = self._wording.agree(concept.strategy, other.strategy)
            if clash and not self._wording.at_odds(concept.task, other.task):
                weak, strong = sorted((concept, other), key=lambda each: each.confidence)
                # A record of failure is never retired for disagreeing with advice.
                settled = bool(weak.works) and weak.outcomes + strong.outcomes >= LESSON_SUPPORT
                settled &= strong.confidence - weak.confidence >= CLEAR_LEAD
                members = [strong.member(), weak.member(link)]
                self._found.append(Notion("contradiction", members, min(link, 1.0), settled))
                return

    def _lesson(self, concept: Concept, near: Links) -> None:
        if not (concept.works and concept.strategy) or ("lesson", concept.key) in self._spoken_for:
            return
        alike = [
            (other, link)
            for other, link in near
            if other.category == concept.category
            and self._wording.agree(concept.strategy, other.strategy)
        ]
        if any(
            each.source == PATTERN or ("lesson", each.key) in self._spoken_for for each, _ in alike
        ):
            return
        group = [(concept, 1.0), *(link for link in alike if link[0].works is not None)]
        worked = sum(bool(each.works) for each, _ in group)
        if worked >= LESSON_SUPPORT and worked >= LESSON_RATE * len(group):
            self._claim("lesson", group, worked / (len(group) + 1), actionable=True)

    def _gap(self, concept: Concept, near: Links) -> None:
        if ("gap", concept.key) in self._spoken_for or any(each.works for each, _ in near):
            return
        others = [
            (each, link)
            for each, link in near
            if each.works is False and ("gap", each.key) not in self._spoken_for
        ]
        self._claim("gap", [(concept, 1.0), *others], 1 - 1 / (len(others) + 2), actionable=False)

    def _claim(self, kind: Kind, group: Links, strength: float, actionable: bool) -> None:
        self._spoken_for.update((kind, each.key) for each, _ in group)
        members = [each.member(link) for each, link in group]
        self._found.append(Notion(kind, members, strength, actionable))
