"""What each kind of insight says, what applying it does, and how that is undone."""

from collections.abc import Iterable

from hardwon.bank import Bank
from hardwon.dreams.concepts import RELATED, Concept, still_hold
from hardwon.dreams.records import Evidence, Insight, Stored


def describe(stored: Stored, concepts: dict[str, Concept]) -> Insight:
    notion = stored.notion
    evidence = [
        Evidence(
            c.source, c.id, c.task, c.strategy, c.category, c.confidence, c.outcomes, each.link
        )
        for each in notion.members
        if (c := concepts.get(each.key))
    ]
    summary, action = "Some of what this was about has been deleted", None
    if len(evidence) == len(notion.members):
        summary, action = _words(stored, evidence)
    action = action if notion.actionable else None
    return Insight(
        stored.id,
        notion.kind,
        stored.state,
        summary,
        action,
        notion.strength,
        evidence,
        stored.created_at,
    )


def _words(stored: Stored, evidence: list[Evidence]) -> tuple[str, str | None]:
    first, last, count = evidence[0], evidence[-1], len(evidence)
    task, strategy = _quoted(first.task), _quoted(first.strategy)
    match stored.notion.kind:
        case "duplicate":
            summary = f"{count} patterns give {strategy} for tasks like {task}"
            return summary, f"merge them into pattern {first.id}"
        case "contradiction":
            summary = (
                f"For {task}, {strategy} ({first.confidence:.0%}) is at odds with "
                f"{_quoted(last.strategy)} ({last.confidence:.0%})"
            )
            return summary, f"retire pattern {last.id}"
        case "lesson":
            summary = f"{count} experiences bear out {strategy} for tasks like {task}"
            return summary, f"add it as pattern {stored.id}"
        case "association":
            summary = (
                f"{task} in {first.category} goes with {_quoted(last.task)} in {last.category}"
            )
            return summary, f"tag each with {RELATED} and the other's category"
        case "failing":
            summary = f"{strategy} keeps failing ({first.confidence:.0%}) on tasks like {task}"
            return summary, f"retire pattern {first.id}"
        case "gap":
            return f"No known fix for tasks like {task} (failures: {count})", None


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def apply(bank: Bank, insights: Iterable[Stored], concepts: dict[str, Concept]) -> list[Stored]:
    """Inside a write. Passes over those whose evidence has changed, and gives the rest."""
    done: list[Stored] = []
    retiring: dict[str, str | None] = {}
    heirs: set[str | None] = set()
    for stored in insights:
        if not (stored.notion.actionable and still_hold(stored.notion.members, concepts)):
            continue
        members = [concepts[key] for key in stored.notion.keys]
        leaving = _retired_by(stored)
        if stored.notion.kind != "lesson" and any(each.id in retiring for each in members):
            continue
        if not heirs.isdisjoint(leaving):
            continue
        retiring |= leaving
        heirs.update(leaving.values())
        if stored.notion.kind == "lesson":
            _add_lesson(bank, stored.id, members)
        elif stored.notion.kind == "association":
            _tag(bank, members, present=True)
        done.append(stored)
    if retiring:
        bank._withdraw(retiring)
    return done


def undo(bank: Bank, insights: Iterable[Stored], concepts: dict[str, Concept]) -> None:
    """Inside a write. What has been deleted in the meantime stays deleted."""
    retired: list[str] = []
    for stored in insights:
        retired += _retired_by(stored)
        if stored.notion.kind == "association":
            _tag(bank, [concepts[key] for key in stored.notion.keys if key in concepts], False)
        elif (lesson := bank.get(stored.id)) and lesson.retired_at is None:
            bank.retire(lesson.id)
    bank.restore(bank._get_many(retired))


def _retired_by(stored: Stored) -> dict[str, str | None]:
    ids = [key.partition(":")[2] for key in stored.notion.keys]
    if stored.notion.kind == "duplicate":
        return dict.fromkeys(ids[1:], ids[0])
    return {ids[-1]: None} if stored.notion.kind in ("failing", "contradiction") else {}


def _add_lesson(bank: Bank, id: str, members: list[Concept]) -> None:
    if bank.get(id):
        bank.restore(id)
        return
    first, context = members[0], {"experiences": [each.id for each in members]}
    bank.add(first.task, first.strategy, first.category, context=context, id=id)
    for each in members:
        bank.credit(id, each.task, success=each.works)


def _tag(bank: Bank, pair: list[Concept], present: bool) -> None:
    for concept, other in zip(pair, pair[::-1], strict=True):
        [pattern], tag = bank._require([concept.id]), f"{RELATED}{other.category}"
        rest = [each for each in pattern.tags if each != tag]
        bank.update(concept.id, tags=[*rest, tag] if present else rest)
