"""A collection that is searched often answers from memory, and still sees every write."""

import os
import shutil

import numpy as np
import pytest

import hardwon
from hardwon.collections import Neighbourhood, row_cache
from hardwon.collections.keeper import Keeper
from hardwon.collections.tables import Tables
from tests.durability.rig import (
    elsewhere,
    names,
    needs_fork,
    needs_linux,
    obey_file_modes,
    random_vectors,
)

VECTORS = random_vectors(200)


def warmed(mem, texts=None):
    points = mem.collection("points")
    points.put(names(200), texts or names(200, "text "), VECTORS, [{"n": n} for n in range(200)])
    points.search_many(VECTORS[:40])
    return points


def best(points, row, where=None):
    hit = points.search(VECTORS[row], 1, where)[0]
    return hit.id, hit.text, hit.metadata


def test_any_text_and_metadata_come_back_from_memory_unchanged(mem, monkeypatch):
    texts = [None, "", 'a\0"b\\\n\x1f', "北京 🚀 \u2028", "null"]
    metadata = {"big": 2**200, "tiny": 5e-324, "whole": 1.0, "deep": [{"a": None}], "": "\0"}
    points = warmed(mem)
    points.put(names(5, 'id "\\'), texts, VECTORS[:5] * -1, [metadata] * 5)
    monkeypatch.delattr(Tables, "records")
    for id, text, vector in zip(names(5, 'id "\\'), texts, -VECTORS, strict=False):
        hit = points.search(vector)[0]
        assert (hit.id, hit.text, repr(hit.metadata)) == (id, text, repr(metadata))
        hit.metadata.clear()
        assert points.search(vector)[0].metadata == metadata


def test_writes_of_another_process_show_in_the_next_search(mem, path, python):
    points = warmed(mem)
    assert best(points, 1, {"n": 1}) == ("1", "text 1", {"n": 1})
    python(
        "import sys, hardwon\n"
        "points = hardwon.open(sys.argv[1]).collection('points')\n"
        "points.update('1', {'n': -1})\n"
        "points.put('new', 'x' * 5000, points.vectors('2'))\n"
        "points.delete('2')",
        str(path),
    )
    assert best(points, 1) == best(points, 1, {"n": -1}) == ("1", "text 1", {"n": -1})
    assert best(points, 2) == ("new", "x" * 5000, {})


def test_a_row_that_grows_too_long_or_is_rolled_back_is_not_served_stale(mem):
    points = warmed(mem)
    with pytest.raises(KeyError), mem.transaction():
        points.update("1", {"n": "undone"})
        assert best(points, 1)[2] == {"n": "undone"}
        raise KeyError
    points.search_many(VECTORS[:40])
    assert best(points, 1)[2] == {"n": 1}
    points.update("1", {"n": "x" * 5000})
    assert best(points, 1)[2] == {"n": "x" * 5000}


def test_rows_follow_their_records_when_slots_change(mem):
    points = warmed(mem)
    points.delete(names(100))
    points.optimize()
    assert [best(points, row)[0] for row in range(100, 200)] == names(200)[100:]


def test_rows_that_would_outweigh_the_vectors_stay_in_the_file(mem, monkeypatch):
    monkeypatch.setattr(row_cache, "_ALWAYS_AFFORDABLE", 1000)
    points = warmed(mem)
    assert best(points, 7) == ("7", "text 7", {"n": 7})
    assert not len(points._keeper.current()._rows._rows)


def test_an_unfinished_query_does_not_hide_a_commit(mem, path):
    points, db = warmed(mem), mem._context.db
    unfinished = db.each("SELECT key FROM records")
    next(unfinished)
    with hardwon.open(path) as other:
        other.collection("points").update("1", {"n": -1})
    db.version()
    unfinished.close()
    assert best(points, 1)[2] == {"n": -1}


def test_a_neighbourhood_keeps_to_its_own_records(mem):
    points = warmed(mem)
    some = Neighbourhood(points, ["1", "2", "3", "absent"])
    points.delete("3")
    assert [*some.vectors(["2", "3", "1", "4"])] == ["2", "1"]
    assert np.array_equal(some.vectors(["2"])["2"], VECTORS[2])
    assert some.near([VECTORS[1], VECTORS[4]], 3, 0.99) == [[("1", pytest.approx(1))], []]


def test_a_word_that_is_no_longer_common_is_searched_again(mem):
    notes, count = mem.collection("notes"), 5000
    texts = ["quota"] * 400 + ["disk"] * 20 + ["other"] * (count - 420)
    notes.put(names(count), texts, random_vectors(count))
    assert notes.search("disk quota")[0].text == "disk"
    notes.delete(names(399))
    assert notes.search("disk quota")[0].text == "quota"


def _build(path, seed):
    with hardwon.open(path) as mem:
        vectors = random_vectors(200, seed=seed)
        mem.collection("points").put(names(200), names(200, f"build {seed}, "), vectors)
    path.chmod(0o400)


@needs_linux
@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_read_only_store_that_is_replaced_is_read_afresh(engine, path, replace):
    _build(path, 1), _build(newer := path.with_name("newer.db"), 0)

    def serve():
        obey_file_modes()
        with hardwon.open(path) as mem:
            points = mem.collection("points")
            points.search_many(VECTORS[:40])
            path.chmod(0o600), replace(newer, path), path.chmod(0o400)
            return best(points, 7)

    assert elsewhere(serve) == ("7", "build 0, 7", {})


@needs_fork
def test_a_file_that_is_swapped_while_a_fork_has_it_closed_is_read_afresh(mem, path):
    _build(newer := path.with_name("newer.db"), 0)
    points = mem.collection("points")
    points.put(names(200), vectors=random_vectors(200, seed=1))
    points.search_many(VECTORS[:40])
    elsewhere(lambda: newer.chmod(0o600) or os.replace(newer, path))
    assert best(points, 7) == ("7", "build 0, 7", {})


@needs_linux
def test_a_read_only_copy_with_an_outdated_index_closes_quietly(engine, path, monkeypatch):
    copy, vectors = path.with_name("copy.db"), random_vectors(3000)
    with hardwon.open(path) as mem, monkeypatch.context() as patch:
        points = mem.collection("points")
        points.put(names(2000), vectors=vectors[:2000])
        points.delete("0")
        patch.setattr(Keeper, "save", lambda *_, **__: None)
        points.put(names(3000)[2000:], vectors=vectors[2000:])
        mem.backup(copy)
    copy.chmod(0o400)

    def serve():
        obey_file_modes()
        with hardwon.open(copy) as mem:
            return mem.collection("points").search(vectors[7])[0].id

    assert elsewhere(serve) == "7"
