"""The Python engine: an exact NumPy scan, and a usearch graph for large unfiltered searches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from hardwon.engine import usearch_graph
from hardwon.engine.checks import check_query
from hardwon.engine.contract import Buffer, Keys, Mask, Metric, Progress, Vectors, VectorSource
from hardwon.engine.exact import (
    Distances,
    Slots,
    best,
    blocks,
    distances_to,
    norm_terms,
    pairwise,
    shortlists,
)
from hardwon.engine.locks import IndexLock
from hardwon.engine.usearch_graph import Graph, SavedGraph
from hardwon.errors import DamagedError, InputError, NotFoundError

__all__ = ["LAYOUT", "kernel", "load_index", "new_index", "pairwise", "restore_index"]

LAYOUT = 1
# Below this many vectors a scan takes milliseconds, and is exact.
GRAPH_FROM = 50_000
LARGE_BATCH = 64
# Copying the allowed rows out beats scanning every row when they are under this share.
SPARSE_SHARE = 0.15

_Array = TypeVar("_Array", bound=NDArray[Any])


@dataclass(frozen=True)
class _Snapshot:
    ndim: int
    metric: Metric
    connectivity: int
    expansion_add: int
    keys: list[int]
    graph: SavedGraph


class PythonIndex:
    """The `VectorIndex` of this engine."""

    def __init__(self, ndim: int, metric: Metric, connectivity: int, expansion_add: int) -> None:
        self._ndim, self._metric = ndim, metric
        self._settings = (ndim, metric, connectivity, expansion_add)
        self._lock = IndexLock()
        self._slot_of: dict[int, int] = {}
        self._free: list[int] = []
        self._keys = np.zeros(0, np.uint64)
        self._vectors = np.zeros((0, ndim), np.float32)
        self._terms = np.zeros(0, np.float32)
        self._live = np.zeros(0, bool)
        self._graph: Graph | None = None
        # What a loaded index has yet to fetch and to link up.
        self._unfetched = np.zeros(0, bool)
        self._source: VectorSource | None = None
        self._saved_graph: SavedGraph | None = None

    def __len__(self) -> int:
        return len(self._slot_of)

    @property
    def slot_count(self) -> int:
        with self._lock.reading():
            return len(self._slot_of) + len(self._free)

    @property
    def memory_usage(self) -> int:
        # A dictionary entry and its two integers take about 100 bytes.
        rows = self.slot_count * (4 * self._ndim + 14) + 100 * len(self)
        return rows + (self._graph.memory_usage if self._graph else 0)

    def add(
        self, keys: Keys, vectors: Vectors, threads: int = 0, progress: Progress | None = None
    ) -> None:
        def report(done: int, total: int) -> None:
            if progress and done < total:
                progress(done * len(keys) // total, len(keys))

        with self._lock.writing():
            for block in blocks(len(keys), self._ndim):
                self._put(keys[block], vectors[block])
            if self._saved_graph is None:
                self._current_graph(threads, report)
        if progress:
            progress(len(keys), len(keys))

    def remove(self, keys: Keys) -> int:
        with self._lock.writing():
            freed = [self._slot_of.pop(key) for key in keys.tolist() if key in self._slot_of]
            self._free += freed
            slots = np.array(freed, np.int64)
            self._live[slots] = self._unfetched[slots] = False
            self._vectors[slots] = self._terms[slots] = 0
            if self._graph:
                self._graph.forget(slots)
            return len(freed)

    def keys(self) -> Keys:
        with self._lock.reading():
            return self._keys[self._live]

    def slots(self, keys: Keys) -> Slots:
        with self._lock.reading():
            return np.array([self._slot_of.get(key, -1) for key in keys.tolist()], np.int64)

    def get(self, keys: Keys) -> Vectors:
        with self._lock.reading():
            return self._vectors[self._fetched_slots(keys)]

    def distances(self, query: Vectors, keys: Keys) -> Distances:
        with self._lock.reading():
            slots = self._fetched_slots(keys)
            return distances_to(query.reshape(-1), self._vectors, slots, self._metric)

    def search(
        self,
        queries: Vectors,
        k: int,
        expansion: int = 0,
        threads: int = 0,
        exact: bool = False,
        allow: Mask | None = None,
    ) -> tuple[Keys, Distances]:
        with self._lock.reading():
            allowed = self._live[: self.slot_count]
            if allow is not None:
                if allow.shape != allowed.shape:
                    raise InputError(f"the mask has {len(allow)} entries for {len(allowed)} slots")
                allowed = allowed & allow
            count = len(self) if allow is None else int(np.count_nonzero(allowed))
            k = min(k, count)
            keys = np.empty((len(queries), k), np.uint64)
            distances = np.empty((len(queries), k), np.float32)
            if not keys.size:
                return keys, distances
            # A matrix product shares its pass over the rows among a batch's queries.
            batch_scans_faster = len(queries) >= LARGE_BATCH and count < 2 * GRAPH_FROM
            scan = exact or batch_scans_faster or count < len(self) or count <= 100 * k
            if not scan and (graph := self._current_graph()):
                candidates = graph.shortlists(queries, k, expansion, threads)
            else:
                candidates = self._scan(queries, k, allowed, count)
            for row, (query, slots) in enumerate(zip(queries, candidates, strict=True)):
                if len(slots) < k:  # The graph led into a corner.
                    slots = next(self._scan(query[None], k, allowed, count))
                exact_distances = distances_to(query, self._vectors, slots, self._metric)
                keys[row], distances[row] = best(self._keys[slots], exact_distances, k)
            return keys, distances

    def search_one(
        self,
        query: object,
        k: int,
        expansion: int = 0,
        exact: bool = False,
        allow: Mask | None = None,
    ) -> tuple[Keys, Distances]:
        queries = check_query(query, self._ndim, self._metric)[None]
        keys, distances = self.search(queries, k, expansion, 1, exact, allow)
        return keys[0], distances[0]

    def optimize(self, threads: int = 0) -> None:
        with self._lock.writing():
            if self._free:
                self._resize(len(self), self._live)
                self._slot_of = {key: slot for slot, key in enumerate(self._keys.tolist())}
                self._free, self._graph, self._saved_graph = [], None, None
            if (graph := self._current_graph(threads)) and graph.removals:
                graph.reset()
                graph.update(self._vectors, threads)

    def dump(self) -> bytes | None:
        with self._lock.reading():
            graph = self._current_graph()
            if graph is None:
                return None
            snapshot = _Snapshot(*self._settings, self.keys().tolist(), graph.save())
        body = msgspec.msgpack.encode(snapshot)
        return body + xxh3_64_digest(body)

    def _claim(self, keys: Keys) -> Slots:
        """The slots of some keys, with one given to each key that is new."""
        slots = self.slots(keys)
        new = slots < 0
        count, end = int(np.count_nonzero(new)), self.slot_count
        appended = max(0, count - len(self._free))
        if end + appended > len(self._keys):
            self._resize(max(end + appended, 2 * len(self._keys)), slice(end))
        claimed = [self._free.pop() for _ in range(count - appended)]
        claimed += range(end, end + appended)
        self._slot_of.update(zip(keys[new].tolist(), claimed, strict=True))
        slots[new] = claimed
        self._keys[slots], self._live[slots] = keys, True
        return slots

    def _put(self, keys: Keys, vectors: Vectors) -> None:
        terms = norm_terms(vectors, self._metric)
        slots = self._claim(keys)
        self._vectors[slots], self._terms[slots], self._unfetched[slots] = vectors, terms, False
        if self._graph:
            self._graph.note(slots, self._vectors)

    def _resize(self, capacity: int, kept: Mask | slice) -> None:
        def resized(old: _Array) -> _Array:
            rows = old[kept]
            new: Any = np.zeros((capacity, *old.shape[1:]), old.dtype)
            new[: len(rows)] = rows
            return new  # type: ignore[no-any-return]

        self._vectors, self._terms, self._keys, self._unfetched, self._live = (
            resized(self._vectors),
            resized(self._terms),
            resized(self._keys),
            resized(self._unfetched),
            resized(self._live),
        )

    def _fetched_slots(self, keys: Keys) -> Slots:
        slots = self.slots(keys)
        if (slots < 0).any():
            raise NotFoundError(f"the index has no key {keys[slots.argmin()]}")
        if self._source:
            self._fetch(np.unique(slots[self._unfetched[slots]]))
        return slots

    def _fetch(self, slots: Slots) -> None:
        for block in blocks(len(slots), self._ndim):
            assert self._source is not None
            keys = self._keys[slots[block]]
            self._put(keys, self._source(keys))

    def _scan(self, queries: Vectors, k: int, allowed: Mask, count: int) -> Iterator[Slots]:
        end = len(allowed)
        if self._source:
            self._fetch((self._unfetched[:end] & allowed).nonzero()[0])
        if count < SPARSE_SHARE * end:
            slots = allowed.nonzero()[0]
            vectors, terms = self._vectors[slots], self._terms[slots]
            found = shortlists(queries, vectors, terms, None, k, self._metric)
            return (slots[rows] for rows in found)
        excluded = None if count == end else ~allowed
        vectors, terms = self._vectors[:end], self._terms[:end]
        return shortlists(queries, vectors, terms, excluded, k, self._metric)

    def _current_graph(self, threads: int = 0, progress: Progress | None = None) -> Graph | None:
        """The graph, brought up to date, where the index is large and usearch is installed."""
        # A graph outlives a dip in size, so that hovering at the limit builds it only once.
        if len(self) < (GRAPH_FROM // 2 if self._graph or self._saved_graph else GRAPH_FROM):
            self._graph = self._saved_graph = None
            return None
        if self._graph is None:
            if not usearch_graph.available():
                return None
            self._fetch(self._unfetched.nonzero()[0])
            graph = Graph(*self._settings)
            graph.note(self._live.nonzero()[0], self._vectors)
            if self._saved_graph:
                graph.restore(self._saved_graph, self._vectors)
            self._graph, self._saved_graph, self._source = graph, None, None
        self._graph.update(self._vectors, threads, progress)
        return self._graph


def new_index(
    ndim: int, metric: Metric, connectivity: int = 0, expansion_add: int = 0
) -> PythonIndex:
    return PythonIndex(ndim, metric, connectivity, expansion_add)


def load_index(
    snapshot: Buffer, ndim: int, metric: Metric, source: VectorSource | None
) -> PythonIndex:
    body, checksum = memoryview(snapshot)[:-8], snapshot[-8:]
    if xxh3_64_digest(body) != checksum:
        raise DamagedError("the index snapshot fails its checksum")
    try:
        saved = msgspec.msgpack.decode(body, type=_Snapshot)
    except msgspec.DecodeError as error:
        raise DamagedError(f"the index snapshot is malformed: {error}") from None
    if (saved.ndim, saved.metric) != (ndim, metric):
        raise DamagedError("the index snapshot has another dimension or metric")
    index = PythonIndex(ndim, metric, saved.connectivity, saved.expansion_add)
    slots = index._claim(np.array(saved.keys, np.uint64))
    index._unfetched[slots] = True
    index._source, index._saved_graph = source, saved.graph
    return index


def restore_index(
    snapshot: bytes | None, metric: Metric, keys: Keys, vectors: Vectors
) -> PythonIndex:
    if snapshot is None:
        index = new_index(vectors.shape[1], metric)
    else:
        index = load_index(snapshot, vectors.shape[1], metric, None)
        if not np.array_equal(np.sort(index.keys()), np.sort(keys)):
            raise DamagedError("the index snapshot holds other keys than the vectors")
    index.add(keys, vectors)
    return index


def kernel() -> str:
    return "numpy"
