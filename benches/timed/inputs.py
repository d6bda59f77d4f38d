"""Seeded texts on many topics, and an embedder cheap enough to fill large stores with them."""

import zlib
from itertools import product

import numpy as np
from numpy.typing import NDArray

NDIM = 64
EMBEDDER = "benches.timed.inputs:WordEmbedder"
_TOPICS, _WORDS_OF_A_TOPIC, _BUCKETS = 500, 12, 4096


class WordEmbedder:
    """Sums a vector for each word, so that the texts of a topic form a cluster."""

    def __init__(self, seed: int = 0) -> None:
        self.name = f"words-{seed}"
        rng = np.random.default_rng(seed)
        # As with real embeddings, a few directions hold most of the variance.
        spread = np.arange(1, NDIM + 1, dtype=np.float32) ** -0.5
        self._table = rng.standard_normal((_BUCKETS, NDIM), np.float32) * spread

    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        split = [text.encode().split() or [b""] for text in texts]
        buckets = np.array([zlib.crc32(word) for words in split for word in words]) % _BUCKETS
        starts = np.cumsum([0, *map(len, split)])[:-1]
        return np.add.reduceat(self._table[buckets], starts)


def other_embedder() -> WordEmbedder:
    return WordEmbedder(1)


class Inputs:
    """No two calls give the same text, so no cache answers for the operation."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.embedder = WordEmbedder()
        syllables = [*map("".join, product("bdklmnrstv", "aeiou"))]
        words = np.array([*map("".join, product(syllables, repeat=3))], object)
        self._words = np.random.default_rng(0).permutation(words)[:30_000]

    def texts(self, count: int) -> list[str]:
        """Five words of one topic, and four of a common vocabulary with Zipf's frequencies."""
        topics = self.rng.integers(1, _TOPICS + 1, size=(count, 1)) * _WORDS_OF_A_TOPIC
        own = self.rng.integers(_WORDS_OF_A_TOPIC, size=(count, 5)) - topics
        common = (len(self._words) ** self.rng.random((count, 4))).astype(int)
        return [*map(" ".join, self._words[np.hstack([own, common])].tolist())]

    def text(self) -> str:
        return self.texts(1)[0]

    def vectors(self, count: int) -> NDArray[np.float32]:
        return self.embedder(self.texts(count))
