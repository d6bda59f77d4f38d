"""What a search returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardwon.engine.contract import Keys
from hardwon.errors import Error

NO_KEY = 2**64 - 1


class NoMatchError(Error, IndexError):
    """A position is past the end of a result."""


@dataclass(frozen=True, slots=True)
class Match:
    key: int
    distance: float

    def to_tuple(self) -> tuple[int, float]:
        return self.key, self.distance


@dataclass(slots=True, eq=False)
class Matches:
    """The neighbours of one query, nearest first."""

    keys: Keys
    distances: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, position: int) -> Match:
        _check_position(position, len(self))
        return Match(int(self.keys[position]), float(self.distances[position]))

    def __iter__(self) -> Iterator[Match]:
        return map(Match, self.keys.tolist(), self.distances.tolist())

    def to_list(self) -> list[tuple[int, float]]:
        return [match.to_tuple() for match in self]


@dataclass(slots=True, eq=False)
class BatchMatches:
    """The neighbours of several queries, one row each, of which the first `counts` are real."""

    keys: Keys
    distances: NDArray[np.float32]
    counts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, row: int) -> Matches:
        _check_position(row, len(self))
        count = self.counts[row]
        return Matches(self.keys[row, :count], self.distances[row, :count])

    def __iter__(self) -> Iterator[Matches]:
        return (self[row] for row in range(len(self)))

    def to_list(self) -> list[tuple[int, float]]:
        """Every query's matches in one flat list, as usearch gives them."""
        return [match for matches in self for match in matches.to_list()]

    def count_matches(self, expected: NDArray[Any], count: int | None = None) -> int:
        """How many queries have their expected key among their first `count` matches."""
        wanted = np.asarray(expected, np.uint64).reshape(len(self), 1)
        return int((self.keys[:, :count] == wanted).any(axis=1).sum())

    def mean_recall(self, expected: NDArray[Any], count: int | None = None) -> float:
        return self.count_matches(expected, count) / len(self)


def within(radius: float, keys: Keys, distances: NDArray[np.float32]) -> BatchMatches:
    if radius == np.inf:
        return BatchMatches(keys, distances, np.full(len(keys), keys.shape[1], np.int64))
    outside = distances > np.float64(radius)
    keys[outside], distances[outside] = NO_KEY, np.inf
    return BatchMatches(keys, distances, keys.shape[1] - outside.sum(axis=1))


def _check_position(position: int, length: int) -> None:
    if not isinstance(position, int | np.integer) or not -length <= position < length:
        raise NoMatchError(f"the position must be an integer under {length}, not {position!r}")
