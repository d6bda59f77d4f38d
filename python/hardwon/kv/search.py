"""Makes entries findable by meaning. A query embeds them, so that `set` never loads a model."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hardwon.db import Row
from hardwon.kv.tables import Tables
from hardwon.parts import Candidate, Context
from hardwon.values import from_json, to_json

if TYPE_CHECKING:
    from hardwon.collections import Collection

_ENTRIES_PER_STEP = 1000
_SEARCHED_CHARS = 20_000
# Under a key like "reset-password", a text longer than any passphrase is a note, not a secret.
_WORDS_OF_A_SECRET = 10


class EntrySearch:
    def __init__(self, context: Context, tables: Tables) -> None:
        self._context = context
        self._tables = tables

    @property
    def _collection(self) -> Collection:
        return self._context.collections.internal("kv")

    def forget(self, deleted: Sequence[Row]) -> None:
        if ids := [_record_id(space, key) for space, key, indexed, *_ in deleted if indexed]:
            self._collection.delete(ids)

    def candidates(self, text: str, k: int) -> list[Candidate]:
        waiting: list[Row] = []
        if self._context.db.read_only:
            waiting = self._tables.unindexed(2**62, self._context.clock())
        else:
            self._index_new_entries()
        found = [_candidate(row[2], row[0], _searchable(row), None) for row in waiting]
        for hit in self._collection.search(text, k, context=0):
            namespace, key = hit.metadata["namespace"], hit.metadata["key"]
            found.append(_candidate(namespace, key, hit.text or "", hit.similarity))
        return found

    def _index_new_entries(self) -> None:
        db, clock = self._context.db, self._context.clock
        while rows := self._tables.unindexed(_ENTRIES_PER_STEP, clock()):
            batch = self._collection.prepare(
                [_record_id(row[2], row[0]) for row in rows],
                [_searchable(row) for row in rows],
                metadata=[{"namespace": row[2], "key": row[0]} for row in rows],
            )
            with db.write():
                batch = batch.expiring([row[4] for row in rows])
                changed = [
                    id
                    for id, row in zip(batch.ids, rows, strict=True)
                    if not self._tables.mark_indexed(row)
                ]
                self._collection.write(batch.without(changed))
            if len(rows) < _ENTRIES_PER_STEP:
                return


def _record_id(namespace: str, key: str) -> str:
    return hashlib.blake2b(f"{namespace}\0{key}".encode(), digest_size=16).hexdigest()


def _candidate(namespace: str, key: str, text: str, similarity: float | None) -> Candidate:
    return Candidate(key, text, similarity, {"namespace": namespace})


def _searchable(row: Row) -> str:
    """Secrets are masked first, so that neither index nor model sees them."""
    from hardwon.privacy import mask_secrets, scrub_json

    key, value, namespace = row[0], from_json(row[1]), row[2]
    if not isinstance(value, str) or value.count(" ") < _WORDS_OF_A_SECRET:
        # A name, such as "password" or "secrets", can be all that marks a value as a secret.
        for name in (key, namespace.removesuffix("s")):
            (value,) = scrub_json({name: value}, mask_secrets).values()
    shown: Any = value if isinstance(value, str) else to_json(value, "the value")
    return mask_secrets(f"{key}: {shown}")[:_SEARCHED_CHARS]
