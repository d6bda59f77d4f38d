"""Other libraries' models as embedders, for `hardwon.open(path, embedder=...)`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from hardwon.adapters.extras import needs_extra
from hardwon.errors import EmbedderError, InputError, InputTypeError
from hardwon.values import check_count, check_name, check_text

__all__ = ["LangChainEmbedder", "OpenAIEmbedder", "SentenceTransformerEmbedder"]

# Families that were trained with a query and a document prefix, and do not add them themselves.
_TRAINED_PREFIXES = {
    r"\be5-(small|base|large)\b(?!.*instruct)": ("query: ", "passage: "),
    r"\bnomic-embed-text\b": ("search_query: ", "search_document: "),
}
_MODEL_ATTRIBUTES = ("model", "model_name", "model_id", "deployment", "dimensions", "size")
# OpenAI's limits. They are counted here in UTF-8 bytes, since a token is at least one byte.
_INPUTS_PER_REQUEST = 2048
_TOKENS_PER_INPUT = 8192
_TOKENS_PER_REQUEST = 300_000


class LangChainEmbedder:
    """Any LangChain `Embeddings`. `name` defaults to its class and model."""

    def __init__(self, embeddings: Any, name: str | None = None, *, max_chars: int = 8000) -> None:
        if not hasattr(embeddings, "embed_documents"):
            raise InputTypeError(f"expected LangChain Embeddings, not {type(embeddings).__name__}")
        self.embeddings = embeddings
        self.name = _langchain_name(embeddings) if name is None else check_name(name, "name")
        self.max_chars = check_count(max_chars, "max_chars", 1)

    def __call__(self, texts: list[str]) -> Any:
        return self.embeddings.embed_documents(texts)

    def embed_queries(self, texts: list[str]) -> Any:
        return [self.embeddings.embed_query(text) for text in texts]


class _Prefixed:
    """The document prefix is part of the name, because it changes every stored vector."""

    def __init__(
        self, kind: str, model: str, query_prefix: str | None, document_prefix: str | None
    ) -> None:
        self.model = check_name(model, "the model's name")
        trained = (pair for name, pair in _TRAINED_PREFIXES.items() if re.search(name, model, re.I))
        for_query, for_document = next(trained, (None, None))
        self.query_prefix = _prefix(query_prefix, for_query)
        self.document_prefix = _prefix(document_prefix, for_document)
        self.name = f"{kind}:{model}" + (f"+{self.document_prefix}" if self.document_prefix else "")
        self._longest_prefix = max(self.query_prefix or "", self.document_prefix or "", key=len)


class SentenceTransformerEmbedder(_Prefixed):
    """Loads on first use; `options` go to `SentenceTransformer`. It uses the model's prompts."""

    def __init__(
        self,
        model: str,
        *,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__("sentence-transformers", model, query_prefix, document_prefix)
        self._options = options
        for option in ("revision", "truncate_dim"):
            if options.get(option):
                self.name += f"@{options[option]}"

    def __call__(self, texts: list[str]) -> Any:
        return self._model.encode_document(
            texts, prompt=self.document_prefix, show_progress_bar=False
        )

    def embed_queries(self, texts: list[str]) -> Any:
        return self._model.encode_query(texts, prompt=self.query_prefix, show_progress_bar=False)

    @property
    def max_chars(self) -> int:
        return 6 * self._window

    def fits(self, text: str) -> bool:
        prefix = max([self._longest_prefix, *filter(None, self._model.prompts.values())], key=len)
        return len(self._model.tokenizer.encode(prefix + text, verbose=False)) <= self._window

    @property
    def _window(self) -> int:
        return int(self._model.max_seq_length)

    @cached_property
    def _model(self) -> Any:
        with needs_extra("sentence-transformers"):
            from sentence_transformers import SentenceTransformer
        try:
            return SentenceTransformer(self.model, **self._options)
        except Exception as error:
            raise EmbedderError(f"cannot load the model {self.model!r}: {error}") from error


class OpenAIEmbedder(_Prefixed):
    """OpenAI's embeddings, or those of any server at `base_url` that speaks its protocol.

    `options`, such as `timeout` and `max_retries`, go to OpenAI's client.
    """

    def __init__(
        self,
        model: str = "text-embedding-3-small",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        dimensions: int | None = None,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        batch_size: int = _INPUTS_PER_REQUEST,
        max_chars: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__("openai", model, query_prefix, document_prefix)
        self._request: dict[str, Any] = {"model": model}
        if dimensions is not None:
            self._request["dimensions"] = check_count(dimensions, "dimensions", 1)
            self.name += f"@{dimensions}"
        if max_chars is None:
            # Other servers' models often read 512 tokens or fewer, and drop the rest in silence.
            max_chars = _TOKENS_PER_INPUT if model.startswith("text-embedding-") else 1000
        self.max_chars = check_count(max_chars, "max_chars", 1)
        self._batch_size = min(check_count(batch_size, "batch_size", 1), _INPUTS_PER_REQUEST)
        # $OPENAI_API_KEY is for OpenAI: another server is not sent it unless it is passed here.
        key = api_key or ("none" if base_url else None)
        self._options = {"base_url": base_url, "api_key": key, **options}

    def __call__(self, texts: list[str]) -> list[list[float]]:
        return self._embed(texts, self.document_prefix)

    def embed_queries(self, texts: list[str]) -> list[list[float]]:
        return self._embed(texts, self.query_prefix)

    def fits(self, text: str) -> bool:
        return len((self._longest_prefix + text).encode()) <= _TOKENS_PER_INPUT

    def _embed(self, texts: list[str], prefix: str | None) -> list[list[float]]:
        with needs_extra("openai"):
            from openai import OpenAIError
        vectors = []
        # The protocol refuses an empty input.
        for batch in self._batches([(prefix or "") + text or " " for text in texts]):
            try:
                reply = self._client.embeddings.create(input=batch, **self._request)
            except OpenAIError as error:
                where = self._options["base_url"] or "OpenAI"
                raise EmbedderError(f"{self.model!r} at {where} failed: {error}") from error
            vectors += [one.embedding for one in sorted(reply.data, key=lambda one: one.index or 0)]
        return vectors

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            size += (length := len(text.encode()))
            if batch and (len(batch) == self._batch_size or size > _TOKENS_PER_REQUEST):
                yield batch
                batch, size = [], length
            batch.append(text)
        if batch:
            yield batch

    @cached_property
    def _client(self) -> Any:
        from openai import OpenAI

        return OpenAI(**self._options)


def _prefix(given: str | None, trained: str | None) -> str | None:
    return trained if given is None else check_text(given, "a prefix", allow_blank=True)


def _langchain_name(embeddings: Any) -> str:
    embeddings = getattr(embeddings, "underlying_embeddings", embeddings)
    # LangGraph wraps a plain function, and keeps it as `func`.
    kind = getattr(embeddings, "func", type(embeddings))
    if (label := getattr(kind, "__name__", "<lambda>")) == "<lambda>":
        raise InputError(
            "the store records which model made its vectors, and this function has no name: "
            "define it with `def`, or pass `LangChainEmbedder(embeddings, name=...)`"
        )
    settings = (getattr(embeddings, attribute, None) for attribute in _MODEL_ATTRIBUTES)
    known = dict.fromkeys(str(value) for value in settings if isinstance(value, str | int))
    return ":".join(["langchain", label, *known])
