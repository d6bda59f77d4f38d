"""Values in the order of their writing, such as a conversation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hardwon.errors import InputTypeError
from hardwon.kv.tables import Tables
from hardwon.values import check_count, from_json, to_json


class Log:
    """Each value is a private, numbered key of one namespace."""

    def __init__(
        self,
        namespace: str,
        tables: Tables,
        clock: Callable[[], float],
        delete: Callable[[str, str], object],
    ) -> None:
        self.namespace = namespace
        self._tables = tables
        self._clock = clock
        self._delete = delete

    def extend(self, values: Sequence[Any]) -> None:
        """Add JSON values at the end, all or none, with no other writer's between them."""
        if not isinstance(values, list | tuple):
            raise InputTypeError(f"a log takes a list of values, not {type(values).__name__}")
        if encoded := [to_json(value, "a value for the log") for value in values]:
            self._tables.extend_log(self.namespace, encoded, self._clock())

    def latest(self, limit: int | None = None) -> list[Any]:
        """The last `limit` values, oldest first."""
        most = 2**62 if limit is None else check_count(limit, "limit")
        rows = self._tables.end_of_log(self.namespace, most, self._clock())
        return [from_json(value) for _, value in reversed(rows)]

    def pop(self) -> Any:
        """Remove the last value and give it, or None if there is none."""
        with self._tables.db.write():
            for key, value in self._tables.end_of_log(self.namespace, 1, self._clock()):
                self._delete(key, self.namespace)
                return from_json(value)
        return None
