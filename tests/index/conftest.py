import numpy as np
import pytest

import hardwon


@pytest.fixture
def rows():
    """Seeded random vectors."""

    def make(count, ndim=16, seed=0):
        return np.random.default_rng(seed).standard_normal((count, ndim)).astype(np.float32)

    return make


@pytest.fixture
def filled(engine):
    """An index of some vectors, keyed by row, on each engine."""

    def make(vectors, metric="cos", **options):
        index = hardwon.Index(ndim=vectors.shape[1], metric=metric, **options)
        index.add(np.arange(len(vectors)), vectors)
        return index

    return make


@pytest.fixture
def scan():
    """The distance from each query to each vector, worked out plainly in float64."""

    def distances(queries, vectors, metric):
        queries, vectors = np.atleast_2d(queries).astype(float), np.array(vectors, float)
        if metric == "l2sq":
            return np.array([((vectors - query) ** 2).sum(axis=1) for query in queries])
        products = queries @ vectors.T
        if metric == "cos":
            products /= np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(vectors, axis=1))
        return 1 - products

    return distances


@pytest.fixture
def recall():
    """The share of the exact ten nearest that a default search finds."""

    def share(index, queries, **options):
        found = index.search(queries, 10, **options).keys
        truth = index.search(queries, 10, exact=True, **options).keys
        return np.mean([np.isin(a, b).mean() for a, b in zip(truth, found, strict=True)])

    return share
