"""The SQL that looks past the visible records: for auditing, re-embedding and repacking."""

from collections.abc import Generator, Iterable, Sequence

from hardwon.collections.tables import Spec, Tables, positions
from hardwon.db import IN_LIST, Row, sql_list

_OWNED = (
    "SELECT key FROM live_records WHERE collection = ?1 "
    "UNION ALL SELECT key FROM dead_records WHERE collection = ?1 "
    "UNION ALL SELECT key FROM staged_records CROSS JOIN records "
    "ON key BETWEEN first_key AND last_key WHERE collection = ?1"
)
_SIZES = (
    "SELECT key, octet_length(id) + coalesce(octet_length(text), 0) + octet_length(metadata), "
    "(SELECT coalesce(max(length(vectors)), 0) FROM record_vectors "
    "WHERE position BETWEEN 2 * key AND 2 * key + 1) FROM records"
)


class UpkeepTables(Tables):
    def count_whole(self, spec: Spec) -> int:
        """How many visible records have their row, and vectors of the right size."""
        count: int = self.db.value(
            "SELECT count(*) FROM live_records AS l CROSS JOIN records AS r USING (key, id) "
            "CROSS JOIN record_vectors ON position = 2 * key + ? WHERE collection = ? "
            "AND length(vectors) > 0 AND length(vectors) % ? = 0",
            (spec.generation % 2, spec.number, 4 * (spec.ndim or 1)),
        )
        return count

    def count_strays(self) -> int:
        """How many records and vectors belong to no collection."""
        owned = _OWNED.replace(" WHERE collection = ?1", "")
        count: int = self.db.value(
            f"SELECT (SELECT count(*) FROM records WHERE key NOT IN ({owned})) + (SELECT count(*) "
            "FROM record_vectors WHERE position / 2 NOT IN (SELECT key FROM records))"
        )
        return count

    def keys_with_text(self, spec: Spec) -> list[int]:
        return self.db.column(
            f"SELECT key FROM records WHERE key IN ({_OWNED}) AND text <> '' ORDER BY key",
            (spec.number,),
        )

    def texts(self, keys: Sequence[int]) -> list[Row]:
        """(key, text) pairs."""
        return self.db.rows(f"SELECT key, text FROM records WHERE key {IN_LIST}", (sql_list(keys),))

    def recount(self, name: str) -> None:
        self.db.execute(
            "UPDATE collections SET size = "
            "(SELECT count(*) FROM live_records WHERE collection = number) WHERE name = ?",
            (name,),
        )

    def set_text_count(self, spec: Spec, count: int) -> None:
        self.db.execute("UPDATE collections SET texts = ? WHERE number = ?", (count, spec.number))

    def lacking_next_vectors(self, spec: Spec, keys: Iterable[int]) -> list[int]:
        return self.db.column(
            f"SELECT key FROM records WHERE key {IN_LIST} AND NOT EXISTS "
            "(SELECT 1 FROM record_vectors WHERE position = 2 * key + ?) ORDER BY key",
            (sql_list(keys), _unused_side(spec)),
        )

    def write_next_vectors(self, spec: Spec, vectors: Iterable[tuple[int, bytes]]) -> None:
        """Passes over a record that was deleted meanwhile."""
        self.db.execute_many(
            "INSERT INTO record_vectors SELECT 2 * key + ?, ? FROM records WHERE key = ? "
            "ON CONFLICT DO NOTHING",
            [(_unused_side(spec), blob, key) for key, blob in vectors],
        )

    def clear_unused_side(self, spec: Spec, keys: Sequence[int]) -> None:
        self.db.execute(
            f"DELETE FROM record_vectors WHERE position {IN_LIST}",
            (sql_list(2 * key + _unused_side(spec) for key in keys),),
        )

    def swap_sides(self, ndim: int) -> None:
        self.db.execute(
            "UPDATE collections SET generation = generation + 1, ndim = ? WHERE embedded", (ndim,)
        )

    def sizes(self, keys: Sequence[int]) -> list[Row]:
        """Each key, with the bytes of its row and of its vectors."""
        return self.db.rows(f"{_SIZES} WHERE key {IN_LIST}", (sql_list(keys),))

    def sizes_after(self, key: int) -> Generator[Row, None, None]:
        return self.db.each(f"{_SIZES} WHERE key > ? ORDER BY key", (key,))

    def rewrite_rows(self, keys: list[int]) -> None:
        self._rewrite("records", "key", keys)

    def rewrite_vectors(self, keys: list[int]) -> None:
        self._rewrite("record_vectors", "position", positions(keys))

    def _rewrite(self, table: str, column: str, keys: list[int]) -> None:
        chosen = f"FROM {table} WHERE {column} {IN_LIST}"
        if rows := self.db.rows(f"SELECT * {chosen} ORDER BY {column}", (sql_list(keys),)):
            self.db.execute(f"DELETE {chosen}", (sql_list(keys),))
            marks = ", ".join("?" * len(rows[0]))
            self.db.execute_many(f"INSERT INTO {table} VALUES ({marks})", rows)


def _unused_side(spec: Spec) -> int:
    return 1 - spec.generation % 2
