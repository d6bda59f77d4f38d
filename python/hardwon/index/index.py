"""`hardwon.Index`: usearch's API over either engine."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from hardwon.engine.checks import check_ndim, check_vectors
from hardwon.engine.contract import Keys, Metric, Vectors
from hardwon.engine.exact import paired_distances
from hardwon.errors import InputError, NotFoundError
from hardwon.index import file
from hardwon.index.arguments import (
    MAX_CONNECTIVITY,
    MAX_EXPANSION,
    MAX_THREADS,
    DuplicateKeyError,
    KeysLike,
    ProgressLike,
    check_distinct,
    check_integer,
    check_keys,
    check_no_more,
    dtype_named,
    in_dtype,
    is_one,
    metric_named,
    reporting,
)
from hardwon.index.base import IndexBase
from hardwon.index.contents import Contents, Found
from hardwon.index.file import PathLike, Settings
from hardwon.index.filtering import Allow, allowed_keys, search_where
from hardwon.index.matches import Matches, within
from hardwon.values import check_number

_NO_RADIUS = math.inf
_QUERIES_A_REPORT = 1_000


class Index(IndexBase):
    """Vectors under integer keys, searched by nearness. Safe to share between threads.

    A setting that is 0 or None is left to the engine. Without `ndim`, the first vectors set it.
    `multi` allows several vectors a key. A file at `path` is loaded, and `save()` writes there.
    `dtype`, `view` and `enable_key_lookups` are taken for usearch's sake and change nothing.
    """

    def __init__(
        self,
        *,
        ndim: int = 0,
        metric: object = "cos",
        dtype: object = None,
        connectivity: int | None = None,
        expansion_add: int | None = None,
        expansion_search: int | None = None,
        multi: bool = False,
        path: PathLike | None = None,
        view: bool = False,
        enable_key_lookups: bool = True,
        **unknown: object,
    ) -> None:
        check_no_more(unknown)
        dtype_named(dtype)
        settings = Settings(
            0 if ndim == 0 else check_ndim(ndim),
            metric_named(metric),
            bool(multi),
            check_integer("connectivity", connectivity or 0, MAX_CONNECTIVITY),
            check_integer("expansion_add", expansion_add or 0, MAX_EXPANSION),
        )
        super().__init__(settings, expansion_search or 0, path)
        if path is not None and file.exists(path):
            self.load()

    def add(
        self,
        keys: KeysLike | None,
        vectors: ArrayLike,
        *,
        copy: bool = True,
        threads: int = 0,
        log: str | bool = False,
        progress: ProgressLike = None,
        dtype: object = None,
        **unknown: object,
    ) -> Keys:
        """Add vectors, replacing those of keys that are present, and return the keys.

        With `keys=None`, unused keys are chosen. A call that fails, is interrupted, or whose
        `progress(done, total)` returns False changes nothing.
        """
        check_no_more(unknown)
        dtype_named(dtype)
        threads = check_integer("threads", threads, MAX_THREADS)
        with self._lock.writing(), reporting(progress, log, "Add") as report:
            contents = self._contents
            matrix = self._checked(vectors)
            if not self.ndim and len(matrix):
                contents = Contents(replace(contents.settings, ndim=matrix.shape[1]))
            checked = contents.unused_keys(len(matrix)) if keys is None else check_keys(keys)
            if len(checked) != len(matrix):
                raise InputError(f"got {len(checked)} keys for {len(matrix)} vectors")
            if not self.multi:
                check_distinct(checked)
            if len(checked):
                contents.add(checked, matrix, threads, report)
                self._install(contents)
        return checked

    def search(
        self,
        vectors: ArrayLike,
        count: int = 10,
        radius: float = _NO_RADIUS,
        *,
        threads: int = 0,
        exact: bool = False,
        allow: Allow = None,
        log: str | bool = False,
        progress: ProgressLike = None,
        dtype: object = None,
        **unknown: object,
    ) -> Any:
        """The nearest `count` keys: `Matches` for one query, `BatchMatches` for several.

        `allow` limits the search to some keys. It is a collection of keys, a boolean array
        indexed by key, or a function of a key. Matches farther than `radius` are left out.
        """
        # The common call goes straight to the engine, which checks the vector itself.
        if (
            type(vectors) is ndarray
            and ((flat := vectors.ndim == 1) or vectors.shape[:-1] == (1,))
            and type(count) is type(threads) is int
            and 0 < count <= MAX_EXPANSION
            and 0 <= threads <= MAX_THREADS
            and radius is _NO_RADIUS
            and allow is None
            and progress is None
            and dtype is None
            and not (log or unknown)
            and (search_one := self._search_one) is not None
        ):
            query = vectors if flat else vectors[0]
            keys, distances = search_one(query, count, self._expansion, bool(exact))
            return Matches(keys, distances)

        check_no_more(unknown)
        dtype_named(dtype)
        count = check_integer("count", count, least=1)
        threads = check_integer("threads", threads, MAX_THREADS)
        if radius != _NO_RADIUS:
            radius = check_number(radius, "radius")
        with reporting(progress, log, "Search") as report:
            queries = self._checked(vectors)
            found = self._find(queries, count, threads, bool(exact), allow, report)
        batch = within(radius, *found)
        return batch[0] if len(queries) == 1 else batch

    def remove(
        self, keys: KeysLike, *, compact: bool = False, threads: int = 0, **unknown: object
    ) -> int:
        """Remove keys, and say how many vectors went. `compact` also gives back their memory."""
        check_no_more(unknown)
        checked, threads = check_keys(keys), check_integer("threads", threads, MAX_THREADS)
        with self._lock.writing():
            removed = self._contents.remove(checked)
            if compact:
                self._contents.engine.optimize(threads)
        return bool(removed) if is_one(keys) else removed

    def rename(self, from_: KeysLike, to: KeysLike) -> Any:
        """Move vectors to other keys, and say of each old key whether it was present."""
        old, new = check_keys(from_), check_keys(to)
        if is_one(to):
            new = new.repeat(len(old))
        if len(old) != len(new):
            raise InputError(f"got {len(new)} new keys for {len(old)} old ones")
        check_distinct(old)
        with self._lock.writing():
            present = self.contains(old)
            old, new = old[present], new[present]
            if not self.multi:
                check_distinct(new)
                if len(taken := np.setdiff1d(new[self.contains(new)], old)):
                    raise DuplicateKeyError(f"key {taken[0]} is already in use")
            self._contents.rename(old, new)
        return bool(present[0]) if is_one(from_) else present.tolist()

    def count(self, keys: KeysLike) -> Any:
        """How many vectors a key has, or each of several."""
        with self._lock.reading():
            counts = self._contents.keymap.counts(check_keys(keys))
        return int(counts[0]) if is_one(keys) else counts

    def contains(self, keys: KeysLike) -> Any:
        return self.count(keys) > 0

    def get(self, keys: KeysLike, dtype: object = None) -> Any:
        """A key's vector (its matrix, if `multi`) or None; for several keys, a tuple of those."""
        checked = check_keys(keys)
        with self._lock.reading():
            counts = self.count(checked).tolist()
            rows = in_dtype(self._contents.vectors_of(checked), dtype)
        found, start, multi = [], 0, self.multi
        for count in counts:
            found.append((rows[start : start + count] if multi else rows[start]) if count else None)
            start += count
        return found[0] if is_one(keys) else tuple(found)

    def pairwise_distance(self, left: KeysLike, right: KeysLike) -> Any:
        """The distance between the vectors of two keys, or of each pair of keys."""
        sides = check_keys(left), check_keys(right)
        if len(sides[0]) != len(sides[1]):
            raise InputError(f"got {len(sides[0])} keys to pair with {len(sides[1])}")
        with self._lock.reading():
            both = np.concatenate(sides)
            if len(unfit := both[self.count(both) != 1]):
                raise NotFoundError(f"key {unfit[0]} must have exactly one vector")
            first, second = map(self._contents.vectors_of, sides)
        distances = paired_distances(first, second, self.metric)
        return float(distances[0]) if is_one(left) else distances

    @property
    def keys(self) -> Keys:
        """The key of every vector, in rising order."""
        with self._lock.reading():
            return self._contents.keys

    @property
    def vectors(self) -> Vectors:
        """Every vector, in the order of `keys`."""
        with self._lock.reading():
            return self._contents.vectors_of(np.unique(self.keys))

    @property
    def metric(self) -> Metric:
        """Setting it builds the index anew."""
        return self._contents.settings.metric

    @metric.setter
    def metric(self, metric: object) -> None:
        with self._lock.writing():
            self._rebuild(replace(self._contents.settings, metric=metric_named(metric)))

    metric_kind = metric

    @property
    def expansion_add(self) -> int:
        """How hard an insertion looks for neighbours. Setting it builds the index anew."""
        return self._contents.settings.expansion_add

    @expansion_add.setter
    def expansion_add(self, expansion: int) -> None:
        expansion = check_integer("expansion_add", expansion, MAX_EXPANSION)
        with self._lock.writing():
            self._rebuild(replace(self._contents.settings, expansion_add=expansion))

    @property
    def specs(self) -> dict[str, object]:
        names = "ndim metric_kind dtype multi size connectivity expansion_add expansion_search"
        names += " hardware_acceleration path"
        return {"type": "hardwon.Index"} | {name: getattr(self, name) for name in names.split()}

    def __contains__(self, key: KeysLike) -> bool:
        return bool(self.contains(key) if is_one(key) else self.contains(key).all())

    def __getitem__(self, keys: KeysLike) -> Any:
        return self.get(keys)

    def __delitem__(self, keys: KeysLike) -> None:
        self.remove(keys)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.keys)

    def __repr__(self) -> str:
        return f"hardwon.Index({len(self):,} x {self.ndim}, {self.metric})"

    def _checked(self, vectors: ArrayLike) -> Vectors:
        if isinstance(vectors, list | tuple) and not vectors:
            return np.zeros((0, self.ndim), np.float32)
        return check_vectors(vectors, self.ndim or None, self.metric)

    def _rebuild(self, settings: Settings) -> None:
        if settings != self._contents.settings:
            contents = Contents(settings)
            if len(self):
                contents.add(self.keys, check_vectors(self.vectors, self.ndim, settings.metric))
            self._install(contents)

    def _find(
        self, queries: Vectors, k: int, threads: int, exact: bool, allow: Any, report: ProgressLike
    ) -> Found:
        def search(queries: Vectors, k: int, keys: Keys | None) -> Found:
            return self._contents.search(queries, k, self._expansion, threads, exact, keys)

        keys = None if allow is None or callable(allow) else allowed_keys(allow)
        step = _QUERIES_A_REPORT if report else len(queries) + 1
        # Masks, serial numbers and the widths of parts hold only until the next write.
        needs_lock = allow is not None or self.multi or report
        parts = []
        with self._lock.reading() if needs_lock else nullcontext():
            for start in range(0, len(queries) or 1, step):
                part = queries[start : start + step]
                if callable(allow):
                    parts.append(search_where(search, part, k, allow, self.keys))
                else:
                    parts.append(search(part, k, keys))
                if report:
                    report(start + len(part), len(queries))
        if len(parts) == 1:
            return parts[0]
        found_keys, distances = zip(*parts, strict=True)
        return np.concatenate(found_keys), np.concatenate(distances)
