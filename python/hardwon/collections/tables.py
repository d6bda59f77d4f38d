"""The SQL for collections, their records and their change log."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hardwon.collections.records import Batch
from hardwon.db import IN_LIST, LIST, Database, Row, settings, sql_list
from hardwon.db.fulltext import FullText
from hardwon.engine.contract import Keys, Metric

# A handle that is further behind than the log reaches compares its keys with the rows instead.
LOGGED_KEYS = 4096
_PRIVATE = "private:"
_UNEXPIRED = "(l.expires_at IS NULL OR l.expires_at > ?)"
_BY_ID = f"FROM {LIST} AS wanted CROSS JOIN live_records AS l ON l.id = wanted.value"
_BY_KEY = f"FROM {LIST} AS wanted CROSS JOIN records AS r ON r.key = wanted.value"
_KeyList = TypeVar("_KeyList", list[int], Keys)


class Spec(NamedTuple):
    """A collection's row. The schema describes each column."""

    number: int
    name: str
    metric: Metric
    has_keywords: bool
    ndim: int | None
    embedded: bool | None
    generation: int
    size: int
    texts: int
    erased_texts: int
    change: int
    last_erasure: int


_SPECS = f"SELECT {', '.join(Spec._fields)} FROM collections"


def as_keys(keys: Any) -> Keys:
    return np.asarray(keys, np.uint64)


def in_steps(keys: _KeyList, step: int = 4096) -> Iterator[_KeyList]:
    """So that no statement gives more rows than are worth holding at once."""
    return (keys[start : start + step] for start in range(0, len(keys), step))


def positions(keys: Sequence[int]) -> list[int]:
    """Both of the places that each record's vectors may be in."""
    return [2 * key + side for key in keys for side in (0, 1)]


class Tables:
    def __init__(self, db: Database) -> None:
        self.db = db

    def spec(self, name: str) -> Spec | None:
        row = self.db.row(f"{_SPECS} WHERE name = ?", (name,))
        return Spec(*row) if row else None

    def specs(self) -> list[Spec]:
        return [Spec(*row) for row in self.db.rows(f"{_SPECS} ORDER BY name")]

    def create(self, name: str, metric: Metric, has_keywords: bool) -> Spec:
        self.db.execute(
            "INSERT INTO collections (name, metric, has_keywords) VALUES (?, ?, ?)",
            (name, metric, has_keywords),
        )
        spec = self.spec(name)
        assert spec
        if has_keywords:
            self.fulltext(spec).create()
        return spec

    def describe(self, spec: Spec, metric: Metric, ndim: int, embedded: bool) -> None:
        self.db.execute(
            "UPDATE collections SET metric = ?, ndim = ?, embedded = ? WHERE number = ?",
            (metric, ndim, embedded, spec.number),
        )

    def is_private(self, name: str) -> bool:
        """A setting, since it must hold before the first record and after a drop."""
        return bool(settings.get(self.db, _PRIVATE + name))

    def set_private(self, name: str, private: bool) -> None:
        if private:
            settings.put(self.db, _PRIVATE + name, 1)
        else:
            settings.delete(self.db, _PRIVATE + name)

    def drop(self, spec: Spec) -> None:
        """The collection's records must have been erased."""
        if spec.has_keywords:
            self.fulltext(spec).drop()
        for table in ("collection_changes", "index_snapshots", "index_chunks"):
            self.db.execute(f"DELETE FROM {table} WHERE collection = ?", (spec.number,))
        self.db.execute("DELETE FROM collections WHERE number = ?", (spec.number,))

    def fulltext(self, spec: Spec) -> FullText:
        return FullText(self.db, spec.number)

    def insert(self, spec: Spec, batch: Batch) -> range:
        """Write rows that nobody sees until `publish`, and give their keys."""
        first = settings.reserve(self.db, "next_record_key", len(batch))
        keys = range(first, first + len(batch))
        self.db.execute_many(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?)",
            zip(keys, batch.ids, batch.texts, batch.metadata, batch.expires_at, strict=True),
        )
        self.write_vectors(spec.generation, keys, batch.vectors)
        texts = [(key, text) for key, text in zip(keys, batch.texts, strict=True) if text]
        if texts and spec.has_keywords:
            self.fulltext(spec).add(texts)
            self.db.execute(
                "UPDATE collections SET texts = texts + ? WHERE number = ?",
                (len(texts), spec.number),
            )
        return keys

    def write_vectors(self, generation: int, keys: Sequence[int], vectors: Any) -> None:
        self.db.execute_many(
            "INSERT INTO record_vectors VALUES (?, ?)",
            zip([2 * key + generation % 2 for key in keys], vectors, strict=True),
        )

    def publish(self, spec: Spec, keys: range) -> list[int]:
        """Make inserted rows visible, and give the keys of those that they replace."""
        parameters = (spec.number, keys[0], keys[-1])
        replaced = self.db.column(
            "SELECT l.key FROM records AS r CROSS JOIN live_records AS l "
            "ON l.collection = ? AND l.id = r.id WHERE r.key BETWEEN ? AND ?",
            parameters,
        )
        self.db.execute(
            "INSERT INTO live_records SELECT ?, id, key, expires_at FROM records "
            "WHERE key BETWEEN ? AND ? ON CONFLICT (collection, id) "
            "DO UPDATE SET key = excluded.key, expires_at = excluded.expires_at",
            parameters,
        )
        return replaced

    def unpublish(self, spec: Spec, keys: Sequence[int]) -> None:
        self.db.execute(
            "DELETE FROM live_records WHERE collection = ? "
            f"AND id IN (SELECT id FROM records WHERE key {IN_LIST})",
            (spec.number, sql_list(keys)),
        )

    def set_metadata(self, keys: Sequence[int], metadata: Sequence[str]) -> None:
        self.db.execute_many(
            "UPDATE records SET metadata = ? WHERE key = ?", zip(metadata, keys, strict=True)
        )

    def set_expiry(self, spec: Spec, ids: Sequence[str], keys: Sequence[int], at: Any) -> None:
        self.db.execute(
            f"UPDATE records SET expires_at = ? WHERE key {IN_LIST}", (at, sql_list(keys))
        )
        self.db.execute(
            f"UPDATE live_records SET expires_at = ? WHERE collection = ? AND id {IN_LIST}",
            (at, spec.number, sql_list(ids)),
        )

    def erase(self, spec: Spec, keys: Sequence[int]) -> list[str]:
        """Remove rows that are not visible, and give their texts."""
        rows = self.db.rows(
            f"DELETE FROM records WHERE key {IN_LIST} RETURNING key, text", (sql_list(keys),)
        )
        self.db.execute(
            f"DELETE FROM record_vectors WHERE position {IN_LIST}", (sql_list(positions(keys)),)
        )
        if spec.has_keywords and (texts := [row for row in rows if row[1]]):
            merged = self.fulltext(spec).remove(texts, spec.texts)
            self.db.execute(
                "UPDATE collections SET texts = texts - ?1, "
                "erased_texts = iif(?2, 0, erased_texts + ?1) WHERE number = ?3",
                (len(texts), merged, spec.number),
            )
        return [text for _, text in rows if text is not None]

    def log(self, spec: Spec, written: Sequence[int], removed: Sequence[int], growth: int) -> int:
        """Number a change to the visible records. `spec` must be from just before it."""
        change = spec.change + len(written) + len(removed)
        self.db.execute(
            "UPDATE collections SET change = ?, size = size + ?, last_erasure = ? WHERE number = ?",
            (change, growth, change if len(removed) else spec.last_erasure, spec.number),
        )
        if change - spec.change <= LOGGED_KEYS:
            self.db.execute(
                "INSERT INTO collection_changes VALUES (?, ?, ?, ?, ?)",
                (spec.number, change, spec.change, _blob(written), _blob(removed)),
            )
        self.db.execute(
            "DELETE FROM collection_changes WHERE collection = ? AND change < ?",
            (spec.number, change - LOGGED_KEYS),
        )
        return change

    def changes_since(self, spec: Spec, change: int) -> tuple[set[int], set[int]] | None:
        """The keys written and removed since `change`, or None if the log has a gap."""
        written: set[int] = set()
        removed: set[int] = set()
        for reached, previous, written_keys, removed_keys in self.db.rows(
            "SELECT change, previous, written, removed FROM collection_changes "
            "WHERE collection = ? AND change > ? ORDER BY change",
            (spec.number, change),
        ):
            if previous != change:
                return None
            change = reached
            written.update(np.frombuffer(written_keys, "<u8").tolist())
            removed.update(np.frombuffer(removed_keys, "<u8").tolist())
        return (written - removed, removed) if change == spec.change else None

    def live_keys(self, spec: Spec) -> list[int]:
        """Expired ones too, until they are swept."""
        return self.db.column("SELECT key FROM live_records WHERE collection = ?", (spec.number,))

    def keys_of(self, spec: Spec, ids: Sequence[str], now: float) -> dict[str, int]:
        return dict(
            self.db.rows(
                f"SELECT l.id, l.key {_BY_ID} WHERE l.collection = ? AND {_UNEXPIRED}",
                (sql_list(ids), spec.number, now),
            )
        )

    def expired_keys(self, spec: Spec, now: float, limit: int = 2**62) -> list[int]:
        return self.db.column(
            "SELECT key FROM live_records WHERE collection = ? AND expires_at <= ? LIMIT ?",
            (spec.number, now, limit),
        )

    def next_expiry(self, spec: Spec, after: float) -> float | None:
        moment: float | None = self.db.value(
            "SELECT min(expires_at) FROM live_records WHERE collection = ? AND expires_at > ?",
            (spec.number, after),
        )
        return moment

    def page(self, spec: Spec, after: str, limit: int, now: float) -> list[Row]:
        """(id, key) pairs in order of id."""
        return self.db.rows(
            "SELECT id, key FROM live_records AS l "
            f"WHERE collection = ? AND id > ? AND {_UNEXPIRED} ORDER BY id LIMIT ?",
            (spec.number, after, now, limit),
        )

    def first_by_id(self, keys: Keys, after: str, limit: int) -> list[int]:
        return self.db.column(
            f"SELECT key FROM records WHERE key {IN_LIST} AND id > ? ORDER BY id LIMIT ?",
            (sql_list(keys), after, limit),
        )

    def records(self, keys: Sequence[int] | Keys) -> list[Row]:
        """(id, text, metadata, expires_at) in the order of the keys."""
        query = f"SELECT r.id, r.text, r.metadata, r.expires_at {_BY_KEY}"
        return self.db.rows(query, (sql_list(keys),))

    def short_rows(self, keys: Keys, longest: int) -> list[Row]:
        """Pairs of a key, and its id, text and metadata as three JSON values with commas."""
        return self.db.rows(
            "SELECT r.key, CAST(concat_ws(',', json_quote(r.id), json_quote(r.text), r.metadata) "
            f"AS BLOB) {_BY_KEY} "
            "WHERE coalesce(octet_length(text), 0) + octet_length(metadata) <= ?",
            (sql_list(keys), longest),
        )

    def metadata(self, keys: Keys) -> list[str]:
        return self.db.column(f"SELECT r.metadata {_BY_KEY}", (sql_list(keys),))

    def vectors(self, spec: Spec, keys: Sequence[int] | Keys) -> list[bytes]:
        """One blob for each key that still has a row, in order. None after a re-embedding."""
        return self.db.column(
            f"SELECT v.vectors FROM collections AS c CROSS JOIN {LIST} AS wanted "
            "CROSS JOIN record_vectors AS v ON v.position = 2 * wanted.value + c.generation % 2 "
            "WHERE c.number = ? AND c.generation = ?",
            (sql_list(keys), spec.number, spec.generation),
        )

    def stage(self, spec: Spec, load: str, keys: range, now: float) -> None:
        self.db.execute(
            "INSERT INTO staged_records VALUES (?, ?, ?, ?, ?)",
            (keys[0], keys[-1], spec.number, load, now),
        )

    def unstage(self, load: str) -> list[range]:
        rows = self.db.rows(
            "DELETE FROM staged_records WHERE load = ? RETURNING first_key, last_key", (load,)
        )
        return [range(first, last + 1) for first, last in sorted(rows)]

    def loads_idle_since(self, spec: Spec, moment: float) -> list[str]:
        return self.db.column(
            "SELECT load FROM staged_records WHERE collection = ? "
            "GROUP BY load HAVING max(staged_at) < ?",
            (spec.number, moment),
        )

    def bury(self, spec: Spec, keys: Sequence[int]) -> None:
        self.db.execute(
            f"INSERT INTO dead_records SELECT ?, value FROM {LIST}", (spec.number, sql_list(keys))
        )

    def has_buried(self, spec: Spec) -> bool:
        query = "SELECT 1 FROM dead_records WHERE collection = ? LIMIT 1"
        return bool(self.db.value(query, (spec.number,)))

    def take_buried(self, spec: Spec, limit: int) -> list[int]:
        return self.db.column(
            "DELETE FROM dead_records WHERE collection = ? AND key IN "
            "(SELECT key FROM dead_records WHERE collection = ? LIMIT ?) RETURNING key",
            (spec.number, spec.number, limit),
        )

    def merge_keywords(self, spec: Spec) -> None:
        if spec.has_keywords:
            self.fulltext(spec).merge_gradually()
            query = "UPDATE collections SET erased_texts = 0 WHERE number = ?"
            self.db.execute(query, (spec.number,))


def _blob(keys: Sequence[int]) -> bytes:
    return np.array(keys, "<u8").tobytes()
