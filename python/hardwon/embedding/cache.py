"""Recent embeddings, in memory and in the store."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Sequence

import numpy as np

from hardwon.db import IN_LIST, Database, sql_list
from hardwon.engine.contract import Vectors

STORED_ENTRIES = 4096
MEMORY_ENTRIES = 1024
# Bounds an entry's size. Collections reuse their own rows' vectors, so long texts lose little.
_MOST_PARTS = 4


def digest(model: str, role: str, text: str) -> bytes:
    return hashlib.blake2b(f"{model}\0{role}\0{text}".encode(), digest_size=16).digest()


class EmbeddingCache:
    """New entries reach the file with the next write, so that a search never waits for a commit."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._recent: OrderedDict[bytes, Vectors] = OrderedDict()
        self._unsaved: set[bytes] = set()

    def __len__(self) -> int:
        return int(self._db.value("SELECT count(*) FROM embedding_cache"))

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def get(self, digests: Sequence[bytes]) -> dict[bytes, Vectors]:
        with self._db.lock:
            found = {key: self._recent[key] for key in digests if key in self._recent}
            for key in found:
                self._recent.move_to_end(key)
            if missing := [key for key in digests if key not in found]:
                rows = self._db.rows(
                    f"SELECT digest, parts, vectors FROM embedding_cache WHERE digest {IN_LIST}",
                    (sql_list(missing),),
                )
                for key, parts, blob in rows:
                    found[key] = np.frombuffer(blob, "<f4").reshape(parts, -1)
        return found

    def put(self, entries: dict[bytes, Vectors]) -> None:
        with self._db.lock:
            for key, vectors in list(entries.items())[-MEMORY_ENTRIES:]:
                if len(vectors) <= _MOST_PARTS:
                    self._recent[key] = vectors.copy()
                    self._recent[key].flags.writeable = False
                    self._unsaved.add(key)
            while len(self._recent) > MEMORY_ENTRIES:
                self._unsaved.discard(self._recent.popitem(last=False)[0])

    def forget(self, digests: Iterable[bytes]) -> None:
        gone = set(digests)
        with self._db.write():
            self._unsaved -= gone
            self._db.execute(
                f"DELETE FROM embedding_cache WHERE digest {IN_LIST}", (sql_list(gone),)
            )

    def clear(self) -> None:
        with self._db.write():
            self._recent.clear()
            self._unsaved.clear()
            self._db.execute("DELETE FROM embedding_cache")

    def save(self) -> None:
        """Call inside a write."""
        if not self._unsaved:
            return
        self._db.execute_many(
            "INSERT INTO embedding_cache (digest, parts, vectors) VALUES (?, ?, ?) "
            "ON CONFLICT (digest) DO NOTHING",
            [(key, len(self._recent[key]), self._recent[key].tobytes()) for key in self._unsaved],
        )
        self._db.execute(
            "DELETE FROM embedding_cache "
            "WHERE position <= (SELECT max(position) FROM embedding_cache) - ?",
            (STORED_ENTRIES,),
        )
        self._unsaved.clear()
