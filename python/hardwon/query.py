"""One ranked answer over keys, patterns, experiences and collections."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from hardwon.errors import InputError, InputTypeError
from hardwon.parts import Candidate, Context, Part
from hardwon.privacy import mask_secrets
from hardwon.values import check_count, check_text

_COLLECTION = "collection"
# What is less alike than this, and has none of the query's words, is noise.
_RELEVANCE_FLOOR = 0.2
_WORD = re.compile(r"[^\W_]+")
_RANKED_CHARS = 20_000


class QueryHit(msgspec.Struct, frozen=True):
    source: str
    """One of "kv", "pattern", "experience" or "collection:NAME"."""
    id: str
    score: float
    text: str
    metadata: dict[str, Any]


def query(
    context: Context, parts: Mapping[str, Part], text: str, k: int, sources: Sequence[str] | None
) -> list[QueryHit]:
    check_text(text, "the query")
    k = check_count(k, "k", 1)
    found: list[tuple[str, Candidate]] = []
    for source in _chosen(sources, [*parts, *(f"{_COLLECTION}:{n}" for n in context.collections)]):
        if source in parts:
            candidates = parts[source]._candidates(text, 2 * k)
        else:
            candidates = _from_collection(context, source.partition(":")[2], text, 2 * k)
        found += [(source, candidate) for candidate in candidates]
    if not found:
        return []
    candidates = [candidate for _, candidate in found]
    similarity, coverage = _similarities(context, text, candidates), _coverage(text, candidates)
    # Squared, so that a few small words in common do not lift a text over the floor.
    scores = similarity + coverage**2 * (1 - similarity) / 2
    hits: dict[str, QueryHit] = {}
    for at in np.argsort(-scores, kind="stable").tolist():
        if len(hits) < k and scores[at] >= _RELEVANCE_FLOOR:
            source, candidate = found[at]
            shown, metadata = mask_secrets(candidate.text), _masked(candidate.metadata)
            hit = QueryHit(source, candidate.id, float(scores[at]), shown, metadata)
            hits.setdefault(" ".join(candidate.text.casefold().split()), hit)
    return list(hits.values())


def _chosen(sources: Sequence[str] | None, known: list[str]) -> list[str]:
    if sources is None:
        return known
    if isinstance(sources, str):
        raise InputTypeError(f"sources must be a list, such as [{sources!r}]")
    for source in sources:
        if source not in (*known, _COLLECTION):
            raise InputError(f"unknown source {source!r}; this store has {', '.join(known)}")
    return [source for source in known if source in sources or source.partition(":")[0] in sources]


def _from_collection(context: Context, name: str, text: str, k: int) -> list[Candidate]:
    collection = context.collections.open(name)
    is_cosine = collection.metric == "cos"
    return [
        Candidate(hit.id, hit.text, hit.similarity if is_cosine else None, hit.metadata)
        for hit in collection.search(text, k, context=0)
        if hit.text
    ]


def _similarities(context: Context, text: str, candidates: Sequence[Candidate]) -> Any:
    """Cosines under the store's embedder, which makes every source comparable."""
    unknown = [one.text[:_RANKED_CHARS] for one in candidates if one.similarity is None]
    vector = context.embeddings.query(text)
    computed = iter(
        (parts @ vector / np.linalg.norm(parts, axis=1)).max() / np.linalg.norm(vector)
        for parts in context.embeddings.documents(unknown)
    )
    return np.array([next(computed) if c.similarity is None else c.similarity for c in candidates])


def _coverage(text: str, candidates: Sequence[Candidate]) -> Any:
    """The share of the query's words in each text. Sources' BM25 scores are not comparable."""
    words = set(_WORD.findall(text.casefold()))
    held = np.array([_holds(words, candidate.text.casefold()) for candidate in candidates], float)
    rarity = np.log((len(candidates) + 1) / (held.sum(axis=0) + 0.5)) * [len(w) for w in words]
    return held @ rarity / rarity.sum() if words else np.zeros(len(candidates))


def _holds(words: set[str], text: str) -> list[bool]:
    present = set(_WORD.findall(text))
    # Chinese and Japanese words have no spaces around them.
    return [word in present or (not word.isascii() and word in text) for word in words]


def _masked(value: Any, name: str = "") -> Any:
    """A field's name, such as "password", can be all that marks its value as a secret."""
    if isinstance(value, dict):
        return {key: _masked(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, name) for item in value]
    if isinstance(value, str):
        return mask_secrets(f"{name}: {value}").removeprefix(f"{name}: ")
    return value
