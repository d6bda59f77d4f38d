"""Heavy deleting and repeats, with the store reopened so that the saved index is what serves."""

import numpy as np

import hardwon
from tests.durability.rig import names, problems, random_vectors


def recall(points, queries):
    found, exact = (points.search_many(queries, 10, exact=exact) for exact in (False, True))
    assert {len(hits) for hits in found} == {10}
    pairs = zip(found, exact, strict=True)
    return np.mean([len({hit.id for hit in a} & {hit.id for hit in b}) for a, b in pairs]) / 10


def test_deleting_nine_tenths_with_whole_clusters_keeps_recall(engine, path):
    cluster = np.arange(10_000) % 100
    vectors = 3 * random_vectors(100, seed=1)[cluster] + random_vectors(10_000)
    doomed = [str(row) for row in range(10_000) if cluster[row] >= 20 or row >= 5000]
    with hardwon.open(path) as mem:
        mem.collection("points").put(names(10_000), vectors=vectors)
    with hardwon.open(path) as mem:
        assert mem.collection("points").delete(doomed) == 9000
    with hardwon.open(path) as mem:
        assert recall(mem.collection("points"), vectors[20:100]) > 0.95
        assert not problems(mem)


def test_removing_all_and_adding_them_again(engine, path):
    vectors = random_vectors(500)
    for _ in range(2):
        with hardwon.open(path) as mem:
            assert mem.collection("points").search(vectors[0]) == []
            mem.collection("points").put(names(500), vectors=vectors)
        with hardwon.open(path) as mem:
            points = mem.collection("points")
            assert [hits[0].id for hits in points.search_many(vectors, 1)] == names(500)
            assert points.delete(names(500)) == 500 and len(points) == 0


def test_identical_vectors_hide_no_others(engine, path):
    vectors = random_vectors(2000)
    with hardwon.open(path) as mem:
        mem.collection("points").put(names(2000, "same "), vectors=np.ones((2000, 16)))
        mem.collection("points").put(names(2000), vectors=vectors)
    with hardwon.open(path) as mem:
        points = mem.collection("points")
        assert [hits[0].id for hits in points.search_many(vectors, 1)] == names(2000)
        assert not problems(mem)
