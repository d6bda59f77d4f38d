import asyncio
import subprocess
import sys
import threading

import psutil
import pytest

import hardwon
from hardwon.planning import Action, Command, tables

DONE = {"done": True}


def works(state):
    pass


def breaks(state):
    raise OSError("disk is full")


def story(run):
    return [(step.action, step.status) for step in run.steps]


def two_ways(cheap, **options):
    return [
        Action("cheap", sets=DONE, run=cheap, **options),
        Action("dear", sets=DONE, cost=1.5, run=works),
    ]


def test_retries_then_succeeds(mem):
    results = iter([False, False, None])
    run = mem.planner.execute(DONE, two_ways(lambda state: next(results), retry_delay=0.001))
    assert [(step.attempt, step.status) for step in run.steps] == [
        (1, "failed"), (2, "failed"), (3, "succeeded"),
    ]  # fmt: skip
    assert (run.succeeded, run.replans, run.state) == (True, 0, DONE)
    assert mem.planner.run(run.id) == run


def test_goes_around_an_action_that_keeps_failing(mem):
    run = mem.planner.execute(DONE, two_ways(breaks, retries=1))
    assert story(run) == [("cheap", "failed"), ("cheap", "failed"), ("dear", "succeeded")]
    assert run.steps[0].error == "OSError: disk is full"


def test_a_changing_world_does_not_renew_retries(mem):
    ticks = iter(range(100))
    actions = [Action("try", {"tick": {"min": 0}}, DONE, run=breaks)]
    run = mem.planner.execute(DONE, actions, observe=lambda: {"tick": next(ticks)})
    assert (len(run.steps), run.status) == (3, "failed")
    assert "try failed: OSError: disk is full" in run.error


def test_effects_are_observed_not_assumed(mem):
    world = {"done": False}
    liar = Action("liar", sets=DONE | {"paid": True}, run=works, retries=0)
    honest = Action("honest", sets=DONE, cost=2, run=lambda state: world.update(DONE))
    run = mem.planner.execute(DONE, [liar, honest], observe=world.copy)
    assert story(run) == [("liar", "ineffective"), ("honest", "succeeded")]
    assert run.state == DONE


def test_replans_when_the_state_differs(mem):
    gain = Action("gain", adds={"n": 10}, run=lambda state: {"n": state.get("n", 0) + 5})
    ship = Action("ship", {"n": {"min": 20}}, DONE, run=works)
    run = mem.planner.execute(DONE, [gain, ship])
    assert [step.action for step in run.steps] == ["gain"] * 4 + ["ship"]
    assert (run.succeeded, run.replans) == (True, 4)
    assert "after 1 replans" in mem.planner.execute(DONE, [gain, ship], max_replans=1).error


def test_cost_limit_covers_retries(mem):
    run = mem.planner.execute(DONE, two_ways(breaks, retries=9), max_cost=2)
    assert story(run) == [("cheap", "failed")] * 2
    assert "cost" in run.error


def test_a_function_that_hangs_is_not_started_twice(mem):
    release = threading.Event()
    run = mem.planner.execute(DONE, two_ways(lambda state: release.wait(), timeout=0.05))
    release.set()
    assert story(run) == [("cheap", "timed out"), ("dear", "succeeded")]


def test_a_coroutine_is_cancelled_and_retried(mem):
    waits = iter([60, 0])

    async def slow_at_first(state):
        if wait := next(waits):
            await asyncio.sleep(wait)

    run = mem.planner.execute(DONE, two_ways(slow_at_first, timeout=0.05))
    assert story(run) == [("cheap", "timed out"), ("cheap", "succeeded")]


def test_a_command_is_stopped_with_its_children(mem, tmp_path):
    sleep = [sys.executable, "-c", "import time; time.sleep(60)", str(tmp_path)]
    parent = Command([sys.executable, "-c", f"import subprocess; subprocess.run({sleep!r})"])
    run = mem.planner.execute(DONE, two_ways(parent, timeout=1, retries=0))
    assert story(run)[0] == ("cheap", "timed out")
    left = [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == sleep]
    assert psutil.wait_procs(left, timeout=20)[1] == []


def test_costs_learn_but_never_ban(mem, clock):
    def choice(actions):
        return mem.planner.plan(DONE, actions).steps

    actions = two_ways(breaks, retries=0)
    mem.planner.execute(DONE, actions)
    assert choice(actions) == ["cheap"]
    mem.planner.execute(DONE, actions)
    assert choice(actions) == ["dear"]
    assert choice(actions[:1]) == ["cheap"]
    clock.advance(30 * 86_400)
    assert choice(actions) == ["cheap"]
    assert [(each.successes, each.failures) for each in mem.planner.actions()] == [(0, 2), (2, 0)]


def test_runs_become_patterns_and_credit_them(mem):
    def execute(function):
        return mem.planner.execute(DONE, two_ways(function)[:1], name="finish the job")

    assert execute(works).pattern_id == execute(works).pattern_id == execute(breaks).pattern_id
    pattern = mem.bank.recall("finish the job").matches[0].pattern
    assert (pattern.strategy, pattern.successes, pattern.failures) == ("cheap", 2, 1)
    mem.planner.execute(
        {"up": True}, [Action("reboot", sets={"up": True}, run=breaks)], name="wake"
    )
    assert mem.bank.recall("wake").pitfalls[0].pattern.strategy == "reboot"


def test_feedback_on_a_plan_carried_out_elsewhere(mem):
    actions = [Action("a", sets={"a": 1}), Action("b", {"a": 1}, DONE)]
    plan = mem.planner.plan(DONE, actions)
    pattern_id = mem.planner.feedback(plan.id, False, failed_step=2).pattern_id
    assert [each.success_rate for each in mem.planner.actions()] == [1, 0.75]
    assert mem.bank.get(pattern_id).failures == 1
    with pytest.raises(ValueError, match="from 1 to 2"):
        mem.planner.feedback(plan.id, False, failed_step=3)


def test_doctor_delivers_a_lesson_that_the_model_could_not(mem, words, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(words, "_embed", breaks)
        with pytest.raises(hardwon.Error, match=r"run job succeeded, but.*embedder"):
            mem.planner.execute(DONE, two_ways(works), run_id="job")
    assert mem.planner.run("job").succeeded
    assert [finding.fixed for finding in mem.planner._audit(True)] == [True]
    assert (len(mem.bank), mem.planner._audit(False)) == (1, [])


CRASH = """
import os, sys, hardwon
from hardwon.planning import Action
def step(number):
    def run(state):
        if number == 2:
            os._exit(9)
    return Action(f"s{number}", {"n": number - 1}, {"n": number}, run=run)
hardwon.open(sys.argv[1]).planner.execute({"n": 3}, map(step, (1, 2, 3)), run_id="job")
"""


@pytest.mark.parametrize(
    "observe, again, second",
    [(None, ["s2", "s3"], "interrupted"), ({"n": 1}, ["s2", "s3"], "interrupted"),
     ({"n": 2}, ["s3"], "succeeded")],
)  # fmt: skip
def test_resumes_after_a_crash(mem, path, observe, again, second):
    def step(number):
        def run(state):
            called.append(f"s{number}")
            world["n"] = number

        return Action(f"s{number}", {"n": number - 1}, {"n": number}, run=run)

    assert subprocess.run([sys.executable, "-c", CRASH, path], check=False).returncode == 9
    assert "cut short" in mem.planner._audit(False)[0].message
    called, world, actions = [], dict(observe or {}), [step(1), step(2), step(3)]
    run = mem.planner.resume("job", actions, observe=observe and world.copy)
    assert (run.succeeded, called, run.steps[1].status) == (True, again, second)
    assert mem.planner.execute({"n": 3}, actions, run_id="job") == run
    assert called == again
    with pytest.raises(ValueError, match="another goal"):
        mem.planner.execute(DONE, actions, run_id="job")


def test_a_failing_observer_does_not_repeat_the_step(mem):
    called = []
    actions = two_ways(called.append)
    with pytest.raises(OSError, match="disk is full"):
        mem.planner.execute(
            DONE, actions, run_id="job", observe=lambda: breaks(0) if called else {}
        )
    assert mem.planner.resume("job", actions).succeeded
    assert len(called) == 1


def test_a_result_that_is_no_state_does_not_repeat_the_step(mem):
    orders = []
    actions = two_ways(lambda state: orders.append("placed") or {"items": [1, 2]})
    with pytest.raises(hardwon.Error, match="what action 'cheap' returned: items"):
        mem.planner.execute(DONE, actions, run_id="job")
    assert story(mem.planner.resume("job", actions)) == [("cheap", "succeeded")]
    assert orders == ["placed"]


def test_one_run_has_one_executor(mem):
    def reenter(state):
        with pytest.raises(TimeoutError, match="is carrying out"):
            mem.planner.resume("job", actions)

    actions = two_ways(reenter)
    assert story(mem.planner.execute(DONE, actions, run_id="job")) == [("cheap", "succeeded")]


def test_refuses_before_doing_anything(mem):
    with pytest.raises(ValueError, match="nothing to run"):
        mem.planner.execute(DONE, [Action("x", sets=DONE)])
    with pytest.raises(ValueError, match="inside a transaction"), mem.transaction():
        mem.planner.execute(DONE, two_ways(works))
    assert mem.planner.runs() == []


def test_logs_are_bounded(mem, clock, monkeypatch):
    monkeypatch.setattr(tables, "KEPT_RUNS", 3)
    monkeypatch.setattr(tables, "KEPT_PLANS", 2)
    for number in range(6):
        clock.advance(1)
        mem.planner.execute(DONE, two_ways(works), name=f"job {number}")
    assert [run.goal for run in mem.planner.runs()] == ["job 5", "job 4", "job 3"]
    assert [plan.goal for plan in mem.planner.plans()] == ["job 5", "job 4"]
    assert mem.planner.actions()[0].successes == 6


def test_a_report_counts_once_each_time_the_plan_is_given(mem):
    def report():
        return mem.planner.feedback(plan.id, True).counted

    problem = {"done": True}, [Action("do", sets={"done": True})]
    plan = mem.planner.plan(*problem)
    assert [report(), report()] == [True, False]
    assert mem.planner.plan(*problem).reused
    assert [report(), report()] == [True, False]
    assert mem.planner.actions()[0].successes == 2


def test_a_repeated_report_does_not_bring_back_a_deleted_pattern(mem):
    plan = mem.planner.plan({"done": True}, [Action("do", sets={"done": True})])
    mem.bank.delete(mem.planner.feedback(plan.id, True).pattern_id)
    assert not mem.planner.feedback(plan.id, True).counted
    assert len(mem.bank) == 0
