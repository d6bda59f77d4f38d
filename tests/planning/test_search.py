import heapq
import itertools
import json
import operator
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hardwon
from hardwon.planning import Action, NoPlanError

TESTS = {
    "min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt,
    "not": operator.ne,
}  # fmt: skip
RELEASE = [
    Action("build", sets={"built": True}),
    Action("test", {"built": True}, adds={"coverage": 10}, cost=2),
    Action("ship", {"built": True, "coverage": {"min": 80}}, {"shipped": True}),
]


@pytest.fixture(scope="module")
def planner():
    with hardwon.open(":memory:") as mem:
        yield mem.planner


def holds(conditions, state):
    return all(
        all(TESTS[test](state.get(key, 0), bound) for test, bound in wanted.items())
        if isinstance(wanted, dict)
        else state.get(key, 0) == wanted
        for key, wanted in conditions.items()
    )


def after(action, state):
    return state | action.sets | {key: state.get(key, 0) + by for key, by in action.adds.items()}


def uniform_cost(goal, actions, start):
    order = itertools.count()
    queue, done = [(0, next(order), start)], set()
    while queue:
        cost, _, state = heapq.heappop(queue)
        if holds(goal, state):
            return cost
        if (key := frozenset(state.items())) not in done:
            done.add(key)
            for action in actions:
                if holds(action.requires, state):
                    heapq.heappush(queue, (cost + action.cost, next(order), after(action, state)))
    return None


def random_problem(rng):
    def value(key):
        return rng.randint(-2, 5) if key in "xy" else rng.choice("pqr" if key == "m" else [0, True])

    def values(least, most):
        return {key: value(key) for key in rng.sample("abcdmxy", rng.randint(least, most))}

    def conditions(least, most):
        return {
            key: {rng.choice(list(TESTS)): wanted} if key in "xy" and rng.random() < 0.8 else wanted
            for key, wanted in values(least, most).items()
        }

    actions = []
    for number in range(rng.randint(3, 14)):
        requires, sets = conditions(0, 2), values(0, 2)
        adds = {k: rng.choice([-2, -1, 1, 1, 3]) for k in "xy" if rng.random() < 0.3}
        adds = {key: by for key, by in adds.items() if key not in sets}
        # Bounds keep the states finite, so that both searches can say that there is no plan.
        requires |= {key: {"max": 5} if by > 0 else {"min": -2} for key, by in adds.items()}
        actions.append(Action(f"a{number}", requires, sets, adds, rng.choice([0, 0.3, 1, 1, 2, 7])))
    return conditions(1, 4), actions, values(0, 7)


@settings(max_examples=300)
@given(st.integers(0, 2**32))
def test_as_cheap_as_uniform_cost_search(planner, seed):
    goal, actions, state = random_problem(random.Random(seed))
    cheapest = uniform_cost(goal, actions, state)
    if cheapest is None:
        with pytest.raises(NoPlanError) as failure:
            planner.plan(goal, actions, state)
        assert failure.value.reason == "unreachable"
        return
    plan = planner.plan(goal, actions, state, max_cost=cheapest)
    steps = [next(action for action in actions if action.name == name) for name in plan.steps]
    for action in steps:
        assert holds(action.requires, state)
        state = after(action, state)
    assert holds(goal, state)
    assert plan.cost == pytest.approx(cheapest)
    assert sum(action.cost for action in steps) == pytest.approx(cheapest)


def test_competition_problems(planner, evaluation_data):
    pytest.importorskip("pyperplan")
    from benches.planning import ground, our_search, replay

    folder = evaluation_data / "pddl"
    for problem in json.loads((folder / "optimal.json").read_text()):
        task = ground(folder / problem["domain"], folder / problem["problem"])
        steps = our_search(planner, task)()
        replay(task, steps)
        assert len(steps) == problem["optimal_length"]


@pytest.mark.parametrize("cost", [1, 0.1, 0.7])
def test_independent_goals_do_not_multiply(planner, cost):
    actions = [Action(f"write {n}", sets={f"w{n}": True}, cost=cost * (n + 1)) for n in range(40)]
    actions += [Action(f"test {n}", {f"w{n}": True}, {f"t{n}": True}, cost=cost) for n in range(40)]
    actions += [Action(f"grow {n}", adds={f"n{n}": 3}, cost=cost) for n in range(5)]
    goal = {f"t{n}": True for n in range(40)} | {f"n{n}": {"min": 20} for n in range(5)}
    assert len(planner.plan(goal, actions, max_states=20_000).steps) == 80 + 5 * 7


def test_steps_that_achieve_nothing_new_are_not_tried(planner):
    clean = {f"clean{n}": True for n in range(30)}
    actions = [Action(f"rebuild {key}", sets={"built": True, key: False}) for key in clean]
    actions += [Action("left", sets={"left": True, "right": False})]
    actions += [Action("right", sets={"left": False, "right": True})]
    state = clean | {"built": True}
    with pytest.raises(NoPlanError) as failure:
        planner.plan(state | {"left": True, "right": True}, actions, state, max_states=10)
    assert failure.value.reason == "unreachable"


def test_nested_keys_decimals_and_absent_keys(planner):
    actions = [{"name": "pour", "requires": {"lid": False}, "adds": {"jug.litres": 0.1}}]
    assert len(planner.plan({"jug": {"litres": 1}}, actions).steps) == 10
    assert planner.plan({"jug.litres": 1}, actions, {"jug": {"litres": 1.0}}).steps == []


def test_names_what_is_out_of_reach(planner):
    with pytest.raises(NoPlanError, match="shipped = true is out of reach") as failure:
        planner.plan({"built": True, "shipped": True}, RELEASE[::2], {"coverage": 60})
    assert failure.value.conditions == ["shipped = true", "coverage >= 80"]
    assert "coverage is 60" in str(failure.value)
    with pytest.raises(NoPlanError, match="no plan reaches coverage = 15") as failure:
        planner.plan({"coverage": 15}, RELEASE)
    assert failure.value.reason == "unreachable"
    seesaw = [Action("a", sets={"a": 1, "b": 0}), Action("b", sets={"a": 0, "b": 1})]
    with pytest.raises(NoPlanError, match="a = 1, b = 1 all at once"):
        planner.plan({"a": 1, "b": 1}, seesaw)


def test_limits(planner):
    assert planner.plan({"shipped": True}, RELEASE, max_cost=18).cost == 18
    with pytest.raises(NoPlanError, match="cost of at most 17") as failure:
        planner.plan({"shipped": True}, RELEASE, max_cost=17)
    assert failure.value.reason == "cost"
    endless = [Action("up", adds={"n": 2}), Action("down", adds={"n": -2})]
    with pytest.raises(NoPlanError, match="n = 1 among the first 500 states") as failure:
        planner.plan({"n": 1}, endless, max_states=500)
    assert failure.value.reason == "effort"


@pytest.mark.parametrize(
    "goal, actions, state, message",
    [
        ({}, [], {}, "at least one condition"),
        ({"a": {"min": "1"}}, [], {}, "must be a number"),
        ({"a": {"min": 1, "mx": 2}}, [], {}, "'mx'"),
        ({"a": {"$gte": 1}}, [], {}, "min"),
        ({"a": [1]}, [], {}, "not a list"),
        ({"a": 1}, [Action("x", cost=-1)], {}, "cost of action 'x'"),
        ({"a": 1}, [Action("x"), Action("x")], {}, "two actions"),
        ({"a": 1}, [{"name": "x", "command": "ls"}], {}, "no field 'command'"),
        ({"a": 1}, [Action("x", sets={"a": 1}, adds={"a": 1})], {}, "both sets"),
        ({"a": 1}, [Action("x", adds={"a": 1})], {"a": "one"}, "cannot be the text"),
        ({"a": {"min": 1}}, [], {"a": "5"}, "cannot be the text"),
        ({"a": 1}, [], {"a": float("nan")}, "nan"),
    ],
)
def test_bad_input(planner, goal, actions, state, message):
    with pytest.raises(ValueError, match=message) as failure:
        planner.plan(goal, actions, state)
    assert isinstance(failure.value, hardwon.Error)


def test_stored_plans_are_reused_only_while_best(mem, path, words, clock):
    goal, start = {"shipped": True}, {"coverage": 60}
    first = mem.planner.plan(goal, RELEASE, start)
    with hardwon.open(path, embedder=words, clock=clock) as again:
        assert again.planner.plan(goal, RELEASE, start | {"weather": "wet"}).reused
    assert len(mem.planner.plan(goal, RELEASE, {"coverage": 70}).steps) == 3
    shortcut = Action("skip", sets=goal)
    assert mem.planner.plan(goal, [*RELEASE, shortcut], start).steps == ["skip"]
    assert mem.planner.check(first.id, RELEASE, start).valid
    assert "step 4, ship, needs coverage >= 80" in mem.planner.check(first.id, RELEASE).fault
    assert "no longer an action" in mem.planner.check(first.id, RELEASE[1:], start).fault
    mem._context.db.execute("""UPDATE planner_plans SET steps = '["ship"]'""")
    repaired = mem.planner.plan(goal, RELEASE, start)
    assert (repaired.steps, repaired.reused) == (first.steps, False)
