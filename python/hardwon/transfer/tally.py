"""What an export or an import did."""

from collections import Counter

import msgspec

ALREADY_THERE = "already in the store, whose own was kept"


class Exported(msgspec.Struct, frozen=True):
    counts: dict[str, int]
    """Rows by table, and records by collection."""


class PassedOver(msgspec.Struct, frozen=True):
    kind: str
    reason: str
    count: int


class Imported(msgspec.Struct, frozen=True):
    format: str
    added: dict[str, int]
    passed_over: list[PassedOver]
    notes: list[str]


class Tally:
    def __init__(self) -> None:
        self.added = Counter[str]()
        self.notes: list[str] = []
        self._passed_over = Counter[tuple[str, str]]()

    def pass_over(self, kind: str, reason: str, count: int = 1) -> None:
        self._passed_over[kind, reason] += count

    def offered(self, kind: str, count: int, new: int) -> None:
        self.added[kind] += new
        self.pass_over(kind, ALREADY_THERE, count - new)

    def result(self, format: str) -> Imported:
        passed_over = [PassedOver(*key, count) for key, count in (+self._passed_over).items()]
        return Imported(format, dict(+self.added), passed_over, self.notes)


def collection_label(name: str) -> str:
    return f"collection {name}"
