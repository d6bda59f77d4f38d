"""One metadata field of every record, laid out by index slot so that filters are array work."""

import datetime
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hardwon.engine.contract import Mask

Comparison: TypeAlias = Callable[[Any, Any], Any]
MISSING: Any = object()
# Whole numbers past this do not all fit a float.
_EXACT_FLOATS = 2**53
_FEW_CODES = 8


def field(metadata: Any, path: str) -> Any:
    """The value at a dotted path. A key that itself contains dots is found too."""
    if not isinstance(metadata, dict):
        return MISSING
    if path in metadata:
        return metadata[path]
    dot = path.find(".")
    while dot >= 0:
        if path[:dot] in metadata:
            found = field(metadata[path[:dot]], path[dot + 1 :])
            if found is not MISSING:
                return found
        dot = path.find(".", dot + 1)
    return MISSING


def instant(value: Any) -> float:
    """Seconds since 1970 for a date or its ISO 8601 text, in UTC unless it says. Else NaN."""
    if isinstance(value, datetime.date):
        value = value.isoformat()
    if not (isinstance(value, str) and value[4:5] == "-"):
        return math.nan
    try:
        moment = datetime.datetime.fromisoformat(value)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _number(value: Any) -> float:
    if type(value) not in (int, float):
        return math.nan
    return float(max(-1e308, min(value, 1e308)))


def _identity(value: Any) -> Hashable:
    """Equal for equal JSON values. Python alone would take true for 1."""
    if isinstance(value, bool):
        return ("bool", value)
    if isinstance(value, list):
        return ("list", *map(_identity, value))
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    hashable: Hashable = value
    return hashable


class Column:
    """Each distinct value has a code, and each slot holds the code of its record's value."""

    def __init__(self) -> None:
        self._values: list[Any] = [MISSING]
        self._code_of: dict[Hashable, int] = {MISSING: 0}
        self._codes_of_lists_with: dict[Hashable, list[int]] = {}
        self._codes: NDArray[Any] = np.zeros(0, np.uint8)
        self._measures: dict[Callable[[Any], float], NDArray[np.float64]] = {}
        self._size = 0

    @property
    def bloated(self) -> bool:
        """Whether most values are ones that no record has any longer."""
        return len(self._values) > 2 * self._size + 1024

    def assign(self, slots: NDArray[np.int64], values: Sequence[Any], slot_count: int) -> None:
        codes = [self._encode(value) for value in values]
        self._size = slot_count
        # The narrowest type that holds the codes makes comparisons fastest.
        self._codes = self._codes.astype(np.min_scalar_type(len(self._values)), copy=False)
        if slot_count > len(self._codes):
            room = (0, slot_count - len(self._codes) + slot_count // 8)
            self._codes = np.pad(self._codes, room)
            self._measures = {key: np.pad(old, room) for key, old in self._measures.items()}
        self._codes[slots] = codes
        for measure, measured in self._measures.items():
            measured[slots] = [measure(value) for value in values]

    def exists(self) -> Mask:
        return np.not_equal(self._codes[: self._size], 0)  # type: ignore[no-any-return]

    def equals_any(self, values: Iterable[Any]) -> Mask:
        codes = map(self._code_of.get, map(_identity, values))
        return self._has_code([code for code in codes if code is not None])

    def at_any(self, moments: Iterable[datetime.date]) -> Mask:
        return self._measured(instant, np.isin, [instant(moment) for moment in moments])

    def contains(self, value: Any) -> Mask:
        return self._has_code(self._codes_of_lists_with.get(_identity(value), []))

    def compare(self, comparison: Comparison, bound: Any) -> Mask:
        """Numbers compare with numbers, dates with dates, and other text with text."""
        if not math.isnan(moment := instant(bound)):
            return self._measured(instant, comparison, moment)
        if isinstance(bound, str):
            return self._where(lambda value: isinstance(value, str) and comparison(value, bound))
        matches = self._measured(_number, comparison, _number(bound))
        if abs(bound) >= _EXACT_FLOATS:
            for slot in np.flatnonzero(self._measured(_number, operator.eq, _number(bound))):
                value = self._values[self._codes[slot]]
                matches[slot] = value is not MISSING and comparison(value, bound)
        return matches

    def _encode(self, value: Any) -> int:
        identity = _identity(value)
        code = self._code_of.get(identity)
        if code is None:
            code = self._code_of[identity] = len(self._values)
            self._values.append(value)
            if isinstance(value, list):
                for item in set(map(_identity, value)):
                    self._codes_of_lists_with.setdefault(item, []).append(code)
        return code

    def _measured(self, measure: Callable[[Any], float], compare: Comparison, bound: Any) -> Mask:
        if measure not in self._measures:
            self._measures[measure] = np.array(list(map(measure, self._values)))[self._codes]
        matches: Mask = compare(self._measures[measure][: self._size], bound)
        return matches

    def _where(self, test: Callable[[Any], bool]) -> Mask:
        return self._has_code([code for code, value in enumerate(self._values) if test(value)])

    def _has_code(self, wanted: Sequence[int]) -> Mask:
        codes = self._codes[: self._size]
        if 0 < len(wanted) <= _FEW_CODES:
            matches: Mask = codes == wanted[0]
            for code in wanted[1:]:
                matches |= codes == code
            return matches
        is_wanted = np.zeros(len(self._values), bool)
        is_wanted[list(wanted)] = True
        return is_wanted.take(codes) if wanted else np.zeros(len(codes), bool)
