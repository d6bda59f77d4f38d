import asyncio
import json
import sys
import threading

import pytest

from hardwon.errors import InputError

TASK = "fix the failing build"


def model(*replies):
    def reply(prompt):
        reply.prompts.append(prompt)
        answer = replies[min(len(reply.prompts), len(replies)) - 1]
        if isinstance(answer, Exception):
            raise answer
        return answer

    reply.prompts = []
    return reply


def texts(matches):
    return [match.pattern.strategy for match in matches]


def test_a_run_recalls_credits_and_stores_its_lesson(mem, clock):
    advice, unused = mem.bank.add(TASK, "clear the cache"), mem.bank.add(TASK, "reboot")
    with mem.task(TASK, agent="a") as run:
        assert "clear the cache" in run.prompt()
        run.use(advice)
        run.step("delete build/", "ok", tokens=30)
        run.step("make", tokens=12)
        clock.advance(5)
    [experience], [lesson] = run.learned.experiences, run.learned.lessons
    assert (experience.success, experience.duration, experience.tokens) == (True, 5, 42)
    assert lesson.strategy == "(1) delete build/ (2) make"
    assert [mem.bank.get(each.id).successes for each in (advice, unused)] == [1, 0]
    with pytest.raises(InputError, match="over"):
        run.step("late")


def test_an_exception_is_a_failure_and_comes_back_as_a_pitfall(mem):
    with pytest.raises(OSError, match="disk full"), mem.task(TASK) as run:
        run.succeed("rebuild everything")
        raise OSError("disk full, password=hunter22")
    recall = mem.bank.recall(TASK)
    assert recall.matches == []
    assert texts(recall.pitfalls) == [
        "rebuild everything (failed: OSError: disk full, password=[secret])"
    ]
    assert mem.task(TASK).prompt().count("disk full") == 1


def test_an_interrupted_run_is_kept_but_teaches_nothing(mem):
    advice = mem.bank.add(TASK, "clear the cache")
    with pytest.raises(KeyboardInterrupt), mem.task(TASK) as run:
        run.step("make")
        raise KeyboardInterrupt
    assert (run.learned.success, run.learned.lessons, len(mem.experiences)) == (None, [], 1)
    assert mem.bank.get(advice.id).failures == 0


def test_a_repeated_lesson_strengthens_one_pattern_and_its_experience(mem):
    for _ in range(4):
        with mem.task(TASK) as run:
            run.succeed("clear the cache")
    [pattern] = mem.bank.list()
    assert (pattern.successes, pattern.tier) == (3, "proven")
    assert mem.experiences.status()["applications"] == 3


def test_huge_or_broken_output_does_not_fail_a_run(mem):
    async def work():
        async with mem.task(TASK) as run:
            run.step("cat log", "start \udcff" + "x" * 300_000 + " end")
        return run.learned.experiences[0].steps[0].result

    result = asyncio.run(work())
    assert (result[:5], result[-3:], len(result) <= 100_000) == ("start", "end", True)


def test_a_model_judges_and_distils_and_sees_no_secret(mem):
    llm = model(
        '<think>{"success": true}</think> Sure:\n```json\n{"success": false, "reason": "red"}\n```',
        '{"lessons": [{"lesson": "Do not skip the linker step", "kind": "advice"}]}',
    )
    with mem.task(TASK, llm=llm) as run:
        run.step("login with token=abc123abc123", "task complete")
    assert (run.learned.success, run.learned.experiences[0].error) == (False, "red")
    assert texts(mem.bank.recall(TASK).pitfalls) == ["Do not skip the linker step"]
    assert "abc123" not in "".join(llm.prompts)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        None,
        "It was not a success, though it says complete.",
        '{"success": tru',
        '{"success": true} {"success": false}',
        '{"lessons": [1, null, {"lesson": 5}], "success": "maybe"}',
        pytest.param("[" * 50_000, id="nested"),
        RuntimeError("offline"),
    ],
)
def test_a_useless_model_costs_nothing_and_is_reported(mem, reply):
    unjudged = mem.task.learn(TASK, ["make"], llm=model(reply))
    assert (unjudged.success, unjudged.lessons, len(unjudged.notes)) == (None, [], 1)
    known = mem.task.learn(TASK, ["make"], True, llm=model(reply))
    assert ([each.strategy for each in known.lessons], len(known.notes)) == (["make"], 1)
    assert len(mem.experiences) == 2


def test_a_model_gets_a_second_chance_and_judging_stores_nothing(mem):
    assert mem.task.judge(TASK, ["make"], model("hmm", "**Verdict:** success")).success
    lessons = mem.task.distill(TASK, ["make"], True, model('{"lessons": ["a", "b", "c", "d"]}'))
    assert [lesson.text for lesson in lessons] == ["a", "b", "c"]
    assert len(mem.experiences) == len(mem.bank) == 0


ROLLOUTS = [
    {"steps": ["fetch", "force push"], "success": False, "error": "rejected"},
    {"steps": ["fetch", "rebase", "push"], "success": True},
]


def test_contrast_without_a_model_isolates_where_the_failure_went_astray(mem):
    assert mem.task.contrast(TASK, ROLLOUTS).best == 1
    recall = mem.bank.recall(TASK)
    assert texts(recall.matches) == ["(1) fetch (2) rebase (3) push"]
    assert texts(recall.pitfalls) == ["force push (failed: rejected)"]


def test_contrast_shows_a_model_every_rollout(mem):
    kinds = {"Rebase first": "advice", "Forcing is refused": "pitfall", "Unlabelled": None}
    llm = model(json.dumps([{"lesson": text, "kind": kind} for text, kind in kinds.items()]))
    mem.task.contrast(TASK, ROLLOUTS, llm=llm)
    assert all(word in llm.prompts[0] for word in ("force push", "rebase", "independent"))
    recall = mem.bank.recall(TASK)
    assert texts(recall.matches + recall.pitfalls) == ["Rebase first", "Forcing is refused"]


def test_parallel_attempts_overlap_and_share_one_outcome(mem):
    advice, barrier = mem.bank.add(TASK, "clear the cache"), threading.Barrier(4, timeout=120)
    learned = mem.task.explore(TASK, lambda attempt: attempt.step(f"{1 / barrier.wait()}"), 4)
    assert sorted(each.reward for each in learned.experiences) == [0, 1, 1, 1]
    assert mem.bank.get(advice.id).successes == 0.75


def test_each_match_gets_the_outcome_of_the_attempts_that_used_it(mem):
    bad, good = mem.bank.add(TASK, "reboot"), mem.bank.add(TASK, "clear the cache")
    guide = mem.experiences.record(TASK, "reboot", success=True)

    def attempt(current):
        current.use(good if current.earlier else bad)
        current.report(len(current.earlier))

    mem.task.explore(TASK, attempt, 2, sequential=True)
    records = [mem.bank.get(each.id) for each in (bad, good)]
    assert [(each.successes, each.failures) for each in records] == [(0, 1), (1, 0)]
    assert [each.reward for each in mem.experiences.applications(guide.id)] == [0]


def test_sequential_attempts_see_earlier_failures_and_stop_at_success(mem):
    def attempt(current):
        if "no compiler" in current.prompt():
            current.succeed("install the compiler")
        else:
            current.fail("no compiler", "just run make")

    learned = mem.task.explore(TASK, attempt, 5, sequential=True)
    assert [each.success for each in learned.experiences] == [False, True]


def test_a_refused_run_stores_nothing(mem):
    with pytest.raises(InputError, match="success"):
        mem.task.learn(TASK, ["make"])
    with pytest.raises(KeyError):
        mem.task.learn(TASK, ["make"], True, recall_id="mistyped")
    assert len(mem.experiences) == len(mem.bank) == 0


def test_commands(cli, tmp_path):
    judge = tmp_path / "judge.py"
    judge.write_text("""input(); print('{"success": true, "lessons": ["Check the linker"]}')""")
    llm = ("--llm", f'"{sys.executable}" "{judge}"')
    assert "Check the linker" in cli("task", "learn", TASK, "--step", "make", *llm).stdout
    assert cli("task", "judge", TASK, "--step", "make", *llm).stdout.strip() == "success"
    assert "make" in cli("task", "distill", TASK, "--step", "make", "--failure").stdout
    program = (
        sys.executable,
        "-c",
        "import os; exit('linker' not in os.environ['HARDWON_PROMPT'])",
    )
    assert cli("task", "run", TASK, "--", *program).exit_code == 0
    assert cli("task", "run", "bake a cake", "--", *program).exit_code == 1
    assert "rejected" in cli("task", "contrast", "push", "-", input=json.dumps(ROLLOUTS)).stdout


def test_an_async_attempt_is_refused_and_teaches_nothing(mem):
    async def attempt(run):
        run.fail("never ran")

    with pytest.raises(TypeError, match="async"):
        mem.task.explore("deploy", attempt, n=2)
    assert len(mem.experiences) == len(mem.bank) == 0
