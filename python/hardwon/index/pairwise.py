"""The similarity of every vector of one set to every vector of another."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hardwon.engine import backend
from hardwon.engine.checks import check_vectors
from hardwon.index.arguments import metric_named


def similarity(left: ArrayLike, right: ArrayLike | None = None, metric: str = "cos") -> Any:
    """Cosines, inner products or negated squared distances: higher is always more alike.

    Two matrices give a matrix, a matrix and a vector give a vector, and two vectors give a float.
    Without `right`, `left` is compared with itself.
    """
    kind = metric_named(metric)
    right = left if right is None else right
    rows = check_vectors(left, None, kind)
    columns = check_vectors(right, rows.shape[1], kind)
    if kind == "ip":
        # Going by way of the distance, 1 - product, would round small products to zero.
        scores = rows @ columns.T
    else:
        scores = backend().pairwise(rows, columns, kind)
        np.subtract(1 if kind == "cos" else 0, scores, out=scores)
    scores = scores.reshape(np.shape(left)[:-1] + np.shape(right)[:-1])
    return scores if scores.ndim else float(scores)
