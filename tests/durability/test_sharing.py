"""Many processes and threads on one file."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hardwon
from hardwon import errors
from tests.durability.rig import (
    Child,
    Hashed,
    elsewhere,
    engines,
    names,
    needs_fork,
    problems,
    random_vectors,
)

pytestmark = needs_fork


def _take_turns(mem, name, rounds):
    notes = mem.collection("notes")
    for turn in range(rounds):
        id = f"{name} {turn}"
        notes.put(id, id, metadata={"writer": name})
        with mem.transaction():
            mem.kv.set("count", mem.kv.get("count", default=0) + 1)
            mem.kv.set("latest", id)
        # Whoever wrote that, their record was committed before it.
        latest = mem.kv.get("latest")
        assert notes.search(latest, 1, mode="vector")[0].id == latest
        assert notes.count({"writer": name}) == turn + 1


def _crowd(path, threads, rounds):
    def process(number, engine):
        os.environ["HARDWON_ENGINE"] = engine
        with hardwon.open(path, Hashed()) as mem, ThreadPoolExecutor(threads) as pool:
            writers = names(threads, f"{number}.")
            list(pool.map(lambda name: _take_turns(mem, name, rounds), writers))

    available = engines()
    # They also race to create the store.
    for child in [Child(process, n, available[n % len(available)]) for n in range(8)]:
        child.result()
    with hardwon.open(path, Hashed()) as mem:
        assert mem.kv.get("count") == len(mem.collection("notes")) == 8 * threads * rounds
        assert not problems(mem)


def test_eight_processes_on_both_engines_lose_no_update(path):
    _crowd(path, 2, 12)


@pytest.mark.stress
def test_eight_processes_of_sixteen_threads_lose_no_update(path):
    _crowd(path, 16, 10)


def test_sixteen_threads_on_one_handle_lose_no_update(engine, path):
    with hardwon.open(path, Hashed()) as mem, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda name: _take_turns(mem, name, 10), names(16)))
        assert mem.kv.get("count") == len(mem.collection("notes")) == 160


@pytest.mark.parametrize("count", [1, 5000], ids=["from the log", "beyond the log"])
def test_an_open_handle_sees_what_another_process_wrote(mem, path, count):
    vectors, points = random_vectors(count + 1), mem.collection("points")
    points.put("old", vectors=vectors[-1:])
    assert points.search(vectors[0])[0].id == "old"

    def change():
        os.environ["HARDWON_ENGINE"] = "python"
        with hardwon.open(path) as other:
            other.collection("points").put(names(count), vectors=vectors[:-1])
            other.collection("points").delete("old")

    elsewhere(change)
    assert points.search(vectors[0])[0].id == "0"
    assert "old" not in [hit.id for hit in points.search(vectors[-1])]


def test_small_writes_get_in_between_the_commits_of_a_bulk_load(mem, path):
    def bulk():
        with hardwon.open(path) as other:
            other.collection("points").put(names(60_000), vectors=random_vectors(60_000, 4))

    child, staged, db = Child(bulk), set(), mem._context.db
    try:
        while not len(mem.collection("points")) and len(staged) < 4:
            with mem.transaction():
                mem.kv.set("turn", len(staged))
                staged.add(db.value("SELECT count(*) FROM staged_records"))
            time.sleep(0.002)
    finally:
        os.kill(child.pid, 9)
        os.waitpid(child.pid, 0)
    assert len(staged) == 4


def test_a_forked_child_writes_and_searches_with_its_parents_handle(mem):
    vectors, points = random_vectors(2500), mem.collection("points")
    points.put(names(2400), vectors=vectors[:2400])
    points.search_many(vectors[:64])

    def child():
        points.put(names(100, "child "), vectors=vectors[2400:])
        found = [hits[0].id for hits in points.search_many(vectors[2400:], 1)]
        mem.close()
        return found

    assert elsewhere(child) == names(100, "child ")
    mem.kv.set("parent", 1)
    assert points.search(vectors[-1])[0].id == "child 99"


def test_forking_while_other_threads_write(mem):
    stop = threading.Event()

    def keep_writing():
        count = 0
        while not stop.wait(0.001):
            mem.kv.set(str(count := count + 1), 1, "thread")
        return count

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(keep_writing)
        try:
            for key in names(8):
                elsewhere(mem.kv.set, key, 1, "child")
        finally:
            stop.set()
    assert len(mem.kv.list(namespace="thread")) == writing.result()
    assert len(mem.kv.list(namespace="child")) == 8


def test_a_child_forked_inside_a_transaction_is_refused_and_harms_nothing(mem):
    def child():
        with pytest.raises(errors.StorageError, match="forked during a transaction"):
            mem.kv.set("child", 1)
        mem.close()

    with mem.transaction():
        mem.kv.set("parent", 1)
        elsewhere(child)
    assert [entry.key for entry in mem.kv.list()] == ["parent"]
