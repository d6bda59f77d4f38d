"""What each engine's index provides. Callers validate input first, with `checks`."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Metric: TypeAlias = Literal["cos", "ip", "l2sq"]
Keys: TypeAlias = NDArray[np.uint64]
Vectors: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Buffer: TypeAlias = bytes | bytearray | memoryview
Progress: TypeAlias = Callable[[int, int], object]
"""Called with (done, total) during long work."""
VectorSource: TypeAlias = Callable[[Keys], Vectors]
"""Gives the stored float vectors of some keys, one row a key."""


class VectorIndex(Protocol):
    """A set of keyed vectors that is safe to share between threads.

    Distances are `1 - cosine`, `1 - inner product` or squared L2, computed on the floats.
    Results come nearest first, and equal distances in order of key.

    Each key has a slot: a small number that stays the same until the key is removed, and is
    then reused. An `allow` mask has `slot_count` entries; those of free slots are ignored.
    """

    def __len__(self) -> int: ...

    @property
    def slot_count(self) -> int: ...

    def add(
        self, keys: Keys, vectors: Vectors, threads: int = 0, progress: Progress | None = None
    ) -> None:
        """Add distinct keys, replacing those that are present."""

    def remove(self, keys: Keys) -> int:
        """Remove the keys that are present, and say how many were."""

    def keys(self) -> Keys: ...

    def slots(self, keys: Keys) -> NDArray[np.int64]:
        """The slot of each key, or -1 where it is absent."""

    def get(self, keys: Keys) -> Vectors:
        """The vectors of present keys, as they were added."""

    def distances(self, query: Vectors, keys: Keys) -> NDArray[np.float32]:
        """The distance from one query to each of some present keys."""

    def search(
        self,
        queries: Vectors,
        k: int,
        expansion: int = 0,
        threads: int = 0,
        exact: bool = False,
        allow: Mask | None = None,
    ) -> tuple[Keys, NDArray[np.float32]]:
        """Keys and distances, each of shape (queries, min(k, allowed keys)).

        An `expansion` of 0 asks for the engine's default.
        """

    def search_one(
        self,
        query: object,
        k: int,
        expansion: int = 0,
        exact: bool = False,
        allow: Mask | None = None,
    ) -> tuple[Keys, NDArray[np.float32]]:
        """`search` for one query, which is unchecked: this call validates it, to save time."""

    def optimize(self, threads: int = 0) -> None:
        """Give back the space of removed keys and tune the graph. Slots may change."""

    def dump(self) -> bytes | None:
        """A snapshot without the floats or any trace of removed vectors.

        None where there is nothing but floats to keep. Unchanged parts of the index keep their
        offsets, as far as possible, so that a store rewrites only the chunks that differ.
        """

    @property
    def memory_usage(self) -> int: ...
