"""Notes what linking a file looks up, so that a change links again only the files that it alters.

A file keeps the names that it looked up, and those that it mentions, as 32-bit marks. Two names
with one mark cost a file linked or read for nothing, never a wrong answer.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Generic, TypeVar, TypeVarTuple

Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")

# Sorting all marks by value costs about as much as searching them this many times.
_SEARCHES_BEFORE_SORTING = 64


def mark(name: str, seed: int = 0) -> int:
    return zlib.crc32(name.encode(), seed)


def pack(marks: set[int]) -> bytes:
    return struct.pack(f"<{len(marks)}I", *sorted(marks))


class Lookups:
    def __init__(self) -> None:
        self.noted: set[int] = set()

    def cache(self, function: Callable[[*Arguments], Value]) -> Callable[[*Arguments], Value]:
        """Like `functools.cache`, but a kept answer notes again all that it rested on."""
        answers: dict[Hashable, tuple[Value, set[int]]] = {}

        def cached(*arguments: *Arguments) -> Value:
            if (answer := answers.get(arguments)) is None:
                outer, self.noted = self.noted, set()
                answer = answers[arguments] = function(*arguments), self.noted
                self.noted = outer
            self.noted |= answer[1]
            return answer[0]

        return cached


class Watched(Generic[Value]):
    """A table that notes each key asked of it, present or not."""

    def __init__(self, lookups: Lookups, name: str, entries: Mapping[str, Value]) -> None:
        self._lookups = lookups
        self._seed = mark(f"{name}\0")
        self.entries = entries
        """Reading these notes nothing."""

    def get(self, key: str, default: Value) -> Value:
        self._lookups.noted.add(mark(key, self._seed))
        return self.entries.get(key, default)

    def __contains__(self, key: str) -> bool:
        self._lookups.noted.add(mark(key, self._seed))
        return key in self.entries

    def differences(self, other: "Watched[Value]") -> Iterator[int]:
        """The marks of the keys for which the two would answer differently."""
        for key in {*self.entries, *other.entries}:
            if self.entries.get(key) != other.entries.get(key):
                yield mark(key, self._seed)


class Marked:
    """Finds files by the marks that they keep."""

    def __init__(self, files: Iterable[tuple[str, bytes]]) -> None:
        self._files = list(files)
        self._searches = 0

    def files(self, wanted: int) -> list[str]:
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_SORTING:
            return self._by_mark.get(wanted, [])
        packed = pack({wanted})
        return [path for path, marks in self._files if packed in marks]

    @cached_property
    def _by_mark(self) -> dict[int, list[str]]:
        files = defaultdict(list)
        for path, marks in self._files:
            for each in struct.unpack(f"<{len(marks) // 4}I", marks):
                files[each].append(path)
        return files
