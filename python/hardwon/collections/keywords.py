"""Keyword search by BM25, and its fusion with vector search."""

import math

import numpy as np

from hardwon.collections.nearest import Scores, nearest, similarities, unit_range
from hardwon.collections.replica import Replica
from hardwon.collections.tables import Tables, as_keys
from hardwon.db.fulltext import phrases
from hardwon.engine.contract import Keys, Mask, Vectors

KEYWORD_WEIGHT = 0.5
_MOST_PHRASES = 256
# A word in more texts than this says little and costs much, so rarer words go first.
_COMMON_SHARE = 0.005
_COMMON_AT_LEAST = 400
_CANDIDATES_AT_LEAST = 24


def keyword_matches(
    tables: Tables, replica: Replica, text: str, allow: Mask | None, *, at_least: int
) -> tuple[Keys, Scores]:
    """The matching records in order of key, each with a strength from 0 to 1.

    Common words are left out, unless the others match fewer than `at_least` records.
    """
    fulltext, size = tables.fulltext(replica.spec), replica.spec.texts
    common_from = max(_COMMON_AT_LEAST, int(size * _COMMON_SHARE))
    wanted = sorted(phrases(text), key=len, reverse=True)[:_MOST_PHRASES] if size else []
    for phrase in wanted if size >= common_from else ():
        known = phrase in replica.common_phrases
        if not known and fulltext.count(phrase, common_from) == common_from:
            replica.common_phrases.add(phrase)
    rare = [phrase for phrase in wanted if phrase not in replica.common_phrases]
    keys, strengths = _scored(tables, replica, rare, allow)
    if len(keys) < at_least and len(rare) < len(wanted):
        return _scored(tables, replica, wanted, allow)
    return keys, strengths


def _scored(
    tables: Tables, replica: Replica, wanted: list[str], allow: Mask | None
) -> tuple[Keys, Scores]:
    fulltext, size = tables.fulltext(replica.spec), replica.spec.texts
    found: list[int] = []
    weights: list[float] = []
    counts, idfs = [], []
    for phrase in wanted:
        phrase_keys, phrase_weights = fulltext.term_weights(phrase, size)
        found += phrase_keys
        weights += phrase_weights
        counts.append(len(phrase_keys))
        idfs.append(math.log((size + 1) / (max(1, len(phrase_keys)) + 0.5)))
    if not found:
        return as_keys([]), np.zeros(0)
    keys, positions = np.unique(as_keys(found), return_inverse=True)
    scores = np.bincount(positions, np.array(weights) * np.repeat(idfs, counts))
    # The keyword index also holds staged, expired and replaced rows; the vector index does not.
    slots = replica.index.slots(keys)
    visible = slots >= 0 if allow is None or not len(allow) else (slots >= 0) & allow[slots]
    keys, scores = keys[visible], scores[visible]
    return keys, scores / max(sum(idfs), scores.max(initial=0))


def best(keys: Keys, scores: Scores, k: int) -> np.ndarray:
    """The positions of the k highest scores. Ties go to the lower key."""
    return np.lexsort((keys, -scores))[:k]


def fused(similarity: Scores, strength: Scores) -> Scores:
    """Keywords close part of the gap between the similarity and 1."""
    return similarity + KEYWORD_WEIGHT * strength * (1 - similarity.clip(max=1))


def hybrid(
    tables: Tables,
    replica: Replica,
    text: str,
    vector: Vectors,
    k: int,
    expansion: int,
    exact: bool,
    allow: Mask | None,
) -> tuple[Keys, Scores, Scores]:
    """Keys, fused scores and similarities. Each side's candidates are scored by both."""
    depth = max(_CANDIDATES_AT_LEAST, 2 * k)
    matched, strengths = keyword_matches(tables, replica, text, allow, at_least=0)
    near, _ = nearest(replica, vector, depth, expansion, exact, allow)
    keys = np.union1d(near, matched[best(matched, strengths, depth)])
    similarity = similarities(replica, vector, keys)
    scores = unit_range(similarity, replica.spec.metric)
    if len(matched):
        at = np.minimum(np.searchsorted(matched, keys), len(matched) - 1)
        strength = np.where(matched[at] == keys, strengths[at], 0)
    else:
        strength = np.zeros(len(keys))
    scores = fused(scores, strength)
    order = best(keys, scores, k)
    return keys[order], scores[order], similarity[order]
