"""hnswlib's Python API on Hardwon's index: `from hardwon.adapters import hnswlib`."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

import hardwon.index
from hardwon.adapters.hnswlib_arguments import (
    HnswlibError,
    as_labels,
    as_rows,
    as_runtime_errors,
    as_size,
)
from hardwon.engine.contract import Keys
from hardwon.engine.locks import IndexLock
from hardwon.errors import InputError, InputTypeError, VectorError
from hardwon.index.arguments import MAX_CONNECTIVITY, MAX_EXPANSION, MAX_THREADS, check_integer
from hardwon.index.file import PathLike

__all__ = ["BFIndex", "HnswlibError", "Index"]

_METRIC_OF = {"l2": "l2sq", "ip": "ip", "cosine": "cos"}
_DEFAULT_M, _DEFAULT_EF_CONSTRUCTION, _DEFAULT_EF = 16, 200, 10


@dataclass
class _Ledger:
    """What hnswlib keeps and `hardwon.Index` does not. It is saved as the index's attachment."""

    max_elements: int = 0
    M: int = 0
    ef_construction: int = 0
    deleted: dict[int, bytes] = field(default_factory=dict)
    """Vectors that are marked deleted wait here, outside the graph, to be unmarked."""


class _Common:
    _exact: bool

    def __init__(self, space: str, dim: int) -> None:
        if not isinstance(space, str):
            raise InputTypeError(f"space must be a string, not {space!r}")
        if space not in _METRIC_OF:
            raise HnswlibError("Space name must be one of l2, ip, or cosine.")
        self._space, self._dim = space, as_size("dim", dim)
        self._lock = IndexLock()
        self._index: hardwon.index.Index | None = None
        self._ledger = _Ledger()
        self._next_label = 0
        self._ef = 0  # Until it is set, the engine's default, which finds more than hnswlib's 10.
        self._allow_replace_deleted = False
        self.num_threads = os.cpu_count() or 1

    def set_num_threads(self, num_threads: int) -> None:
        self._threads(num_threads)
        self.num_threads = num_threads

    def get_max_elements(self) -> int:
        return self._ledger.max_elements

    def get_current_count(self) -> int:
        """Elements that are marked deleted count too."""
        return len(self._index or ()) + len(self._ledger.deleted)

    def knn_query(
        self,
        data: ArrayLike,
        k: int = 1,
        num_threads: int = -1,
        filter: Callable[[int], bool] | None = None,
    ) -> tuple[Keys, NDArray[np.float32]]:
        index, k, queries = self._ready(), as_size("k", k), as_rows(data)
        if filter is not None and not callable(filter):
            raise InputTypeError(f"filter must be a function of a label, not {filter!r}")
        shape, threads = (len(queries), k), self._threads(num_threads)
        if 0 in shape:
            return np.zeros(shape, np.uint64), np.zeros(shape, np.float32)
        try:
            found = index.search(queries, k, threads=threads, exact=self._exact, allow=filter)
        except VectorError as error:
            raise HnswlibError(str(error)) from error
        if (width := found.keys.shape[-1]) < k:
            raise HnswlibError(
                "Cannot return the results in a contiguous 2D array: "
                f"k is {k}, and only {width} elements can match"
            )
        return found.keys.reshape(shape), found.distances.reshape(shape)

    def save_index(self, path_to_index: PathLike) -> None:
        with self._lock.reading(), as_runtime_errors():
            self._with_ledger().save(path_to_index)

    def _with_ledger(self) -> hardwon.index.Index:
        index = self._ready()
        index.attachment = msgspec.msgpack.encode(self._ledger)
        return index

    def _ready(self) -> hardwon.index.Index:
        if self._index is None:
            raise HnswlibError("The index is not initiated: call init_index or load_index first")
        return self._index

    def _threads(self, num_threads: int) -> int:
        asked = check_integer("num_threads", num_threads, least=-(2**31))
        return min(max(asked if asked > 0 else self.num_threads, 0), MAX_THREADS)

    def _init(self, ledger: _Ledger) -> None:
        if self._index is not None:
            raise HnswlibError("The index is already initiated.")
        # hnswlib's defaults stand for no preference, so the engine uses its own.
        links = 0 if ledger.M == _DEFAULT_M else ledger.M
        effort = 0 if ledger.ef_construction == _DEFAULT_EF_CONSTRUCTION else ledger.ef_construction
        self._index = hardwon.index.Index(
            ndim=self._dim,
            metric=_METRIC_OF[self._space],
            connectivity=min(links, MAX_CONNECTIVITY),
            expansion_add=min(effort, MAX_EXPANSION),
            expansion_search=self._ef,
        )
        self._ledger = ledger

    def _load(self, source: PathLike | bytes, max_elements: int) -> None:
        max_elements, index = as_size("max_elements", max_elements), hardwon.index.Index()
        with as_runtime_errors():
            index.load(source)
            ledger = _Ledger(len(index), _DEFAULT_M, _DEFAULT_EF_CONSTRUCTION)
            if index.attachment:
                ledger = msgspec.msgpack.decode(index.attachment, type=_Ledger)
        if (index.metric, index.ndim, index.multi) != (_METRIC_OF[self._space], self._dim, False):
            raise HnswlibError(f"The file holds {index!r}, which does not fit {self!r}")
        if max_elements >= len(index) + len(ledger.deleted) and max_elements:
            ledger.max_elements = max_elements
        with self._lock.writing():
            self._index, self._ledger, self._ef = index, ledger, index.expansion_search
            self._next_label = self.get_current_count()

    def _add(self, data: ArrayLike, ids: Any, threads: int, replace_deleted: bool) -> None:
        index, vectors = self._ready(), as_rows(data)
        if replace_deleted and not self._allow_replace_deleted:
            raise HnswlibError("Replacement of deleted elements is disabled in constructor")
        with self._lock.writing():
            deleted, count = self._ledger.deleted, len(vectors)
            given = as_labels(np.arange(count) + self._next_label if ids is None else ids)
            if given.ndim > 1 or given.size != count:
                raise HnswlibError(f"Got labels of shape {given.shape} for {count} vectors")
            # Of the rows that share a label, the last one stays.
            last_row = {label: row for row, label in enumerate(given.reshape(-1).tolist())}
            labels = np.array(list(last_row), np.uint64)
            if len(labels) < count:
                vectors = vectors[list(last_row.values())]
            revived = {label for label in last_row if label in deleted}
            if revived and self._allow_replace_deleted and not replace_deleted:
                raise HnswlibError("A deleted label can be added only with replace_deleted=True")
            new = len(labels) - int(index.contains(labels).sum()) - len(revived)
            reused = min(new, len(deleted) - len(revived)) if replace_deleted else 0
            if self.get_current_count() + new - reused > self._ledger.max_elements:
                raise HnswlibError("The number of elements exceeds the specified limit")
            with as_runtime_errors():
                index.add(labels, vectors, threads=threads)
            for label in revived:
                del deleted[label]
            for _ in range(reused):
                deleted.popitem()
            self._next_label += count

    def __repr__(self) -> str:
        return f"<hnswlib.{type(self).__name__}(space={self._space!r}, dim={self._dim})>"


class Index(_Common):
    """`Index(space, dim)`, or `Index(other)` for a copy of an index or of its pickled state."""

    _exact = False

    def __init__(
        self,
        space: str | Self | dict[str, Any] | None = None,
        dim: int | None = None,
        *,
        index: Self | None = None,
        params: dict[str, Any] | None = None,
    ) -> None:
        first: Any = index or params or space
        if isinstance(first, Index):
            self.__setstate__(first.__getstate__())
        elif isinstance(first, dict):
            self.__setstate__((first,))
        else:
            super().__init__(first, as_size("dim", dim))

    space = property(lambda self: self._space)
    dim = property(lambda self: self._dim)
    M = property(lambda self: self._ledger.M)
    ef_construction = property(lambda self: self._ledger.ef_construction)
    max_elements = property(_Common.get_max_elements)
    element_count = property(_Common.get_current_count)

    def set_ef(self, ef: int) -> None:
        self._ef = min(as_size("ef", ef), MAX_EXPANSION)
        if self._index is not None:
            self._index.expansion_search = self._ef

    ef = property(lambda self: self._ef or _DEFAULT_EF, set_ef)

    def init_index(
        self,
        max_elements: int,
        M: int = _DEFAULT_M,
        ef_construction: int = _DEFAULT_EF_CONSTRUCTION,
        random_seed: int = 100,
        allow_replace_deleted: bool = False,
    ) -> None:
        effort = max(as_size("ef_construction", ef_construction), as_size("M", M))
        self._init(_Ledger(as_size("max_elements", max_elements), int(M), effort))
        self._allow_replace_deleted = allow_replace_deleted

    def load_index(
        self, path_to_index: PathLike, max_elements: int = 0, allow_replace_deleted: bool = False
    ) -> None:
        self._load(path_to_index, max_elements)
        self._allow_replace_deleted = allow_replace_deleted

    def add_items(
        self,
        data: ArrayLike,
        ids: ArrayLike | None = None,
        num_threads: int = -1,
        replace_deleted: bool = False,
    ) -> None:
        self._add(data, ids, self._threads(num_threads), replace_deleted)

    def get_items(self, ids: ArrayLike | None = None, return_type: str = "numpy") -> Any:
        """Under cosine the vectors come back normalised, as in hnswlib."""
        if return_type not in ("numpy", "list"):
            raise InputError('return_type should be "numpy" or "list"')
        labels = as_labels([] if ids is None else ids)
        if labels.ndim == 0:
            raise InputError("get_items accepts a list of indices and returns a list of vectors")
        rows = self._ready().get(labels.reshape(-1))
        if any(row is None for row in rows):
            raise HnswlibError("Label not found")
        vectors = np.array(rows, np.float32)
        if self._space == "cosine" and rows:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors if return_type == "numpy" else vectors.tolist()

    def get_ids_list(self) -> list[int]:
        with self._lock.reading():
            return [*self._ready(), *self._ledger.deleted]

    def mark_deleted(self, label: int) -> None:
        index, label = self._ready(), as_size("label", label)
        with self._lock.writing():
            if label in self._ledger.deleted:
                raise HnswlibError("The requested to delete element is already deleted")
            if (vector := index.get(label)) is None:
                raise HnswlibError("Label not found")
            index.remove(label)
            self._ledger.deleted[label] = vector.astype("<f4").tobytes()

    def unmark_deleted(self, label: int) -> None:
        index, label = self._ready(), as_size("label", label)
        with self._lock.writing():
            if label in index:
                raise HnswlibError("The requested to undelete element is not deleted")
            if label not in self._ledger.deleted:
                raise HnswlibError("Label not found")
            index.add(label, np.frombuffer(self._ledger.deleted[label], "<f4"))
            del self._ledger.deleted[label]

    def resize_index(self, new_size: int) -> None:
        self._ready()
        with self._lock.writing():
            if as_size("new_size", new_size) < self.get_current_count():
                raise HnswlibError(
                    "Cannot resize, max element is less than the current number of elements"
                )
            self._ledger.max_elements = int(new_size)

    def index_file_size(self) -> int:
        with self._lock.reading():
            return self._with_ledger().serialized_length

    def __getstate__(self) -> tuple[dict[str, Any]]:
        with self._lock.reading():
            state = {
                "space": self._space,
                "dim": self._dim,
                "ef": self._ef,
                "num_threads": self.num_threads,
                "allow_replace_deleted": self._allow_replace_deleted,
                "next_label": self._next_label,
                "saved": None if self._index is None else self._with_ledger().save(),
            }
        return (state,)

    def __setstate__(self, states: tuple[dict[str, Any]]) -> None:
        (state,) = states
        if "saved" not in state:
            raise HnswlibError("This is not the state of a Hardwon index")
        _Common.__init__(self, state["space"], state["dim"])
        if state["saved"] is not None:
            self._load(state["saved"], 0)
        self.set_ef(state["ef"])
        self.num_threads, self._next_label = state["num_threads"], state["next_label"]
        self._allow_replace_deleted = state["allow_replace_deleted"]


class BFIndex(_Common):
    """Exact search."""

    _exact = True

    def init_index(self, max_elements: int) -> None:
        self._init(_Ledger(as_size("max_elements", max_elements)))

    def load_index(self, path_to_index: PathLike, max_elements: int = 0) -> None:
        self._load(path_to_index, max_elements)

    def add_items(self, data: ArrayLike, ids: ArrayLike | None = None) -> None:
        self._add(data, ids, self._threads(-1), replace_deleted=False)

    def delete_vector(self, label: int) -> None:
        self._ready().remove(as_size("label", label))
