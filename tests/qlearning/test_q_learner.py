import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hardwon
from hardwon.qlearning import store


def test_an_agent_is_registered_on_first_use_and_keeps_its_own_values(mem):
    assert mem.qlearner("a").value("s", "x") == 0
    assert mem.qlearner("a").update("s", "x", 1.0) == 0.1
    assert mem.qlearner("b", alpha=0.5).update("s", "x", 1.0) == 0.5
    assert mem.qlearner("b").update("s", "x", 1.0) == 0.75
    assert mem.qlearner.agents() == ["a", "b"]
    assert mem.qlearner.delete("b")
    assert mem.qlearner("b").entries() == []
    assert mem.qlearner.status()["states"] == 1


def test_states_are_keyed_one_way(mem):
    q = mem.qlearner("a", alpha=1)
    q.update({"b": (1.0, 2), "a": "é"}, np.int64(3), 5)
    assert q.value({"a": "é", "b": np.array([1, 2])}, 3.0) == 5
    q.update_many(np.array([[1, 2]]), np.array([7], np.uint8), [2])
    assert q.value((1, 2), 7) == 2
    q.update_many([1, "1", True], ["x"] * 3, [1, 2, 3])
    assert [q.value(state, "x") for state in (1.0, "1", True)] == [1, 2, 3]


def test_exploration_decays_to_its_floor(mem):
    q = mem.qlearner("a", epsilon=1, epsilon_decay=0.5, min_epsilon=0.05)
    q.update("s", "good", 1)
    assert 30 < [q.choose("s", ["bad", "good"]) for _ in range(200)].count("bad") < 70
    q.update_many([0] * 10, [0] * 10, [0] * 10)
    assert q.epsilon == 0.05
    assert [q.choose("s", ["bad", "good"]) for _ in range(200)].count("bad") < 15
    assert mem.qlearner("a", epsilon=0.7).epsilon == 0.7


def test_an_untried_action_is_preferred_to_one_that_failed(mem):
    q = mem.qlearner("a", epsilon=0)
    q.update("s", "x", -1)
    assert {q.choose("s", ["x", "y", "z"]) for _ in range(40)} == {"y", "z"}


def test_replay_carries_a_reward_back_along_a_chain(mem):
    q = mem.qlearner("a", alpha=0.5)
    for state in range(4):
        q.update(state, "go", float(state == 3), state + 1 if state < 3 else None)
    assert q.value(0, "go") == 0
    for _ in range(40):
        q.replay()
    assert q.value(0, "go") == pytest.approx(0.95**3, abs=0.05)
    assert (q.visits(0, "go"), q.stats().updates) == (1, 4)


def test_replay_favours_the_surprising_step(mem):
    q = mem.qlearner("a")
    q.update_many(range(200), [0] * 200, [1e-3] * 199 + [100])
    q.replay(32)
    moved = [entry.state for entry in q.entries() if entry.value not in (1e-4, 10)]
    assert 199 in moved
    assert q.value(199, 0) > 12


def test_confidence_grows_with_evidence_and_is_split_between_equals(mem):
    q = mem.qlearner("a", discover=False)
    q.update_many(["s"] * 2, ["x", "y"], [1, 0])
    early = q.recommend("s").confidence
    q.update_many(["s"] * 80, ["x", "y"] * 40, [1, 0] * 40)
    best = q.recommend("s", ["new", "y", "x"])
    assert (best.action, [other.action for other in best.alternatives]) == ("x", ["new", "y"])
    assert early < 0.4 < 0.9 < best.confidence
    q.update_many(["t"] * 80, ["x", "y"] * 40, [1] * 80)
    assert q.recommend("t").confidence <= 0.5
    with pytest.raises(KeyError, match="tried no action"):
        q.recommend("unknown")


def test_history_shows_convergence_and_is_bounded(mem, monkeypatch):
    monkeypatch.setattr(store, "HISTORY_POINTS", 12)
    q = mem.qlearner("a")
    q.update(0, 0, 1)
    assert not q.stats().converged
    q.update_many([0] * 999, [0] * 999, [1] * 999)
    history = q.history()
    assert [point.updates for point in history] == list(range(100, 1001, 100))
    assert history[0].mean_error > 1000 * history[-1].mean_error
    assert q.stats().converged
    q.update_many([0] * 999, [0] * 999, [5, -5, 0] * 333)
    assert (len(q.history()), q.history()[-1].updates, q.stats().converged) == (12, 1999, False)


def test_what_keeps_paying_off_becomes_a_pattern_until_it_stops(mem):
    q = mem.qlearner("a")
    for turn in range(30):
        q.update("the login test times out", "raise the wait", 1)
        q.update("the build is slow", "clear the cache", turn % 2)
    [match] = mem.bank.recall("login test times out", k=1).matches
    assert (match.pattern.strategy, match.pattern.category) == ("raise the wait", "q-learning")
    assert [found.pattern_id for found in q.discoveries()] == [match.pattern.id]
    q.update_many(["the login test times out"] * 30, ["raise the wait"] * 30, [-1] * 30)
    assert (q.discoveries(), mem.bank.get(match.pattern.id)) == ([], None)


def test_states_without_words_are_discovered_on_request(mem):
    q = mem.qlearner("a")
    q.update_many([4] * 10, [2] * 10, [1] * 10)
    assert q.discoveries() == []
    [found] = q.discover()
    assert mem.bank.get(found.pattern_id).task == "4"
    assert q.discover() == [found]


def test_a_discovery_that_is_published_twice_is_one_pattern(mem, monkeypatch):
    q = mem.qlearner("a")
    q.update_many(["slow build"] * 10, ["cache"] * 10, [1] * 10)
    # As another process sees it, which looked just before this one published.
    monkeypatch.setattr(q._store, "waiting", lambda: [('"slow build"', '"cache"')])
    [found] = q.discover()
    assert [pattern.id for pattern in mem.bank.list()] == [found.pattern_id]


def test_the_discoveries_of_one_commit_are_looked_for_once(mem, monkeypatch):
    q, looks = mem.qlearner("a"), []
    waiting = q._store.waiting
    monkeypatch.setattr(q._store, "waiting", lambda: looks.append(1) or waiting())
    states = [f"slow build {n}" for n in range(20)]
    q.update_many(states * 10, ["cache"] * 200, [1] * 200)
    assert ({pattern.task for pattern in mem.bank.list()}, len(looks)) == (set(states), 1)


def test_a_discovery_waits_for_a_working_model(path, words):
    class Broken:
        name = words.name

        def __call__(self, texts):
            raise OSError("offline")

    with hardwon.open(path, embedder=Broken()) as mem, pytest.warns(match="offline"):
        mem.qlearner("a").update_many(["slow build"] * 10, ["cache"] * 10, [1] * 10)
    with hardwon.open(path, embedder=words) as mem:
        assert mem.qlearner("a").visits("slow build", "cache") == 10
        assert [finding.fixed for finding in mem.qlearner._audit(fix=True)] == [True]
        assert mem.bank.recall("slow build").matches[0].pattern.strategy == "cache"


def test_updates_from_several_processes_are_never_lost(mem, path, python):
    source = """
import sys, hardwon
q = hardwon.open(sys.argv[1]).qlearner("shared", alpha=0.001)
for _ in range(25):
    q.update(0, 0, 1)
    q.update_many([0] * 3, [0] * 3, [1] * 3)
"""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: python(source, path), range(3)))
    q = mem.qlearner("shared")
    assert (q.visits(0, 0), q.value(0, 0)) == (300, pytest.approx(1 - 0.999**300))


def test_set_values_can_spare_what_was_learned(mem):
    q = mem.qlearner("a")
    q.update("s", "x", 1)
    assert q.set_values([("s", "x", 9.0, 4), ("s", "y", 2.0, 3)], overwrite=False) == 1
    assert [(entry.value, entry.visits) for entry in q.entries("s")] == [(0.1, 1), (2.0, 3)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda q: q.update("s", "x", float("nan")), "reward"),
        (lambda q: q.update(None, "x", 1), "state"),
        (lambda q: q.update("s", object(), 1), "action"),
        (lambda q: q.update("s" * 70_000, "x", 1), "limit"),
        (lambda q: q.update("s", "x", 1, "t"), "next_action"),
        (lambda q: q.update_many([0], [0], [1], [1]), "next_actions"),
        (lambda q: q.update_many([0, 1], [0, 1], [1, float("inf")]), r"rewards\[1\]"),
        (lambda q: q.update_many([0, 1], [0], [1, 1]), "actions has 1"),
        (lambda q: q.update_many("ab", [0, 1], [1, 1]), "states"),
        (lambda q: q.update_many([0, None], [0, 1], [1, 1]), "state"),
        (lambda q: q.update_many([0], [0], ["1"]), "rewards"),
        (lambda q: q.choose("s", []), "empty"),
        (lambda q: q.choose("s", "xy"), "list"),
        (lambda q: q.set_values([("s", "x", 1.0, 1), ("s",)]), "visits"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(mem, call, cause):
    q = mem.qlearner("a", algorithm="sarsa")
    with pytest.raises(hardwon.Error, match=cause):
        call(q)
    assert (q.entries(), q.stats().updates) == ([], 0)


@pytest.mark.parametrize("setting", [{"alpha": 0}, {"gamma": 1.1}, {"algorithm": "dqn"}])
def test_bad_settings_are_refused(mem, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        mem.qlearner("a", **setting)


def test_the_command_line_and_the_library_share_keys(cli, path):
    assert cli("q", "configure", "a", "--alpha", "1", "--gamma", "0.5").exit_code == 0
    assert cli("q", "update", "a", '{"y": 2, "x": 1}', "3", "-4").output == "-4\n"
    steps = (
        '\ufeff{"state": "s", "action": "go", "reward": 1, "next_state": {"x": 1, "y": 2}}\r\n\n'
    )
    assert cli("q", "train", "a", "-", input=steps.encode()).exit_code == 0
    with hardwon.open(path) as mem:
        assert mem.qlearner("a").value({"x": 1, "y": 2}, 3) == -4
    assert cli("q", "value", "a", "s", "go").output == "-1\n"
    assert cli("q", "set", "a", "s", "stay", "2").exit_code == 0
    assert cli("q", "choose", "a", "s", "go", "stay", "--no-explore").output == "stay\n"
    assert json.loads(cli("q", "recommend", "a", "s", "--json").output)["action"] == "stay"
    for name in ("table", "replay", "stats", "history", "discover", "delete"):
        assert cli("q", name, "a").exit_code == 0
    assert cli("q", "agents").output == "No agents.\n"
    assert "no agent 'a'" in cli("q", "stats", "a").stderr
    assert "line 2" in cli("q", "train", "a", "-", input='\n{"state": 1}').output
