"""The same programs run on usearch's Index and on ours, and give the same results."""

import numpy as np
import pytest

import hardwon
from hardwon.engine import onnx_runtime

onnx_runtime.load()  # After usearch, it would crash the interpreter.
usearch = pytest.importorskip("usearch.index")
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # usearch's own


def assert_alike(got, expected):
    if isinstance(expected, list | tuple | np.ndarray):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, float | np.floating):
        assert got == pytest.approx(expected, abs=1e-4)
    else:
        assert got == expected


def searching(Index, vectors, folder):
    for metric in ("cos", "cosine", "ip", "l2sq", usearch.MetricKind.L2sq):
        index = Index(ndim=16, metric=metric, dtype="f32", connectivity=12, expansion_search=90)
        yield index.add(np.arange(40) + 5, vectors, copy=True, threads=1)
        one, batch = index.search(vectors[0], 3), index.search(vectors[:4], 3, exact=True)
        yield len(one), one.keys, one.distances, one[1].key, one[1].distance, one.to_list()
        yield [match.to_tuple() for match in one], one.keys.dtype, one.distances.dtype
        yield len(batch), batch.keys, batch.distances, batch.counts, batch[2].keys, batch.to_list()
        yield [matches.keys for matches in batch]
        yield batch.mean_recall(np.arange(4) + 5), batch.count_matches(np.arange(4) + 6, count=1)
        yield index.search(vectors[:1], 2).keys, len(index.search(vectors[0], 99))
        yield index.pairwise_distance(5, 6), index.pairwise_distance([5, 6], [7, 8])
        yield len(index), index.size, index.ndim, index.connectivity, index.expansion_search


def editing(Index, vectors, folder):
    index = Index(ndim=16, dtype=usearch.ScalarKind.F32)
    yield index.add(None, vectors[:5]), index.add(42, vectors[5]), index.connectivity
    yield 42 in index, 43 in index, index.contains([1, 9]), index.count(1), index.count([1, 9])
    yield index[42], index.get(9), index.get([1, 9]), index.get(1, "f16").dtype
    yield index.get(1, "i8"), index.get(1, "u8")
    yield index.remove(1), index.remove(1), index.remove([2, 3, 9])
    yield index.rename(42, 7), index.rename([0, 99], [20, 21]), index[7]
    del index[4]
    yield sorted(index.keys), len(index.keys), np.array(index.keys).dtype, index.vectors.shape
    other = index.copy()
    index.clear()
    yield len(index), len(other), other.search(vectors[5], 1).keys


def several_vectors_a_key(Index, vectors, folder):
    index = Index(ndim=16, dtype=np.float32, multi=True)
    index.add([1, 1, 2], vectors[:3])
    index.add(1, vectors[3])
    yield len(index), index.multi, index.count(1), sorted(index.keys), index.get(2)
    yield np.sort(index.get(1), axis=0), index.search(vectors[0], 4).to_list()
    yield index.remove(1), len(index)


def saving(Index, vectors, folder):
    path = folder / Index.__module__
    yield Index.restore(path), Index.metadata(path)
    index = Index(ndim=16, metric="l2sq", dtype="f32")
    index.add(None, vectors)
    yield index.save(path)
    loaded, viewed = Index(ndim=16, metric="l2sq"), Index(ndim=16, metric="l2sq")
    loaded.load(str(path))
    viewed.view(path)
    others = Index.restore(path, view=True), Index.restore(index.save()), Index(ndim=16, path=path)
    for other in (loaded, viewed, *others):
        yield len(other), other.ndim, other.search(vectors[3], 2).to_list()
    yield [Index.metadata(path)[name] for name in ("dimensions", "count_present")]


@pytest.mark.parametrize("program", [searching, editing, several_vectors_a_key, saving])
def test_program_gives_usearchs_results(engine, rows, tmp_path, program):
    theirs = program(usearch.Index, rows(40), tmp_path)
    for ours, expected in zip(program(hardwon.Index, rows(40), tmp_path), theirs, strict=True):
        assert_alike(ours, expected)


def test_changing_the_metric_or_build_effort_keeps_the_vectors(filled):
    index = filled(np.array([[9, 0], [1, 1]]))
    assert index.search([1, 0], 1).keys[0] == 0
    index.metric, index.expansion_add = usearch.MetricKind.L2sq, 50
    assert index.search([1, 0], 1).to_list() == [(1, 1)]
    assert (index.metric, index.expansion_add, len(index)) == ("l2sq", 50, 2)
