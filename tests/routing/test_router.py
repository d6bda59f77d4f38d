import json
import random

import numpy as np
import pytest

import hardwon
from hardwon.routing import Outcome, store

TOPICS = {"sql": "tune the database query index", "css": "align the button colour layout"}


@pytest.fixture
def mem(path, words, clock):
    """The router's arithmetic is NumPy's under both engines."""
    with hardwon.open(path, embedder=words, clock=clock, seed=0) as memory:
        yield memory


def play(mem, rounds, chance, agents=("sql", "css"), costs=None, **options):
    """Route tasks of both topics. `chance(agent, topic)` is the truth."""
    rng, log = random.Random(0), []
    with mem.transaction():
        for turn in range(rounds):
            topic = rng.choice(list(TOPICS))
            decision = mem.router.route(f"{TOPICS[topic]} {turn % 40}", agents, **options)
            success = rng.random() < chance(decision.agent, topic)
            mem.feedback.routing(decision.id, success, costs and costs[decision.agent])
            log.append((decision, success))
    return log


def specialists(agent, topic):
    return float(agent == topic)


def advice(mem, topic, agents=("sql", "css")):
    decision = mem.router.route(TOPICS[topic], agents, explore=False)
    return decision.agent, pytest.approx(decision.confidence)


def test_it_learns_who_is_good_at_what_and_a_restart_changes_nothing(mem, path, words):
    assert sum(success for _, success in play(mem, 40, specialists)[20:]) == 20
    decision = mem.router.route(TOPICS["css"], ["sql", "css"])
    assert decision.confidence > 0.85 > 0.5 > decision.alternatives[0].confidence
    with hardwon.open(path, embedder=words) as other:
        assert [advice(other, topic) for topic in TOPICS] == [advice(mem, t) for t in TOPICS]


def test_it_carries_over_to_new_wording(real_mem):
    tasks = {
        "dba": [
            "speed up a slow SQL join",
            "add an index to the orders table",
            "fix a deadlock in Postgres",
        ],
        "designer": [
            "centre the login button",
            "fix the CSS of the navbar",
            "make the page fit phones",
        ],
    }
    real_mem.router.record(
        Outcome(task, agent, float(agent == owner))
        for owner, texts in tasks.items()
        for task in texts
        for agent in tasks
    )
    assert real_mem.router.route("the database query takes too long", list(tasks)).agent == "dba"
    assert real_mem.router.route("the header's stylesheet is off", list(tasks)).agent == "designer"


def test_confidence_is_calibrated(mem):
    log = play(mem, 600, lambda agent, topic: {"sql": 0.85, "css": 0.3}[topic])[200:]
    for sure in (True, False):
        band = [(d.confidence, success) for d, success in log if (d.confidence > 0.55) == sure]
        assert len(band) > 100
        assert np.mean(band, axis=0)[0] == pytest.approx(np.mean(band, axis=0)[1], abs=0.08)


@pytest.mark.parametrize(("weight", "expected"), [(0, "large"), (1, "small")])
def test_cost_is_traded_against_success(mem, weight, expected):
    costs, chances = {"large": 0.9, "small": 0.05}, {"large": 0.95, "small": 0.55}
    log = play(mem, 150, lambda agent, _: chances[agent], list(costs), costs, cost_weight=weight)
    assert [decision.agent for decision, _ in log[100:]].count(expected) > 44
    assert log[-1][0].expected_cost == pytest.approx(costs[log[-1][0].agent])


def test_only_agents_with_the_capabilities_qualify(mem):
    mem.router.register("seer", ["vision", "code"])
    mem.router.register("coder", ["code"])
    decision = mem.router.route("read a chart", requires=["vision"])
    assert (decision.agent, decision.alternatives) == ("seer", [])
    assert mem.router.route("t", {"coder": ["gpu"], "seer": []}, requires="gpu").agent == "coder"
    with pytest.raises(ValueError, match="audio"):
        mem.router.route("transcribe", requires=["audio"])


def test_agents_come_and_go(mem):
    chances = {"old": 0.5, "new": 0.95}
    mem.router.register("old")
    play(mem, 60, lambda agent, _: chances[agent], None)
    mem.router.register("new")
    assert [d.agent for d, _ in play(mem, 60, lambda a, _: chances[a], None)].count("new") > 45
    mem.router.retire("new")
    assert mem.router.route("anything").agent == "old"
    assert mem.router.route("anything", ["new"]).outcomes > 45
    mem.router.retire("new", forget=True)
    assert mem.router.route("anything", ["new"]).outcomes == 0


def test_an_agent_that_breaks_after_a_long_good_run_is_soon_dropped(mem):
    chances = {"sql": 0.95, "css": 0.6}
    play(mem, 400, lambda agent, _: chances[agent])
    chances["sql"] = 0
    log = play(mem, 60, lambda agent, _: chances[agent])
    assert [decision.agent for decision, _ in log].count("sql") < 25


def test_an_override_is_recorded_and_credited_to_who_did_the_work(mem):
    first, second, _ = (mem.router.route("a task", ["advised"]) for _ in range(3))
    assert mem.feedback.routing(first.id, success=False).followed
    assert mem.feedback.routing(second.id, reward=0.75, agent="other").followed is False
    assert mem.feedback.routing(first.id, success=True).duplicate
    stats = mem.router.stats()
    assert (stats.followed, stats.overridden, stats.pending) == (1, 1, 1)
    assert {a.name: a.success_rate for a in stats.agents} == {"advised": 0, "other": 0.75}


def test_another_process_can_report_without_a_model(mem, path, python):
    decision = mem.router.route("a task", ["a"])
    source = "import sys, hardwon; hardwon.open(sys.argv[1]).feedback.routing(sys.argv[2], True)"
    python(source, path, decision.id)
    assert mem.router.route("a task", ["a"]).confidence > decision.confidence


def test_a_rolled_back_outcome_is_unlearned(mem):
    play(mem, 10, specialists)
    before = advice(mem, "sql")
    with pytest.raises(RuntimeError), mem.transaction():
        play(mem, 10, lambda *_: 0)
        raise RuntimeError
    assert advice(mem, "sql") == before


def test_logs_are_bounded_and_what_was_learned_stays(mem, path, words, monkeypatch):
    monkeypatch.setattr(store, "DECISIONS", 5)
    monkeypatch.setattr(store, "OUTCOMES_PER_AGENT", 30)
    play(mem, 120, specialists)
    assert mem.router.status() == {"agents": 2, "decisions": 5, "outcomes": 60}
    with hardwon.open(path, embedder=words) as other:
        assert advice(other, "css") == advice(mem, "css")
        assert advice(other, "css")[0] == "css"


def test_a_change_of_model_rebuilds_from_the_tasks(mem, path, words):
    play(mem, 40, specialists)
    wider = type(words)("wider", 1024)
    mem.reembed(wider)
    with hardwon.open(path, embedder=wider) as other:
        assert [advice(other, topic)[0] for topic in TOPICS] == list(TOPICS)


def test_past_outcomes_are_recorded_once_and_all_or_none(mem):
    past = [Outcome("a task", "a", 1, advised="b", id="x", at=5.0)]
    assert (mem.router.record(past), mem.router.record(past)) == (1, 0)
    with pytest.raises(ValueError, match="reward"):
        mem.router.record([Outcome("fine", "a", 1), Outcome("bad", "a", 2)])
    assert mem.router.status()["outcomes"] == mem.router.stats().overridden == 1


def test_secrets_in_tasks_are_not_stored(mem):
    mem.router.route("call the API with sk-ant-api03-" + "aB3dE5" * 8, ["a"])
    assert "aB3dE5" not in mem.router.decisions()[0].task


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda mem: mem.router.route(" ", ["a"]), "task"),
        (lambda mem: mem.router.route("t", []), "no agent"),
        (lambda mem: mem.router.route("t", "ab"), "list"),
        (lambda mem: mem.router.route("t", ["a"], cost_weight=-1), "cost_weight"),
        (lambda mem: mem.router.retire("nobody"), "nobody"),
        (lambda mem: mem.feedback.routing("unknown", True), "unknown"),
        (lambda mem: mem.feedback.routing("id", "no"), "success"),
        (lambda mem: mem.feedback.routing("id"), "either"),
    ],
)
def test_bad_input_is_refused(mem, call, cause):
    with pytest.raises(hardwon.Error, match=cause):
        call(mem)


def test_the_command_line_closes_the_loop(cli):
    cli("route", "register", "a", "-c", "sql", "--cost", "0.5")
    cli("route", "register", "b")
    decision = json.loads(
        cli("route", "task", "tune a query", "--requires", "sql", "--json").output
    )
    assert (decision["agent"], decision["expected_cost"]) == ("a", 0.5)
    assert cli("feedback", "routing", decision["id"], "--failure").output == "Reward 0 for a\n"
    assert cli("route", "record", "tune a query", "b", "1").output == "Recorded.\n"
    assert ": b\n" in cli("route", "task", "tune a query", "--no-explore").output
    assert decision["id"] in cli("route", "decisions").output
    assert cli("route", "retire", "b").exit_code == 0
    assert "followed    1" in cli("route", "stats").output


def test_a_seed_repeats_every_choice_in_a_new_process(python, monkeypatch):
    source = """if True:
        import hardwon
        from tests.conftest import WordEmbedder
        with hardwon.open(":memory:", WordEmbedder(), seed=0) as mem:
            q, names = mem.qlearner("a", algorithm="double-q", discover=False), set("abcdef")
            for turn in range(12):
                q.update("s", action := q.choose("s", names), turn % 2, "s")
                q.replay(2)
                print(mem.router.route("a task", names).agent, action, q.value("s", action))
    """
    runs = set()
    for hashing in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hashing)
        runs.add(python(source))
    assert len(runs) == 1
