"""The same calls go to hnswlib and to our adapter, and give the same results or error types."""

import pickle

import numpy as np
import pytest

import hardwon
from hardwon.adapters import hnswlib as ours

theirs = pytest.importorskip("hnswlib")
V = np.random.default_rng(0).random((30, 5), np.float32)
# hnswlib's BFIndex does not normalise cosine queries.
UNIT = V / np.linalg.norm(V, axis=1, keepdims=True)


def describe(index):
    settings = index.space, index.dim, index.M, index.ef_construction, index.ef, repr(index)
    counts = index.max_elements, index.element_count, index.get_current_count()
    return *settings, *counts, index.get_max_elements(), sorted(index.get_ids_list())


def reloaded(index, path, **options):
    index.save_index(str(path))
    assert index.index_file_size() == path.stat().st_size
    other = type(index)(space=index.space, dim=index.dim)
    other.load_index(str(path), **options)
    other.set_ef(50)
    return other


def unmarked(index, label):
    index.unmark_deleted(label)
    return index.knn_query(V[:3], 4)


CALLS = {
    "adding": [
        lambda i, _: i.add_items(V[0], 107),
        lambda i, _: i.add_items(V[20:22]),
        lambda i, _: i.add_items(V[22:24].astype(float).tolist(), [3, 3], num_threads=1),
        lambda i, _: i.add_items(V[24:25], np.array([50.0])),
        lambda i, _: i.add_items(V[:0]),
        lambda i, _: i.add_items(V[:2], [1]),
        lambda i, _: i.add_items(V[:2], 1),
        lambda i, _: i.add_items(V[:2], [[1, 2]]),
        lambda i, _: i.add_items(V[:1, :2], [1]),
        lambda i, _: i.add_items(V[None], [1]),
        lambda i, _: i.add_items("abc"),
        lambda i, _: i.add_items(V[0], -1),
        lambda i, _: i.add_items(V[0], 7, replace_deleted=True),
        lambda i, _: i.init_index(5),
        lambda i, _: i.get_items([3, 107]),
        lambda i, _: i.get_items(ids=np.array([3]), return_type="list"),
        lambda i, _: i.get_items(),
        lambda i, _: i.get_items(3),
        lambda i, _: i.get_items([99]),
        lambda i, _: i.get_items([3], "tuple"),
    ],
    "searching": [
        lambda i, _: i.knn_query(V[20]),
        lambda i, _: i.knn_query(V[20:21], k=3),
        lambda i, _: i.knn_query(data=V[20:].tolist(), k=10, num_threads=2),
        lambda i, _: i.knn_query(V[20:], 3, 1, lambda label: label % 2 == 0),
        lambda i, _: i.knn_query(V[20], k=2, filter=lambda label: label == 7),
        lambda i, _: i.knn_query(V[20], k=11),
        lambda i, _: i.knn_query(V[20], k=0),
        lambda i, _: i.knn_query(V[:0]),
        lambda i, _: i.knn_query(V[20], k=-1),
        lambda i, _: i.knn_query(V[20], filter=3),
        lambda i, _: setattr(i, "ef", 33),
        lambda i, _: setattr(i, "ef", -1),
        lambda i, _: (i.set_num_threads(1), i.num_threads),
    ],
    "deleting": [
        lambda i, _: i.mark_deleted(7),
        lambda i, _: i.mark_deleted(7),
        lambda i, _: i.mark_deleted(99),
        lambda i, _: i.mark_deleted(-1),
        lambda i, _: i.unmark_deleted(1),
        lambda i, _: i.unmark_deleted(99),
        lambda i, _: i.get_items([7]),
        lambda i, _: i.knn_query(V[7], 9),
        lambda i, path: unmarked(reloaded(i, path), 7),
        lambda i, _: unmarked(pickle.loads(pickle.dumps(i)), 7),
        lambda i, _: unmarked(i, 7),
        lambda i, _: i.mark_deleted(2),
        lambda i, _: i.add_items(V[25], 2),
        lambda i, _: i.get_items([2]),
    ],
    "resizing and saving": [
        lambda i, _: i.resize_index(9),
        lambda i, _: i.resize_index(10),
        lambda i, _: i.add_items(V[20], 20),
        lambda i, _: i.add_items(V[20], 2),
        lambda i, _: i.resize_index(new_size=11),
        lambda i, _: i.add_items(V[20], 20),
        lambda i, path: describe(reloaded(i, path)),
        lambda i, path: describe(reloaded(i, path, max_elements=3)),
        lambda i, path: describe(reloaded(i, path, max_elements=99)),
        lambda i, _: describe(pickle.loads(pickle.dumps(i))),
        lambda i, _: describe(type(i)(i)),
        lambda i, _: describe(type(i)(i.__getstate__()[0])),
        lambda i, _: pickle.loads(pickle.dumps(type(i)("l2", 3))).element_count,
        lambda i, path: type(i)("l2", 5).load_index(str(path / "absent")),
        lambda i, _: type(i)("l2", 5).load_index(__file__),
        lambda i, _: type(i)("manhattan", 5),
    ],
}


def assert_alike(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, atol=1e-5)
    elif isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    else:
        assert got == pytest.approx(expected, abs=1e-5)


def compare(indexes, calls, folder, state=describe):
    for call in calls:
        try:
            expected = call(indexes[1], folder / "theirs")
        except (RuntimeError, ValueError, TypeError, OverflowError) as error:
            with pytest.raises(type(error)) as caught:
                call(indexes[0], folder / "ours")
            assert isinstance(caught.value, hardwon.Error)
        else:
            assert_alike(call(indexes[0], folder / "ours"), expected)
        assert state(indexes[0]) == state(indexes[1])


def pair(space, kind="Index", **options):
    indexes = [getattr(module, kind)(space=space, dim=5) for module in (ours, theirs)]
    for index in indexes:
        index.init_index(**options)
        index.add_items(V[:10])
    return indexes


@pytest.mark.parametrize("space", ["l2", "ip", "cosine"])
@pytest.mark.parametrize("topic", CALLS)
def test_index(engine, tmp_path, space, topic):
    indexes = pair(space, max_elements=20, M=12, ef_construction=100)
    for index in indexes:
        index.set_ef(50)
    compare(indexes, CALLS[topic], tmp_path)


def test_replacing_deleted_elements(engine, tmp_path):
    calls = [
        lambda i, _: i.mark_deleted(1),
        lambda i, _: i.add_items(V[20], 1),
        lambda i, _: i.add_items(V[20], 20),
        lambda i, _: i.add_items(V[20], 20, replace_deleted=True),
        lambda i, _: i.add_items(V[21], 21, replace_deleted=True),
        lambda i, _: i.unmark_deleted(1),
        lambda i, _: i.knn_query(V[20], 10),
    ]
    compare(pair("l2", max_elements=10, allow_replace_deleted=True), calls, tmp_path)


@pytest.mark.parametrize("space", ["l2", "ip", "cosine"])
def test_brute_force_index(engine, tmp_path, space):
    calls = [
        lambda i, _: i.knn_query(UNIT[20:], 4),
        lambda i, _: i.add_items(V[20], 20),
        lambda i, _: i.delete_vector(3),
        lambda i, _: i.delete_vector(99),
        lambda i, _: i.add_items(V[20], 20),
        lambda i, _: i.knn_query(UNIT[20:], k=10),
        lambda i, _: i.knn_query(UNIT[20], filter=lambda label: label == 0),
        lambda i, _: i.init_index(3),
    ]
    indexes = pair(space, "BFIndex", max_elements=10)
    compare(indexes, calls, tmp_path, lambda i: (i.get_current_count(), i.get_max_elements()))
    indexes[0].save_index(tmp_path / "saved")
    loaded = ours.BFIndex(space, 5)
    loaded.load_index(tmp_path / "saved")
    assert_alike(loaded.knn_query(UNIT, 3), indexes[1].knn_query(UNIT, 3))


@pytest.mark.parametrize(
    "call",
    [
        lambda i, _: i.add_items(V[10:], range(5, 25)),
        lambda i, _: i.add_items([V[20], V[21] * np.nan], [0, 20]),
        lambda i, _: i.knn_query(V[0, :2]),
        lambda i, path: i.save_index(path / "absent" / "index"),
        lambda i, path: ours.Index("ip", 5).load_index(path / "saved"),
        lambda i, _: ours.Index("l2", 5).add_items(V),
    ],
)
def test_what_hnswlib_half_does_or_ignores_is_refused_whole(engine, tmp_path, call):
    index = pair("l2", max_elements=12)[0]
    index.save_index(tmp_path / "saved")
    with pytest.raises(RuntimeError):
        call(index, tmp_path)
    assert index.element_count == 10
    assert np.array_equal(index.get_items(range(10)), V[:10])
    assert np.array_equal(hardwon.Index.restore(tmp_path / "saved").vectors, V[:10])
