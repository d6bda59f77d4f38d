"""Validation of metrics, dimensions and vectors, shared by both engines."""

import operator
from typing import Any, cast, get_args

import numpy as np

from hardwon.engine.contract import Metric, Vectors
from hardwon.errors import InputError, InputTypeError, VectorError

MAX_NDIM = 8192
# Squared distances between longer vectors, and cosines of shorter ones, do not fit a float32.
MAX_SQUARED_NORM = 1e36
MIN_SQUARED_NORM = 1e-36


def check_metric(metric: object) -> Metric:
    if metric not in get_args(Metric):
        raise InputError(f"metric must be 'cos', 'ip' or 'l2sq', not {metric!r}")
    return cast(Metric, metric)


def check_ndim(ndim: Any) -> int:
    try:
        ndim = operator.index(ndim)
    except TypeError:
        raise InputTypeError(f"the dimension must be an integer, not {ndim!r}") from None
    if not 1 <= ndim <= MAX_NDIM:
        raise VectorError(f"the dimension must be from 1 to {MAX_NDIM}, not {ndim}")
    return int(ndim)


def check_vectors(vectors: object, ndim: int | None, metric: Metric) -> Vectors:
    """One vector or several, as a contiguous float32 matrix. `ndim=None` takes any dimension."""
    try:
        given = np.asarray(vectors)
    except (ValueError, TypeError) as error:
        raise VectorError(f"vectors must be rows of numbers, all one length: {error}") from None
    if given.dtype.kind not in "fiub":
        raise VectorError(f"vectors must hold real numbers, not {given.dtype}")
    if given.ndim not in (1, 2):
        raise VectorError(f"expected a vector or a matrix, not an array of shape {given.shape}")
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(np.atleast_2d(given), dtype=np.float32)
    if ndim is None:
        check_ndim(matrix.shape[1])
    elif matrix.shape[1] != ndim:
        raise VectorError(f"expected vectors of dimension {ndim}, not {matrix.shape[1]}")
    squared_norms = np.einsum("ij,ij->i", matrix, matrix)
    usable = squared_norms <= MAX_SQUARED_NORM
    if metric == "cos":
        usable &= squared_norms >= MIN_SQUARED_NORM
    if not usable.all():
        row = int(usable.argmin())
        raise VectorError(f"vector {row} {_fault(np.atleast_2d(given)[row], squared_norms[row])}")
    return matrix


def check_query(query: object, ndim: int, metric: Metric) -> Vectors:
    """Exactly one vector, as a one-dimensional array."""
    matrix = check_vectors(query, ndim, metric)
    if len(matrix) != 1:
        raise VectorError(f"expected one query vector, not {len(matrix)}")
    return cast(Vectors, matrix[0])


def _fault(vector: Vectors, squared_norm: float) -> str:
    if np.isnan(vector).any():
        return "contains NaN"
    if np.isinf(vector).any():
        return "contains infinity"
    if squared_norm < MIN_SQUARED_NORM:
        return "is zero, so it has no cosine; use the 'l2sq' or 'ip' metric for such data"
    return "is too long: its norm must be under 1e18"
