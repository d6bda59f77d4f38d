"""One dream: examine what is new or changed, for as long as there is time."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

from hardwon.bank import Bank
from hardwon.dreams import concepts as loading
from hardwon.dreams.concepts import EXPERIENCE, PATTERN, Concept
from hardwon.dreams.finding import RELATED_TASK, Finder, standing
from hardwon.dreams.graph import Graph
from hardwon.dreams.records import Notion, Stored
from hardwon.dreams.tables import DreamTables
from hardwon.dreams.wording import Wording
from hardwon.experiences import Experiences
from hardwon.parts import Context

FIRST_BATCH = 64
LARGEST_BATCH = 256
"""Links that live long set off full garbage collections, whose cost grows with the bank."""


class Dreamt(NamedTuple):
    concepts: dict[str, Concept]
    examined: list[Concept]
    remaining: int
    links: int
    notions: dict[str, Notion]
    """What was found, and was not known before."""
    outdated: set[str]
    """The ids of open insights that no longer hold."""
    unseen: set[str]
    """The keys of concepts that are gone, or that wait for another look."""


def dream(
    context: Context,
    bank: Bank,
    experiences: Experiences,
    deadline: float,
    seed: int,
    carry_on: Callable[[int, int], bool],
) -> Dreamt:
    """Writes nothing. `carry_on` hears of the progress before each batch, and may end the cycle."""
    tables, rng = DreamTables(context.db), random.Random(seed)
    concepts, seen, known = loading.load_all(bank, experiences), tables.seen(), tables.insights()
    unseen = seen.keys() - concepts.keys()
    changed = {key for key, concept in concepts.items() if seen.get(key) != concept.stamp}
    doubted = [each for each in known if _in_doubt(each, concepts, bool(changed or unseen))]
    changed |= {key for each in doubted for key in each.notion.keys if key in concepts}
    outdated = {each.id for each in doubted}

    queue = sorted((concepts[key] for key in changed), key=loading.by_content)
    rng.shuffle(queue)
    queue.sort(key=lambda each: (each.key not in seen, standing(each)), reverse=True)
    indexes = {PATTERN: bank._index, EXPERIENCE: experiences._index}
    graph = Graph(concepts, indexes, bank._used_together())
    wording = Wording(context.embeddings.query)
    finder = Finder(graph, wording, (each for each in known if each.id not in outdated))

    done, size = 0, FIRST_BATCH
    while done < len(queue) and carry_on(done, len(queue)):
        batch, size = queue[done : done + size], min(2 * size, LARGEST_BATCH)
        graph.link(batch, RELATED_TASK)
        for concept in batch:
            finder.examine(concept)
            done += 1
            if done >= FIRST_BATCH and time.monotonic() > deadline:
                break
        if time.monotonic() > deadline:
            break
    for start in finder.seeds(queue[:done], rng):
        if time.monotonic() > deadline or not carry_on(done, len(queue)):
            break
        finder.associate(start)

    found = {notion.id: notion for notion in finder.notions()}
    unchanged = {each.id for each in known if _same_action(found.get(each.id), each)}
    new = {id: notion for id, notion in found.items() if id not in unchanged}
    unseen |= {concept.key for concept in queue[done:]}
    remaining = len(queue) - done
    return Dreamt(concepts, queue[:done], remaining, graph.links, new, outdated - unchanged, unseen)


def _in_doubt(stored: Stored, concepts: dict[str, Concept], any_change: bool) -> bool:
    if stored.state != "open":
        return False
    notion = stored.notion
    # Anything new may be a gap's fix, or a lesson's pattern; any outcome may settle a dispute.
    if notion.kind == "contradiction" or (any_change and notion.kind in ("gap", "lesson")):
        return True
    return not loading.still_hold(notion.members, concepts)


def _same_action(found: Notion | None, stored: Stored) -> bool:
    if found is None or stored.state != "open":
        return found is not None
    before = stored.notion
    same_order = not found.actionable or found.kind == "lesson" or found.keys == before.keys
    return found.actionable == before.actionable and same_order
