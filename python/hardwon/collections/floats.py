"""Reads records' vectors from their rows, under the keys that the index knows them by."""

import numpy as np

from hardwon.collections.tables import Spec, Tables, as_keys, in_steps
from hardwon.engine.contract import Keys, Vectors
from hardwon.errors import DamagedError

# In the index, the first part of a text has its record's key, and part n has n * PART added.
PART = 2**44


class VanishedError(DamagedError):
    """A row that the index refers to is gone: a race with a delete, or in a read, damage."""

    def __init__(self) -> None:
        super().__init__("the index refers to a record that is missing; run `hardwon doctor`")


class Floats:
    """Gives the index the floats that it asks for. It holds no replica, so that both get freed."""

    def __init__(self, tables: Tables, spec: Spec) -> None:
        assert spec.ndim
        self.were_asked_for = False
        self._tables = tables
        self._spec = spec
        self._ndim = spec.ndim

    def __call__(self, wanted: Keys) -> Vectors:
        self.were_asked_for = True
        records = as_keys([*dict.fromkeys((wanted % PART).tolist())])
        keys, vectors = self.of_records(records)
        if np.array_equal(keys, wanted):
            return vectors
        order = np.argsort(keys)
        return vectors[order[np.searchsorted(keys, wanted, sorter=order)]]

    def of_records(self, records: Keys) -> tuple[Keys, Vectors]:
        """The vectors of some records, with the index's key for each part."""
        floats = bytearray()
        sizes: list[int] = []
        for some in in_steps(records):
            blobs = self._tables.vectors(self._spec, some)
            sizes += map(len, blobs)
            if floats:
                floats += b"".join(blobs)
            else:
                floats = bytearray().join(blobs)
        if len(sizes) < len(records):
            raise VanishedError
        if any(not size or size % (4 * self._ndim) for size in set(sizes)):
            name = self._spec.name
            raise DamagedError(f"a vector of {name!r} has the wrong size; restore a backup")
        vectors = np.frombuffer(floats, "<f4").reshape(-1, self._ndim)
        if len(vectors) == len(records):
            return records, vectors
        parts = np.array(sizes) // (4 * self._ndim)
        part_numbers = np.arange(len(vectors)) - np.repeat(np.cumsum(parts) - parts, parts)
        return np.repeat(records, parts) + as_keys(part_numbers) * PART, vectors
