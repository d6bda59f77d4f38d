import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import hardwon
from hardwon import errors
from hardwon.db import Database
from hardwon.parts import Context
from tests.conftest import WordEmbedder


class Abort(Exception):
    pass


def test_a_transaction_spans_parts_and_shows_only_to_its_handle(mem, path, words):
    with hardwon.open(path, words) as other:
        with mem.transaction():
            mem.kv.set("a", 1)
            mem.collection("notes").put("n", "red apples")
            mem.bank.add("pick fruit", "use a ladder")
            assert mem.collection("notes").search("apples")[0].id == "n"
            assert (other.kv.get("a"), other.collection("notes").search("apples")) == (None, [])
        assert other.kv.get("a") == 1 and len(other.bank) == 1
        assert other.collection("notes").search("apples")[0].id == "n"


@pytest.mark.parametrize("error", [Abort, KeyboardInterrupt])
def test_a_rollback_leaves_nothing_in_the_rows_or_the_index(mem, error):
    notes = mem.collection("notes")
    notes.put("old", "green pears")
    with pytest.raises(error), mem.transaction():
        notes.put("new", "red apples")
        notes.delete("old")
        mem.kv.set("a", 1)
        assert [hit.id for hit in notes.search("fruit")] == ["new"]
        raise error
    notes.put("later", "blue plums")  # It is given the key that "new" had.
    assert mem.kv.get("a") is None
    assert {hit.id for hit in notes.search("red apples")} == {"old", "later"}
    assert notes.search("blue plums", mode="vector")[0].score == pytest.approx(1)


def test_a_nested_failure_undoes_only_its_own_part(mem):
    with mem.transaction():
        mem.kv.set("outer", 1)
        with pytest.raises(Abort), mem.transaction():
            mem.kv.set("inner", 2)
            raise Abort
    assert [entry.key for entry in mem.kv.list()] == ["outer"]


def test_a_writer_waits_its_time_out_and_then_says_why(mem, path):
    with hardwon.open(path, timeout=0.05) as other:
        with mem.transaction(), pytest.raises(errors.BusyError, match="another writer"):
            other.kv.set("a", 1)
        other.kv.set("a", 2)


def test_waiting_on_a_thread_that_writes_times_out_and_does_not_hang(path):
    with hardwon.open(path, timeout=0.05) as mem, ThreadPoolExecutor() as pool, mem.transaction():
        error = pool.submit(mem.kv.set, "a", 1).exception(60)
    assert isinstance(error, errors.BusyError) and "another thread" in str(error)


def test_a_thread_that_waits_to_write_lets_others_read(mem, path):
    mem.kv.set("a", 1)
    with hardwon.open(path) as other, ThreadPoolExecutor() as pool:
        with other.transaction():
            writing = pool.submit(mem.kv.set, "a", 2)
            time.sleep(0.05)
            assert mem.kv.get("a") == 1
        writing.result()
    assert mem.kv.get("a") == 2


def test_an_asyncio_task_cannot_write_into_the_transaction_of_another(mem):
    async def doomed():
        with mem.transaction():
            mem.kv.set("doomed", 1)
            await asyncio.sleep(0)
            raise Abort

    async def bystander():
        mem.kv.set("bystander", 1)

    async def both():
        return await asyncio.gather(doomed(), bystander(), return_exceptions=True)

    assert [type(error) for error in asyncio.run(both())] == [Abort, errors.BusyError]
    asyncio.run(bystander())
    assert [entry.key for entry in mem.kv.list()] == ["bystander"]


def test_asyncio_tasks_share_a_handle_through_threads(mem):
    def count():
        with mem.transaction():
            mem.kv.set("n", mem.kv.get("n", default=0) + 1)

    async def many():
        await asyncio.gather(*(asyncio.to_thread(count) for _ in range(40)))

    asyncio.run(many())
    assert mem.kv.get("n") == 40


def test_whole_file_work_is_refused_inside_a_transaction(mem, path):
    with mem.transaction():
        for call in (mem.compact, mem.reembed, lambda: mem.backup(path.with_name("b.db"))):
            with pytest.raises(errors.InputError, match="inside a transaction"):
                call()


def test_threads_that_race_to_use_a_part_get_the_same_one(path):
    together = threading.Barrier(2, timeout=60)

    def load_embedder():
        together.wait()
        return WordEmbedder()

    context = Context(Database(str(path)), time.time, random.Random(0), load_embedder)
    with hardwon.Memory(context) as mem, ThreadPoolExecutor(2) as pool:
        first, second = pool.map(mem.collection, ["notes", "notes"])
        assert first is second
