"""Parses a `where` filter into a function from columns to the slots that match."""

import datetime
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from hardwon.collections.columns import Column
from hardwon.engine.contract import Mask
from hardwon.errors import FilterError, LimitError
from hardwon.values import plain

Columns: TypeAlias = Callable[[str], Column]
Filter: TypeAlias = Callable[[Columns], Mask]

MAX_DEPTH = 32
# A condition costs a pass over a column, and a field a read of every record's metadata.
MAX_CONDITIONS = 10_000
MAX_FIELDS = 64
_RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_RANGES, "$in", "$nin", "$contains", "$exists", "$not", "$and", "$or")


def parse(where: Any) -> Filter:
    if type(where) is dict and len(where) == 1:
        [(path, value)] = where.items()
        # The commonest filter by far, for which parsing would be a tenth of the search.
        if type(path) is str and path[:1] != "$" and type(value) in (str, int, bool):
            values = [plain(value, "the filter")]
            return lambda columns: columns(path).equals_any(values)
    fields: list[str] = []
    parsed = _parse(where, "", 0, fields)
    if len(fields) > MAX_FIELDS and len(set(fields)) > MAX_FIELDS:
        raise LimitError(f"a filter may name {MAX_FIELDS} fields at most, not {len(set(fields))}")
    return parsed


def _parse(where: Any, path: str, depth: int, fields: list[str]) -> Filter:
    """`path` is the field that the enclosing keys name. Each condition adds its own to `fields`."""
    if not isinstance(where, dict | Mapping) or not where:
        raise FilterError(f"a filter must be a dict with at least one condition, not {where!r}")
    if depth > MAX_DEPTH:
        raise LimitError(f"a filter may be nested {MAX_DEPTH} levels deep at most")
    if len(fields) + len(where) > MAX_CONDITIONS:
        raise LimitError(f"a filter may have {MAX_CONDITIONS:,} conditions; use $in for a list")
    conditions = [_condition(path, *item, depth + 1, fields) for item in where.items()]
    return _joined(operator.and_, conditions)


def _condition(path: str, key: Any, operand: Any, depth: int, fields: list[str]) -> Filter:
    if not isinstance(key, str):
        raise FilterError(f"a filter's keys must be strings, not {key!r}")
    if not key.startswith("$"):
        path = f"{path}.{key}" if path else key
        if isinstance(operand, dict | Mapping) and operand:
            return _parse(operand, path, depth, fields)
        fields.append(path)
        return _one_of(path, [operand])
    if key == "$not":
        return _negated(_parse(operand, path, depth, fields))
    if key in ("$and", "$or"):
        if not (filters := _items(key, operand)):
            raise FilterError(f"{key} needs at least one filter")
        join = operator.and_ if key == "$and" else operator.or_
        return _joined(join, [_parse(where, path, depth, fields) for where in filters])
    if key not in _OPERATORS:
        raise FilterError(f"unknown operator {key!r}; use one of {', '.join(_OPERATORS)}")
    if not path:
        raise FilterError(f"{key} needs a field, as in {{'size': {{'{key}': ...}}}}")
    fields.append(path)
    return _test(path, key, operand)


def _test(path: str, key: str, operand: Any) -> Filter:
    if key in ("$eq", "$ne", "$in", "$nin"):
        test = _one_of(path, _items(key, operand) if key in ("$in", "$nin") else [operand])
        return _negated(test) if key in ("$ne", "$nin") else test
    value = plain(operand, "the filter")
    if key == "$contains":
        return lambda columns: columns(path).contains(value)
    if key == "$exists":
        if not isinstance(value, bool):
            raise FilterError(f"$exists takes true or false, not {operand!r}")
        return lambda columns: columns(path).exists() == value
    if type(value) not in (int, float, str):
        raise FilterError(f"{key} takes a number, a date or a string, not {operand!r}")
    return lambda columns: columns(path).compare(_RANGES[key], value)


def _one_of(path: str, operands: list[Any]) -> Filter:
    values = [plain(operand, "the filter") for operand in operands]
    tests: list[Filter] = [lambda columns: columns(path).equals_any(values)]
    # A date object equals that moment however it is spelled.
    if moments := [operand for operand in operands if isinstance(operand, datetime.date)]:
        tests.append(lambda columns: columns(path).at_any(moments))
    return _joined(operator.or_, tests)


def _items(key: str, operand: Any) -> list[Any]:
    items = operand.tolist() if hasattr(operand, "tolist") else operand
    if not isinstance(items, list | tuple | set | frozenset | range):
        raise FilterError(f"{key} takes a list, not {operand!r}")
    return list(items)


def _negated(inner: Filter) -> Filter:
    return lambda columns: ~inner(columns)


def _joined(join: Callable[[Mask, Mask], Mask], filters: list[Filter]) -> Filter:
    if len(filters) == 1:
        return filters[0]
    return lambda columns: functools.reduce(join, (one(columns) for one in filters))
