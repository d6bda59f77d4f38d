import datetime

import numpy as np
import pytest

import hardwon
from hardwon import errors


def random_vectors(count, ndim=16, seed=0):
    return np.random.default_rng(seed).standard_normal((count, ndim)).astype("f4")


def names(count, start=0):
    return [f"r{number:06}" for number in range(start, start + count)]


def test_put_get_replace_and_delete(mem):
    notes = mem.collection("notes")
    assert (len(notes), notes.get(["a"]), notes.search("anything")) == (0, [None], [])
    notes.put(["a", "b"], ["red apple", "green pear"], metadata=[{"n": 1}, None])
    notes.put("a", "ripe plum", metadata={"n": 2})
    b, absent, a = notes.get(["b", "z", "a"])
    assert (a.text, a.metadata, b.metadata, absent) == ("ripe plum", {"n": 2}, {}, None)
    assert notes.search("plum")[0].id == "a"
    assert notes.search("apple", mode="keyword") == []
    assert notes.delete(["a", "z"]) == 1
    assert (len(notes), "a" in notes, "b" in notes) == (1, False, True)
    assert list(mem.collections) == ["notes"]


@pytest.mark.parametrize("metric", ["cos", "ip", "l2sq"])
def test_scores_are_the_metric_and_higher_is_better(mem, metric):
    vectors, query = random_vectors(50), random_vectors(1, seed=1)[0]
    expected = {
        "cos": vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query),
        "ip": vectors @ query,
        "l2sq": -((vectors - query) ** 2).sum(axis=1),
    }[metric]
    points = mem.collection("points", metric)
    points.put(names(50), vectors=vectors)
    best = np.argsort(-expected)[:5]
    for hits in (points.search(query, 5), points.search_many([query], 5)[0]):
        assert [hit.id for hit in hits] == [names(50)[row] for row in best]
        assert [hit.score for hit in hits] == pytest.approx(expected[best], abs=1e-4)
    assert np.array_equal(points.vectors(names(50)), vectors)


@pytest.mark.parametrize(
    "convert",
    [lambda v: v.astype("f8"), lambda v: v.astype("f2"), lambda v: v.tolist(), np.asfortranarray],
)
def test_any_numeric_layout_works(mem, convert):
    vectors = random_vectors(20)
    points = mem.collection("points")
    points.put(names(20), vectors=convert(vectors))
    assert points.search(convert(vectors)[7], 1)[0].id == names(20)[7]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"vectors": [[1, 0], [np.nan, 1]]}, errors.VectorError, "vector 1 contains NaN"),
        ({"vectors": [[1, 0], [np.inf, 1]]}, errors.VectorError, "infinity"),
        ({"vectors": [[1, 0], [0, 0]]}, errors.VectorError, "zero"),
        ({"vectors": [[1, 0, 0], [0, 1, 0]]}, errors.VectorError, "dimension 2, not 3"),
        ({"vectors": [[1, 0], [1]]}, errors.VectorError, "one length"),
        ({"vectors": [[1, 0]]}, errors.InputError, "2 ids but 1 vectors"),
        ({"texts": ["one"]}, errors.InputError, "2 ids but 1 texts"),
        ({"texts": ["one", "x" * 1_000_001]}, errors.LimitError, "1,000,000"),
        ({"texts": ["one", "\ud800"]}, errors.InputError, "Unicode"),
        ({"ids": ["a", "a"]}, errors.InputError, "more than once"),
        ({"ids": ["a", 1]}, TypeError, "must be a string"),
        ({"metadata": [{}, {"x": float("nan")}]}, errors.InputError, "nan"),
        ({"metadata": [{}, {1: 2}]}, TypeError, "keys are strings"),
        ({"metadata": [{}, "text"]}, TypeError, "must be a dict"),
        ({"ttl": -1}, errors.InputError, "ttl"),
        ({"vectors": None, "texts": ["x", "y"]}, errors.MismatchError, "callers' vectors"),
        ({"vector": 1}, TypeError, "unknown option 'vector'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(mem, arguments, error, cause):
    points = mem.collection("points")
    points.put("a", "kept", [1, 1])
    with pytest.raises(error, match=cause) as raised:
        points.put(**{"ids": ["a", "b"], "vectors": [[1, 0], [0, 1]], **arguments})
    assert isinstance(raised.value, hardwon.Error)
    assert [(record.id, record.text) for record in points.list()] == [("a", "kept")]


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": [np.nan, 1]},
        {"query": np.zeros(2, "f4")},
        {"query": [1, 2, 3]},
        {"query": None},
        {"query": " "},
        {"k": 0},
        {"k": 1.5},
        {"mode": "fuzzy"},
        {"diversity": 2},
        {"limit": 3},
        {"query": "text", "mode": "vector"},
    ],
)
def test_bad_searches_are_refused(mem, arguments):
    points = mem.collection("points")
    points.put("a", vectors=[1, 1])
    with pytest.raises(hardwon.Error):
        points.search(**{"query": [1, 0], **arguments})


def test_a_collection_keeps_its_metric_and_its_source(mem):
    mem.collection("points", "l2sq").put("a", vectors=[0, 0])
    assert mem.collection("points").metric == "l2sq"
    with pytest.raises(errors.MismatchError, match="l2sq"):
        mem.collection("points", "cos")
    mem.collection("notes").put("a", "some text")
    with pytest.raises(errors.MismatchError, match="embeds its own"):
        mem.collection("notes").put("b", "text", np.ones(64))


def test_metadata_keeps_its_values(mem):
    given = {"big": 2**70, "day": datetime.date(2026, 1, 2), "row": np.arange(2), "t": (1.5, None)}
    mem.collection("notes").put("a", "text", metadata=given)
    expected = {"big": 2**70, "day": "2026-01-02", "row": [0, 1], "t": [1.5, None]}
    assert mem.collection("notes").get("a").metadata == expected


def test_unchanged_texts_are_not_embedded_again(mem, words):
    texts = [f"text number {number}" for number in range(1500)]
    mem.collection("notes").put(names(1500), texts)
    words.seen.clear()
    mem.collection("notes").put(names(1500), ["a new text", *texts[1:]])
    assert words.seen == ["a new text"]


def test_an_expired_record_is_absent_everywhere_without_a_sweep(mem, clock):
    notes = mem.collection("notes")
    notes.put(["a", "b", "c"], ["tea one", "tea two", "tea three"], ttl=[10, None, 10])
    notes.update("c", ttl=100)
    assert len(notes.search("tea")) == 3
    clock.advance(11)
    assert (notes.get("a"), len(notes), notes.count({"x": {"$exists": False}})) == (None, 2, 2)
    for found in (notes.list(), notes.search("tea"), notes.search("tea", mode="keyword")):
        assert sorted(one.id for one in found) == ["b", "c"]
    with pytest.raises(KeyError):
        notes.update("a", ttl=None)


def test_listing_pages_by_id(mem):
    points = mem.collection("points")
    points.put(names(9)[::-1], vectors=random_vectors(9), metadata=[{"n": n % 2} for n in range(9)])
    assert [one.id for one in points.list(limit=2, after=names(9)[3])] == names(9)[4:6]
    assert [one.id for one in points.list({"n": 0}, limit=2, after=names(9)[2])] == names(9)[4:7:2]


def test_a_transaction_sees_its_writes_and_a_rollback_leaves_nothing(mem):
    points = mem.collection("points")
    points.put("old", vectors=[1, 0], metadata={"n": 1})
    with pytest.raises(ZeroDivisionError), mem.transaction():
        points.put("new", vectors=[0, 1], metadata={"n": 1})
        points.delete("old")
        assert [hit.id for hit in points.search([1, 0], where={"n": 1})] == ["new"]
        _ = 1 / 0
    points.put("next", vectors=[-1, 0])
    assert [(hit.id, hit.score) for hit in points.search([1, 0])] == [("old", 1), ("next", -1)]


def test_a_load_shows_all_or_nothing(mem, path, words):
    points, vectors = mem.collection("points"), random_vectors(3000)
    points.put(names(1), ["before"], vectors[:1])
    with pytest.raises(errors.VectorError), points.load() as load:
        load.put(names(2000), ["staged"] * 2000, vectors[:2000])
        load.put("bad", vectors=np.full(16, np.nan))
    assert [record.text for record in points.list()] == ["before"]
    with hardwon.open(path, words) as other, points.load() as load:
        load.put(names(2000), ["staged"] * 2000, vectors[1000:])
        load.put(names(3000), vectors=vectors)
        assert other.collection("points").search("staged") == []
        other.collection("points").put("meanwhile", vectors=np.ones(16))
    assert len(points) == 3001
    assert points.search("staged") == []
    assert points.search(np.ones(16), 1)[0].id == "meanwhile"
    assert [hits[0].id for hits in points.search_many(vectors, 1, exact=True)] == names(3000)


def test_dropping_lets_the_name_start_afresh(mem, path, words):
    mem.collection("points").put("a", "word", [1, 0])
    with hardwon.open(path, words) as other:
        assert other.collection("points").search([1, 0])
        mem.collection("points").drop()
        assert list(other.collections) == []
        mem.collection("points", "l2sq").put("b", vectors=[0, 0, 0])
        assert [hit.id for hit in other.collection("points").search([0, 0, 1])] == ["b"]


def test_a_store_written_by_one_engine_opens_whole_in_the_other(engine, path, monkeypatch):
    vectors = random_vectors(3000)
    with hardwon.open(path) as first:
        first.collection("points").put(names(3000), vectors=vectors)
    monkeypatch.setenv("HARDWON_ENGINE", "python" if engine == "native" else "")
    with hardwon.open(path) as second:
        second.collection("points").delete(names(100))
    monkeypatch.setenv("HARDWON_ENGINE", engine)
    with hardwon.open(path) as third:
        found = third.collection("points").search_many(vectors, 1, exact=True)
    assert [hits[0].id for hits in found[100:]] == names(2900, 100)
    assert not {hits[0].id for hits in found} & set(names(100))


def test_reopening_does_not_rebuild(path, monkeypatch):
    pytest.importorskip("hardwon._native")
    from hardwon.collections.tables import Tables

    monkeypatch.setenv("HARDWON_ENGINE", "native")
    vectors = random_vectors(12_000, 64)
    with hardwon.open(path) as first:
        first.collection("points").put(names(12_000), vectors=vectors)
    read, read_vectors = [], Tables.vectors
    monkeypatch.setattr(
        Tables, "vectors", lambda *given: read.extend(given[2]) or read_vectors(*given)
    )
    with hardwon.open(path) as second:
        assert second.collection("points").search(vectors[77], 1)[0].id == names(78)[77]
    assert 0 < len(read) < 1000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda notes: notes.put({"a", "b"}, ["x", "y"]), "set has no order"),
        (lambda notes: notes.put(["a", "b"], {"x", "y"}), "set has no order"),
        (lambda notes: notes.put(["a"], {"a": "x"}), "not a dict"),
        (lambda notes: notes.update({"a", "b"}, [{}, {"n": 1}]), "set has no order"),
        (lambda notes: notes.put("b", "x", progress=True), "progress"),
        (lambda notes: notes.search("x", rerank="model"), "rerank"),
        (lambda notes: notes.count(np.ones(3)), "filter"),
        (lambda notes: notes.delete(where=np.ones(3)), "filter"),
        (lambda notes: setattr(notes, "expansion_search", "wide"), "expansion_search"),
        (lambda notes: ["absent"] in notes, "an id"),
        (lambda notes: notes.put("b", "x", metadata={"n": -(10**4299)}), "integer"),
    ],
)
def test_a_mistaken_argument_is_named(mem, call, cause):
    notes = mem.collection("notes")
    notes.put("a", "apple")
    with pytest.raises(errors.InputError, match=cause):
        call(notes)
    assert [record.text for record in notes.list()] == ["apple"]


def test_arguments_in_numpys_spelling_work(mem):
    points = mem.collection("points")
    at = np.datetime64("2026-01-01T00:00:00", "ns")
    points.put("a", vectors=[1, 2], metadata={"at": at}, ttl=np.float32(5))
    assert points.get("a").metadata == {"at": "2026-01-01T00:00:00"}
    assert points.search([1, 2], exact=1)[0].id == points.search_many([[1, 2]], exact=1)[0][0].id
    assert points.search_many([]) == []


def test_a_refused_metric_is_not_remembered(mem):
    points = mem.collection("points", "l2sq")
    points.put("a", vectors=[1, 2])
    with pytest.raises(errors.MismatchError):
        mem.collection("points", "ip")
    points.drop()
    points.put("a", vectors=[1, 2])
    assert points.metric == "l2sq"


def test_a_metric_that_was_asked_for_does_not_yield_to_another_handles(mem, path, words):
    mine = mem.collection("points", "l2sq")
    with hardwon.open(path, words) as other:
        other.collection("points").put("a", vectors=[1, 0])
    with pytest.raises(errors.MismatchError, match="l2sq"):
        mine.put("b", vectors=[0, 1])


def test_privacy_is_stored_before_the_first_put_and_outlasts_drop_and_export(mem, tmp_path):
    notes = mem.collection("notes")
    assert not notes.private
    notes.private = True
    notes.put("a", vectors=[1, 0])
    notes.drop()
    notes.put("a", vectors=[1, 0])
    mem.export(tmp_path / "all.jsonl")
    with hardwon.open(tmp_path / "other.db") as other:
        other.import_file(tmp_path / "all.jsonl")
        assert other.collection("notes").private and not other.collection("more").private
    notes.private = False
    assert not notes.private
    with pytest.raises(errors.InputTypeError):
        notes.private = "no"
