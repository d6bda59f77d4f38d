"""Makes an import all or nothing, without having other writers wait for the model.

It runs twice: into a throwaway store, which embeds the texts, and then in one transaction.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from hardwon.db import Database
from hardwon.db.connection import IN_MEMORY
from hardwon.embedding.cache import EmbeddingCache
from hardwon.engine.contract import Vectors
from hardwon.parts import Context


class _Unbounded(EmbeddingCache):
    def __init__(self, db: Database, kept: dict[bytes, Vectors]) -> None:
        super().__init__(db)
        self._kept = kept

    def get(self, digests: Sequence[bytes]) -> dict[bytes, Vectors]:
        return {key: self._kept[key] for key in digests if key in self._kept}

    def put(self, entries: dict[bytes, Vectors]) -> None:
        self._kept.update(entries)


@contextmanager
def rehearsed(context: Context, rehearse: Callable[[Context], None]) -> Iterator[None]:
    """A write, in which every text that `rehearse` embedded is at hand."""
    embeddings = context.embeddings
    embeddings.check()
    kept: dict[bytes, Vectors] = {}
    scratch = Context(
        Database(IN_MEMORY), context.clock, random.Random(0), lambda: embeddings.embedder
    )
    with closing(scratch):
        scratch.embeddings.cache = _Unbounded(scratch.db, kept)
        rehearse(scratch)
    with context.db.write():
        usual, embeddings.cache = embeddings.cache, _Unbounded(context.db, kept)
        try:
            yield
        finally:
            embeddings.cache = usual
