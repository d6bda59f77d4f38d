"""Operations on Q-values, routing, test feedback and plans."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from benches.timed.scene import Operation as Op
from benches.timed.scene import Operations, Scene
from hardwon.feedback import Case
from hardwon.planning import Action
from hardwon.routing import Outcome

_AGENTS = ["coder", "tester", "dba", "writer"]
_ACTIONS = ["retry", "skip", "wait", "ask"]
_TESTS_PER_RUN = 100
_STEPS = 6


def fill_qlearner(s: Scene) -> Operations:
    def steps() -> tuple[Any, ...]:
        states = [f"s{row // 4}" for row in range(s.rows)]
        actions = [_ACTIONS[row % 4] for row in range(s.rows)]
        return states, actions, s.inputs.rng.uniform(-1, 1, s.rows), states[::-1]

    q = s.mem.qlearner("fixer")
    yield Op("q.update_many", lambda x: q.update_many(*x), prepare=steps, job="once")


def qlearner(s: Scene) -> Operations:
    learners, q = s.mem.qlearner, s.mem.qlearner("fixer")
    step = json.dumps({"state": "s1", "action": "skip", "reward": 0.1}) + "\n"

    def on_state(name: str, call: Any, command: str | None = None) -> Op:
        return Op(name, call, command, prepare=lambda: f"s{s.row() // 4}")

    def spare() -> str:
        learners(name := s.fresh()).update("s", "a", 0.0)
        return name

    yield on_state(
        "q.update",
        lambda x: q.update(x, "retry", 0.1, "s1"),
        "q update fixer {x} retry 0.1 --next-state s1",
    )
    yield on_state("q.value", lambda x: q.value(x, "retry"), "q value fixer {x} retry")
    yield on_state("q.visits", lambda x: q.visits(x, "retry"))
    yield on_state("q.choose", lambda x: q.choose(x, _ACTIONS), "q choose fixer {x} retry skip")
    yield on_state("q.recommend", q.recommend, "q recommend fixer {x}")
    yield on_state(
        "q.set_values", lambda x: q.set_values([(x, "ask", 0.5, 1)]), "q set fixer {x} ask 0.5"
    )
    yield on_state("q.entries of a state", q.entries, "q table fixer --state {x}")
    yield Op("q.entries", lambda _: q.entries(), job="rows")
    yield Op(
        "q.update_many 10",
        lambda _: q.update_many(["s1"] * 10, ["skip"] * 10, [0.1] * 10),
        "q train fixer {x}",
        prepare=lambda: s.file(step * 10, ".jsonl"),
    )
    yield Op("q.replay", lambda _: q.replay(), "q replay fixer")
    yield Op("q.history", lambda _: q.history(), "q history fixer")
    yield Op("q.stats", lambda _: q.stats(), "q stats fixer", job="rows")
    yield Op("q.discover", lambda _: q.discover(), "q discover fixer", job="rows")
    yield Op("q.discoveries", lambda _: q.discoveries())
    yield Op("qlearner.__call__", lambda _: learners("fixer"), "q configure fixer --alpha 0.2")
    yield Op("qlearner.agents", lambda _: learners.agents(), "q agents")
    yield Op("qlearner.delete a small one", learners.delete, "q delete {x}", prepare=spare)
    yield Op("qlearner.status", lambda _: learners.status(), job="rows")


def fill_router(s: Scene) -> Operations:
    def outcomes() -> list[Outcome]:
        for agent in _AGENTS:
            s.mem.router.register(agent)
        tasks = s.inputs.texts(s.rows)
        return [Outcome(task, _AGENTS[row % 4], row % 3 / 2) for row, task in enumerate(tasks)]

    yield Op("router.record", s.mem.router.record, prepare=outcomes, job="once")


def router(s: Scene) -> Operations:
    router = s.mem.router

    def routed() -> str:
        return router.route(s.inputs.text()).id

    def report_and_route(decision: str) -> None:
        router.report(decision, True)
        routed()

    def spare() -> str:
        router.register(name := s.fresh())
        return name

    yield Op(
        "router.route", router.route, "route task {text}", tool=lambda x: ("route", {"task": x})
    )
    yield Op("router.report then route", report_and_route, prepare=routed)
    yield Op(
        "feedback.routing",
        lambda x: s.mem.feedback.routing(x, True),
        "feedback routing {x} --success",
        prepare=routed,
    )
    yield Op(
        "router.record 1",
        lambda x: router.record([Outcome(x, "dba", 1.0)]),
        "route record {text} dba 1",
    )
    yield Op("router.decision", router.decision, prepare=routed)
    yield Op("router.decisions", lambda _: router.decisions(), "route decisions")
    yield Op("router.register", lambda _: router.register("dba"), "route register dba")
    yield Op("router.retire", router.retire, "route retire {x}", prepare=spare)
    yield Op("router.stats", lambda _: router.stats(), "route stats", job="rows")
    yield Op("router.status", lambda _: router.status(), job="rows")


def _cases(s: Scene) -> list[Case]:
    first = s.row() // _TESTS_PER_RUN % 20 * _TESTS_PER_RUN
    return [
        Case(f"test_{first + number}", "failed" if chance < 0.02 else "passed")
        for number, chance in enumerate(s.inputs.rng.random(_TESTS_PER_RUN))
    ]


def fill_feedback(s: Scene) -> Operations:
    def record(runs: list[list[Case]]) -> None:
        with s.mem.transaction():
            for number, cases in enumerate(runs):
                s.mem.feedback.record_tests(cases, revision=f"v{number // 50}", id=f"r{number}")
                s.mem.feedback.record_coverage(number / len(runs), technique=f"t{number % 5}")

    yield Op(
        "feedback.record_tests all runs",
        record,
        prepare=lambda: [_cases(s) for _ in range(max(1, s.rows // _TESTS_PER_RUN))],
        job="once",
    )


def feedback(s: Scene) -> Operations:
    part = s.mem.feedback

    def junit() -> Path:
        cases = "".join(f'<testcase name="{case.name}"/>' for case in _cases(s))
        return s.file(f'<testsuite timestamp="{s.fresh()}">{cases}</testsuite>', ".xml")

    def lcov() -> Path:
        lines = "".join(f"DA:{line},{s.row() % 2}\n" for line in range(1, 40))
        return s.file(f"SF:p0/m0.py\n{lines}end_of_record\n", ".info")

    yield Op("feedback.record_tests 100", part.record_tests, prepare=lambda: _cases(s))
    yield Op("feedback.junit 100", part.junit, "feedback junit {x}", prepare=junit)
    yield Op("feedback.coverage", part.coverage, "feedback coverage {x}", prepare=lcov)
    yield Op("feedback.record_coverage", lambda _: part.record_coverage(0.5))
    yield Op("feedback.flaky", lambda _: part.flaky(), "feedback flaky", job="rows")
    yield Op("feedback.history", lambda _: part.history("test_1"), "feedback history test_1")
    yield Op("feedback.last_failed_run_at", lambda _: part.last_failed_run_at())
    yield Op("feedback.runs", lambda _: part.runs(), "feedback runs")
    yield Op("feedback.sessions", lambda _: part.sessions(), "feedback sessions")
    yield Op("feedback.techniques", lambda _: part.techniques(), "feedback techniques", job="rows")
    yield Op("feedback.trends", lambda _: part.trends(), "feedback trends")
    yield Op("feedback.status", lambda _: part.status(), job="rows")


def _described() -> list[dict[str, Any]]:
    return [
        {"name": f"do{step}", "requires": {f"f{step}": True}, "sets": {f"f{step + 1}": True}}
        for step in range(_STEPS)
    ]


_GOAL, _START = {f"f{_STEPS}": True}, {"f0": True}
_RUNNABLE = [Action(**action, run=lambda _state: None) for action in _described()]


def fill_planner(s: Scene) -> Operations:
    def execute(_: object) -> None:
        for number in range(s.rows // 1000 + 1):
            s.mem.planner.execute(_GOAL, _RUNNABLE, _START, run_id=f"r{number}")

    yield Op("planner.execute a run for 1,000 rows", execute, job="once")


def planner(s: Scene) -> Operations:
    planner, actions = s.mem.planner, _described()
    tables = (
        f'[actions.do{step}]\nrequires.f{step} = true\nsets.f{step + 1} = true\ncommand = "true"\n'
        for step in range(_STEPS)
    )
    problem = f"goal.f{_STEPS} = true\nstate.f0 = true\n" + "".join(tables)
    (s.folder / "plan.toml").write_text(problem)

    def planned() -> str:
        return planner.plan(_GOAL, actions, _START).id

    def interrupt(_step: object) -> None:
        raise InterruptedError

    def cut_short() -> str:
        id = s.fresh()
        with suppress(InterruptedError):
            planner.execute(_GOAL, _RUNNABLE, _START, run_id=id, on_step=interrupt)
        return id

    yield Op(
        "planner.plan",
        lambda _: planned(),
        "plan find plan.toml",
        tool=lambda _: ("plan", {"goal": _GOAL, "actions": actions, "state": _START}),
    )
    yield Op(
        "planner.execute", lambda _: planner.execute(_GOAL, _RUNNABLE, _START), "plan run plan.toml"
    )
    yield Op(
        "planner.resume",
        lambda x: planner.resume(x, _RUNNABLE),
        "plan resume plan.toml {x}",
        prepare=cut_short,
    )
    yield Op(
        "planner.check",
        lambda x: planner.check(x, actions, _START),
        "plan check plan.toml {x}",
        prepare=planned,
    )
    yield Op(
        "planner.feedback",
        lambda x: planner.feedback(x, True),
        "plan feedback {x} success",
        prepare=planned,
    )
    yield Op("planner.run", lambda _: planner.run("r0"), "plan show r0")
    yield Op("planner.runs", lambda _: planner.runs(), "plan runs")
    yield Op("planner.plans", lambda _: planner.plans(), "plan list")
    yield Op("planner.actions", lambda _: planner.actions(), "plan actions")
    yield Op("planner.status", lambda _: planner.status())
