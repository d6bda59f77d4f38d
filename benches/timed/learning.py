"""Operations on patterns, experiences, runs and dreams."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from benches.timed.scene import Operation as Op
from benches.timed.scene import Operations, Scene

_CATEGORIES = 20
_REPLY = '{"success": true, "lessons": [{"lesson": "Rebase, then push", "kind": "advice"}]}'
_STEPS = ["read the log", "fix the cause"]


def _lessons(s: Scene, count: int) -> list[dict[str, Any]]:
    strategies = s.inputs.texts(count // 3 + 1)
    return [
        {"task": task, "strategy": strategies[row // 3], "category": f"c{row % _CATEGORIES}"}
        for row, task in enumerate(s.inputs.texts(count))
    ]


def _few_lessons(s: Scene) -> Path:
    return s.file(json.dumps(_lessons(s, 10)), ".json")


def fill_bank(s: Scene) -> Operations:
    def drafts() -> list[dict[str, Any]]:
        return [
            lesson | {"id": f"r{row}", "tags": [f"t{row % 97}"], "successes": row % 4 // 3 * 2}
            for row, lesson in enumerate(_lessons(s, s.rows))
        ]

    yield Op("bank.add_many", s.mem.bank.add_many, prepare=drafts, job="once")


def bank(s: Scene) -> Operations:
    bank = s.mem.bank

    def spare() -> str:
        return bank.add(*s.inputs.texts(2)).id

    def retired() -> str:
        bank.retire(id := spare())
        return id

    def recalled() -> str:
        return bank.recall(s.inputs.text()).id

    yield Op("bank.recall", bank.recall, "recall {text}", tool=lambda x: ("recall", {"task": x}))
    yield Op("bank.recall in a category", lambda x: bank.recall(x, 3, "c3"), "recall {text} -c c3")
    yield Op("bank.recall by tag", lambda x: bank.recall(x, tags=["t3"]))
    yield Op(
        "bank.feedback",
        lambda x: bank.feedback(x, True),
        "bank feedback {x} --success",
        prepare=recalled,
        tool=lambda x: ("feedback", {"recall_id": x, "success": True}),
    )
    yield Op("bank.feedback as feedback", None, "feedback recall {x} --success", prepare=recalled)
    yield Op(
        "bank.add",
        lambda x: bank.add(x, "retry"),
        "add {text} retry",
        tool=lambda x: ("remember", {"task": x, "strategy": "retry"}),
    )
    yield Op("bank.add_many 10", None, "bank load {x}", prepare=lambda: _few_lessons(s))
    yield Op("bank.get", bank.get, "bank get {x}", prepare=s.id)
    yield Op("bank.__len__", lambda _: len(bank), job="rows")
    yield Op(
        "bank.credit",
        lambda x: bank.credit(x, None, True),
        "bank credit {x} --success",
        prepare=s.id,
    )
    yield Op(
        "bank.update",
        lambda x: bank.update(x, strategy="wait"),
        "bank update {x} --strategy wait",
        prepare=s.id,
    )
    yield Op("bank.list 20", lambda _: bank.list(limit=20), "bank list --limit 20")
    yield Op("bank.list 20 of a category", lambda _: bank.list("c3", limit=20))
    yield Op("bank.list by a rare tag", lambda _: bank.list(tag="rare"), job="rows")
    yield Op("bank.list", lambda _: bank.list(), job="rows")
    yield Op("bank.recommend", bank.recommend, "bank recommend {text}")
    yield Op("bank.recommend for a category", lambda _: bank.recommend(None, "c3"), job="rows")
    yield Op("bank.retire", bank.retire, "bank retire {x}", prepare=spare)
    yield Op("bank.restore", bank.restore, "bank restore {x}", prepare=retired)
    yield Op("bank.delete", bank.delete, "bank delete {x}", prepare=spare)
    yield Op("bank.outcomes", bank.outcomes, "bank outcomes {x}", prepare=s.id)
    yield Op("bank.rewards", lambda _: bank.rewards())
    yield Op("bank.extremes", lambda _: bank.extremes(), job="rows")
    yield Op("bank.stats", lambda _: bank.stats(), "bank stats", job="rows")
    yield Op("bank.status", lambda _: bank.status(), job="rows")


def with_the_model(s: Scene) -> Operations:
    """What the default model adds, which is the same at any size."""
    bank = s.mem.bank
    yield Op("bank.add that loads MiniLM", lambda x: bank.add(x, "retry"), job="once")
    yield Op("bank.add_many 100 with MiniLM", bank.add_many, prepare=lambda: _lessons(s, 100))
    yield Op(
        "bank.recall with MiniLM",
        bank.recall,
        "recall {text}",
        tool=lambda x: ("recall", {"task": x}),
    )


def fill_experiences(s: Scene) -> Operations:
    def records() -> list[dict[str, Any]]:
        return [
            lesson
            | {"id": f"r{row}", "steps": _STEPS, "success": row % 3 > 0, "agent": f"a{row % 7}"}
            for row, lesson in enumerate(_lessons(s, s.rows))
        ]

    yield Op("experiences.record_many", s.mem.experiences.record_many, prepare=records, job="once")


def experiences(s: Scene) -> Operations:
    part = s.mem.experiences
    yield Op("experiences.guidance", part.guidance, "experience guidance {text}")
    yield Op("experiences.guidance for an agent", lambda x: part.guidance(x, agent="a3"))
    yield Op(
        "experiences.record",
        lambda x: part.record(x, "retry", _STEPS, success=True),
        "experience record {text} --strategy retry --success",
    )
    yield Op(
        "experiences.record_many 10", None, "experience load {x}", prepare=lambda: _few_lessons(s)
    )
    yield Op("experiences.get", part.get, "experience get {x}", prepare=s.id)
    yield Op("experiences.__len__", lambda _: len(part), job="rows")
    yield Op("experiences.list 20", lambda _: part.list(limit=20), "experience list --limit 20")
    yield Op("experiences.list 20 of an agent", lambda _: part.list(agent="a3", limit=20))
    yield Op(
        "experiences.applied",
        lambda x: part.applied(x, True),
        "experience applied {x} --success",
        prepare=s.id,
    )
    yield Op(
        "experiences.applications", part.applications, "experience applications {x}", prepare=s.id
    )
    yield Op(
        "experiences.delete",
        part.delete,
        "experience delete {x}",
        prepare=lambda: part.record(s.inputs.text()).id,
    )
    yield Op("experiences.rewards", lambda _: part.rewards(), job="rows")
    yield Op("experiences.status", lambda _: part.status(), "experience stats", job="rows")


def runs(s: Scene) -> Operations:
    task = s.mem.task
    rollouts = [{"steps": _STEPS, "success": True}, {"steps": _STEPS[:1], "success": False}]

    def llm(_prompt: str) -> str:
        return _REPLY

    def attempt(run: Any) -> None:
        run.prompt()
        run.step("read the log", "found it")
        run.succeed(s.inputs.text())

    def whole_run(text: str) -> None:
        with task(text) as run:
            attempt(run)

    def reply() -> str:
        return f"cat {s.file(_REPLY, '.json').name}"

    yield Op("task.__call__", whole_run, "task run {text} -- true")
    yield Op(
        "task.learn",
        lambda x: task.learn(x, _STEPS, True),
        "task learn {text} --step retry --success",
    )
    yield Op("task.explore", lambda x: task.explore(x, attempt))
    yield Op(
        "task.contrast",
        lambda _: task.contrast(s.inputs.text(), rollouts),
        "task contrast {text} {x}",
        prepare=lambda: s.file(json.dumps(rollouts), ".json"),
    )
    yield Op(
        "task.judge",
        lambda _: task.judge("push", _STEPS, llm),
        "task judge {text} --step retry --llm {x}",
        prepare=reply,
    )
    yield Op(
        "task.distill",
        lambda x: task.distill(x, _STEPS, True),
        "task distill {text} --step retry --success",
    )


def dreams(s: Scene) -> Operations:
    dreams = s.mem.dreams

    @cache
    def proposed() -> list[str]:
        """Enough insights for each call to have one of its own."""
        for task, strategy in zip(s.inputs.texts(30), s.inputs.texts(30), strict=True):
            s.mem.bank.add_many([{"task": task, "strategy": strategy}] * 2)
        dreams.run()
        return [insight.id for insight in dreams.insights("duplicate")]

    def applied() -> str:
        dreams.apply(id := proposed().pop())
        return id

    def one_change() -> None:
        s.mem.bank.add(*s.inputs.texts(2))

    yield Op("dreams.run the first", lambda _: dreams.run(), job="once")
    yield Op(
        "dreams.run after one change",
        lambda _: dreams.run(),
        "dream",
        prepare=one_change,
        job="once",
    )
    yield Op("dreams.due", lambda _: dreams.due())
    yield Op("dreams.tick with none due", lambda _: dreams.tick())
    yield Op("dreams.start", lambda _: dreams.start(), prepare=dreams.stop)
    yield Op(
        "dreams.stop", lambda _: dreams.stop(), prepare=lambda: (dreams.stop(), dreams.start())
    )
    yield Op(
        "dreams.insights 10",
        lambda _: dreams.insights(limit=10),
        "dream insights --limit 10",
        tool=lambda _: ("insights", {}),
    )
    yield Op("dreams.history", lambda _: dreams.history(), "dream history")
    yield Op("dreams.apply", dreams.apply, "dream apply {x}", prepare=lambda: proposed().pop())
    yield Op("dreams.undo", dreams.undo, "dream undo {x}", prepare=applied)
    yield Op(
        "dreams.dismiss", dreams.dismiss, "dream dismiss {x}", prepare=lambda: proposed().pop()
    )
    yield Op("dreams.status", lambda _: dreams.status(), job="rows")
