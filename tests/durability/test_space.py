"""The file stays near the size of a fresh one with no `compact`, and moved rows stay whole."""

import re

import numpy as np
import pytest

import hardwon
from tests.durability.rig import Hashed, names, problems, random_vectors

SIZE = 900


def put(points, ids, ndim, words):
    seed = int(ids[0])
    numbers = np.random.default_rng(seed).integers(5000, size=(len(ids), words))
    texts = [" ".join(f"w{number}" for number in row) for row in numbers]
    points.put(map(str, ids), texts, random_vectors(len(ids), ndim, seed))


def size_of_an_empty_store(path):
    with hardwon.open(path.with_name("empty.db")) as mem:
        mem.collection("points").put("one", vectors=[1])
    return path.with_name("empty.db").stat().st_size


@pytest.mark.parametrize(
    ("ndim", "words", "batch"), [(384, 0, 30), (768, 0, SIZE // 2), (8, 150, 45)]
)
def test_replacing_half_three_times_leaves_the_file_as_small(path, ndim, words, batch):
    empty, ids, random = size_of_an_empty_store(path), np.arange(SIZE), np.random.default_rng(0)
    with hardwon.open(path) as mem:
        put(mem.collection("points"), ids, ndim, words)
    fresh = path.stat().st_size
    with hardwon.open(path) as mem:
        points = mem.collection("points")
        for _ in range(3):
            for some in random.permutation(SIZE)[: SIZE // 2].reshape(-1, batch):
                points.delete(map(str, ids[some]))
                ids[some] = ids.max() + 1 + np.arange(batch)
                put(points, ids[some], ndim, words)
        assert {record.id for record in points.list()} == set(map(str, ids))
        assert not problems(mem)
    assert path.stat().st_size - empty < 1.3 * (fresh - empty)


def test_deleting_most_records_shrinks_the_file(path):
    empty, vectors = size_of_an_empty_store(path), random_vectors(SIZE, 384)
    with hardwon.open(path) as mem:
        mem.collection("points").put(names(SIZE), vectors=vectors)
    full = path.stat().st_size
    with hardwon.open(path) as mem:
        points = mem.collection("points")
        points.delete(set(names(SIZE)) - set(names(SIZE)[::3]))
        assert np.array_equal(points.vectors(names(SIZE)[::3]), vectors[::3])
    assert path.stat().st_size - empty < 0.42 * (full - empty)


def test_reembedding_gives_back_the_space_of_the_old_vectors(path):
    with hardwon.open(path, Hashed("old", 384)) as mem:
        mem.collection("notes").put(names(2000), names(2000, "text "))
        before = mem.status()["bytes"]["database"]
        mem.reembed(Hashed("new", 384))
    assert path.stat().st_size < 1.15 * before


@pytest.mark.parametrize("padding", [1, 600])
def test_rows_that_were_moved_leave_no_copy_when_they_are_erased(path, padding):
    versions, random = np.zeros(SIZE, int), np.random.default_rng(0)
    with hardwon.open(path) as mem:
        for rows in [np.arange(SIZE), *(random.permutation(SIZE)[:30] for _ in range(60))]:
            versions[rows] += 1
            marks = [f"<{row} {versions[row]}>" + "." * random.integers(padding) for row in rows]
            vectors = random_vectors(len(rows), 64)
            mem.collection("points").put(map(str, rows), None, vectors, [{"m": m} for m in marks])
    found = {tuple(map(int, one)) for one in re.findall(rb"<(\d+) (\d+)>", path.read_bytes())}
    assert found == set(enumerate(versions.tolist()))
