"""A table of records in time order, which keeps only its newest rows."""

from typing import Generic, Protocol, TypeVar

import msgspec

from hardwon.db import Database
from hardwon.values import check_count

KEEP = 10_000


class Entry(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def at(self) -> float: ...


E = TypeVar("E", bound=Entry)


class Log(Generic[E]):
    def __init__(self, db: Database, table: str, kind: type[E], keep: int = KEEP) -> None:
        self._db = db
        self._table = table
        self._keep = keep
        self._decode = msgspec.json.Decoder(kind).decode

    def __len__(self) -> int:
        return int(self._db.value(f"SELECT count(*) FROM {self._table}"))

    def put(self, entry: E) -> E:
        """Append the entry, or rewrite in place the one that has its id."""
        with self._db.write():
            seq = self._db.value(f"SELECT coalesce(max(seq), 0) + 1 FROM {self._table}")
            self._db.execute(
                f"INSERT INTO {self._table} (id, seq, at, body) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET body = excluded.body",
                (entry.id, seq, entry.at, msgspec.json.encode(entry).decode()),
            )
            self._db.execute(f"DELETE FROM {self._table} WHERE seq <= ?", (seq - self._keep,))
        return entry

    def latest(self, limit: int = KEEP, since: float = 0.0) -> list[E]:
        """The newest entries, oldest first."""
        bodies = self._db.column(
            f"SELECT body FROM {self._table} WHERE at >= ? ORDER BY at DESC, seq DESC LIMIT ?",
            (since, check_count(limit, "limit")),
        )
        return [self._decode(body) for body in reversed(bodies)]
