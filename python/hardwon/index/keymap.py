"""Translates between the caller's keys and the engine's, which must be distinct."""

import numpy as np
from numpy.typing import NDArray

from hardwon.engine.contract import Keys, VectorIndex


class KeyMap:
    """One vector a key: the engine holds the caller's keys as they are."""

    def __init__(self, engine: VectorIndex) -> None:
        self._engine = engine

    def counts(self, keys: Keys) -> NDArray[np.uint64]:
        return (self._engine.slots(keys) >= 0).astype(np.uint64)

    def inner(self, keys: Keys) -> Keys:
        """The engine's keys for the vectors of those keys that are present."""
        return keys[self._engine.slots(keys) >= 0]

    def outer(self, inner: Keys) -> Keys:
        return inner

    def claim(self, keys: Keys) -> Keys:
        """The engine's keys for vectors that are about to be added."""
        return keys

    def release(self, inner: Keys) -> None:
        """Forget vectors that have left the engine."""


class MultiKeyMap(KeyMap):
    """Any number of vectors a key: the engine holds serial numbers."""

    def __init__(self, inner: Keys, outer: Keys) -> None:
        self._owner: dict[int, int] = {}
        self._serials: dict[int, list[int]] = {}
        self._next = int(inner.max()) + 1 if len(inner) else 0
        order = inner.argsort()
        self._record(inner[order], outer[order])

    def counts(self, keys: Keys) -> NDArray[np.uint64]:
        return np.array([len(self._serials.get(key, ())) for key in keys.tolist()], np.uint64)

    def inner(self, keys: Keys) -> Keys:
        serials = [serial for key in keys.tolist() for serial in self._serials.get(key, ())]
        return np.array(serials, np.uint64)

    def outer(self, inner: Keys) -> Keys:
        owners = [self._owner[serial] for serial in inner.ravel().tolist()]
        return np.array(owners, np.uint64).reshape(inner.shape)

    def claim(self, keys: Keys) -> Keys:
        inner = np.arange(self._next, self._next + len(keys), dtype=np.uint64)
        self._next += len(keys)
        self._record(inner, keys)
        return inner

    def release(self, inner: Keys) -> None:
        gone = set(inner.tolist())
        for key in {self._owner.pop(serial) for serial in gone}:
            self._serials[key] = [serial for serial in self._serials[key] if serial not in gone]
            if not self._serials[key]:
                del self._serials[key]

    def _record(self, inner: Keys, outer: Keys) -> None:
        for serial, key in zip(inner.tolist(), outer.tolist(), strict=True):
            self._owner[serial] = key
            self._serials.setdefault(key, []).append(serial)
