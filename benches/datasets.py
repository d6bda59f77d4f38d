"""Builds and caches the benchmarks' data sets: `python -m benches.datasets [NAME ...]`.

wordnet      100,000 x 384, cosine: `word: gloss` lines, embedded with MiniLM
fashion      60,000 x 784, L2: the pixels of Fashion-MNIST
wide         100,000 x 1,536, cosine: the WordNet lines as the mean activation of MiniLM's last
             feed-forward layer (real activations, but not those of a 1,536-dimension embedder)
inner        100,000 x 384, inner product: the WordNet embeddings before they are normalised
debian       about 61,000 x 384, cosine: package descriptions, with many repeats and near-repeats
gcide        500,000 x 384, cosine: phrases of three to six words from the GCIDE dictionary

Queries are held-out rows of the same source.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benches import corpora
from benches.corpora import CACHE
from hardwon.engine.contract import Metric, Vectors

METRICS: dict[str, Metric] = {
    "wordnet": "cos",
    "fashion": "l2sq",
    "wide": "cos",
    "inner": "ip",
    "debian": "cos",
    "gcide": "cos",
}
QUERIES = 2_000
WORDNET_QUERIES = 10_000
TRUTH_DEPTH = 100


@dataclass(frozen=True)
class Dataset:
    """Under cosine, rows have length 1. `truth` holds each query's nearest rows, nearest first."""

    name: str
    metric: Metric
    base: Vectors
    queries: Vectors
    truth: NDArray[np.int64]

    @property
    def texts(self) -> list[str]:
        return self._texts()[: len(self.base)]

    @property
    def query_texts(self) -> list[str]:
        return self._texts()[len(self.base) :]

    def recall(self, found: NDArray[Any], k: int = 10) -> float:
        """Recall@k of the rows found for the first queries. A tie with the k-th is a hit."""
        hits = 0
        for query, rows, truth in zip(self.queries, found, self.truth, strict=False):
            valid = np.unique(np.asarray(rows[:k]).astype(np.int64))
            valid = valid[(valid >= 0) & (valid < len(self.base))]
            kth = _distances(query, self.base[truth[k - 1 : k]], self.metric)[0]
            # Ties are judged at the precision of the float32 arithmetic that indexes use.
            bound = kth + 1e-6 * max(1.0, abs(kth))
            hits += int((_distances(query, self.base[valid], self.metric) <= bound).sum())
        return hits / (k * len(found))

    def _texts(self) -> list[str]:
        return list(json.loads((CACHE / self.name / "texts.json").read_bytes()))


def load(name: str) -> Dataset:
    """The named data set, built first if the cache lacks it."""
    if not (CACHE / name).exists():
        _BUILDERS[name]()
    arrays = (np.load(CACHE / name / f"{part}.npy") for part in ("base", "queries", "truth"))
    return Dataset(name, METRICS[name], *arrays)


def nearest(base: Vectors, queries: Vectors, metric: Metric, k: int) -> NDArray[np.int64]:
    """Exact neighbours: a wide float32 shortlist, put in order in float64."""
    offsets = np.einsum("ij,ij->i", base, base) / 2 if metric == "l2sq" else np.float32(0)
    shortlist = min(2 * k, len(base))
    truth = []
    for block in np.split(queries, range(200, len(queries), 200)):
        for query, scores in zip(block, offsets - block @ base.T, strict=True):
            rows = np.argpartition(scores, shortlist - 1)[:shortlist]
            truth.append(rows[np.argsort(_distances(query, base[rows], metric))[:k]])
    return np.array(truth)


def _distances(query: Vectors, rows: Vectors, metric: Metric) -> NDArray[np.float64]:
    wide = rows.astype(np.float64)
    return np.asarray(((wide - query) ** 2).sum(axis=1) if metric == "l2sq" else 1 - wide @ query)


def _save(name: str, vectors: Vectors, query_count: int, texts: list[str]) -> None:
    if (CACHE / name).exists():
        return
    if METRICS[name] == "cos":
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    base, queries = vectors[:-query_count], vectors[-query_count:]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        np.save(folder / "base.npy", base)
        np.save(folder / "queries.npy", queries)
        np.save(folder / "truth.npy", nearest(base, queries, METRICS[name], TRUTH_DEPTH))
        (folder / "texts.json").write_text(json.dumps(texts))
        folder.rename(CACHE / name)


def _sample(texts: list[str], count: int) -> list[str]:
    return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:count]]


def _build_wordnet() -> None:
    texts = _sample(corpora.wordnet_glosses(), 100_000 + WORDNET_QUERIES)
    pooled, wide = corpora.embed(texts, ["last_hidden_state", corpora.FEED_FORWARD])
    _save("wordnet", pooled, WORDNET_QUERIES, texts)
    rows = 100_000 + QUERIES
    _save("wide", wide[:rows], QUERIES, texts[:rows])
    _save("inner", pooled[:rows], QUERIES, texts[:rows])


def _build_fashion() -> None:
    images = [corpora.fashion_images("train"), corpora.fashion_images("t10k")[:QUERIES]]
    _save("fashion", np.concatenate(images), QUERIES, [])


def _build_texts(name: str, texts: list[str], size: int) -> None:
    texts = _sample(texts, size + QUERIES)
    _save(name, corpora.embed(texts, ["last_hidden_state"])[0], QUERIES, texts)


_BUILDERS: dict[str, Callable[[], None]] = {
    "wordnet": _build_wordnet,
    "fashion": _build_fashion,
    "wide": _build_wordnet,
    "inner": _build_wordnet,
    "debian": lambda: _build_texts("debian", corpora.package_descriptions(), 100_000),
    "gcide": lambda: _build_texts("gcide", corpora.dictionary_phrases(), 500_000),
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or METRICS:
        dataset = load(wanted)
        print(f"{wanted}: {dataset.base.shape}, {len(dataset.queries)} queries", flush=True)
