"""A LangChain `VectorStore` on a collection, and a retriever on the whole memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from hardwon.adapters.extras import needs_extra
from hardwon.adapters.opening import Adapter, Source, ordinary
from hardwon.aio import AsyncMemory, offload
from hardwon.errors import InputError
from hardwon.memory import Memory
from hardwon.values import check_count, check_number, new_id

with needs_extra("langchain"):
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.vectorstores import VectorStore

if TYPE_CHECKING:
    from hardwon.collections.collection import Ttl, Where
    from hardwon.collections.records import Hit
    from hardwon.embedding import Embedder

__all__ = ["HardwonRetriever", "HardwonVectorStore"]


def _awaitable(name: str) -> Any:
    """LangChain's own threads would wait for ever inside a transaction of `hardwon.aio`."""

    async def call(self: HardwonVectorStore, *args: Any, **options: Any) -> Any:
        return await offload(self.memory, partial(getattr(self, name), *args, **options))

    return call


class HardwonVectorStore(Adapter, VectorStore):
    """Higher scores are better. With `hybrid`, texts are searched by keyword as well."""

    def __init__(
        self,
        memory: Source = None,
        embedding: Embeddings | Embedder | None = None,
        *,
        collection: str = "langchain",
        metric: str | None = None,
        hybrid: bool = False,
    ) -> None:
        self._open(memory, embedding)
        self.collection = self.memory.collection(collection, metric)
        self._embedding = embedding
        self._hybrid = hybrid

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | Embedder | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        store = cls(embedding=embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    @classmethod
    async def afrom_texts(cls, *args: Any, **options: Any) -> Self:
        owner = ordinary(options.get("memory"))
        return await offload(owner, partial(cls.from_texts, *args, **options))

    @property
    def embeddings(self) -> Embeddings | None:
        return self._embedding if isinstance(self._embedding, Embeddings) else None

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        ttl: Ttl = None,
        batch_size: int | None = None,
        **options: Any,
    ) -> list[str]:
        """Add or replace, all or none. `batch_size`, which LangChain's indexer sends, is unused."""
        if isinstance(texts, str) or isinstance(ids, str):
            raise InputError("texts and ids must be lists, not single strings")
        texts = list(texts)
        named = [new_id() if id is None else id for id in ids or [None] * len(texts)]
        self.collection.put(named, texts, metadata=metadatas or None, ttl=ttl, **options)
        return named

    def delete(
        self, ids: list[str] | None = None, *, filter: Where | None = None, **options: Any
    ) -> bool:
        """By id, by filter or by both. Giving neither is refused."""
        self.collection.delete(ids, where=filter, **options)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return [
            Document(record.text or "", id=record.id, metadata=record.metadata)
            for record in self.collection.get(list(ids))
            if record
        ]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        return [_document(hit) for hit in self._search(query, k, **options)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **options: Any
    ) -> list[Document]:
        return [_document(hit) for hit in self._search(embedding, k, **options)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        return [(_document(hit), hit.score) for hit in self._search(query, k, **options)]

    def max_marginal_relevance_search(
        self, query: Any, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        diversity = 1 - check_number(lambda_mult, "lambda_mult", 0, 1)
        candidates = max(check_count(k, "k"), check_count(fetch_k, "fetch_k"))
        hits = self._search(query, k, diversity=diversity, candidates=candidates, **options)
        return [_document(hit) for hit in hits]

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **options: Any,
    ) -> list[Document]:
        return self.max_marginal_relevance_search(embedding, k, fetch_k, lambda_mult, **options)

    aadd_texts = _awaitable("add_texts")
    adelete = _awaitable("delete")
    aget_by_ids = _awaitable("get_by_ids")
    asimilarity_search = _awaitable("similarity_search")
    asimilarity_search_by_vector = _awaitable("similarity_search_by_vector")
    asimilarity_search_with_score = _awaitable("similarity_search_with_score")
    asimilarity_search_with_relevance_scores = _awaitable("similarity_search_with_relevance_scores")
    amax_marginal_relevance_search = _awaitable("max_marginal_relevance_search")
    amax_marginal_relevance_search_by_vector = _awaitable("max_marginal_relevance_search_by_vector")

    def _search(
        self,
        query: Any,
        k: int,
        filter: Where | None = None,
        score_threshold: float | None = None,
        **options: Any,
    ) -> list[Hit]:
        if self._hybrid and isinstance(query, str):
            options = {"mode": "hybrid", "context": 0, **options}
        elif isinstance(query, str):
            options = {"mode": "vector", **options}
        hits = self.collection.search(query, k, filter, **options)
        if score_threshold is None:
            return hits
        floor = check_number(score_threshold, "score_threshold", 0, 1)
        return [hit for hit, relevance in self._relevances(hits) if relevance >= floor]

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        hits = self._search(query, k, **options)
        return [(_document(hit), relevance) for hit, relevance in self._relevances(hits)]

    def _relevances(self, hits: list[Hit]) -> list[tuple[Hit, float]]:
        """Keywords are left out, so that a threshold means the same in a hybrid search."""
        relevance = self._select_relevance_score_fn()
        return [(hit, 0.0 if hit.similarity is None else relevance(hit.similarity)) for hit in hits]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        """From 0 to 1, and rounded, since float32 puts an exact match a hair under 1."""
        if self.collection.metric == "l2sq":
            return lambda score: round(1 / (1 + abs(score)), 5)
        return lambda score: round(min(1.0, max(0.0, score)), 5)


class HardwonRetriever(BaseRetriever):
    """`Memory.query` as a retriever: keys, patterns, experiences and collections in one ranking."""

    memory: Memory | AsyncMemory
    k: int = 4
    sources: list[str] | None = None
    score_threshold: float = 0.0

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, k: int | None = None
    ) -> list[Document]:
        return [
            Document(
                hit.text,
                id=hit.id,
                metadata={**hit.metadata, "hardwon_source": hit.source, "hardwon_score": hit.score},
            )
            for hit in self._sync.query(query, self.k if k is None else k, sources=self.sources)
            if round(hit.score, 5) >= self.score_threshold
        ]

    async def _aget_relevant_documents(self, query: str, **options: Any) -> list[Document]:
        return await offload(self._sync, partial(self._get_relevant_documents, query, **options))

    @property
    def _sync(self) -> Memory:
        memory: Memory = ordinary(self.memory)
        return memory


def _document(hit: Hit) -> Document:
    return Document(hit.text or "", id=hit.id, metadata=hit.metadata)
