import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import hardwon


@pytest.fixture
def tasks(swarm, join):
    join("a b")
    return swarm.tasks


def test_own_queue_comes_first_then_the_shared_one_in_order(swarm, tasks):
    swarm.register("gpu", group="gpu")
    tasks.submit("for gpu", group="gpu")
    tasks.submit("first", group="default")
    tasks.submit("for b", agent="b")
    tasks.submit("second")
    tasks.submit("mine", agent="a")
    assert [tasks.take("a").payload for _ in range(3)] == ["mine", "first", "second"]
    assert tasks.take("a") is None
    assert tasks.take("gpu").payload == "for gpu"


def test_a_result_is_recorded_once_when_a_lease_lapses(tasks, clock):
    name = tasks.submit({"n": 1})
    slow = tasks.take("a", lease=10)
    clock.advance(9)
    assert tasks.renew(slow, 10)
    clock.advance(9)
    assert tasks.take("b") is None
    clock.advance(2)
    quick = tasks.take("b")
    assert not (tasks.complete(slow, "late") or tasks.renew(slow) or tasks.fail(slow, "late"))
    assert tasks.complete(quick, "first")
    assert not tasks.complete(quick, "again")
    done = tasks.get(name)
    assert (done.status, done.result, done.agent, done.attempts) == ("done", "first", "b", 2)


def test_a_failed_task_goes_to_another_agent_first_and_in_the_end_fails(tasks, clock):
    name = tasks.submit(1)
    tasks.fail(tasks.take("a"), "boom")
    assert tasks.take("a") is None
    tasks.fail(tasks.take("b"), "boom")
    clock.advance(60)
    tasks.fail(tasks.take("b"), "last")
    assert (tasks.get(name).status, tasks.get(name).error) == ("failed", "last")
    assert tasks.take("a") is None


def test_a_task_that_keeps_losing_its_agent_is_given_up(tasks, clock):
    name = tasks.submit(1)
    while tasks.take("a"):
        clock.advance(31)
    assert (tasks.get(name).status, tasks.get(name).attempts) == ("failed", 10)


def test_submitting_an_id_twice(tasks):
    assert tasks.submit({"n": 1}, id="x") == tasks.submit({"n": 1}, id="x") == "x"
    with pytest.raises(hardwon.Error, match="another payload"):
        tasks.submit({"n": 2}, id="x")
    with pytest.raises(hardwon.Error):
        tasks.submit_many([1, float("nan")])
    assert tasks.counts()["queued"] == 1


@pytest.mark.parametrize("leave", ["unregister", "isolate", "fail_over"])
def test_tasks_move_when_their_agent_goes(swarm, tasks, leave):
    tasks.submit_many([1, 2], agent="a")
    held = tasks.take("a")
    getattr(swarm, leave)("a")
    assert not tasks.complete(held)
    assert [tasks.take("b").payload for _ in range(2)] == [1, 2]


def test_a_draining_agent_finishes_its_task_and_gets_no_more(swarm, tasks):
    tasks.submit_many([1, 2], agent="a")
    held = tasks.take("a")
    swarm.drain("a")
    tasks.submit(3, agent="a")
    assert tasks.take("a") is None
    assert tasks.complete(held)
    assert [tasks.take("b").payload for _ in range(2)] == [2, 3]


def test_clear_removes_only_finished_tasks(tasks):
    tasks.submit_many([1, 2])
    tasks.complete(tasks.take("a"))
    assert tasks.clear() == 1
    assert [task.payload for task in tasks.list()] == [2]


def test_workers_on_separate_handles_share_the_tasks_without_overlap(path):
    ran = []

    def work(name):
        with hardwon.open(path) as mem:
            return mem.swarm.work(
                lambda t: ran.append(t.payload) or -t.payload, name, until_idle=True
            )

    with hardwon.open(path) as mem:
        mem.swarm.tasks.submit_many(range(100))
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(work, "abcd")) == 100
        assert sorted(ran) == list(range(100))
        assert [task.result for task in mem.swarm.tasks.list()] == [-n for n in range(100)]
        assert mem.swarm.agents() == []


def test_a_handler_that_raises_or_returns_no_json_fails_only_its_task(swarm):
    swarm.tasks.submit_many([0, 1, 2], max_failures=1)
    assert swarm.work(lambda t: {1} if t.payload == 1 else 4 / t.payload, until_idle=True) == 1
    zero, one, two = swarm.tasks.list()
    assert "ZeroDivisionError" in zero.error
    assert "JSON cannot store" in one.error
    assert two.result == 2


def test_a_long_task_keeps_its_lease_and_shows_as_load(path):
    with hardwon.open(path) as mem:
        swarm = mem.swarm
        swarm.configure(timeout=0.2)
        swarm.tasks.submit(1)

        def handle(task):
            while swarm.agent("a").load < 0.99 or swarm.tasks.get(task.id) == task:
                threading.Event().wait(0.02)
            return swarm.tasks.get(task.id).lease_until > task.lease_until

        swarm.work(handle, "a", until_idle=True)
        assert swarm.tasks.list()[0].result is True


def test_the_counts_follow_every_change(swarm, tasks):
    def check():
        every = tasks.list()
        assert {s: n for s, n in tasks.counts().items() if n} == Counter(t.status for t in every)
        own = Counter(task.agent for task in every if task.status == "queued" and task.agent)
        assert swarm.observe().queues == own

    for change in (
        lambda: tasks.submit_many(range(6), agent="a", max_failures=2),
        lambda: tasks.submit_many(range(3)),
        lambda: tasks.complete(tasks.take("a")),
        lambda: tasks.fail(tasks.take("a"), "no"),
        lambda: swarm.delegate("a"),
        lambda: tasks.renew(tasks.take("b")),
        lambda: swarm.fail_over("b"),
        lambda: tasks.fail(tasks.take("a"), "no"),
        tasks.clear,
    ):
        assert change()
        check()
