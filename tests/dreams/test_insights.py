import json

import pytest

import hardwon
from hardwon.errors import InputError

TASK = "retry a failed network request safely"


def kinds(insights):
    return sorted(insight.kind for insight in insights)


def ids(insight):
    return [each.id for each in insight.evidence]


def test_a_small_store_gives_an_empty_result(mem):
    assert mem.dreams.run().insights == []
    mem.bank.add(TASK, "back off")
    assert (mem.dreams.run().insights, mem.dreams.apply()) == ([], [])


def test_duplicates_merge_into_the_best_only_when_applied_and_can_be_undone(mem):
    copy = mem.bank.add(f"{TASK} again", "Back off.", successes=1)
    best = mem.bank.add(TASK, "back off", successes=5)
    mem.bank.add(TASK, "back off", "another category")
    [insight] = mem.dreams.run().insights
    assert (insight.kind, ids(insight), len(mem.bank)) == ("duplicate", [best.id, copy.id], 3)
    mem.dreams.apply(insight.id)
    assert (mem.bank.get(copy.id).merged_into, mem.bank.get(best.id).successes) == (best.id, 6)
    assert ids(mem.dreams.insights(state="applied")[0]) == ids(insight)
    mem.dreams.undo(insight.id)
    assert (mem.bank.get(best.id), mem.bank.get(copy.id)) == (best, copy)
    mem.bank.update(best.id, task=f"{TASK} now")
    assert mem.dreams.run(apply=True).insights == []


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        (
            "Retry the request with exponential backoff",
            "Retry requests using exponential backoff.",
            "duplicate",
        ),
        (
            "Remove the stale lock file and restart the job",
            "Delete the stale lock file and restart the job",
            "duplicate",
        ),
        ("Cache the response", "Do not cache the response", "contradiction"),
        ("Always cache the response", "Don’t cache the response", "contradiction"),
        ("Set the timeout to 30 seconds", "Set the timeout to 300 seconds", "contradiction"),
        ("Retry three times", "Retry five times", "contradiction"),
        ("Enable keep-alive on the client", "Disable keep-alive on the client", "contradiction"),
        ("Copy the primary to the replica", "Copy the replica to the primary", None),
        ("Call os.replace on the finished file", "Call os.rename on the finished file", None),
        ("Restart the worker", "Restart the worker and page the owner", None),
    ],
)
def test_only_strategies_that_say_the_same_are_duplicates(real_mem, one, other, kind):
    real_mem.bank.add_many({"task": TASK, "strategy": strategy} for strategy in (one, other))
    assert kinds(real_mem.dreams.run(apply=True).insights) == ([kind] if kind else [])
    assert len(real_mem.bank) == (1 if kind == "duplicate" else 2)


@pytest.mark.parametrize(
    "other", ["the card 12 is not working here", "the card 13 is working here"]
)
def test_tasks_that_differ_by_a_negation_or_a_number_stay_apart(mem, other):
    mem.bank.add_many({"task": t, "strategy": "s"} for t in ("the card 12 is working here", other))
    assert mem.dreams.run().insights == []


def test_hundreds_of_copies_become_one(mem):
    mem.bank.add_many([{"task": TASK, "strategy": "back off"}] * 300)
    mem.dreams.run(apply=True)
    assert len(mem.bank) == 1


def test_outcomes_settle_a_contradiction(mem):
    good, bad = mem.bank.add(TASK, "wait 5 seconds"), mem.bank.add(TASK, "wait 500 seconds")
    [insight] = mem.dreams.run().insights
    assert insight.action is None
    with pytest.raises(InputError, match="no action"):
        mem.dreams.apply(insight.id)
    assert mem.dreams.run().insights == []
    for pattern, success in [(good, True), (good, True), (bad, False)]:
        mem.bank.credit(pattern, success=success)
    mem.dreams.run(apply=True)
    assert [each.id for each in mem.bank.list()] == [good.id]


def test_repeated_experiences_become_a_lesson(mem):
    for ending in ("now", "again"):
        mem.experiences.record(f"{TASK} {ending}", "back off", success=True)
    assert mem.dreams.run().insights == []
    mem.experiences.record(TASK, "back off", success=True)
    [insight] = mem.dreams.run(apply=True).insights
    assert (insight.kind, insight.state, len(insight.evidence)) == ("lesson", "applied", 3)
    assert mem.bank.recall(TASK).matches[0].pattern.tier == "proven"
    mem.dreams.undo(insight.id)
    assert (len(mem.bank), len(mem.experiences)) == (0, 3)


def test_a_failing_pattern_is_retired_and_a_gap_closes_once_it_has_a_fix(mem):
    failing = mem.bank.add(TASK, "hammer it", failures=6)
    mem.experiences.record(f"{TASK} now", success=False, error="timeout")
    assert kinds(mem.dreams.run().insights) == ["failing", "gap"]
    assert len(mem.dreams.insights("gap")[0].evidence) == 2
    mem.bank.add(f"{TASK} later", "back off")
    mem.dreams.run()
    assert kinds(mem.dreams.insights()) == kinds(mem.dreams.apply()) == ["failing"]
    assert mem.bank.get(failing.id).retired_at is not None


def test_patterns_that_succeed_together_are_associated_across_categories(mem):
    pair = [mem.bank.add("alpha beta", "one", "api"), mem.bank.add("gamma delta", "two", "db")]
    assert mem.dreams.run().insights == []
    for _ in range(3):
        mem.bank.feedback(mem.bank.recall("alpha beta gamma delta").id, True, used=pair)
    [insight] = mem.dreams.run(apply=True).insights
    assert [mem.bank.get(each.id).tags for each in pair] == [["related:db"], ["related:api"]]
    mem.dreams.undo(insight.id)
    assert [mem.bank.get(each.id).tags for each in pair] == [[], []]


def test_activation_reaches_a_pattern_through_the_experiences_between(mem):
    mem.bank.add("alpha beta", "one", "api")
    mem.bank.add("gamma delta", "two", "db")
    for number in range(6):
        mem.experiences.record("alpha beta gamma delta", f"way {number}", success=True)
    assert kinds(mem.dreams.run().insights) == ["association"]


def test_an_insight_is_not_applied_after_its_evidence_changed_and_keeps_no_text(mem):
    first, second = (mem.bank.add(TASK, "back off") for _ in range(2))
    [insight] = mem.dreams.run().insights
    mem.bank.update(second.id, strategy="fail fast")
    assert (mem.dreams.apply(), len(mem.bank)) == ([], 2)
    mem.bank.delete([first.id, second.id])
    assert "back off" not in repr(mem.dreams.insights())
    mem.dreams.run()
    with pytest.raises(KeyError):
        mem.dreams.dismiss(insight.id)


def fill(mem):
    mem.bank.add_many(
        {"task": f"topic{n % 50} one{n % 50} two{n % 50} {'abcd'[n // 50]}x", "strategy": "s"}
        | {"category": f"c{n % 2}", "id": str(n)}
        for n in range(200)
    )


def test_cycles_are_incremental_and_time_bounded(mem):
    fill(mem)
    first = mem.dreams.run(time_limit=0)
    assert 0 < first.examined < 200 == first.examined + first.remaining
    assert mem.dreams.due() == "unfinished"
    assert mem.dreams.run().examined == first.remaining
    assert mem.dreams.run().examined == 0
    mem.bank.add(TASK, "back off")
    assert mem.dreams.run().examined == 1


def test_a_seed_repeats_a_cycle(engine, words):
    def dreamt(seed):
        with hardwon.open(":memory:", words) as mem:
            fill(mem)
            return [ids(insight) for insight in mem.dreams.run(seed=seed).insights]

    assert dreamt(1) == dreamt(1) != dreamt(2)


def test_commands(cli):
    for _ in range(2):
        cli("add", TASK, "back off")
    [insight] = json.loads(cli("dream", "--json").stdout)["insights"]
    assert TASK in cli("dream", "insights", "--evidence").stdout
    assert cli("dream", "--if-due").stdout == "No cycle is due.\n"
    assert cli("dream", "apply").exit_code == 1
    assert cli("dream", "--db", "elsewhere", "apply", "--all").exit_code == 2
    assert cli("dream", "apply", "--all").stdout == "Applied 1.\n"
    assert cli("dream", "dismiss", insight["id"]).exit_code == 1
    assert cli("dream", "undo", insight["id"]).stdout == "Undid 1.\n"
    assert "manual" in cli("dream", "history").stdout


def test_long_tasks_are_compared_and_a_deletion_during_a_cycle_is_survived(mem):
    long = " ".join(f"migrate table{n} to the new cluster" for n in range(150))
    twins = mem.bank.add_many([{"task": long, "strategy": "copy, then switch"}] * 2)
    doomed = mem.bank.add_many([{"task": "rotate the keys", "strategy": "overlap them"}] * 2)
    cycle = mem.dreams.run(progress=lambda *_: mem.bank.delete(doomed[0].id))
    [insight] = cycle.insights
    assert {each.id for each in insight.evidence} == {each.id for each in twins}
