"""An index's vectors and keys, with the operations that are independent of usearch's API."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hardwon.engine import backend, engine
from hardwon.engine.contract import Keys, Progress, VectorIndex, Vectors
from hardwon.index import file
from hardwon.index.file import Header, Saved, Settings
from hardwon.index.keymap import KeyMap, MultiKeyMap

Predicate: TypeAlias = Callable[[int], object]
Found: TypeAlias = tuple[Keys, NDArray[np.float32]]

_NO_KEYS = np.zeros(0, np.uint64)
_FLOATS_A_PIECE = 1 << 22


class Contents:
    """Arguments are already checked, and the caller holds the index's lock."""

    def __init__(self, settings: Settings, saved: Saved | None = None) -> None:
        self.settings, self.engine_name = settings, engine()
        engines = backend(self.engine_name)
        self._snapshot_kind = f"{self.engine_name} {engines.LAYOUT}"
        self.engine: VectorIndex
        if saved and saved.snapshot and saved.header.snapshot_kind == self._snapshot_kind:
            rows = (saved.inner_keys, saved.vectors)
            self.engine = engines.restore_index(saved.snapshot, settings.metric, *rows)
        else:
            # An index that has no dimension yet stays empty.
            shape = (settings.ndim or 1, settings.metric)
            self.engine = engines.new_index(*shape, settings.connectivity, settings.expansion_add)
            if saved and saved.header.count:
                self.engine.add(saved.inner_keys, saved.vectors)
        pairs = (saved.inner_keys, saved.outer_keys) if saved else (_NO_KEYS, _NO_KEYS)
        self.keymap = MultiKeyMap(*pairs) if settings.multi else KeyMap(self.engine)
        self._sorted_keys: Keys | None = None
        self._next_key = 0

    @property
    def keys(self) -> Keys:
        if self._sorted_keys is None:
            self._sorted_keys = np.sort(self.keymap.outer(self.engine.keys()))
            self._sorted_keys.flags.writeable = False
        return self._sorted_keys

    def vectors_of(self, keys: Keys) -> Vectors:
        """The vectors of those keys that are present."""
        return self.engine.get(self.keymap.inner(keys))[:, : self.settings.ndim]

    def unused_keys(self, count: int) -> Keys:
        """Keys that count up from the index's size, as usearch's do, unless those are taken."""
        start = max(len(self.engine), self._next_key)
        while (taken := self.keymap.counts(np.arange(start, start + count, dtype="u8"))).any():
            start += int(taken.nonzero()[0][-1]) + 1
        self._next_key = start + count
        return np.arange(start, start + count, dtype=np.uint64)

    def add(
        self, keys: Keys, vectors: Vectors, threads: int = 0, progress: Progress | None = None
    ) -> None:
        """All or nothing."""
        inner, self._sorted_keys = self.keymap.claim(keys), None
        present = self.engine.slots(inner) >= 0
        replaced = self.engine.get(inner[present])
        try:
            self.engine.add(inner, vectors, threads, progress)
        except BaseException:
            self._drop(inner[~present])
            self.engine.add(inner[present], replaced, threads)
            raise

    def remove(self, keys: Keys) -> int:
        return self._drop(self.keymap.inner(np.unique(keys)))

    def rename(self, old: Keys, new: Keys) -> None:
        leaving = self.keymap.inner(old)
        renamed = np.repeat(new, self.keymap.counts(old).astype(np.intp))
        self.add(renamed, self.engine.get(leaving))
        self._drop(leaving if self.settings.multi else np.setdiff1d(leaving, renamed))

    def search(
        self,
        queries: Vectors,
        k: int,
        expansion: int,
        threads: int,
        exact: bool,
        allow: Keys | None,
    ) -> Found:
        mask = None
        if allow is not None:
            slots = self.engine.slots(self.keymap.inner(allow) if self.settings.multi else allow)
            mask = np.zeros(self.engine.slot_count, bool)
            mask[slots[slots >= 0]] = True
        if not (k := min(k, len(self.engine))):
            return np.zeros((len(queries), 0), np.uint64), np.zeros((len(queries), 0), np.float32)
        inner, distances = self.engine.search(queries, k, expansion, threads, exact, mask)
        return self.keymap.outer(inner), distances

    def serialized(self, expansion_search: int, attachment: bytes) -> Iterator[bytes]:
        inner, snapshot = self.engine.keys(), self.engine.dump() or b""
        snapshot = snapshot if len(inner) else b""

        def parts() -> Iterator[bytes]:
            yield inner.astype("<u8").tobytes()
            if self.settings.multi:
                yield self.keymap.outer(inner).astype("<u8").tobytes()
            step = _FLOATS_A_PIECE // (self.settings.ndim or 1)
            for start in range(0, len(inner), step):
                yield self.engine.get(inner[start : start + step]).astype("<f4").tobytes()
            yield from (snapshot, attachment)

        sizes = (len(snapshot), len(attachment))
        header = Header(self.settings, expansion_search, len(inner), self._snapshot_kind, *sizes)
        return file.sealed(header, parts())

    def _drop(self, inner: Keys) -> int:
        self._sorted_keys = None
        removed = self.engine.remove(inner)
        self.keymap.release(inner)
        return removed
