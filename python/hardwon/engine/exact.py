"""Exact distances and nearest neighbours in NumPy."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hardwon.engine.contract import Keys, Mask, Metric, Vectors

Slots: TypeAlias = NDArray[np.int64]
Distances: TypeAlias = NDArray[np.float32]

# Temporary matrices hold about this many numbers, whatever the size of the job.
BLOCK = 1 << 22


def blocks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, BLOCK // max(1, width))
    return (slice(start, start + step) for start in range(0, rows, step))


def norm_terms(vectors: Vectors, metric: Metric) -> NDArray[np.float32]:
    """What a scan needs of each row's length: its square for L2, its inverse for cosine."""
    squared: NDArray[np.float32] = np.einsum("ij,ij->i", vectors, vectors)
    return np.reciprocal(np.sqrt(squared)) if metric == "cos" else squared


def paired_distances(left: Vectors, right: Vectors, metric: Metric) -> Distances:
    """Distances row by row, in float64, so that equal rows get equal distances."""
    first, second = left.astype(np.float64), right.astype(np.float64)
    if metric == "l2sq":
        difference = first - second
        return _dot(difference, difference).astype(np.float32)
    products = _dot(first, second)
    if metric == "cos":
        products = np.minimum(products / np.sqrt(_dot(first, first) * _dot(second, second)), 1)
    return (1 - products).astype(np.float32)


def distances_to(query: Vectors, vectors: Vectors, slots: Slots, metric: Metric) -> Distances:
    distances = np.empty(len(slots), np.float32)
    for block in blocks(len(slots), len(query)):
        distances[block] = paired_distances(vectors[slots[block]], query, metric)
    return distances


def best(keys: Keys, distances: Distances, k: int) -> tuple[Keys, Distances]:
    order = np.lexsort((keys, distances))[:k]
    return keys[order], distances[order]


def pairwise(left: Vectors, right: Vectors, metric: Metric) -> Vectors:
    """The distance from every row of `left` to every row of `right`."""
    result = np.empty((len(left), len(right)), np.float32)
    for columns in blocks(len(right), right.shape[1]):
        others = right[columns]
        for rows in blocks(len(left), max(others.shape)):
            result[rows, columns] = _pairwise_block(left[rows], others, metric)
    return result


def shortlists(
    queries: Vectors,
    vectors: Vectors,
    terms: NDArray[np.float32],
    excluded: Mask | None,
    k: int,
    metric: Metric,
) -> Iterator[Slots]:
    """For each query, the rows that float32 rounding leaves a chance of being in its top k."""
    rounding = (4 + math.sqrt(vectors.shape[1])) * 2.0**-21
    longest = math.sqrt(terms.max()) if metric == "ip" else 0.0
    for block in blocks(len(queries), len(vectors) // 4):
        squares = _dot(queries[block], queries[block])
        factor = -1 / np.sqrt(squares[:, None]) if metric == "cos" else -2
        scores = (queries[block] * factor) @ vectors.T
        if metric == "cos":
            scores *= terms
        elif metric == "l2sq":
            scores += terms
        if excluded is not None:
            np.copyto(scores, np.inf, where=excluded)
        for square, row in zip(squares.tolist(), scores, strict=True):
            kth = float(np.partition(row, k - 1)[k - 1])
            if metric == "l2sq":
                # A row that competes is no longer than the query plus the k-th distance.
                scale = 3 * square + 2 * abs(kth + square) + 1e-32
            else:
                scale = 1 + 2 * math.sqrt(square) * longest
            yield (row <= kth + rounding * scale).nonzero()[0]


def _pairwise_block(left: Vectors, right: Vectors, metric: Metric) -> NDArray[np.floating]:
    first, second = left.astype(np.float64), right.astype(np.float64)
    products = first @ second.T
    if metric == "ip":
        return 1 - products
    first_squares, second_squares = _dot(first, first)[:, None], _dot(second, second)
    if metric == "cos":
        return np.maximum(1 - products / np.sqrt(first_squares * second_squares), 0)
    squares = first_squares + second_squares
    distances = squares - 2 * products
    # Where the subtraction cancelled most digits, work from the differences instead.
    rows, columns = (distances < 1e-7 * squares).nonzero()
    for block in blocks(len(rows), left.shape[1]):
        row, column = rows[block], columns[block]
        distances[row, column] = paired_distances(left[row], right[column], metric)
    return distances


def _dot(left: NDArray[np.floating], right: NDArray[np.floating]) -> NDArray[np.floating]:
    products: NDArray[np.floating] = np.einsum("...i,...i->...", left, right)
    return products
