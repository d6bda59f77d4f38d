"""The SQL of dreams."""

from collections.abc import Iterable

import msgspec

from hardwon.db import IN_LIST, Database, Row, sql_list
from hardwon.dreams.records import Cycle, Member, Notion, State, Stored

KEPT_CYCLES = 200

_INSIGHT = "SELECT id, kind, members, strength, actionable, state, created_at FROM dreams_insights"
_CYCLE = Cycle.__struct_fields__[:-1]
_members = msgspec.json.Decoder(list[Member]).decode


def _stored(row: Row) -> Stored:
    return Stored(row[0], Notion(row[1], _members(row[2]), row[3], bool(row[4])), row[5], row[6])


class DreamTables:
    def __init__(self, db: Database) -> None:
        self._db = db

    def insights(
        self, state: str | None = None, kind: str | None = None, limit: int | None = None
    ) -> list[Stored]:
        """Strongest first."""
        equal = {name: value for name, value in (("state", state), ("kind", kind)) if value}
        rows = self._db.rows(
            f"{_INSIGHT} WHERE {' AND '.join(f'{name} = ?' for name in equal) or 'TRUE'} "
            "ORDER BY strength DESC, id LIMIT ?",
            (*equal.values(), 2**62 if limit is None else limit),
        )
        return [_stored(row) for row in rows]

    def get(self, ids: Iterable[str]) -> dict[str, Stored]:
        rows = self._db.rows(f"{_INSIGHT} WHERE id {IN_LIST}", (sql_list(ids),))
        return {row[0]: _stored(row) for row in rows}

    def add(self, notions: dict[str, Notion], now: float) -> None:
        self._db.execute_many(
            "INSERT INTO dreams_insights VALUES (?, ?, 'open', ?, ?, ?, ?) "
            "ON CONFLICT (id) DO NOTHING",
            [
                (id, kind, strength, msgspec.json.encode(members).decode(), int(actionable), now)
                for id, (kind, members, strength, actionable) in notions.items()
            ],
        )

    def settle(self, ids: Iterable[str], state: State) -> None:
        self._db.execute(
            f"UPDATE dreams_insights SET state = ? WHERE id {IN_LIST}", (state, sql_list(ids))
        )

    def drop_open(self, ids: Iterable[str]) -> None:
        self._db.execute(
            f"DELETE FROM dreams_insights WHERE state = 'open' AND id {IN_LIST}", (sql_list(ids),)
        )

    def counts(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT state, count(*) FROM dreams_insights GROUP BY state"))

    def seen(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT key, stamp FROM dreams_seen"))

    def see(self, stamps: dict[str, int]) -> None:
        self._db.execute_many(
            "INSERT INTO dreams_seen VALUES (?, ?) "
            "ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp",
            sorted(stamps.items()),
        )

    def unsee(self, keys: Iterable[str]) -> None:
        self._db.execute(f"DELETE FROM dreams_seen WHERE key {IN_LIST}", (sql_list(keys),))

    def log(self, cycle: Cycle) -> None:
        position = (self._db.value("SELECT max(position) FROM dreams_cycles") or 0) + 1
        self._db.execute(
            f"INSERT INTO dreams_cycles (position, {', '.join(_CYCLE)}) "
            f"VALUES (?{', ?' * len(_CYCLE)})",
            (position, *(getattr(cycle, name) for name in _CYCLE)),
        )
        self._db.execute("DELETE FROM dreams_cycles WHERE position <= ?", (position - KEPT_CYCLES,))

    def cycles(self, limit: int) -> list[Cycle]:
        """Newest first."""
        rows = self._db.rows(
            f"SELECT {', '.join(_CYCLE)} FROM dreams_cycles "
            "ORDER BY started_at DESC, position DESC LIMIT ?",
            (limit,),
        )
        return [Cycle(*row) for row in rows]
