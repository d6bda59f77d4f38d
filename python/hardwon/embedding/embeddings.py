"""A store's embedder: checked against the one on record, windowed and cached."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hardwon.db import Database, settings
from hardwon.embedding.cache import EmbeddingCache, digest
from hardwon.embedding.embedder import Embedder
from hardwon.embedding.windows import windows
from hardwon.engine.checks import check_vectors
from hardwon.engine.contract import Progress, Vectors
from hardwon.errors import EmbedderError, Error, MismatchError, StorageError, VectorError

_TEXTS_PER_CALL = 512
_DOCUMENT, _QUERY = "document", "query"


class Embeddings:
    """Call it outside `Database.write` where you can: a model is slow, and other writers wait."""

    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db = db
        self.embedder = embedder
        self.cache = EmbeddingCache(db)

    @property
    def name(self) -> str:
        return self.embedder.name

    def documents(self, texts: Sequence[str], progress: Progress | None = None) -> list[Vectors]:
        """A matrix for each text: one row, or one for each part of a long text."""
        return self._embed(texts, _DOCUMENT, progress)

    def queries(self, texts: Sequence[str], progress: Progress | None = None) -> Vectors:
        """One row for each text. That of a long text is the mean of its parts."""
        embedded = self._embed(texts, _QUERY, progress)
        return np.array([parts[0] if len(parts) == 1 else parts.mean(axis=0) for parts in embedded])

    def query(self, text: str) -> Vectors:
        vector: Vectors = self.queries([text])[0]
        return vector

    def check(self, name: str | None = None) -> None:
        """Refuse a model, by default this handle's, that is not the one on record."""
        name = name or self.name
        recorded = settings.get(self._db, "embedder")
        if recorded not in (None, name):
            raise MismatchError(
                f"{self._db.path} was embedded with {recorded!r}, not {name!r}. Open it with "
                f"{recorded!r} (`embedder=`, or HARDWON_EMBEDDER), or move it to the new model "
                "with `hardwon reembed` or `hardwon.open(path).reembed(embedder)`."
            )

    def record(self) -> None:
        """Call inside the write that stores vectors: it ties the store to this embedder."""
        if settings.get(self._db, "embedder") != self.name:
            self.check()
            settings.put(self._db, "embedder", self.name)
        self.cache.save()

    def forget(self, texts: Iterable[str]) -> None:
        """Take deleted texts out of the cache, whichever embedder this handle has."""
        models = {self.name, settings.get(self._db, "embedder") or self.name}
        self.cache.forget(
            digest(model, role, text)
            for text in texts
            for model in models
            for role in (_DOCUMENT, _QUERY)
        )

    def close(self) -> None:
        if self.cache.has_unsaved:
            # The cache only saves time: it is not worth waiting for, or failing over.
            with suppress(StorageError), self._db.write(wait=False):
                self.cache.save()

    def _embed(self, texts: Sequence[str], role: str, progress: Progress | None) -> list[Vectors]:
        embedder = call = self.embedder
        if role == _QUERY and hasattr(embedder, "embed_queries"):
            call = embedder.embed_queries
        else:
            role = _DOCUMENT
        self.check(embedder.name)
        digests = [digest(embedder.name, role, text) for text in texts]
        known = self.cache.get(digests)
        new = {key: text for key, text in zip(digests, texts, strict=True) if key not in known}
        if new:
            made = dict(zip(new, self.compute(list(new.values()), call, progress), strict=True))
            self.cache.put(made)
            known |= made
        return [known[key] for key in digests]

    def compute(
        self,
        texts: Sequence[str],
        call: Callable[[list[str]], Any],
        progress: Progress | None = None,
    ) -> list[Vectors]:
        """Run the model itself, with no cache and no check of the store's record."""
        windowed = [windows(text, self.embedder) for text in texts]
        parts = [part for text_parts in windowed for part in text_parts]
        # Models run fastest on texts of like length.
        order = sorted(range(len(parts)), key=lambda row: len(parts[row]))
        batches: list[Vectors] = []
        for start in range(0, len(parts), _TEXTS_PER_CALL):
            batch = [parts[row] for row in order[start : start + _TEXTS_PER_CALL]]
            batches.append(self._call(call, batch, batches[0].shape[1] if batches else None))
            if progress:
                progress(start + len(batch), len(parts))
        if not batches:
            return []
        vectors = np.concatenate(batches)[np.argsort(order)]
        ends = np.cumsum([len(text_parts) for text_parts in windowed]).tolist()
        return [vectors[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _call(
        self, call: Callable[[list[str]], Any], texts: list[str], ndim: int | None
    ) -> Vectors:
        try:
            vectors = check_vectors(call(texts), ndim, "cos")
        except VectorError as error:
            raise EmbedderError(f"the embedder {self.name!r} gave bad output: {error}") from None
        except Error:
            raise
        except Exception as error:
            raise EmbedderError(f"the embedder {self.name!r} failed: {error!r}") from error
        if len(vectors) != len(texts):
            raise EmbedderError(
                f"the embedder {self.name!r} gave {len(vectors)} vectors for {len(texts)} texts"
            )
        return vectors.copy()  # The embedder may fill the same array on its next call.
