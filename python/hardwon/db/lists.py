"""Binds a whole list to one SQL parameter."""

import array
from collections.abc import Iterable
from typing import Any

import apsw

IN_LIST = "IN carray(?)"
"""As in `f"... WHERE id {IN_LIST}"`, with a `sql_list` for the parameter."""
LIST = "carray(?)"
"""The same list as a table with one column, `value`, which keeps the list's order."""


def sql_list(values: Iterable[str] | Iterable[bytes] | Iterable[int] | Any) -> Any:
    """Strings, bytes, integers, or a contiguous NumPy array of 64-bit integers."""
    if hasattr(values, "dtype"):
        return apsw.carray(values, flags=apsw.SQLITE_CARRAY_INT64) if len(values) else None  # type: ignore[arg-type]
    items: tuple[Any, ...] = tuple(values)
    if not items:
        return None
    return apsw.carray(items if isinstance(items[0], str | bytes) else array.array("q", items))
