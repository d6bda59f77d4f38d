import json
import queue
import subprocess
import sys

import pytest

import hardwon
from hardwon.errors import BusyError
from hardwon.feedback import Case


def test_the_hour_is_remembered_across_restarts(engine, path, words, clock):
    def tick():
        with hardwon.open(path, words, clock=clock) as mem:
            return mem.dreams.tick()

    assert tick().cause == "schedule"
    clock.advance(3599)
    assert tick() is None
    clock.advance(1)
    assert tick().cause == "schedule"


def test_a_shorter_interval_takes_effect_at_once(mem, clock):
    mem.dreams.run()
    clock.advance(60)
    assert mem.dreams.tick(interval=60).cause == "schedule"


def test_new_experiences_and_failed_tests_each_bring_one_cycle_forward(mem):
    mem.dreams.run()
    mem.experiences.record_many({"task": f"task {number}"} for number in range(19))
    mem.feedback.record_tests([Case("green", "passed")])
    assert mem.dreams.tick() is None
    mem.experiences.record("one more")
    assert mem.dreams.tick().cause == "new experiences"
    mem.feedback.record_tests([Case("red", "failed")])
    assert mem.dreams.tick().cause == "failed tests"
    assert mem.dreams.tick() is None


def test_only_one_handle_dreams_and_a_dead_one_loses_its_lease(mem, words, clock):
    mem.bank.add("a task", "a strategy")
    with hardwon.open(mem.path, words, clock=clock) as other:

        def meanwhile(*_):
            assert other.dreams.tick() is None
            with pytest.raises(BusyError):
                other.dreams.run()

        mem.dreams.run(progress=meanwhile)
        assert len(other.dreams.history()) == 1
        mem._context.jobs.acquire("dreams", 4000)
        clock.advance(3700)
        assert other.dreams.tick() is None
        clock.advance(301)
        assert other.dreams.tick()


def test_a_failure_shows_in_status_and_doctor_and_is_retried(mem, clock):
    mem.bank.add("a task", "a strategy")
    with pytest.raises(ZeroDivisionError):
        mem.dreams.run(progress=lambda *_: 1 / 0)
    assert "ZeroDivisionError" in repr(mem.status())
    assert "ZeroDivisionError" in repr(mem.doctor())
    assert mem.dreams.tick() is None
    clock.advance(60)
    assert mem.dreams.tick().examined == 1
    assert "ZeroDivisionError" not in repr(mem.doctor())


def test_a_cycle_survives_deletions_under_its_feet(mem):
    patterns = mem.bank.add_many([{"task": "a task", "strategy": "a strategy"}] * 3)
    cycle = mem.dreams.run(progress=lambda *_: mem.bank.delete(patterns[0].id), apply=True)
    assert (cycle.found, len(mem.bank)) == (1, 1)


def test_a_cycle_does_the_upkeep(engine, path, words, clock):
    with hardwon.open(path, words, clock=clock) as mem:
        mem.collection("notes").put(["a"], ["short-lived zebra"], ttl=1)
        clock.advance(2)
        mem.dreams.run()
    assert b"zebra" not in path.read_bytes()


def test_the_thread_dreams_until_the_store_closes(mem):
    cycles = queue.Queue()
    mem.dreams.start(poll=0.01, new_experiences=1, on_cycle=cycles.put)
    assert cycles.get(timeout=120).cause == "schedule"
    mem.experiences.record("a task")
    assert cycles.get(timeout=120).cause == "new experiences"
    thread = mem.dreams._thread
    mem.close()
    assert not thread.is_alive()


def test_watch_dreams_from_another_process(path):
    hardwon.open(path).close()
    start = [sys.executable, "-c", "from hardwon.cli import main; main()"]
    arguments = ["dream", "--watch", "--json", "--db", path]
    with subprocess.Popen([*start, *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["cause"] == "schedule"
        finally:
            process.terminate()
