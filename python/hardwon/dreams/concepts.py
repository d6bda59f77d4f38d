"""Patterns and experiences, seen as one kind of thing."""

import zlib
from collections.abc import Iterable

import msgspec

from hardwon.bank import Bank, Pattern, tiers
from hardwon.dreams.records import Member
from hardwon.experiences import Experience, Experiences, guiding
from hardwon.outcomes import WORKS_FROM

PATTERN, EXPERIENCE = "pattern", "experience"
RELATED = "related:"
"""The start of the tags that associations add."""


class Concept(msgspec.Struct, frozen=True, gc=False):
    key: str
    source: str
    id: str
    task: str
    strategy: str
    category: str | None
    tags: list[str]
    works: bool | None
    """None for an experience whose outcome is not known."""
    worn_out: bool
    """Stored as advice, but failing now and overall."""
    confidence: float
    outcomes: float
    active: bool
    stamp: int
    """Changes when anything does that an insight could rest on."""

    def member(self, link: float = 1.0) -> Member:
        return Member(self.key, self.stamp, round(min(link, 1.0), 4))


def of_pattern(pattern: Pattern) -> Concept:
    outcomes, failing = pattern.successes + pattern.failures, pattern.tier == "failing"
    advice = tiers.prior(pattern.success_score) >= WORKS_FROM
    worn_out = advice and failing and pattern.successes < WORKS_FROM * outcomes
    works = not failing if advice else pattern.confidence >= WORKS_FROM
    tags = sorted(tag for tag in pattern.tags if not tag.startswith(RELATED))
    facts = (pattern.task, pattern.strategy, pattern.category, tags, works, worn_out)
    standing = (pattern.confidence, outcomes, pattern.retired_at is None)
    return Concept(f"{PATTERN}:{pattern.id}", PATTERN, pattern.id, *facts, *standing, _stamp(facts))


def of_experience(experience: Experience) -> Concept:
    known = experience.reward is not None or experience.applications
    works = guiding.works(experience) if known else None
    confidence = guiding.expected_success([guiding.Near(experience, 1.0)])
    tags: list[str] = []
    facts = (experience.task, experience.approach, experience.category, tags, works, False)
    standing = (confidence, 1 + experience.applications, True, _stamp(facts))
    return Concept(f"{EXPERIENCE}:{experience.id}", EXPERIENCE, experience.id, *facts, *standing)


def load_all(bank: Bank, experiences: Experiences) -> dict[str, Concept]:
    found = [*map(of_pattern, bank.list()), *map(of_experience, experiences.list())]
    return {concept.key: concept for concept in found}


def load(bank: Bank, experiences: Experiences, keys: Iterable[str]) -> dict[str, Concept]:
    """Those that still exist, retired or not."""
    ids: dict[str, set[str]] = {PATTERN: set(), EXPERIENCE: set()}
    for key in keys:
        source, _, id = key.partition(":")
        ids[source].add(id)
    found = [
        *map(of_pattern, bank._get_many(ids[PATTERN]).values()),
        *map(of_experience, experiences._table.get(ids[EXPERIENCE]).values()),
    ]
    return {concept.key: concept for concept in found}


def by_content(concept: Concept) -> tuple[int, str]:
    """An order under which a seed gives the same insights, whatever the ids are."""
    return concept.stamp, concept.key


def still_hold(members: list[Member], concepts: dict[str, Concept]) -> bool:
    return all(
        (concept := concepts.get(member.key)) and concept.active and concept.stamp == member.stamp
        for member in members
    )


def _stamp(facts: object) -> int:
    return zlib.crc32(repr(facts).encode())
