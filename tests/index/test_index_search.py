import numpy as np
import pytest

import hardwon

METRICS = ["cos", "ip", "l2sq"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("ndim", [2, 3, 33, 384, 8192])
def test_exact_search_agrees_with_a_plain_scan(filled, rows, scan, metric, ndim):
    vectors, queries = rows(120, ndim), rows(4, ndim, seed=1)
    index, expected = filled(vectors, metric), scan(queries, vectors, metric)
    found = index.search(queries, 5, exact=True)
    np.testing.assert_allclose(found.distances, np.sort(expected)[:, :5], rtol=1e-4, atol=1e-5)
    of_keys = np.take_along_axis(expected, found.keys.astype(int), axis=1)
    np.testing.assert_allclose(found.distances, of_keys, rtol=1e-4, atol=1e-5)
    assert index.search(queries[0], 5, exact=True).to_list() == found[0].to_list()


def test_one_dimension(filled):
    index = filled(np.array([[1], [5], [-3]]), "l2sq")
    assert index.search([4], 3).to_list() == [(1, 1), (0, 9), (2, 49)]


@pytest.mark.parametrize("metric", METRICS)
def test_default_recall_and_exact_distances(filled, rows, scan, recall, metric):
    vectors, queries = rows(12_000, 12) @ rows(12, 96, 2), rows(100, 12, 1) @ rows(12, 96, 2)
    index = filled(vectors, metric)
    assert recall(index, queries) >= 0.98
    found = index.search(queries[0], 10)
    expected = scan(queries[0], vectors[found.keys], metric)[0]
    np.testing.assert_allclose(found.distances, expected, rtol=1e-4, atol=1e-5)


def test_l2_is_exact_far_from_the_origin(filled, rows, scan):
    vectors = rows(500) + 1e4
    found = filled(vectors, "l2sq").search(vectors[7], 5)
    expected = scan(vectors[7], vectors, "l2sq")[0]
    assert found.keys.tolist() == expected.argsort()[:5].tolist()
    np.testing.assert_allclose(found.distances, np.sort(expected)[:5], rtol=1e-5)


def test_ties_come_in_key_order(engine):
    index = hardwon.Index(ndim=2, metric="l2sq")
    index.add([9, 2**64 - 1, 4, 0, 7], [[1, 0], [1, 0], [0, 1], [-1, 0], [1, 0]])
    assert index.search([0, 0], 4).keys.tolist() == [0, 4, 7, 9]
    assert index.search([1, 0], 3).keys.tolist() == [7, 9, 2**64 - 1]


def test_short_results_are_not_padded(filled, rows):
    index = filled(rows(3))
    assert index.search(rows(2), 10**30).keys.shape == (2, 3)
    assert index.search(rows(0), 2).keys.shape == (0, 2)
    index.clear()
    assert len(index.search(rows(1)[0])) == len(hardwon.Index().search([1, 2])) == 0
    assert index.search(rows(2)).counts.tolist() == [0, 0]


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.float64),
        lambda a: a.astype(np.float16),
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.int8),
        lambda a: a.tolist(),
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: np.frombuffer(b"x" + a.tobytes(), np.float32, offset=1).reshape(a.shape),
    ],
)
def test_any_array_of_numbers_works(engine, rows, convert):
    vectors = np.round(rows(30) * 9)
    index = hardwon.Index(ndim=16)
    index.add(range(30), convert(vectors))
    assert np.array_equal(index.vectors, vectors)
    assert index.search(convert(vectors[3]), 1).keys.tolist() == [3]
    assert index.search(convert(vectors[3:5]), 1).keys.tolist() == [[3], [4]]


@pytest.mark.parametrize("every", [1, 2, 10, 400, 10_000])
@pytest.mark.parametrize("form", ["keys", "set", "mask", "function"])
def test_allow_gives_the_nearest_allowed(filled, rows, scan, every, form):
    vectors, queries = rows(2_000), rows(2, seed=1)
    mask = np.arange(2_000) % every == 0
    allow = {
        "keys": np.arange(0, 3_000, every),
        "set": set(range(0, 3_000, every)),
        "mask": mask,
        "function": lambda key: key % every == 0,
    }[form]
    index = filled(vectors)
    expected = np.where(mask, scan(queries, vectors, "cos"), np.inf).argsort()
    expected = expected[:, : min(10, mask.sum())]
    assert np.array_equal(index.search(queries, 10, allow=allow, exact=True).keys, expected)
    assert np.array_equal(index.search(queries[0], 10, allow=allow).keys, expected[0])


def test_allowing_nothing_finds_nothing(filled, rows):
    index = filled(rows(50))
    for allow in ([], [99], np.zeros(50, bool), [False] * 50, lambda key: False):
        assert len(index.search(rows(1)[0], 3, allow=allow)) == 0


def test_a_generous_filter_function_is_asked_about_few_keys(filled, rows):
    asked = []
    filled(rows(3_000)).search(rows(1)[0], 5, allow=lambda key: asked.append(key) or key % 2)
    assert len(asked) == len(set(asked)) < 200


def test_radius_leaves_out_farther_matches(filled):
    index = filled(np.array([[0], [1], [3]]), "l2sq")
    assert index.search([0], 3, 1.0).keys.tolist() == [0, 1]
    batch = index.search([[0], [3]], 3, radius=1)
    assert batch.counts.tolist() == [2, 1]
    assert batch.to_list() == [(0, 0), (1, 1), (2, 0)]


def test_progress_and_log_follow_long_calls(engine, rows, capsys):
    index, added, searched = hardwon.Index(ndim=16), [], []
    index.add(None, rows(2_500), progress=lambda *step: added.append(step), log="Loading")
    found = index.search(rows(2_500), 1, progress=lambda *step: searched.append(step))
    assert added[-1] == searched[-1] == (2_500, 2_500)
    assert len(searched) > 1
    assert found.mean_recall(np.arange(2_500)) > 0.99
    assert "Loading" in capsys.readouterr().err


@pytest.mark.parametrize("metric", METRICS)
def test_similarity_is_higher_for_closer_vectors(engine, rows, scan, metric):
    left, right = rows(5, 33), rows(7, 33, seed=1)
    expected = (metric != "l2sq") - scan(left, right, metric)
    np.testing.assert_allclose(hardwon.similarity(left, right, metric), expected, atol=1e-4)
    np.testing.assert_allclose(hardwon.similarity(left[0], right, metric), expected[0], atol=1e-4)
    one = hardwon.similarity(left[0].tolist(), right[1], metric)
    assert one == pytest.approx(expected[0, 1], abs=1e-4)
    assert hardwon.similarity(left, metric=metric).shape == (5, 5)


def test_similarity_keeps_small_inner_products(engine):
    assert hardwon.similarity([1e-6], [2e-6], "ip") == pytest.approx(2e-12, rel=1e-6, abs=0)
