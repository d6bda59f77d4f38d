"""The indexes that `benches.index` compares, each behind the same few calls.

Rows and queries come normalised under cosine, so a peer is given the cheaper inner product where
that helps it. No peer's result is converted inside a timed call.
"""

import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hardwon
from hardwon.engine.contract import Metric, Vectors

K = 10
Search = Callable[[Vectors], Any]


class Contender(ABC):
    module: str
    least_effort = K
    tunings: tuple[float, ...] = (0,)
    """Values of a second search setting, of which the best is used."""
    default_effort: int

    def __init__(self, **settings: Any) -> None:
        self.library: Any = importlib.import_module(self.module)
        self.settings = settings
        self.index: Any = None

    @abstractmethod
    def build(self, base: Vectors, metric: Metric, threads: int) -> None: ...

    @abstractmethod
    def searcher(self, effort: int, tuning: float, threads: int) -> Search:
        """A call that takes a matrix of queries, to be made on the thread that asked for it."""

    @abstractmethod
    def rows(self, result: Any) -> NDArray[Any]: ...

    @abstractmethod
    def instructions(self) -> str:
        """The instruction set that the library says it uses."""

    def singles(self, queries: Vectors) -> list[Vectors]:
        """Each query in the shape that the library takes fastest."""
        return list(queries)


class Hardwon(Contender):
    module = "hardwon.index"
    default_effort = 0

    def build(self, base: Vectors, metric: Metric, threads: int) -> None:
        self.index = hardwon.Index(ndim=base.shape[1], metric=metric)
        self.index.add(np.arange(len(base)), base, threads=threads)

    def searcher(self, effort: int, tuning: float, threads: int) -> Search:
        self.index.expansion_search = effort
        search = self.index.search
        return lambda queries: search(queries, K, threads=threads)

    def rows(self, result: Any) -> NDArray[Any]:
        return np.asarray(result.keys)

    def instructions(self) -> str:
        return str(self.index.hardware_acceleration)


class Usearch(Hardwon):
    module = "usearch.index"
    default_effort = 64

    def build(self, base: Vectors, metric: Metric, threads: int) -> None:
        kind = "ip" if metric == "cos" else metric
        self.index = self.library.Index(ndim=base.shape[1], metric=kind, **self.settings)
        self.index.add(np.arange(len(base)), base, threads=threads)


class Hnswlib(Contender):
    module = "hnswlib"
    default_effort = 10

    def build(self, base: Vectors, metric: Metric, threads: int) -> None:
        self.index = self.library.Index("l2" if metric == "l2sq" else "ip", base.shape[1])
        self.index.init_index(len(base), **self.settings)
        self.index.add_items(base, num_threads=threads)

    def searcher(self, effort: int, tuning: float, threads: int) -> Search:
        self.index.set_ef(effort)
        search = self.index.knn_query
        return lambda queries: search(queries, K, threads)

    def rows(self, result: Any) -> NDArray[Any]:
        return np.asarray(result[0])

    def instructions(self) -> str:
        return "-march=native"  # pip compiles it on the machine that runs it.


class Faiss(Contender):
    module = "faiss"

    def build(self, base: Vectors, metric: Metric, threads: int) -> None:
        faiss = self.library
        faiss.omp_set_num_threads(threads)
        # Between unit vectors L2 gives the cosine's order, and faiss's codes hold it better.
        kind = faiss.METRIC_INNER_PRODUCT if metric == "ip" else faiss.METRIC_L2
        self.index = faiss.index_factory(base.shape[1], f"{self.recipe(base)},RFlat", kind)
        self.coarse = faiss.downcast_index(self.index.base_index)
        self.prepare()
        self.index.train(base[:: max(1, len(base) // 50_000)])
        self.index.add(base)

    def searcher(self, effort: int, tuning: float, threads: int) -> Search:
        self.library.omp_set_num_threads(threads)
        self.index.k_factor = tuning
        self.set_effort(effort)
        search = self.index.search
        return lambda queries: search(queries, K)

    def rows(self, result: Any) -> NDArray[Any]:
        return np.asarray(result[1])

    def instructions(self) -> str:
        return str(self.library.SIMDConfig.get_level_name())

    def singles(self, queries: Vectors) -> list[Vectors]:
        return list(queries[:, None])

    @abstractmethod
    def recipe(self, base: Vectors) -> str: ...

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    def set_effort(self, effort: int) -> None: ...


class FaissHnsw(Faiss):
    default_effort = 16
    tunings = (1.5,)

    def recipe(self, base: Vectors) -> str:
        return f"HNSW{self.settings['M']},SQ8"

    def prepare(self) -> None:
        self.coarse.hnsw.efConstruction = self.settings["ef_construction"]

    def set_effort(self, effort: int) -> None:
        self.coarse.hnsw.efSearch = effort


class FaissIvf(Faiss):
    default_effort = least_effort = 1
    tunings = (3, 5, 10)

    def recipe(self, base: Vectors) -> str:
        lists = 2 ** round(math.log2(3 * math.sqrt(len(base))))
        width = self.settings.get("width", 2 if base.shape[1] < 1_000 else 4)
        return f"IVF{lists},PQ{base.shape[1] // width}x4fs"

    def prepare(self) -> None:
        self.coarse.cp.min_points_per_centroid = 1  # Silences a warning, and nothing else.

    def set_effort(self, effort: int) -> None:
        self.coarse.nprobe = effort


class SymphonyQG(Contender):
    module = "rabitqlib"
    default_effort = 64

    def build(self, base: Vectors, metric: Metric, threads: int) -> None:
        kind = "ip" if metric == "ip" else "l2"
        self.index = self.library.SymqgIndex(base.shape[1], metric=kind, seed=0, **self.settings)
        self.index.add(base, num_threads=threads)

    def searcher(self, effort: int, tuning: float, threads: int) -> Search:
        search = self.index.search
        return lambda queries: search(queries, K, effort, num_threads=threads)

    def rows(self, result: Any) -> NDArray[Any]:
        return np.asarray(result[0])

    def instructions(self) -> str:
        return "AVX2 or better"  # On x86-64 it refuses to run on less.

    def singles(self, queries: Vectors) -> list[Vectors]:
        return list(queries[:, None])


Variants = dict[str, Callable[[], Contender]]
# A name is "library" or "library:variant". Tables show each library's best variant.
STANDARD: Variants = {
    "hardwon": Hardwon,
    "symphonyqg:32bit": partial(SymphonyQG, nbits=32),
    "symphonyqg:8bit": partial(SymphonyQG, nbits=8),
    "symphonyqg:32bit-wide-build": partial(SymphonyQG, nbits=32, ef_construction=400),
    "symphonyqg:32bit-degree64": partial(SymphonyQG, nbits=32, max_degree=64),
    "faiss-ivf": FaissIvf,
    "faiss-hnsw": partial(FaissHnsw, M=16, ef_construction=128),
    "hnswlib": partial(Hnswlib, M=16, ef_construction=128),
    "usearch:f16": partial(Usearch, dtype="f16"),
}
THOROUGH: Variants = STANDARD | {
    "symphonyqg:4bit": partial(SymphonyQG, nbits=4),
    "faiss-ivf:quarter": partial(FaissIvf, width=4),
    "faiss-hnsw:M32": partial(FaissHnsw, M=32, ef_construction=200),
    "hnswlib:M32": partial(Hnswlib, M=32, ef_construction=200),
    "usearch:bf16": partial(Usearch, dtype="bf16"),
    "usearch:f32": partial(Usearch, dtype="f32"),
}
DISTRIBUTIONS = ("numpy", "rabitqlib", "faiss-cpu", "hnswlib", "usearch")


def library_of(variant: str) -> str:
    return variant.partition(":")[0]
