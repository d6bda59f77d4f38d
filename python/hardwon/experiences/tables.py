"""The SQL of experiences."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from hardwon.db import IN_LIST, Database, Row, sql_list
from hardwon.experiences.records import Application, Experience, Step
from hardwon.values import from_json

KEPT_APPLICATIONS = 1000
"""For each experience. Its totals cover all of them."""
RETENTION = 0.9

_SELECT = f"SELECT {', '.join(Experience.__struct_fields__)} FROM experiences"
_GIVEN = Experience.__struct_fields__[: Experience.__struct_fields__.index("applications")]
_APPLICATION = ", ".join(Application.__struct_fields__)
_steps = msgspec.json.Decoder(list[Step]).decode


def _experience(row: Row) -> Experience:
    fields: Row = (*row[:3], _steps(row[3]), *row[4:10], row[10] and from_json(row[10]), *row[11:])
    return Experience(*fields)


class ExperienceTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(self, rows: Sequence[dict[str, Any]]) -> None:
        self._db.execute_many(
            f"INSERT INTO experiences ({', '.join(_GIVEN)}) VALUES (?{', ?' * (len(_GIVEN) - 1)})",
            ([row[name] for name in _GIVEN] for row in rows),
        )

    def get(self, ids: Iterable[str]) -> dict[str, Experience]:
        rows = self._db.rows(f"{_SELECT} WHERE id {IN_LIST}", (sql_list(ids),))
        return {row[0]: _experience(row) for row in rows}

    def present(self, ids: Iterable[str]) -> set[str]:
        return {
            *self._db.column(f"SELECT id FROM experiences WHERE id {IN_LIST}", (sql_list(ids),))
        }

    def newest(self, equal: dict[str, str], success: bool | None, limit: int) -> list[Experience]:
        conditions = [f"{name} = ?" for name in equal]
        if success is not None:
            conditions.append("reward >= 0.5" if success else "reward < 0.5")
        rows = self._db.rows(
            f"{_SELECT} WHERE {' AND '.join(conditions) or 'TRUE'} "
            "ORDER BY created_at DESC, id LIMIT ?",
            (*equal.values(), limit),
        )
        return [_experience(row) for row in rows]

    def delete(self, ids: Iterable[str]) -> int:
        return self._db.execute(f"DELETE FROM experiences WHERE id {IN_LIST}", (sql_list(ids),))

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM experiences"))

    def rewards(self, limit: int) -> list[Row]:
        return self._db.rows(
            "SELECT created_at, reward FROM experiences WHERE reward IS NOT NULL "
            "ORDER BY created_at DESC LIMIT ?",
            (limit,),
        )[::-1]

    def totals(self) -> dict[str, Any]:
        sums = {
            "experiences": "1",
            "succeeded": "CASE WHEN reward >= 0.5 THEN 1 END",
            "failed": "CASE WHEN reward < 0.5 THEN 1 END",
            "applications": "applications",
            "successful_applications": "successes",
            "tokens_saved": "tokens_saved",
        }
        columns = ", ".join(f"coalesce(sum({term}), 0)" for term in sums.values())
        return dict(zip(sums, self._db.rows(f"SELECT {columns} FROM experiences")[0], strict=True))

    def apply(self, application: Application) -> bool:
        """Call inside a write. False if the application's id is known."""
        if not self._db.execute(
            f"INSERT INTO experiences_applications ({_APPLICATION}) VALUES (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO NOTHING",
            msgspec.structs.astuple(application),
        ):
            return False
        id, reward = application.experience_id, application.reward
        self._db.execute(
            "UPDATE experiences SET applications = applications + 1, successes = successes + ?, "
            "tokens_saved = tokens_saved + ?, recent_weight = recent_weight * ? + 1, "
            "recent_gain = recent_gain * ? + ? WHERE id = ?",
            (reward, application.tokens_saved or 0, RETENTION, RETENTION, reward, id),
        )
        self._db.execute(
            "DELETE FROM experiences_applications WHERE id IN (SELECT id FROM "
            "experiences_applications WHERE experience_id = ? ORDER BY at DESC LIMIT ? OFFSET ?)",
            (id, 2**62, KEPT_APPLICATIONS),
        )
        return True

    def applications(self, id: str) -> list[Application]:
        rows = self._db.rows(
            f"SELECT {_APPLICATION} FROM experiences_applications WHERE experience_id = ? "
            "ORDER BY at DESC",
            (id,),
        )
        return [Application(*row) for row in rows]
