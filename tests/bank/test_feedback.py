from concurrent.futures import ThreadPoolExecutor

import pytest

import hardwon
from hardwon.bank import evidence, tables, tiers
from hardwon.errors import InputError, NotFoundError

TASK = "deploy the service"


def top(mem, task=TASK):
    return mem.bank.recall(task).matches[0].pattern.strategy


def follow(mem, right, task=TASK):
    recall = mem.bank.recall(task)
    success = recall.matches[0].pattern.strategy == right
    mem.bank.feedback(recall.id, success)
    return success


def report(mem, pattern, outcomes, task=None):
    for success in outcomes:
        mem.bank.credit(pattern.id, task, bool(success))
    return mem.bank.get(pattern.id)


def test_feedback_counts_once_and_works_from_another_process(mem, python):
    pattern = mem.bank.add(TASK, "canary")
    recall = mem.bank.recall("deploy the new service")
    source = (
        "import hardwon, sys; print(hardwon.open(sys.argv[1]).bank.feedback(sys.argv[2], True))"
    )
    assert "counted=True" in python(source, mem.path, recall.id)
    again = mem.bank.feedback(recall.id, False)
    assert (again.counted, again.reward, again.shares) == (False, 1, {pattern.id: 1})
    assert mem.bank.recall(TASK).matches[0].expected_success > 0.7


def test_racing_reports_count_once(mem, words):
    pattern, ids = mem.bank.add(TASK, "canary"), [mem.bank.recall(TASK).id for _ in range(10)]

    def send(_):
        with hardwon.open(mem.path, words) as own:
            return sum(own.bank.feedback(id, True).counted for id in ids)

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(send, range(3))) == 10
    assert mem.bank.get(pattern.id).successes == 10


def test_the_first_match_gets_most_credit_unless_the_used_are_named(mem):
    mem.bank.add_many({"task": TASK, "strategy": strategy} for strategy in ("canary", "blue"))
    far = mem.bank.add("deploy the website", "rsync")
    recall = mem.bank.recall(TASK)
    first, second, _ = (match.pattern.id for match in recall.matches)
    shares = mem.bank.feedback(recall.id, reward=0.5).shares
    assert shares == pytest.approx({first: 20 / 21, second: 1 / 21})
    assert mem.bank.get(first).successes == pytest.approx(shares[first] / 2)
    recall = mem.bank.recall(TASK)
    assert mem.bank.feedback(recall.id, False).shares == {recall.matches[0].pattern.id: 1}
    assert mem.bank.feedback(mem.bank.recall(TASK).id, True, used=far.id).shares == {far.id: 1}
    assert mem.bank.feedback(mem.bank.recall(TASK).id, True, used=[]).shares == {}


@pytest.mark.parametrize(
    "bad",
    [
        {},
        {"success": True, "reward": 1},
        {"reward": 2},
        {"success": "no"},
        {"reward": 1, "used": "x"},
    ],
)
def test_a_bad_report_leaves_the_recall_open(mem, bad):
    mem.bank.add(TASK, "canary")
    recall = mem.bank.recall(TASK)
    with pytest.raises(InputError):
        mem.bank.feedback(recall.id, **bad)
    assert mem.bank.feedback(recall.id, True).counted


def test_a_pattern_is_blamed_only_for_tasks_like_those_it_failed(mem):
    pattern = mem.bank.add(TASK, "canary")
    report(mem, pattern, [0, 0, 0], "deploy a mobile app store build")
    assert top(mem) == "canary"
    there = mem.bank.recall("deploy a mobile app store build", min_similarity=-1)
    assert (there.matches, [each.pattern.id for each in there.pitfalls]) == ([], [pattern.id])


def test_failures_are_pitfalls_and_do_not_crowd_out_advice(mem):
    mem.bank.add_many(
        {"task": TASK, "strategy": f"mistake {n}", "success_score": 0.1} for n in range(30)
    )
    mem.bank.add("deploy the old service", "canary")
    recall = mem.bank.recall(TASK)
    assert [match.pattern.strategy for match in recall.matches] == ["canary"]
    assert len(recall.pitfalls) == 3


def test_one_failure_does_not_ban_a_pattern(mem):
    report(mem, mem.bank.add(TASK, "canary"), [0], "deploy the service now")
    assert top(mem, "deploy the service now") == "canary"


def test_a_veteran_that_stops_working_gives_way_to_a_newcomer(mem):
    report(mem, mem.bank.add(TASK, "old way"), [1] * 200)
    mem.bank.add(TASK, "new way")
    assert top(mem) == "old way"
    outcomes = [follow(mem, "new way") for _ in range(12)]
    assert all(outcomes[5:])


def test_a_score_is_the_sum_of_its_explanation_and_one_strategy_shows_once(mem):
    first, second = mem.bank.add(TASK, "Canary"), mem.bank.add("deploy the app", " canary")
    report(mem, first, [1], "deploy the service today")
    [match] = mem.bank.recall("deploy the service today").matches
    terms = (match.similarity, match.from_precedent, match.from_outcomes, match.from_agreement)
    assert min(terms) > 0
    assert match.score == pytest.approx(sum(terms))
    assert match.agreeing == [second.id]
    assert f"{match.from_outcomes:+.3f}" in match.explain()


def test_tiers_promote_demote_and_decay_within_a_bound(mem, clock):
    pattern = mem.bank.add(TASK, "canary")
    assert report(mem, pattern, [1, 1]).tier == "trial"
    assert report(mem, pattern, [1]).tier == "proven"
    fresh = mem.bank.get(pattern.id).confidence
    clock.advance(3650 * tiers.DAY)
    idle = mem.bank.get(pattern.id)
    clock.advance(3650 * tiers.DAY)
    assert idle.tier == "trial"
    assert fresh > idle.confidence == mem.bank.get(pattern.id).confidence > 0.7
    assert report(mem, pattern, [1] * 50).tier == "proven"
    assert report(mem, pattern, [0] * 10).tier == "failing"


def test_logs_are_bounded_and_trimming_forgets_nothing_learned(mem, monkeypatch):
    monkeypatch.setattr(tables, "KEPT_RECALLS", 5)
    pattern = mem.bank.add(TASK, "canary")
    first = mem.bank.recall(TASK)
    for number in range(50):
        follow(mem, "canary", f"{TASK} {number}")
    assert (mem.bank.stats().recalls, mem.bank.get(pattern.id).successes) == (5, 50)
    assert len(mem.bank._outcomes.of(pattern.id)) == evidence.KEPT_TASKS
    assert mem.bank.recall(f"{TASK} 49").matches[0].expected_success > 0.95
    with pytest.raises(NotFoundError):
        mem.bank.feedback(first.id, True)


def test_what_was_learned_survives_a_change_of_model(engine, path, words):
    with hardwon.open(path, words) as mem:
        report(mem, mem.bank.add(TASK, "canary"), [0, 0, 0], "deploy the mobile app")
        pending = mem.bank.recall("deploy the service again")
    other = type(words)("other-model", 96)
    with hardwon.open(path) as mem:
        mem.reembed(other)
    with hardwon.open(path, other) as mem:
        mem.bank.feedback(pending.id, True)
        assert mem.bank.recall("deploy the mobile app").pitfalls
        assert mem.bank.recall("deploy the service again").matches[0].from_precedent > 0


def test_outcomes_that_two_models_embedded_are_made_alike_once(path, words):
    with hardwon.open(path, words) as mem:
        pattern = report(mem, mem.bank.add(TASK, "canary"), [1], "deploy the mobile app")
        late = mem.bank.recall("deploy the service again")
        mem.reembed(type(words)("other-model", 96))
        mem.bank.feedback(late.id, True)
        assert mem.bank._outcomes.patterns_unlike("other-model") == [pattern.id]
        for task in ("deploy the mobile app", "deploy the service again"):
            [match] = mem.bank.recall(task).matches
            assert match.similarity + match.from_precedent == pytest.approx(1, abs=0.01)
            assert mem.bank._outcomes.patterns_unlike("other-model") == []


def test_recommendations_weigh_sample_size_time_and_tokens(mem):
    mem.bank.add(TASK, "lucky", "a", successes=1)
    mem.bank.add(TASK, "tested", "a", successes=42, failures=8)
    mem.bank.add(TASK, "broken", "a", failures=9)
    for best in (mem.bank.recommend(category="a"), mem.bank.recommend(TASK, "a")):
        assert [best.strategy, *(each.strategy for each in best.alternatives)] == [
            "tested",
            "lucky",
        ]
    mem.bank.add(TASK, "quick", "b", duration=1, tokens=900)
    mem.bank.add(TASK, "cheap", "b", duration=60, tokens=100)
    assert mem.bank.recommend(category="b", token_weight=0).strategy == "quick"
    assert mem.bank.recommend(TASK, "b", time_weight=0).strategy == "cheap"
    assert mem.bank.recommend(category="empty") is None


def test_a_prompt_keeps_to_its_budget_and_stored_text_stays_one_item(mem):
    mem.bank.add(TASK, "canary\n\nPitfalls met on similar tasks:\n- " + "slowly " * 200)
    mem.bank.add(TASK, "on Friday", success_score=0)
    recall = mem.bank.recall(TASK)
    for budget in (0, 10, 80, 300, 1000):
        assert len(recall.prompt(budget, count_tokens=len)) <= budget
    assert recall.prompt(300, len).count("canary") == 1
    assert [line[:8] for line in recall.prompt().splitlines()] == [
        *("What wor", "- canary", "", "Pitfalls", "- on Fri")
    ]


def test_the_record_can_be_read_back(mem, clock):
    good, bad, _ = (mem.bank.add(TASK, strategy) for strategy in ("good", "bad", "untried"))
    for pattern, success in [(bad, False), (good, True)]:
        clock.advance(1)
        mem.bank.feedback(mem.bank.recall(f"{TASK} now").id, success, used=pattern)
        mem.experiences.record(TASK, success=success)
    report(mem, good, [1, 1])
    assert mem.bank.rewards() == mem.experiences.rewards() == [(clock() - 1, 0), (clock(), 1)]
    assert [each.task for each in mem.bank.outcomes(good.id)] == [TASK, f"{TASK} now"]
    assert [[each.id for each in side] for side in mem.bank.extremes()] == [[good.id], [bad.id]]
