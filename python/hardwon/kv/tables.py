"""The SQL for key-value memory."""

from hardwon.db import Database, Row

_COLUMNS = "key, value, namespace, updated_at, expires_at"
_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"
_NAMED = "namespace = ? AND key = ?"
# A log's keys count down, so that its newest value is the first in order of key. They follow the
# clock's microseconds, so that two stores' logs of one name merge without sharing a key.
_LOG_TOP, _LOG_BOTTOM = 9_199_999_999_999_999_999, 9_100_000_000_000_000_000
_IN_LOG = (
    f"namespace = ? AND key BETWEEN '{_LOG_BOTTOM}' AND '{_LOG_TOP}' "
    "AND key = CAST(CAST(key AS INTEGER) AS TEXT) AND length(key) = 19"
)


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
        with self.db.write():
            newest = self.db.value(
                f"SELECT key FROM kv_entries WHERE {_IN_LOG} ORDER BY key LIMIT 1", (namespace,)
            )
            first = min(int(newest) - 1 if newest else _LOG_TOP, _LOG_TOP - int(now * 1e6))
            for later, value in enumerate(values):
                self.insert(namespace, str(first - later), value, now, None, private=True)

    def end_of_log(self, namespace: str, limit: int, now: float) -> list[Row]:
        """Keys and values, newest first."""
        return self.db.rows(
            f"SELECT key, value FROM kv_entries WHERE {_IN_LOG} AND {_UNEXPIRED} "
            "ORDER BY key LIMIT ?",
            (namespace, now, limit),
        )

    def delete(self, namespace: str, key: str) -> list[Row]:
        """Like the two below, gives each one's (namespace, key, indexed, private, expires_at)."""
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
            "RETURNING namespace, key, indexed, private, expires_at",
            parameters,
        )
