"""How every adapter is told which store to use."""

import os
from typing import Any, Self, TypeAlias

import hardwon
from hardwon.adapters.embedders import LangChainEmbedder
from hardwon.aio import AsyncMemory
from hardwon.errors import InputError
from hardwon.memory import Memory

Source: TypeAlias = Memory | AsyncMemory | str | os.PathLike[str] | None
"""An open store, the path of one, or None for the default path."""


def ordinary(source: Source) -> Any:
    """The store beneath an awaitable one. Any other source stays as it is."""
    return source.sync if isinstance(source, AsyncMemory) else source


class Adapter:
    """Closes the store only if it opened it."""

    memory: Memory

    def _open(self, source: Source, embeddings: Any = None) -> None:
        self._owns_memory = not isinstance(source, Memory | AsyncMemory)
        if not isinstance(source, Memory | AsyncMemory):
            if hasattr(embeddings, "embed_documents"):
                embeddings = LangChainEmbedder(embeddings)
            self.memory = hardwon.open(source, embeddings)
        elif embeddings is None:
            self.memory = ordinary(source)
        else:
            raise InputError(
                "an open store has its embedder already: give a path instead, or open the store "
                "with `embedder=LangChainEmbedder(embeddings)`"
            )

    def close(self) -> None:
        if self._owns_memory:
            self.memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
