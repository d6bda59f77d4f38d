"""What patterns, experiences and runs have in common: scrubbed texts, and rewards."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from hardwon.errors import InputError, InputTypeError
from hardwon.privacy import scrub, scrub_json
from hardwon.values import check_name, check_number, check_text, plain, to_json

MAX_CHARS = 100_000
RELEVANCE_FLOOR = 0.2
"""Under MiniLM a true paraphrase can score as low as this."""
WORKS_FROM = 0.5
"""The reward, or expected success, that divides advice from pitfalls."""

T = TypeVar("T")


def clean_text(value: object, what: str, *, allow_blank: bool = False) -> str:
    return scrub(check_text(value, what, limit=MAX_CHARS, allow_blank=allow_blank))


def clean_json(value: object, what: str) -> str:
    return to_json(scrub_json(plain(value, what)), what)


def optional(check: Callable[..., T], value: object, *arguments: Any) -> T | None:
    return None if value is None else check(value, *arguments)


def check_names(values: object, what: str) -> list[str]:
    """One name or several, as a list without repeats."""
    if isinstance(values, str):
        values = [values]
    if not isinstance(values, Iterable):
        raise InputTypeError(f"{what} must be a list of strings, not {type(values).__name__}")
    names = list(dict.fromkeys(check_name(value, f"each of {what}") for value in values))
    # A set's order differs from one process to the next, which would defeat a seed.
    return sorted(names) if isinstance(values, set | frozenset) else names


def check_floor(min_similarity: object) -> float:
    return check_number(min_similarity, "min_similarity", -1, 1)


def check_reward(success: object, reward: object) -> float:
    if (success is None) == (reward is None):
        raise InputError("give either `success` (--success or --failure) or `reward` (from 0 to 1)")
    if reward is not None:
        return check_number(reward, "reward", 0, 1)
    if not isinstance(plain(success, "success"), bool):
        raise InputTypeError(f"success must be True or False, not {success!r}; or pass `reward`")
    return float(bool(success))


def reward_if_given(success: object, reward: object) -> float | None:
    return None if success is None and reward is None else check_reward(success, reward)


def check_fields(
    record: object, what: str, fields: Sequence[str], required: Sequence[str]
) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise InputTypeError(f"{what} must be a dict, not {type(record).__name__}")
    if unknown := [name for name in record if name not in fields]:
        raise InputTypeError(f"{what} has no field {unknown[0]!r}, only {', '.join(fields)}")
    if missing := [name for name in required if name not in record]:
        raise InputError(f"{what} needs the field {missing[0]!r}")
    return dict(record)


def check_each(items: object, what: str, check: Callable[[Any], T]) -> list[T]:
    """Check the items of a list. An error says which of them is at fault."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputTypeError(f"{what}s must be a list, not {type(items).__name__}")
    given, checked = list(items), []
    for number, item in enumerate(given, 1):
        try:
            checked.append(check(item))
        except InputError as error:
            raise type(error)(f"{what} {number}: {error}" if len(given) > 1 else error) from None
    return checked


def natural_id(*identity: object) -> str:
    """An id that is the same wherever and however often one thing is stored."""
    return hashlib.blake2b(repr(identity).encode(), digest_size=16).hexdigest()


def wording_key(text: str) -> int:
    """A digest that ignores case and spacing. It is never 0."""
    digest = hashlib.blake2b(" ".join(text.casefold().split()).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) or 1
