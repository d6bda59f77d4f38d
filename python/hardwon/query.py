"""One ranked answer over keys, patterns, experiences and collections."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from hardwon.collections import function_words
from hardwon.db.fulltext import normalized, phrases
from hardwon.errors import InputError, InputTypeError
from hardwon.parts import Candidate, Context, Part
from hardwon.privacy import mask_secrets, scrub_json
from hardwon.values import check_count, check_text

_COLLECTION = "collection"
# What is less alike than this, and has none of the query's words, is noise.
_RELEVANCE_FLOOR = 0.2
_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS = 256
# A text that has no vector is judged by this much of it, since a model is slow.
_EXCERPT_CHARS = 1000
# How many hits of one collection are read in search of texts that differ.
_MOST_COPIES = 4096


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
    k = min(check_count(k, "k", 1), 2**30)
    found: list[tuple[str, Candidate]] = []
    for source in _chosen(context, parts, sources):
        if source in parts:
            candidates = parts[source]._candidates(text, 2 * k)
        else:
            candidates = _from_collection(context, source.partition(":")[2], text, 2 * k)
        found += [(source, candidate) for candidate in candidates]
    if not found:
        return []
    candidates = [candidate for _, candidate in found]
    scores = _scores(context, text, candidates)
    hits: dict[str, QueryHit] = {}
    for at in np.argsort(-scores, kind="stable").tolist():
        if len(hits) < k and scores[at] >= _RELEVANCE_FLOOR:
            source, candidate = found[at]
            if (wording := _wording(candidate.text)) not in hits:
                shown = mask_secrets(candidate.text)
                metadata = scrub_json(_masked(candidate.metadata), mask_secrets)
                hits[wording] = QueryHit(source, candidate.id, float(scores[at]), shown, metadata)
    return list(hits.values())


def _scores(context: Context, text: str, candidates: Sequence[Candidate]) -> Any:
    words = _words(text)
    coverage = _coverage(words, candidates)
    understands = getattr(context.embeddings.embedder, "understands", None)
    if understands and not understands(text):
        return coverage
    similarity = _similarities(context, text, words, candidates)
    # Squared, so that a few small words in common do not lift a text over the floor.
    return similarity + coverage**2 * (1 - similarity) / 2


def _words(text: str) -> list[str]:
    """The words that tell, longest first. Scripts without spaces give pairs of characters."""
    found = phrases(text)
    grammar = function_words.among(found, text)
    pieces = (phrase.casefold() for phrase in found if phrase not in grammar)
    words = [
        word
        for piece in pieces
        for word in (_WORD.findall(piece) if piece.isascii() else [piece.replace(" ", "")])
    ]
    return sorted(dict.fromkeys(words), key=len, reverse=True)[:_MOST_WORDS]


def _wording(text: str) -> str:
    return " ".join(text.casefold().split())


def _chosen(context: Context, parts: Iterable[str], sources: Sequence[str] | None) -> list[str]:
    """A private collection is searched only by its own name."""
    collections = context.collections
    is_private = dict.fromkeys(parts, False)
    is_private |= {f"{_COLLECTION}:{name}": collections.open(name).private for name in collections}
    known, shared = [*is_private], [source for source in is_private if not is_private[source]]
    if sources is None:
        return shared
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        raise InputTypeError(f"sources must be a list, such as ['kv'], not {sources!r}")
    sources = list(sources)
    for source in sources:
        if source not in (*known, _COLLECTION):
            raise InputError(f"unknown source {source!r}; this store has {', '.join(known)}")
    of_kind = [source for source in shared if source.partition(":")[0] in sources]
    return [source for source in known if source in sources or source in of_kind]


def _from_collection(context: Context, name: str, text: str, k: int) -> list[Candidate]:
    collection = context.collections.open(name)
    is_cosine = collection.metric == "cos"
    depth = k
    while True:
        hits = collection.search(text, depth, context=0)
        distinct: dict[str, Candidate] = {}
        for hit in hits:
            if hit.text and len(distinct) < k:
                similarity = hit.similarity if is_cosine else None
                candidate = Candidate(hit.id, hit.text, similarity, hit.metadata)
                distinct.setdefault(_wording(hit.text), candidate)
        # Copies of one text must not crowd the others out.
        if 2 * len(distinct) >= k or len(hits) < depth or depth >= _MOST_COPIES:
            return list(distinct.values())
        depth = min(8 * depth, _MOST_COPIES)


def _similarities(
    context: Context, text: str, words: Sequence[str], candidates: Sequence[Candidate]
) -> Any:
    """Cosines under the store's embedder, which makes every source comparable."""
    embeddings = context.embeddings
    excerpts = {c.text: _excerpt(c.text, words) for c in candidates if c.similarity is None}
    whole = [one for one, excerpt in excerpts.items() if one == excerpt]
    altered = [one for one, excerpt in excerpts.items() if one != excerpt]
    # An excerpt stays out of the cache, where deleting its record would not find it.
    embedded = embeddings.documents(whole) + embeddings.compute(
        [excerpts[one] for one in altered], embeddings.embedder
    )
    vector = embeddings.query(text)
    cosines = {
        one: (parts @ vector / np.linalg.norm(parts, axis=1)).max() / np.linalg.norm(vector)
        for one, parts in zip(whole + altered, embedded, strict=True)
    }
    return np.array([cosines[c.text] if c.similarity is None else c.similarity for c in candidates])


def _excerpt(text: str, words: Sequence[str]) -> str:
    """Without secrets, and from around the longest of the query's words that the text holds."""
    text = mask_secrets(text)
    if len(text) <= _EXCERPT_CHARS:
        return text
    folded = text.casefold()
    found = next((at for word in words if (at := folded.find(word)) >= 0), 0)
    start = max(0, min(found - _EXCERPT_CHARS // 2, len(text) - _EXCERPT_CHARS))
    return text[start : start + _EXCERPT_CHARS]


def _coverage(words: Sequence[str], candidates: Sequence[Candidate]) -> Any:
    """The share of the query's words in each text. Sources' BM25 scores are not comparable."""
    held = np.array(
        [_holds(words, normalized(candidate.text).casefold()) for candidate in candidates], float
    )
    rarity = np.log((len(candidates) + 1) / (held.sum(axis=0) + 0.5)) * [len(w) for w in words]
    return held @ rarity / rarity.sum() if words else np.zeros(len(candidates))


def _holds(words: Sequence[str], text: str) -> list[bool]:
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
