"""Checks and scrubs what is about to become a pattern."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from hardwon.errors import InputError, InputTypeError, LimitError
from hardwon.privacy import scrub, scrub_json
from hardwon.values import check_count, check_name, check_number, check_text, plain, to_json

MAX_CHARS = 100_000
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


def clean_text(value: object, what: str) -> str:
    return scrub(check_text(value, what, limit=MAX_CHARS))


def check_names(values: object, what: str) -> list[str]:
    """One name or several, as a list without repeats."""
    if isinstance(values, str):
        values = [values]
    if not isinstance(values, Iterable):
        raise InputTypeError(f"{what} must be a list of strings, not {type(values).__name__}")
    return list(dict.fromkeys(check_name(value, f"each of {what}") for value in values))


def check_reward(success: object, reward: object) -> float:
    if (success is None) == (reward is None):
        raise InputError("give either `success` (true or false) or `reward` (from 0 to 1)")
    if reward is not None:
        return check_number(reward, "reward", 0, 1)
    if not isinstance(plain(success, "success"), bool):
        raise InputTypeError(f"success must be True or False, not {success!r}; or pass `reward`")
    return float(bool(success))


def wording_key(text: str) -> int:
    """A digest that ignores case and spacing. It is never 0."""
    digest = hashlib.blake2b(" ".join(text.casefold().split()).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) or 1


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
            return to_json(scrub_json(plain(value, name)), name)
        case "tokens":
            return check_count(value, name)
        case _:
            return check_number(value, name, 0)


def columns(draft: object) -> dict[str, Any]:
    if isinstance(draft, Mapping):
        if unknown := set(draft) - set(Draft.__struct_fields__):
            raise InputTypeError(
                f"a pattern has no field {min(map(repr, unknown))}; "
                f"its fields are {', '.join(Draft.__struct_fields__)}"
            )
        if missing := {"task", "strategy"} - set(draft):
            raise InputError(f"a pattern needs a {' and a '.join(sorted(missing))}")
        draft = Draft(**draft)
    if not isinstance(draft, Draft):
        raise InputTypeError(f"a pattern must be a dict or a Draft, not {type(draft).__name__}")
    return {name: column(name, getattr(draft, name)) for name in Draft.__struct_fields__}
