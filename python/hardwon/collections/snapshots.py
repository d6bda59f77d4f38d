"""Index snapshots in the store, as chunks that are named by their checksums."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from hardwon.collections.tables import Spec
from hardwon.db import IN_LIST, LIST, Database, blobs, sql_list
from hardwon.engine import backend
from hardwon.errors import DamagedError

CHUNK_BYTES = 64 * 1024
_DIGEST_BYTES = 16
_CHUNKS_PER_STEP = 256
_OWN = "collection = ? AND engine = ?"


class Manifest(NamedTuple):
    change: int
    digests: list[bytes]
    """Empty where the engine had nothing worth keeping."""


class Snapshots:
    """One engine's snapshot of each collection."""

    def __init__(self, db: Database, engine: str) -> None:
        self._db = db
        self.engine = engine

    def change(self, spec: Spec) -> int | None:
        """The change that the snapshot has reached, if there is one that this engine can use."""
        change: int | None = self._usable("change", spec)
        return change

    def size(self, spec: Spec) -> int:
        query = f"SELECT total(length(data)) FROM index_chunks WHERE {_OWN}"
        return int(self._db.value(query, (spec.number, self.engine)))

    def read(self, spec: Spec) -> memoryview:
        """Call inside a read."""
        digests = _split(self._usable("CAST(digests AS BLOB)", spec) or b"")
        found = self._db.rows(
            f"SELECT c.rowid, length(c.data) FROM {LIST} AS wanted CROSS JOIN index_chunks AS c "
            f"ON c.digest = wanted.value WHERE {_OWN} AND typeof(c.data) = 'blob'",
            (sql_list(digests), spec.number, self.engine),
        )
        starts = [0, *accumulate(size for _, size in found)]
        # NumPy asks for huge pages, which are several times as quick to fill.
        snapshot = np.empty(starts[-1], np.uint8).data
        chunks = [snapshot[start:end] for start, end in pairwise(starts)]
        rowids = (rowid for rowid, _ in found)
        blobs.read_into(self._db, "index_chunks", "data", zip(rowids, chunks, strict=True))
        if list(map(xxh3_128_digest, chunks)) != digests:
            raise DamagedError("a chunk of the snapshot is missing or fails its checksum")
        return snapshot

    def stage(self, spec: Spec, snapshot: bytes, *, wait: bool) -> list[bytes]:
        """Write the chunks that the file lacks, a few at a time, and give the digests of all."""
        view = memoryview(snapshot)
        chunks = [view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES)]
        digests = [xxh3_128_digest(chunk) for chunk in chunks]
        stored = self._stored(spec)
        new = [pair for pair in zip(digests, chunks, strict=True) if pair[0] not in stored]
        for start in range(0, len(new), _CHUNKS_PER_STEP):
            with self._db.write(wait=wait or start > 0):
                self._db.execute_many(
                    "INSERT INTO index_chunks SELECT number, ?, ?, ? FROM collections "
                    "WHERE number = ? ON CONFLICT DO NOTHING",
                    [
                        (self.engine, *pair, spec.number)
                        for pair in new[start : start + _CHUNKS_PER_STEP]
                    ],
                )
            self._db.give_way()
        return digests

    def publish(self, spec: Spec, manifest: Manifest) -> bool:
        """Call inside a write. Declines if another process has meanwhile published its own."""
        stored = self._stored(spec)
        if not stored.issuperset(manifest.digests):
            self.prune(spec, manifest.digests)
            return False
        self._db.execute(f"DELETE FROM index_snapshots WHERE {_OWN}", (spec.number, self.engine))
        self._db.execute(
            "INSERT INTO index_snapshots VALUES (?, ?, ?, ?, ?, ?)",
            (
                *(spec.number, self.engine, backend(self.engine).LAYOUT, spec.generation),
                *(manifest.change, b"".join(manifest.digests)),
            ),
        )
        self._delete(spec, self.engine, stored.difference(manifest.digests))
        return True

    def orphans(self, spec: Spec) -> dict[str, set[bytes]]:
        """By engine, the chunks that no snapshot lists: a save is under way, or was cut short."""
        found: dict[str, set[bytes]] = {}
        with self._db.read():
            query = "SELECT engine, digest FROM index_chunks WHERE collection = ?"
            for engine, digest in self._db.rows(query, (spec.number,)):
                found.setdefault(engine, set()).add(digest)
            query = "SELECT engine, CAST(digests AS BLOB) FROM index_snapshots WHERE collection = ?"
            for engine, listed in self._db.rows(query, (spec.number,)):
                found.get(engine, set()).difference_update(_split(listed))
        return {engine: digests for engine, digests in found.items() if digests}

    def prune(self, spec: Spec, among: Iterable[bytes] | None = None) -> None:
        """Delete orphans. A save that loses its chunks this way declines to publish."""
        with self._db.write():
            for engine, digests in self.orphans(spec).items():
                self._delete(
                    spec, engine, digests if among is None else digests.intersection(among)
                )

    def outdated_engines(self, spec: Spec) -> list[str]:
        """The engines whose chunks may hold the codes of vectors that have been deleted."""
        return self._db.column(
            "SELECT engine FROM (SELECT DISTINCT collection, engine FROM index_chunks "
            "WHERE collection = ?) LEFT JOIN index_snapshots USING (collection, engine) "
            "WHERE coalesce(change, 0) < ? OR generation <> ?",
            (spec.number, spec.last_erasure, spec.generation),
        )

    def discard(self, spec: Spec, engine: str) -> None:
        with self._db.write():
            for table in ("index_snapshots", "index_chunks"):
                self._db.execute(f"DELETE FROM {table} WHERE {_OWN}", (spec.number, engine))

    def _delete(self, spec: Spec, engine: str, digests: set[bytes]) -> None:
        self._db.execute(
            f"DELETE FROM index_chunks WHERE {_OWN} AND digest {IN_LIST}",
            (spec.number, engine, sql_list(digests)),
        )

    def _stored(self, spec: Spec) -> set[bytes]:
        query = f"SELECT digest FROM index_chunks WHERE {_OWN}"
        return set(self._db.column(query, (spec.number, self.engine)))

    def _usable(self, column: str, spec: Spec) -> Any:
        return self._db.value(
            f"SELECT {column} FROM index_snapshots "
            f"WHERE {_OWN} AND layout = ? AND generation = ? AND change BETWEEN 0 AND ?",
            (spec.number, self.engine, backend(self.engine).LAYOUT, spec.generation, spec.change),
        )


def _split(listed: bytes) -> list[bytes]:
    return [listed[at : at + _DIGEST_BYTES] for at in range(0, len(listed), _DIGEST_BYTES)]
