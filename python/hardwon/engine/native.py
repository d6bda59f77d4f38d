"""The native engine: the Rust extension's index, with nothing between it and the caller."""

from hardwon import _native
from hardwon.engine.contract import Buffer, Keys, Metric, VectorIndex, Vectors, VectorSource

LAYOUT = _native.LAYOUT
pairwise = _native.pairwise
kernel = _native.kernel
kernels = _native.kernels


def new_index(
    ndim: int, metric: Metric, connectivity: int = 0, expansion_add: int = 0
) -> VectorIndex:
    return _native.Index(ndim, metric, connectivity, expansion_add)


def load_index(snapshot: Buffer, ndim: int, metric: Metric, source: VectorSource) -> VectorIndex:
    return _native.Index.load(snapshot, ndim, metric, source)


def restore_index(
    snapshot: bytes | None, metric: Metric, keys: Keys, vectors: Vectors
) -> VectorIndex:
    if snapshot is not None:
        return _native.Index.restore(snapshot, metric, keys, vectors)
    index = new_index(vectors.shape[1], metric)
    index.add(keys, vectors)
    return index
