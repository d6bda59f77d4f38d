import datetime

import numpy as np
import pytest

from hardwon import errors

METADATA = {
    "a": {"n": 1, "tags": ["x", "y"], "who": {"name": "ann"}, "at": "2026-01-01T12:00:00+09:00"},
    "b": {"n": 2.5, "tags": ["y", 1], "who": {"name": "bo"}, "at": "2026-01-01 05:00:00"},
    "c": {"n": True, "tags": "x", "who.name": "cy", "at": "2026-03-01", "big": 2**60 + 1},
    "d": {"n": "1", "tags": [], "who": None, "at": "soon", "big": 2**60},
    "e": {},
}


@pytest.fixture
def points(mem):
    points = mem.collection("points")
    points.put(METADATA, vectors=np.eye(5), metadata=METADATA.values())
    return points


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"n": 1}, "a"),
        ({"n": 1.0}, "a"),
        ({"n": np.int64(1)}, "a"),
        ({"n": True}, "c"),
        ({"n": "1"}, "d"),
        ({"n": {"$ne": 1}}, "bcde"),
        ({"n": {"$gte": 1, "$lt": 2.5}}, "a"),
        ({"n": {"$gt": 0}}, "ab"),
        ({"n": {"$in": [2.5, "1", 7]}}, "bd"),
        ({"n": {"$in": []}}, ""),
        ({"n": {"$nin": [2.5, "1"]}}, "ace"),
        ({"n": {"$not": {"$gt": 2}}}, "acde"),
        ({"big": {"$gt": 2**60}}, "c"),
        ({"tags": {"$contains": "x"}}, "a"),
        ({"tags": {"$contains": True}}, ""),
        ({"tags": ["y", 1]}, "b"),
        ({"who.name": "ann"}, "a"),
        ({"who": {"name": "bo"}}, "b"),
        ({"who": {"$eq": {"name": "bo"}}}, "b"),
        ({"who.name": {"$gt": "b"}}, "bc"),
        ({"who": None}, "d"),
        ({"who": {"$exists": True}}, "abd"),
        ({"who": {"$exists": False}}, "ce"),
        ({"at": {"$lt": "2026-01-01T04:00:00Z"}}, "a"),
        ({"at": {"$gte": datetime.date(2026, 1, 2)}}, "c"),
        ({"at": datetime.datetime(2026, 1, 1, 3, tzinfo=datetime.UTC)}, "a"),
        ({"$or": [{"n": 1}, {"$and": [{"n": 2.5}, {"who.name": "bo"}]}]}, "ab"),
        ({"$not": {"n": {"$exists": True}}}, "e"),
        ({"n' OR 1=1 --": 1}, ""),
    ],
)
def test_search_list_count_and_delete_agree(points, where, expected):
    assert "".join(sorted(hit.id for hit in points.search(np.ones(5), 9, where))) == expected
    assert "".join(record.id for record in points.list(where)) == expected
    assert points.count(where) == points.delete(where=where) == len(expected)
    assert {record.id for record in points.list()} == set(METADATA) - set(expected)


@pytest.mark.parametrize(
    "where",
    [
        {"n": {"$near": 1}},
        {"$gt": 1},
        {"n": {"$in": "abc"}},
        {"n": {"$gt": None}},
        {"n": {"$exists": "yes"}},
        {"$or": []},
        {"$and": [{}]},
        {1: 2},
        "n = 1",
    ],
)
def test_malformed_filters_are_refused(points, where):
    with pytest.raises(errors.FilterError):
        points.search(np.ones(5), where=where)


def test_deep_filters_are_refused(points):
    where = {"n": 1}
    for _ in range(5000):
        where = {"$not": where}
    with pytest.raises(errors.LimitError):
        points.count(where)


@pytest.mark.parametrize("arguments", [{}, {"where": {}}, {"ids": ["a"], "where": {}}])
def test_deleting_with_an_empty_filter_is_refused(points, arguments):
    with pytest.raises(errors.FilterError):
        points.delete(**arguments)
    assert len(points) == 5


@pytest.mark.parametrize("tagged", [3, 20, 3000])
def test_a_filter_finds_its_nearest_matches_however_distant(mem, tagged):
    vectors = np.random.default_rng(0).standard_normal((6000, 24)).astype("f4")
    vectors[:tagged] += 6
    points = mem.collection("points", "l2sq")
    metadata = [{"far": row < tagged} for row in range(6000)]
    points.put(map(str, range(6000)), vectors=vectors, metadata=metadata)
    nearest = np.argsort(((vectors[:tagged] - vectors[-1]) ** 2).sum(axis=1))[:10]
    hits = points.search(vectors[-1], 10, {"far": True})
    assert [int(hit.id) for hit in hits] == nearest.tolist()


def test_a_field_outgrows_its_narrow_codes(points):
    assert points.count({"n": {"$gt": 0}}) == 2
    metadata = [{"n": 10 + row} for row in range(600)]
    points.put(map(str, range(600)), vectors=np.ones((600, 5)), metadata=metadata)
    assert [record.id for record in points.list({"n": 400})] == ["390"]
    assert points.count({"n": {"$gt": 0}}) == 602
    assert points.count({"n": {"$in": list(range(100))}}) == 91


def test_huge_filters_are_refused_and_long_lists_are_not(points):
    with pytest.raises(errors.LimitError, match="conditions"):
        points.count({"$or": [{"n": number} for number in range(10_001)]})
    with pytest.raises(errors.LimitError, match="fields"):
        points.count({f"field{number}": 1 for number in range(65)})
    assert points.count({"$or": [{"n": number} for number in range(10_000)]}) == 1
    days = [datetime.date(2026, 3, 1) + datetime.timedelta(days) for days in range(20_000)]
    assert [record.id for record in points.list({"at": {"$in": days}})] == ["c"]


@pytest.mark.parametrize("where", [{"n": {"$gte": 3000}}, {"odd": True}, {"n": {"$lt": 40}}])
def test_pages_of_a_filter_hold_each_match_once(mem, clock, where):
    points, numbers = mem.collection("many"), np.random.default_rng(0).permutation(4000).tolist()
    points.put(
        [f"{n:04}" for n in numbers],
        vectors=np.ones((4000, 2)),
        metadata=[{"n": n, "odd": n % 2 == 1} for n in numbers],
        ttl=[None if n % 7 else 1 for n in numbers],
    )
    clock.advance(2)
    paged = []
    while page := points.list(where, limit=100, after=paged[-1] if paged else None):
        assert len(paged) % 100 == 0
        paged += [record.id for record in page]
    assert paged == sorted(hit.id for hit in points.search([1, 1], 4000, where, exact=True))
    assert len(paged) == points.count(where) > 0
