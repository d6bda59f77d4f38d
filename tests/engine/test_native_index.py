"""What the native index promises beyond the contract: recall at defaults, snapshots, threads."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from hardwon import errors

native = pytest.importorskip("hardwon.engine.native", exc_type=ImportError)

COUNT = 5000


def embeddings(count, seed=0, ndim=48):
    """Few degrees of freedom in more dimensions, as a model's vectors have."""
    mixing = np.random.default_rng(99).standard_normal((10, ndim))
    return (np.random.default_rng(seed).standard_normal((count, 10)) @ mixing).astype("f4")


def keys(start, stop):
    return np.arange(start, stop, dtype=np.uint64)


def build(vectors, metric="l2sq", threads=1):
    index = native.new_index(vectors.shape[1], metric)
    index.add(keys(0, len(vectors)), vectors, threads)
    return index


def recall(index, queries, k=10, **options):
    truth = index.search(queries, k, exact=True, allow=options.get("allow"))[1]
    return (index.search(queries, k, **options)[1] <= truth[:, -1:]).mean()


def blobs(random, count, ndim, centres, spread):
    around = random.standard_normal((centres, ndim))[random.integers(centres, size=count)]
    return around * spread + random.standard_normal((count, ndim))


def bands(random, count, ndim):
    """All of a vector's weight lies in a few neighbouring coordinates."""
    rows, starts = np.zeros((count, ndim)), random.integers(ndim - 40, size=(count, 1))
    columns = starts + random.integers(40, size=(count, 12))
    np.put_along_axis(rows, columns, random.random((count, 12)), axis=1)
    return rows


DATA = {
    "line": lambda random, count: random.standard_normal((count, 1)),
    "plane": lambda random, count: random.standard_normal((count, 2)),
    "uniform": lambda random, count: random.random((count, 100)),
    "blobs": lambda random, count: blobs(random, count, 64, 20, 6),
    "tight blobs": lambda random, count: blobs(random, count, 32, 8, 200),
    "longer than its signs": lambda random, count: embeddings(count, ndim=1100),
    "sparse and long": lambda random, count: bands(random, count, 1024),
    "varied norms": lambda random, count: embeddings(count) * random.lognormal(size=(count, 1)),
}


@pytest.fixture(scope="module")
def vectors():
    return embeddings(COUNT)


@pytest.fixture(scope="module")
def snapshot(vectors):
    return build(vectors).dump()


@pytest.fixture
def index(snapshot, vectors):
    return native.restore_index(snapshot, "l2sq", keys(0, COUNT), vectors)


@pytest.mark.parametrize("metric", ["cos", "ip", "l2sq"])
@pytest.mark.parametrize("data", DATA)
def test_default_recall_holds_on_awkward_data(data, metric):
    rows = DATA[data](np.random.default_rng(0), 4200).astype("f4")
    index, two_thirds = build(rows[200:], metric), np.arange(4000) % 3 > 0
    assert recall(index, rows[:200]) >= 0.98
    assert recall(index, rows[:200], allow=two_thirds) >= 0.98
    assert recall(index, rows[:200], k=40) >= 0.98


@pytest.mark.parametrize("scale", [1e-15, 1, 1e14])
@pytest.mark.parametrize(("count", "ndim"), [(700, 1), (700, 130), (120, 8192)])
@pytest.mark.parametrize("metric", ["cos", "ip", "l2sq"])
def test_scans_equal_sorting_every_distance(metric, count, ndim, scale):
    rows = ((np.random.default_rng(0).standard_normal((count, ndim)) + 3) * scale).astype("f4")
    index, distances = build(rows[5:], metric), native.pairwise(rows[:5], rows[5:], metric)
    expected = distances.argsort(kind="stable")[:, :10]
    assert (index.search(rows[:5], 10, exact=True)[0] == expected).all()
    assert (index.search_one(rows[0], 10)[0] == expected[0]).all()


def test_the_graph_is_the_same_for_any_number_of_threads(vectors, snapshot):
    assert build(vectors, threads=2).dump() == snapshot


def test_recall_survives_growing_by_one_while_drifting():
    rows = embeddings(4000) + np.linspace(0, 300, 4000, dtype="f4")[:, None]
    index = native.new_index(48, "l2sq")
    for key in range(4000):
        index.add(keys(key, key + 1), rows[key : key + 1])
    assert recall(index, rows[::20] + embeddings(200, seed=1) / 2) >= 0.98


@pytest.mark.parametrize("batch", [100, COUNT // 2])
def test_churn_keeps_recall_and_size(index, snapshot, batch):
    queries, random = embeddings(3000, seed=1), np.random.default_rng(0)
    fresh = recall(index, queries, expansion=32)
    for turn in range(5):
        for part in random.permutation(keys(0, COUNT))[: COUNT // 2].reshape(-1, batch):
            index.remove(part)
            index.add(part, embeddings(batch, seed=[turn, int(part[0])]))
    assert recall(index, queries, expansion=32) >= fresh - 0.01
    assert len(index.dump()) <= 1.3 * len(snapshot)


def test_removing_most_vectors_frees_their_memory_and_keeps_slots(index):
    before, slots = index.memory_usage, index.slots(keys(0, 500))
    index.remove(keys(500, COUNT))
    assert index.memory_usage < before / 3
    assert (index.slots(keys(0, 500)) == slots).all()


@pytest.mark.parametrize("share", [0.001, 0.1, 0.6, 0.95])
@pytest.mark.parametrize("correlated", [False, True])
def test_filters_keep_recall(index, vectors, share, correlated):
    ranks = vectors[:, 0] if correlated else np.random.default_rng(0).random(COUNT)
    allow = ranks <= np.quantile(ranks, share)
    queries = embeddings(100, seed=1)
    found = index.search(queries, 10, allow=allow)[0]
    assert found.shape == (100, min(10, allow.sum()))
    assert allow[found].all()
    assert recall(index, queries, allow=allow) >= 0.98


def test_a_loaded_index_fetches_few_floats_and_each_once(snapshot, vectors, index):
    asked = []
    loaded = native.load_index(
        bytearray(snapshot), 48, "l2sq", lambda wanted: asked.append(wanted) or vectors[wanted]
    )
    assert not asked
    for _ in range(2):
        assert (loaded.search_one(vectors[7], 10)[0] == index.search_one(vectors[7], 10)[0]).all()
    assert len(asked) == 1
    assert len(asked[0]) < 100


def test_a_source_that_disagrees_with_the_snapshot_is_reported(snapshot, vectors):
    loaded = native.load_index(snapshot, 48, "l2sq", lambda wanted: vectors[wanted] + 1)
    with pytest.raises(errors.DamagedError, match="not the one in the index snapshot"):
        loaded.search_one(vectors[0], 1)


def test_a_removed_vector_leaves_the_snapshot(index):
    def words(data):
        return {data[start : start + 8] for start in range(0, len(data), 8)}

    # Added last, so its bytes are those that a snapshot gains.
    index.remove(keys(0, 8))
    without = index.dump()
    index.add(np.array([0x5EC2E7_5EC2E7], dtype=np.uint64), embeddings(1, seed=5))
    gained = words(index.dump()) - words(without)
    index.remove(np.array([0x5EC2E7_5EC2E7], dtype=np.uint64))
    left = np.frombuffer(b"".join(gained & words(index.dump())), dtype=np.uint32)
    assert len(gained) > 12
    assert (left < COUNT).all(), "only links between other nodes may remain"


def test_adding_a_copy_changes_little_of_the_snapshot(index, vectors):
    index.remove(keys(3, 4))
    before = np.frombuffer(index.dump(), dtype=np.uint8)
    index.add(keys(COUNT, COUNT + 1), vectors[4:5])
    assert 0 < (np.frombuffer(index.dump(), dtype=np.uint8) != before).sum() <= 20


def test_a_damaged_snapshot_is_refused(snapshot):
    random = np.random.default_rng(0)
    for place in [*range(64), *random.integers(len(snapshot), size=64)]:
        flipped = bytearray(snapshot)
        flipped[place] ^= 1
        for damaged in (flipped, snapshot[:place]):
            with pytest.raises(errors.DamagedError):
                native.load_index(damaged, 48, "l2sq", None)


def test_an_interrupted_add_leaves_a_working_index(vectors):
    def interrupt(done, total):
        raise KeyboardInterrupt

    index = native.new_index(48, "l2sq")
    with pytest.raises(KeyboardInterrupt):
        index.add(keys(0, COUNT), vectors, 1, interrupt)
    restored = native.restore_index(index.dump(), "l2sq", keys(0, COUNT), vectors)
    for survivor in (index, restored):
        assert (survivor.search(vectors[:200], 1)[0][:, 0] == keys(0, 200)).all()


def test_progress_rises_to_the_total_and_may_use_the_index(vectors):
    index, seen = native.new_index(48, "l2sq"), []
    index.add(keys(0, COUNT), vectors, 1, lambda done, total: seen.append((done, len(index))))
    assert len(seen) > 1
    assert seen == sorted(seen)
    assert seen[-1] == (COUNT, COUNT)


def test_threads_share_an_index_that_fetches_floats(snapshot, vectors):
    index = native.load_index(snapshot, 48, "l2sq", lambda wanted: vectors[wanted])
    found = {}

    def work(start):
        for key in range(start, start + 150):
            index.add(keys(COUNT + key, COUNT + key + 1), embeddings(1, seed=key + 1))
            found[key] = index.search_one(vectors[key], 1)[0][0]
            index.remove(keys(COUNT + key, COUNT + key + 1))

    workers = [threading.Thread(target=work, args=(start,)) for start in range(0, 600, 150)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert found == {key: key for key in range(600)}


def test_each_kernel_reads_the_snapshots_of_the_others(monkeypatch, snapshot, vectors):
    for name in native.kernels():
        monkeypatch.setenv("HARDWON_KERNEL", name)
        index = native.restore_index(snapshot, "l2sq", keys(0, COUNT), vectors)
        assert native.kernel() == name
        assert recall(index, embeddings(100, seed=1)) >= 0.98
    monkeypatch.setenv("HARDWON_KERNEL", "abacus")
    with pytest.raises(errors.EngineError, match="plain"):
        native.new_index(4, "cos")


def test_the_stubs_match_the_extension(tmp_path):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy.stubtest", "hardwon._native"]
    environment = {**os.environ, "MYPY_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
