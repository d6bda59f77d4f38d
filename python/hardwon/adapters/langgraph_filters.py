"""LangGraph's filters and namespace patterns, in a collection's terms."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hardwon.collections.filters import MAX_DEPTH
from hardwon.errors import FilterError, InputError, LimitError

_RANGES = ("$gt", "$gte", "$lt", "$lte")


def where(prefix: tuple[str, ...], filter: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A record's metadata has the item as `value`, and its namespace's prefixes as `under`."""
    under = {"under": {"$contains": ".".join(prefix)}} if prefix else None
    if filter is not None and not isinstance(filter, Mapping):
        raise FilterError(f"a filter must be a dict, not {filter!r}")
    if not filter:
        return under
    conditions = [one for key in filter for one in _conditions(f"value.{key}", filter[key], 0)]
    return {"$and": [under, *conditions] if under else conditions}


def matches(namespace: tuple[str, ...], side: str, pattern: tuple[str, ...]) -> bool:
    if side not in ("prefix", "suffix"):
        raise InputError(f"match_type must be 'prefix' or 'suffix', not {side!r}")
    if len(pattern) > len(namespace):
        return False
    labels = namespace if side == "prefix" else namespace[len(namespace) - len(pattern) :]
    return all(wanted in ("*", label) for wanted, label in zip(pattern, labels, strict=False))


def _conditions(path: str, wanted: Any, depth: int) -> Iterator[dict[str, Any]]:
    if depth > MAX_DEPTH:
        raise LimitError(f"a filter may be nested {MAX_DEPTH} levels deep at most")
    if not isinstance(wanted, Mapping):
        yield _test(path, "$eq", wanted)
    elif any(str(key).startswith("$") for key in wanted):
        yield from (_test(path, operator, operand) for operator, operand in wanted.items())
    else:
        yield {path: {"$exists": True, "$ne": None}}
        for key, inner in wanted.items():
            yield from _conditions(f"{path}.{key}", inner, depth + 1)


def _test(path: str, operator: str, operand: Any) -> dict[str, Any]:
    if not str(operator).startswith("$"):
        raise FilterError(f"a condition mixes operators with the field {operator!r}")
    if operator == "$ne":
        return {"$not": _test(path, "$eq", operand)}
    test = {path: {operator: operand}}
    # To LangGraph, a field that is absent is None, and a bound may be a number's text.
    if operator == "$eq" and operand is None:
        return {"$or": [test, {path: {"$exists": False}}]}
    if operator in _RANGES and isinstance(operand, str):
        with suppress(ValueError):
            if math.isfinite(number := float(operand)):
                return {"$or": [test, {path: {operator: number}}]}
    return test
