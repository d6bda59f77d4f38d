"""Checks and scrubs what is about to become a pattern."""

from collections.abc import Sequence
from typing import Any

import msgspec

from hardwon.errors import LimitError
from hardwon.outcomes import check_fields, check_names, clean_json, clean_text
from hardwon.privacy import scrub
from hardwon.values import check_count, check_name, check_number, new_id, to_json

MAX_TAGS = 256


class Draft(msgspec.Struct, frozen=True):
    """A pattern to add. The fields from `usage_count` on bring a history from elsewhere."""

    task: str
    strategy: str
    category: str | None = None
    success_score: float | None = None
    context: Any = None
    tags: Sequence[str] = ()
    duration: float | None = None
    tokens: int | None = None
    id: str | None = None
    usage_count: int = 0
    successes: float = 0
    failures: float = 0
    created_at: float | None = None


def column(name: str, value: Any) -> Any:
    """A field's value as it is stored."""
    match name:
        case "task" | "strategy":
            return clean_text(value, name)
        case "tags":
            tags = check_names(() if value is None else value, name)
            if len(tags) > MAX_TAGS:
                raise LimitError(f"a pattern has at most {MAX_TAGS} tags, not {len(tags):,}")
            return to_json([scrub(tag) for tag in tags], name)
        case "usage_count":
            return check_count(value, name)
        case "successes" | "failures":
            return check_number(value, name, 0)
        case _ if value is None:
            return None
        case "id" | "category":
            return check_name(value, name)
        case "success_score":
            return check_number(value, name, 0, 1)
        case "context":
            return clean_json(value, name)
        case "tokens":
            return check_count(value, name)
        case _:
            return check_number(value, name, 0)


_DEFAULTS = {
    field.name: column(field.name, field.default)
    for field in msgspec.structs.fields(Draft)
    if not field.required
}


def columns(draft: object) -> dict[str, Any]:
    if isinstance(draft, Draft):
        given = msgspec.structs.asdict(draft)
    else:
        given = check_fields(draft, "a pattern", Draft.__struct_fields__, ("task", "strategy"))
    row = _DEFAULTS | {name: column(name, value) for name, value in given.items()}
    row["id"] = row["id"] or new_id()
    return row
