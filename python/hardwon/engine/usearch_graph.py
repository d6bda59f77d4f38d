"""The Python engine's optional graph, which only proposes candidates for exact rescoring."""

import importlib
import importlib.util
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from hardwon.engine import onnx_runtime
from hardwon.engine.contract import Metric, Progress, Vectors
from hardwon.engine.exact import Slots

DEFAULT_EXPANSION = 160
# About half a second of work, between which progress is reported.
BUILD_STEP = 2_000
# usearch does not repair links on removal, so a graph that has lost this share is built anew.
WORN_SHARE = 0.2
# usearch's file starts with the shape of its vector matrix, in rows and bytes, then the matrix.
_MATRIX_SHAPE = struct.Struct("<II")
_NO_LABEL = 0


@dataclass(frozen=True)
class SavedGraph:
    """usearch's file without its vectors: a label in place of each says where they go."""

    usearch_version: str
    removals: int
    labels: list[int]
    links: bytes


def available() -> bool:
    return importlib.util.find_spec("usearch") is not None


def _usearch() -> Any:
    if "usearch" not in sys.modules:
        onnx_runtime.load()
    importlib.import_module("usearch.index")
    return sys.modules["usearch"]


def _label(vector: Vectors) -> int:
    # Odd and below 2**63: never _NO_LABEL, nor the key that marks usearch's free slots.
    return xxh3_64_intdigest(vector.data) >> 1 | 1


class Graph:
    """Nodes are labelled by a hash of their vector, so that copies share one.

    Without that, copies fill each other's link lists and cut other vectors off.
    """

    def __init__(self, ndim: int, metric: Metric, connectivity: int, expansion_add: int) -> None:
        self._settings = {
            "ndim": ndim,
            "metric": metric,
            "dtype": "f32",
            "connectivity": connectivity or None,
            "expansion_add": expansion_add or None,
        }
        self._row_bytes = 4 * ndim
        self._label_of: dict[int, int] = {}
        self._slots_of: dict[int, list[int]] = {}
        self.reset()

    def reset(self) -> None:
        self._index = _usearch().index.Index(**self._settings)
        self._stale = dict.fromkeys(self._slots_of)
        self.removals = 0

    @property
    def memory_usage(self) -> int:
        return int(self._index.memory_usage)

    def note(self, slots: Slots, vectors: Vectors) -> None:
        """Record what some slots now hold. The graph follows at the next `update`."""
        self.forget(slots)
        for slot in slots.tolist():
            label = self._label_of[slot] = _label(vectors[slot])
            self._slots_of.setdefault(label, []).append(slot)
            self._stale[label] = None

    def forget(self, slots: Slots) -> None:
        gone = self._label_of.keys() & slots.tolist()
        for label in {self._label_of.pop(slot) for slot in gone}:
            self._slots_of[label] = [slot for slot in self._slots_of[label] if slot not in gone]
            if not self._slots_of[label]:
                del self._slots_of[label]
                self._stale[label] = None

    def update(self, vectors: Vectors, threads: int = 0, progress: Progress | None = None) -> None:
        """Bring the graph in line with the slots. An interrupted call is resumed by the next."""
        if not self._stale:
            return
        if gone := [label for label in self._stale if label not in self._slots_of]:
            # Never `compact=True`, which loses most of the recall.
            self.removals += int(self._index.remove(gone))
        if self.removals > WORN_SHARE * len(self._slots_of):
            self.reset()
        new = [each for each in self._stale if each in self._slots_of and each not in self._index]
        for start in range(0, len(new), BUILD_STEP):
            labels = new[start : start + BUILD_STEP]
            rows = vectors[[self._slots_of[label][0] for label in labels]]
            with _interruptible():
                self._index.add(np.array(labels, np.uint64), rows, threads=threads)
            if progress:
                progress(start + len(labels), len(new))
        self._stale.clear()

    def shortlists(self, queries: Vectors, k: int, expansion: int, threads: int) -> Iterator[Slots]:
        self._index.expansion_search = expansion or max(DEFAULT_EXPANSION, 2 * k)
        with _interruptible():
            found = self._index.search(queries, k + 4, threads=1 if len(queries) == 1 else threads)
        # Each item is cut to its real length; the batch's matrix is padded with key 0.
        for matches in [found] if len(queries) == 1 else found:
            slots = [slot for label in matches.keys.tolist() for slot in self._slots_of[label]]
            yield np.array(slots, np.int64)

    def save(self) -> SavedGraph:
        data = memoryview(self._index.save())
        rows, _ = _MATRIX_SHAPE.unpack_from(data)
        end = _MATRIX_SHAPE.size + rows * self._row_bytes
        matrix = np.frombuffer(data[_MATRIX_SHAPE.size : end], np.float32).reshape(rows, -1)
        labels = [label if label in self._slots_of else _NO_LABEL for label in map(_label, matrix)]
        return SavedGraph(_usearch().__version__, self.removals, labels, bytes(data[end:]))

    def restore(self, saved: SavedGraph, vectors: Vectors) -> None:
        """Take over saved links, which must have passed a checksum: usearch hangs on bad ones."""
        if saved.usearch_version != _usearch().__version__:
            return
        blank = bytes(self._row_bytes)
        rows = (
            vectors[self._slots_of[label][0]].data if label in self._slots_of else blank
            for label in saved.labels
        )
        shape = _MATRIX_SHAPE.pack(len(saved.labels), self._row_bytes)
        self._index.load(b"".join([shape, *rows, saved.links]))
        self._stale.update(dict.fromkeys(saved.labels))
        self.removals = saved.removals


@contextmanager
def _interruptible() -> Iterator[None]:
    """usearch takes a Ctrl-C for itself, and raises a RuntimeError in its place."""
    try:
        yield
    except RuntimeError as error:
        if "has been terminated" in str(error):
            raise KeyboardInterrupt from error
        raise
