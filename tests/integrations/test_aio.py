import asyncio
import inspect
import threading

import numpy as np
import pytest

import hardwon
from hardwon import aio
from hardwon.errors import ClosedError, InputError
from hardwon.memory import PARTS

pytestmark = [pytest.mark.asyncio, pytest.mark.timeout(120)]


@pytest.fixture
def amem(mem):
    return aio.wrap(mem)


async def test_open_use_close_and_reopen(engine, path, words):
    async with aio.open(path, embedder=words) as mem:
        notes = await mem.collection("notes")
        await notes.put(["a", "b"], ["red fox", "blue whale"])
        notes.expansion_search = 77
        assert mem.sync.collection("notes").expansion_search == 77
        assert [hit.id for hit in await notes.search("whale", k=1)] == ["b"]
        assert (await notes.metric, await mem.call(len, notes)) == ("cos", 2)
        assert [name async for name in mem.collections] == ["notes"]
        learner = await mem.qlearner("agent", alpha=0.5)
        assert await learner.update("s", "a", 1.0) == await learner.value("s", "a") == 0.5
    with pytest.raises(ClosedError):
        await mem.kv.get("k")
    again = await aio.open(path, embedder=words)
    assert await (await again.collection("notes")).count() == 2
    await again.close()


async def test_every_method_of_every_part_runs_off_the_loop(amem, mem, monkeypatch):
    reached = 0
    for part in (*PARTS, "task"):
        for name, _ in inspect.getmembers(type(getattr(mem, part)), inspect.isfunction):
            if not name.startswith("_"):
                with monkeypatch.context() as patch:
                    patch.setattr(getattr(mem, part), name, threading.get_ident)
                    assert await getattr(getattr(amem, part), name)() != threading.get_ident()
                reached += 1
    assert reached > 100


async def test_the_loop_and_other_calls_go_on_while_the_model_works(engine, path, words):
    started, release = threading.Event(), threading.Event()

    def slow(texts):
        started.set()
        assert release.wait(60)
        return words(texts)

    slow.name = "slow"
    async with aio.open(path, embedder=slow) as mem:
        adding = asyncio.create_task(mem.bank.add("fix the build", "clear the cache"))
        await asyncio.to_thread(started.wait)
        await mem.kv.set("k", 1)
        assert not adding.done()
        release.set()
        assert (await adding).strategy == "clear the cache"


async def test_errors_arrive_unchanged(amem):
    with pytest.raises(InputError, match="key must not be empty"):
        await amem.kv.set("", 1)
    with pytest.raises(AttributeError, match="nothing"):
        await amem.kv.nothing()
    with pytest.raises(RuntimeError, match="StopIteration"):
        await amem.call(next, iter(()))


async def test_a_transaction_covers_its_tasks_and_nested_blocks(amem, mem):
    async def attempt(number):
        async with amem.transaction():
            await amem.kv.set(f"nested{number}", number)
            await asyncio.sleep(0)
            if number % 2:
                raise LookupError

    async with amem.transaction():
        plain = [amem.kv.set(f"plain{number}", number) for number in range(4)]
        await asyncio.gather(*map(attempt, range(4)), *plain, return_exceptions=True)
    kept = ["nested0", "nested2", "plain0", "plain1", "plain2", "plain3"]
    assert [entry.key for entry in mem.kv.list()] == kept


async def test_other_tasks_neither_see_nor_join_a_transaction(amem, mem):
    inside = asyncio.Event()

    async def outsider(number):
        await inside.wait()
        await amem.kv.set(f"outside{number}", await amem.kv.get("draft"))

    # More than there are threads: those that wait must not starve the transaction.
    outsiders = [asyncio.create_task(outsider(number)) for number in range(50)]
    with pytest.raises(LookupError):
        async with amem.transaction():
            await amem.kv.set("draft", 1)
            inside.set()
            await asyncio.sleep(0.05)
            assert await asyncio.to_thread(int) == 0
            assert await amem.kv.get("draft") == 1
            raise LookupError
    await asyncio.gather(*outsiders)
    assert [entry.value for entry in mem.kv.list()] == [None] * 50


async def test_a_cancelled_transaction_gives_the_lock_back(amem):
    async def hold(key, holding):
        async with amem.transaction():
            await amem.kv.set(key, 1)
            holding.set()
            await asyncio.Event().wait()

    holding = asyncio.Event()
    first = asyncio.create_task(hold("first", holding))
    await holding.wait()
    waiting = asyncio.create_task(hold("waiting", holding))
    for task in (waiting, waiting, first):
        await asyncio.sleep(0.01)
        task.cancel()
    await asyncio.gather(first, waiting, return_exceptions=True)
    await amem.kv.set("after", 1)
    assert [entry.key for entry in await amem.kv.list()] == ["after"]


async def test_a_task_may_outlive_its_transaction(amem):
    over = asyncio.Event()

    async def late():
        await over.wait()
        await amem.kv.set("late", 1)

    async with amem.transaction():
        task = asyncio.create_task(late())
    over.set()
    await task
    assert await amem.kv.get("late") == 1


async def test_a_run_learns_even_inside_a_transaction(amem):
    async with amem.transaction(), amem.task("rotate the signing keys") as run:
        run.step("publish the new key")
        run.succeed("publish before you switch")
    assert run.learned.success
    with pytest.raises(OSError):
        async with amem.task("rotate the signing keys") as run:
            assert "publish before you switch" in run.prompt()
            raise OSError("no access")
    assert run.learned.success is False


async def test_an_async_callback_runs_on_the_loop(amem):
    loops = []

    async def attempt(run):
        loops.append(asyncio.get_running_loop())
        run.succeed(await amem.kv.get("missing", default="ask first"))

    learned = await amem.task.explore("delete a branch", attempt, n=2)
    assert loops == [asyncio.get_running_loop()] * 2
    assert [each.strategy for each in learned.experiences] == ["ask first"] * 2


async def test_a_load_shows_all_or_nothing(amem):
    notes = await amem.collection("notes")
    with pytest.raises(LookupError):
        async with notes.load() as load:
            await load.put(["a"], ["lost"])
            raise LookupError
    async with notes.load() as load:
        await load.put(["b"], ["kept"])
        assert await notes.count() == 0
    assert [record.id for record in await notes.list()] == ["b"]


async def test_an_index_can_be_awaited(engine):
    index = aio.wrap(hardwon.Index(ndim=3))
    await index.add([7, 8, 9], np.eye(3))
    assert (await index.search(np.eye(3)[1], 1)).keys.tolist() == [8]
    assert (await index.search(np.eye(3), 1)).keys.tolist() == [[7], [8], [9]]


@pytest.mark.parametrize("shape", ["lambda", "object"])
async def test_any_callback_that_gives_a_coroutine_is_awaited(amem, shape):
    class Attempt:
        async def __call__(self, run):
            run.fail("the branch is protected")

    attempt = Attempt() if shape == "object" else lambda run: Attempt()(run)
    learned = await amem.task.explore("delete a branch", attempt, n=1)
    assert [each.error for each in learned.experiences] == ["the branch is protected"]


async def test_a_plain_callback_stays_off_the_loop_and_keeps_its_attributes(amem, mem, words):
    def embed(texts):
        assert threading.current_thread() is not threading.main_thread()
        return words(texts)

    embed.name = "renamed"
    mem.collection("notes").put("a", "red fox")
    assert (await amem.reembed(embed)).embedder == "renamed"


async def test_calls_that_wait_for_their_callbacks_leave_threads_for_others(amem):
    calls = 50  # More than there are threads.
    everyone = asyncio.Barrier(calls)

    async def llm(prompt):
        await everyone.wait()
        return await amem.kv.get("reply", default="no verdict")

    judging = [amem.task.judge("deploy", ["push"], llm) for _ in range(calls)]
    assert await asyncio.wait_for(asyncio.gather(*judging), 60) == [None] * calls


async def test_a_block_ends_however_often_its_task_is_cancelled(amem):
    judging, release = threading.Event(), threading.Event()
    stored = []

    def llm(prompt):
        judging.set()
        assert release.wait(60)
        return "no verdict"

    async def work():
        try:
            async with amem.task("deploy", llm=llm) as run:
                run.step("push")
        finally:
            stored.append(run.learned is not None)

    task = asyncio.create_task(work())
    await asyncio.to_thread(judging.wait)
    for _ in range(3):
        task.cancel()
        await asyncio.sleep(0.01)
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert stored == [True]


@pytest.fixture
def always_quick(monkeypatch):
    monkeypatch.setattr("hardwon.aio.threads._QUICK_SECONDS", 60)


async def test_quick_calls_give_results_and_errors_and_let_other_tasks_run(
    amem, always_quick, monkeypatch
):
    monkeypatch.setattr("hardwon.aio.threads._PATIENCE_SECONDS", 60)
    assert await amem.kv.get("flag") is None
    asyncio.get_running_loop().call_soon(amem.sync.kv.set, "flag", "up")
    assert await amem.kv.get("flag") == "up"
    with pytest.raises(InputError):
        await amem.kv.get("")


async def test_a_call_that_was_quick_and_now_waits_lets_go_of_the_loop(amem, always_quick):
    opened = threading.Event()
    gate = aio.wrap(opened)
    assert await gate.wait(0) is False
    asyncio.get_running_loop().call_later(0.05, opened.set)
    assert await gate.wait(30) is True
