import numpy as np
import pytest

from hardwon.engine import backend, usearch_graph
from hardwon.errors import DamagedError

python_engine = backend("python")
METRICS = ["cos", "ip", "l2sq"]


def rows(count, ndim=16, seed=0):
    return np.random.default_rng(seed).standard_normal((count, ndim)).astype(np.float32)


def keys(*span):
    return np.arange(*span, dtype=np.uint64)


def filled(vectors, metric="l2sq"):
    index = python_engine.new_index(vectors.shape[1], metric)
    index.add(keys(len(vectors)), vectors, threads=1)  # One thread builds the same graph each time.
    return index


def recall(index, queries):
    found, truth = index.search(queries, 10)[0], index.search(queries, 10, exact=True)[0]
    return np.mean([np.isin(a, b).mean() for a, b in zip(found, truth, strict=True)])


@pytest.fixture
def graph(monkeypatch):
    if not usearch_graph.available():
        pytest.skip("usearch is not installed")
    monkeypatch.setattr(python_engine, "GRAPH_FROM", 1_000)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("share", [1.0, 0.5, 0.05])
@pytest.mark.parametrize("offset, scale", [(0, 1), (1e4, 1), (0, 1e15), (0, 1e-15), (1, 1e-4)])
def test_scan_is_exact_however_the_data_is_placed(metric, share, offset, scale):
    vectors, queries = rows(400) * scale + offset, rows(5, seed=1) * scale + offset
    allow = np.random.default_rng(2).random(400) < share
    found, distances = filled(vectors, metric).search(queries, 7, allow=allow)
    for query, row, row_distances in zip(queries.astype(float), found, distances, strict=True):
        wide = vectors.astype(float)
        expected = {
            "l2sq": ((wide - query) ** 2).sum(1),
            "ip": 1 - wide @ query,
            "cos": 1 - wide @ query / np.linalg.norm(wide, axis=1) / np.linalg.norm(query),
        }[metric].astype(np.float32)
        order = np.argsort(np.where(allow, expected, np.inf), kind="stable")[:7]
        assert row.tolist() == order.tolist()
        np.testing.assert_allclose(row_distances, expected[order], rtol=1e-6)


def test_pairwise_l2_survives_cancellation():
    left = np.full((2, 64), 1e7, np.float32)
    left[1, 0] += 1
    assert python_engine.pairwise(left, left, "l2sq").tolist() == [[0, 1], [1, 0]]


def test_slots_are_kept_on_replacement_and_reused_after_removal():
    index = filled(rows(5))
    index.add(keys(2, 3), rows(1, seed=1))
    assert index.remove(np.array([1, 1, 9], np.uint64)) == 1
    assert index.slots(keys(3)).tolist() == [0, -1, 2]
    index.add(keys(7, 9), rows(2, seed=2))
    assert index.slots(keys(7, 9)).tolist() == [1, 5]
    index.remove(keys(3))
    index.optimize()
    assert index.slot_count == len(index) == 4
    assert np.array_equal(index.get(keys(7, 9)), rows(2, seed=2))
    assert index.dump() is None


@pytest.mark.parametrize("metric", METRICS)
def test_graph_finds_neighbours_with_exact_distances(graph, metric):
    index, queries = filled(rows(2_000), metric), rows(50, seed=1)
    assert index.dump() is not None
    assert recall(index, queries) >= 0.98
    found, distances = index.search_one(queries[0], 10)
    assert np.array_equal(distances, index.distances(queries[0], found))


def test_graph_keeps_full_precision(graph):
    assert recall(filled(rows(2_000) + 1e4), rows(50, seed=1) + 1e4) >= 0.98


def test_copies_do_not_cut_other_vectors_off(graph):
    vectors = np.concatenate([np.repeat(rows(1, seed=1), 2_000, axis=0), rows(2_000)])
    index = filled(vectors)
    assert np.array_equal(index.search(vectors[2_000:], 1)[0][:, 0], keys(2_000, 4_000))
    assert index.search_one(vectors[0], 10)[0].tolist() == list(range(10))


def test_graph_keeps_its_recall_through_churn(graph):
    index = filled(rows(2_000))
    for turn in range(10):
        index.add(keys(turn, 2_000, 7), rows(len(keys(turn, 2_000, 7)), seed=turn + 1))
    index.remove(keys(100))
    assert recall(index, rows(50, seed=99)) >= 0.98


def test_snapshot_restores_the_graph_without_building(graph, monkeypatch):
    vectors, asked = rows(2_000), []
    index = filled(vectors)
    index.remove(keys(50))
    snapshot = index.dump()
    assert not any(vectors[row].tobytes() in snapshot for row in (0, 49, 50, 1_999))

    def source(wanted):
        asked.extend(wanted.tolist())
        return vectors[wanted]

    loaded = python_engine.load_index(snapshot, 16, "l2sq", source)
    loaded.remove(keys(50, 100))
    loaded.add(keys(100, 110), rows(10, seed=3))
    assert asked == []
    built = []
    usearch_index = usearch_graph._usearch().index.Index
    add = usearch_index.add

    def counting_add(self, labels, *args, **options):
        built.extend(labels)
        return add(self, labels, *args, **options)

    monkeypatch.setattr(usearch_index, "add", counting_add)
    assert recall(loaded, rows(50, seed=1)) >= 0.98
    assert np.array_equal(loaded.search(rows(10, seed=3), 1)[0][:, 0], keys(100, 110))
    assert len(built) == 10
    assert sorted(asked) == list(range(110, 2_000))


def test_snapshot_opens_without_usearch_and_outlives_a_failing_source(graph, monkeypatch):
    vectors, failures = rows(2_000), [OSError("disk")]
    snapshot = filled(vectors).dump()
    monkeypatch.setattr(usearch_graph, "available", lambda: False)

    def source(wanted):
        if failures:
            raise failures.pop()
        return vectors[wanted]

    loaded = python_engine.load_index(snapshot, 16, "l2sq", source)
    with pytest.raises(OSError, match="disk"):
        loaded.search_one(vectors[5], 1)
    assert loaded.search_one(vectors[5], 1)[0].tolist() == [5]


def test_damaged_snapshot_never_reaches_usearch(graph):
    snapshot = filled(rows(1_000)).dump()
    for place in range(0, len(snapshot), 4_001):
        flipped = bytearray(snapshot)
        flipped[place] ^= 1
        for damaged in (flipped, snapshot[:place]):
            with pytest.raises(DamagedError):
                python_engine.load_index(damaged, 16, "l2sq", None)


def test_interrupted_build_is_resumed(graph):
    def interrupt(done, total):
        raise KeyboardInterrupt

    index, vectors = python_engine.new_index(8, "l2sq"), rows(3_000, 8)
    with pytest.raises(KeyboardInterrupt):
        index.add(keys(3_000), vectors, progress=interrupt)
    assert np.array_equal(index.search(vectors[-50:], 1)[0][:, 0], keys(2_950, 3_000))


@pytest.mark.parametrize(
    "before, after", [("", "import onnxruntime"), ("import usearch.index", "")]
)
def test_import_order_never_crashes_the_interpreter(graph, python, before, after):
    source = f"""
{before}
import sys, numpy as np
from hardwon.engine import backend
engine = backend("python")
engine.GRAPH_FROM = 100
index = engine.new_index(4, "l2sq")
index.add(np.arange(200, dtype=np.uint64), np.random.rand(200, 4).astype(np.float32))
{after}
print("usearch" in sys.modules)
"""
    assert python(source).strip() == "True"


def test_a_graph_does_not_start_onnxruntime_with_its_reports_on(graph, python):
    source = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)

def show_setting(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(show_setting)
from hardwon.engine.usearch_graph import Graph
Graph(4, "l2sq", 0, 0)
"""
    assert set(python(source).split()) == {"1"}
