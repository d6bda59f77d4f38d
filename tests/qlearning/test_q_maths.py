import importlib.util

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hardwon
from hardwon.values import new_id

ALGORITHMS = ["q", "sarsa", "expected-sarsa", "double-q"]

algorithms = st.sampled_from(ALGORITHMS)
rewards = st.floats(-10, 10)


def steps_over(states, actions):
    states, actions = st.sampled_from(states), st.sampled_from(actions)
    step = st.tuples(states, actions, rewards, st.none() | states, actions)
    return st.lists(step, min_size=1, max_size=60)


small_steps = steps_over([0, 1, 2, 11], [0, 2, 10])
any_steps = (
    small_steps
    | steps_over([-5, 2**40, 3], [7, -1, 2**62])
    | steps_over([0, 1, 4000], [0, 1, 4000])
    | steps_over(["a", 1, "1", True, {"x": [1.5]}], ["left", 0, (1, 2)])
)


def fresh(mem, algorithm, **settings):
    return mem.qlearner(new_id(), algorithm=algorithm, discover=False, **settings)


def columns(steps):
    """As arrays where the steps are all integers, and otherwise as lists."""
    states, actions, gains, after, next_actions = map(list, zip(*steps, strict=True))
    if not all(type(item) is int for item in states + actions + next_actions) or any(
        type(item) is not int and item is not None for item in after
    ):
        return (states, actions, gains, after, next_actions), {}
    filled = [-1 if state is None else state for state in after]
    arrays = tuple(map(np.array, (states, actions, gains, filled, next_actions)))
    return arrays, {"terminal": [state is None for state in after]}


def batch(learner, steps):
    arguments, options = columns(steps)
    assert learner.update_many(*arguments, **options) == len(steps)


def snapshot(learner):
    entries = learner.entries()
    return entries, learner.epsilon, [learner.recommend(entry.state) for entry in entries]


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [("q", 1.0), ("sarsa", 0.5), ("expected-sarsa", 0.875), ("double-q", 0.0)],
)
def test_each_algorithm_looks_ahead_in_its_own_way(mem, algorithm, expected):
    q = fresh(mem, algorithm, alpha=0.5, gamma=0.5, epsilon=0.5, epsilon_decay=1)
    q.update("end", "good", 8)
    q.update("end", "poor", 4)
    assert q.update("start", "go", 0, "end", "poor") == expected


@given(algorithm=algorithms, steps=any_steps, cut=st.integers(0, 59))
def test_a_batch_equals_the_same_updates_one_by_one(mem, algorithm, steps, cut):
    single, batched = fresh(mem, algorithm), fresh(mem, algorithm)
    with mem.transaction():
        for step in steps:
            single.update(*step)
    for part in filter(None, (steps[:cut], steps[cut:])):
        batch(batched, part)
    assert snapshot(batched) == snapshot(single)


@given(algorithm=algorithms, steps=small_steps, gamma=st.floats(0, 0.99), alpha=st.floats(0.01, 1))
def test_values_stay_within_the_discounted_sum_of_rewards(mem, algorithm, steps, gamma, alpha):
    q = fresh(mem, algorithm, alpha=alpha, gamma=gamma)
    batch(q, steps * 20)
    q.replay(50)
    bound = max(abs(step[2]) for step in steps) / (1 - gamma)
    assert all(abs(entry.value) <= bound * (1 + 1e-9) for entry in q.entries())


@given(algorithm=algorithms, reward=rewards)
def test_terminal_states_do_not_bootstrap(mem, algorithm, reward):
    q = fresh(mem, algorithm, alpha=1)
    q.set_values([(0, 0, 100.0, 1), (1, 0, 100.0, 1)])
    for _ in range(2):
        q.update(0, 1, reward)
        q.update_many([0], [2], [reward], [1], [0], terminal=[True])
    assert q.value(0, 1) == q.value(0, 2) == pytest.approx(reward)


@pytest.mark.parametrize("algorithm", ["q", "double-q", "expected-sarsa"])
@pytest.mark.parametrize("seed", range(2))
def test_values_converge_to_those_of_value_iteration(mem, algorithm, seed):
    rng = np.random.default_rng(seed)
    chances, gains = rng.dirichlet(np.ones(5), (5, 3)), rng.uniform(-1, 1, (5, 3))
    exact = np.zeros((5, 3))
    for _ in range(200):
        exact = gains + 0.7 * chances @ exact.max(axis=1)
    for alpha in (0.1, 0.02, 0.004):
        q = mem.qlearner("a", alpha, 0.7, algorithm=algorithm, epsilon=0)
        states, actions = rng.integers(5, size=15_000), rng.integers(3, size=15_000)
        after = (rng.random((15_000, 1)) > chances[states, actions].cumsum(axis=1)).sum(axis=1)
        q.update_many(states, actions, gains[states, actions], after)
    learned = [[q.value(state, action) for action in range(3)] for state in range(5)]
    np.testing.assert_allclose(learned, exact, atol=0.06)


@given(algorithm=algorithms, steps=any_steps, cut=st.integers(0, 59))
def test_a_restart_changes_nothing(mem, tmp_path, algorithm, steps, cut):
    steady, name = fresh(mem, algorithm, epsilon=0.5), new_id()
    batch(steady, steps)
    for part in filter(None, (steps[:cut], steps[cut:])):
        with hardwon.open(tmp_path / "other.db") as other:
            batch(other.qlearner(name, algorithm=algorithm, epsilon=0.5, discover=False), part)
    with hardwon.open(tmp_path / "other.db") as other:
        assert snapshot(other.qlearner(name)) == snapshot(steady)


@pytest.mark.skipif(not importlib.util.find_spec("hardwon._native"), reason="no Rust extension")
@given(algorithm=algorithms, steps=any_steps | steps_over([0, 1], list(range(11))))
def test_the_engines_agree_to_the_last_bit(monkeypatch, clock, algorithm, steps):
    results = []
    for name in ("native", "python"):
        monkeypatch.setenv("HARDWON_ENGINE", name)
        with hardwon.open(":memory:", clock=clock, seed=0) as mem:
            q = fresh(mem, algorithm)
            batch(q, steps * 10)
            q.replay()
            results.append((snapshot(q), q.history()))
    assert results[0] == results[1]
