"""The SQL for key-value memory."""

from hardwon.db import Database, Row

_COLUMNS = "key, value, namespace, updated_at, expires_at"
_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"
_NAMED = "namespace = ? AND key = ?"
# A log's keys count down, so that its newest value is the first in order of key.
_FIRST_OF_LOG = 999_999_999_999_999
_IN_LOG = f"namespace = ? AND key BETWEEN '999000000000000' AND '{_FIRST_OF_LOG}'"


class Tables:
    def __init__(self, db: Database) -> None:
        self.db = db

    def insert(
        self, namespace: str, key: str, value: str, now: float, expires: float | None, private: bool
    ) -> None:
        self.db.execute(
            f"INSERT INTO kv_entries ({_COLUMNS}, private) VALUES (?, ?, ?, ?, ?, ?)",
            (key, value, namespace, now, expires, private),
        )

    def extend_log(self, namespace: str, values: list[str], now: float) -> None:
        newest = f"SELECT key FROM kv_entries WHERE {_IN_LOG} ORDER BY key LIMIT 1"
        with self.db.write():
            for value in values:
                self.db.execute(
                    f"INSERT INTO kv_entries ({_COLUMNS}, private) "
                    f"VALUES (coalesce(({newest}) - 1, {_FIRST_OF_LOG}), ?, ?, ?, NULL, 1)",
                    (namespace, value, namespace, now),
                )

    def end_of_log(self, namespace: str, limit: int, now: float) -> list[Row]:
        """Keys and values, newest first."""
        return self.db.rows(
            f"SELECT key, value FROM kv_entries WHERE {_IN_LOG} AND {_UNEXPIRED} "
            "ORDER BY key LIMIT ?",
            (namespace, now, limit),
        )

    def delete(self, namespace: str, key: str) -> list[Row]:
        """Like the two below, gives (namespace, key, indexed, expires_at) of what it deleted."""
        return self._delete(_NAMED, namespace, key)

    def delete_namespace(self, namespace: str) -> list[Row]:
        return self._delete("namespace = ?", namespace)

    def delete_expired(self, now: float, limit: int) -> list[Row]:
        # As one DELETE with a subquery, SQLite scans the whole table.
        expired = self.db.rows(
            "SELECT namespace, key FROM kv_entries WHERE expires_at <= ? LIMIT ?", (now, limit)
        )
        return [row for namespace, key in expired for row in self.delete(namespace, key)]

    def get(self, namespace: str, key: str, now: float) -> Row | None:
        return self.db.row(
            f"SELECT {_COLUMNS} FROM kv_entries WHERE {_NAMED} AND {_UNEXPIRED}",
            (namespace, key, now),
        )

    def page(self, namespace: str, prefix: str, after: str, limit: int, now: float) -> list[Row]:
        # The range lets the index do the work; LIKE would treat % and _ as patterns.
        return self.db.rows(
            f"SELECT {_COLUMNS} FROM kv_entries WHERE namespace = ? AND key >= ? AND key <= ? "
            f"AND key <> ? AND {_UNEXPIRED} ORDER BY key LIMIT ?",
            (namespace, max(prefix, after), prefix + "\U0010ffff" * 1024, after, now, limit),
        )

    def namespaces(self, now: float) -> list[str]:
        """Reads one entry of each, and skips the rest."""
        found = [""]
        while name := self.db.value(
            f"SELECT namespace FROM kv_entries WHERE namespace > ? AND {_UNEXPIRED} "
            "ORDER BY namespace LIMIT 1",
            (found[-1], now),
        ):
            found.append(name)
        return found[1:]

    def counts(self, now: float) -> Row:
        """How many keys there are, and in how many namespaces."""
        return self.db.rows(
            f"SELECT count(*), count(DISTINCT namespace) FROM kv_entries WHERE {_UNEXPIRED}", (now,)
        )[0]

    def unindexed(self, limit: int, now: float) -> list[Row]:
        return self.db.rows(
            f"SELECT {_COLUMNS} FROM kv_entries WHERE indexed = 0 AND private = 0 "
            f"AND {_UNEXPIRED} LIMIT ?",
            (now, limit),
        )

    def mark_indexed(self, row: Row) -> bool:
        """False if the entry has changed since `row` was read."""
        key, value, namespace, updated_at, _ = row
        return bool(
            self.db.execute(
                f"UPDATE kv_entries SET indexed = 1 WHERE {_NAMED} "
                "AND value = ? AND updated_at = ? AND private = 0",
                (namespace, key, value, updated_at),
            )
        )

    def _delete(self, condition: str, *parameters: object) -> list[Row]:
        return self.db.rows(
            f"DELETE FROM kv_entries WHERE {condition} "
            "RETURNING namespace, key, indexed, expires_at",
            parameters,
        )
