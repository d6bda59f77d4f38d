"""The ids, texts and metadata of short records, by index slot, so that a search needs no SQL."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardwon.values import from_json

LONGEST_ROW = 4096
_ALWAYS_AFFORDABLE = 16 * 2**20


class RowCache:
    """Each row is one piece of JSON, which takes less memory and fewer loads than its objects."""

    def __init__(self, ndim: int) -> None:
        self.outgrown = False
        """Whether it has given up, because the rows would take over half as much as the floats."""
        self._ndim = ndim
        self._rows: NDArray[np.object_] = np.empty(0, object)
        self._bytes = 0

    def fields(self, slots: NDArray[np.int64]) -> list[Any] | None:
        """The id, text and metadata of each slot in turn, or None unless all are here."""
        try:
            joined = b",".join(self._rows.take(slots).tolist())
        except (IndexError, TypeError):
            return None
        fields: list[Any] = from_json(b"[%b]" % joined)
        return fields

    def keep(self, slots: NDArray[np.int64], rows: Sequence[bytes], slot_count: int) -> None:
        """The slots must be empty."""
        self._bytes += sum(map(sys.getsizeof, rows))
        if self._bytes > max(_ALWAYS_AFFORDABLE, 2 * self._ndim * slot_count):
            self.outgrown, self._rows = True, np.empty(0, object)
            return
        if slot_count > len(self._rows):
            room = np.empty(slot_count - len(self._rows) + slot_count // 8, object)
            self._rows = np.concatenate([self._rows, room])
        self._rows[slots] = np.array(rows, object)

    def discard(self, slots: NDArray[np.int64]) -> None:
        slots = slots[(slots >= 0) & (slots < len(self._rows))]
        self._bytes -= sum(map(sys.getsizeof, filter(None, self._rows[slots])))
        self._rows[slots] = None
