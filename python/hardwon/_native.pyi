from typing import Protocol, Self, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from hardwon.engine.contract import Buffer, Keys, Mask, Metric, Progress, Vectors, VectorSource
from hardwon.engine.qtable import Rule, Steps, Table

__all__ = ["LAYOUT", "Index", "kernel", "kernels", "pairwise", "qtable"]

LAYOUT: int
qtable: _QTable

@type_check_only
class _QTable(Protocol):
    def survey(
        self, steps: Steps, sarsa: bool, states: NDArray[np.uint8], pairs: NDArray[np.uint8]
    ) -> None: ...
    def learn(
        self,
        rule: Rule,
        epsilon: float,
        table: Table,
        steps: Steps,
        last_errors: NDArray[np.float64],
    ) -> tuple[float, float, float]: ...

def kernel() -> str: ...
def kernels() -> list[str]: ...
def pairwise(left: Vectors, right: Vectors, metric: Metric) -> Vectors: ...

@final
class Index:
    def __new__(
        cls, ndim: int, metric: Metric, connectivity: int = ..., expansion_add: int = ...
    ) -> Self: ...
    @staticmethod
    def load(
        snapshot: Buffer, ndim: int, metric: Metric, source: VectorSource | None
    ) -> Index: ...
    @staticmethod
    def restore(snapshot: bytes, metric: Metric, keys: Keys, vectors: Vectors) -> Index: ...
    def __len__(self) -> int: ...
    @property
    def slot_count(self) -> int: ...
    @property
    def memory_usage(self) -> int: ...
    def add(
        self, keys: Keys, vectors: Vectors, threads: int = ..., progress: Progress | None = None
    ) -> None: ...
    def remove(self, keys: Keys) -> int: ...
    def keys(self) -> Keys: ...
    def slots(self, keys: Keys) -> NDArray[np.int64]: ...
    def get(self, keys: Keys) -> Vectors: ...
    def distances(self, query: Vectors, keys: Keys) -> NDArray[np.float32]: ...
    def search(
        self,
        queries: Vectors,
        k: int,
        expansion: int = ...,
        threads: int = ...,
        exact: bool = False,
        allow: Mask | None = None,
    ) -> tuple[Keys, NDArray[np.float32]]: ...
    def search_one(
        self,
        query: object,
        k: int,
        expansion: int = ...,
        exact: bool = False,
        allow: Mask | None = None,
    ) -> tuple[Keys, NDArray[np.float32]]: ...
    def optimize(self, threads: int = ...) -> None: ...
    def dump(self) -> bytes | None: ...
