"""The SQL for key-value memory."""

from hardwon.db import Database, Row

_COLUMNS = "key, value, namespace, updated_at, expires_at"
_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"
# One user's conversation must not turn up in a query for another.
_PRIVATE_PREFIX = "session:"
_NAMED = "namespace = ? AND key = ?"


class Tables:
    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(
        self, namespace: str, key: str, value: str, now: float, expires: float | None
    ) -> None:
        self._db.execute(
            f"INSERT INTO kv_entries ({_COLUMNS}, indexed) VALUES (?, ?, ?, ?, ?, ?)",
            (key, value, namespace, now, expires, -namespace.startswith(_PRIVATE_PREFIX)),
        )

    def delete(self, namespace: str, key: str) -> list[Row]:
        """Like the two below, gives (namespace, key, indexed, expires_at) of what it deleted."""
        return self._delete(_NAMED, namespace, key)

    def delete_namespace(self, namespace: str) -> list[Row]:
        return self._delete("namespace = ?", namespace)

    def delete_expired(self, now: float, limit: int) -> list[Row]:
        # As one DELETE with a subquery, SQLite scans the whole table.
        expired = self._db.rows(
            "SELECT namespace, key FROM kv_entries WHERE expires_at <= ? LIMIT ?", (now, limit)
        )
        return [row for namespace, key in expired for row in self.delete(namespace, key)]

    def get(self, namespace: str, key: str, now: float) -> Row | None:
        return self._db.row(
            f"SELECT {_COLUMNS} FROM kv_entries WHERE {_NAMED} AND {_UNEXPIRED}",
            (namespace, key, now),
        )

    def page(self, namespace: str, prefix: str, after: str, limit: int, now: float) -> list[Row]:
        # The range lets the index do the work; LIKE would treat % and _ as patterns.
        return self._db.rows(
            f"SELECT {_COLUMNS} FROM kv_entries WHERE namespace = ? AND key >= ? AND key <= ? "
            f"AND key <> ? AND {_UNEXPIRED} ORDER BY key LIMIT ?",
            (namespace, max(prefix, after), prefix + "\U0010ffff" * 1024, after, now, limit),
        )

    def namespaces(self, now: float) -> list[str]:
        """Reads one entry of each, and skips the rest."""
        found = [""]
        while name := self._db.value(
            f"SELECT namespace FROM kv_entries WHERE namespace > ? AND {_UNEXPIRED} "
            "ORDER BY namespace LIMIT 1",
            (found[-1], now),
        ):
            found.append(name)
        return found[1:]

    def counts(self, now: float) -> dict[str, int]:
        return dict(
            self._db.rows(
                f"SELECT namespace, count(*) FROM kv_entries WHERE {_UNEXPIRED} "
                "GROUP BY namespace ORDER BY namespace",
                (now,),
            )
        )

    def unindexed(self, limit: int, now: float) -> list[Row]:
        return self._db.rows(
            f"SELECT {_COLUMNS} FROM kv_entries WHERE indexed = 0 AND {_UNEXPIRED} "
            "AND substr(namespace, 1, ?) <> ? LIMIT ?",  # An import sets `indexed` to 0.
            (now, len(_PRIVATE_PREFIX), _PRIVATE_PREFIX, limit),
        )

    def mark_indexed(self, row: Row) -> bool:
        """False if the entry has changed since `row` was read."""
        key, value, namespace, updated_at, _ = row
        return bool(
            self._db.execute(
                f"UPDATE kv_entries SET indexed = 1 WHERE {_NAMED} "
                "AND value = ? AND updated_at = ?",
                (namespace, key, value, updated_at),
            )
        )

    def _delete(self, condition: str, *parameters: object) -> list[Row]:
        return self._db.rows(
            f"DELETE FROM kv_entries WHERE {condition} "
            "RETURNING namespace, key, indexed, expires_at",
            parameters,
        )
