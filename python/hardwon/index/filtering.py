"""Searches among some keys only."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from hardwon.engine.contract import Keys, Vectors
from hardwon.errors import InputTypeError
from hardwon.index.arguments import KeysLike, check_keys
from hardwon.index.contents import Found, Predicate

Allow: TypeAlias = KeysLike | Predicate | None
Search: TypeAlias = Callable[[Vectors, int, Keys | None], Found]


def allowed_keys(allow: Any) -> Keys:
    """Keys as they are, or the positions at which a boolean mask is true."""
    listed_mask = (
        isinstance(allow, list | tuple) and allow and isinstance(allow[0], bool | np.bool_)
    )
    if not listed_mask and getattr(allow, "dtype", None) != np.bool_:
        return check_keys(allow)
    mask = np.asarray(allow)
    if mask.ndim != 1 or mask.dtype != np.bool_:
        raise InputTypeError("a mask for allow must be one row of booleans, indexed by key")
    return mask.nonzero()[0].astype(np.uint64)


def search_where(
    search: Search, queries: Vectors, k: int, predicate: Predicate, keys: Keys
) -> Found:
    """Asks about the nearest keys first, and about every key only if too few of them pass."""
    passes = cache(lambda key: bool(predicate(key)))
    depth = 4 * k + 16
    while 0 < 8 * depth * len(queries) < len(keys):
        near, distances = search(queries, depth, None)
        passed = np.array([[passes(key) for key in row] for row in near.tolist()])
        if passed.sum(axis=1).min() >= k:
            first = np.argsort(~passed, axis=1, kind="stable")[:, :k]
            return np.take_along_axis(near, first, 1), np.take_along_axis(distances, first, 1)
        depth *= 4
    return search(queries, k, np.fromiter(filter(passes, keys.tolist()), np.uint64))
