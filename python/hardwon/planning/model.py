"""Goals, actions and states, as users write them and in the checked form that is searched.

A state maps dotted keys to values. A key that is absent counts as false, or 0.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import msgspec

from hardwon.errors import InputError, InputTypeError, LimitError
from hardwon.values import check_count, check_name, check_number, check_text, plain

Value: TypeAlias = bool | int | float | str | None
State: TypeAlias = dict[str, Value]

MAX_ACTIONS = 10_000
MAX_COST = 1e12
MAX_RETRIES = 100
MAX_SECONDS = 30 * 86_400
# Sums are rounded, so that ten steps of 0.1 make 1.
_DECIMALS = 9
_OPERATORS = frozenset({"min", "max", "above", "below", "not"})
# These would otherwise be taken for nested keys, and the condition would never hold.
_OTHER_SPELLINGS = frozenset(
    {"<", "<=", ">", ">=", "==", "!="}
    | {sign + name for sign in ("", "$") for name in ("eq", "ne", "gt", "gte", "lt", "lte")}
)
_TESTS = _OPERATORS | _OTHER_SPELLINGS


class Action(msgspec.Struct, frozen=True):
    """One thing that can be done.

    A condition in `requires` is a value, or a dict of `min`, `max`, `above`, `below` and `not`.
    `sets` assigns values and `adds` changes numbers. `run` is given the state; it fails by raising
    or returning False, and may return a dict of values that it has seen.
    """

    name: str
    requires: Mapping[str, Any] = {}
    sets: Mapping[str, Any] = {}
    adds: Mapping[str, Any] = {}
    cost: float = 1.0
    run: Callable[[State], Any] | None = None
    timeout: float | None = None
    retries: int = 2
    retry_delay: float = 0.0
    """Seconds before the first retry. It doubles with each."""


Actions: TypeAlias = Iterable[Action | Mapping[str, Any]]


class Condition(NamedTuple):
    key: str
    operator: str
    value: Any

    def holds(self, actual: Value) -> bool:
        actual = 0 if actual is None else actual
        if self.operator in ("is", "not"):
            return (actual == (0 if self.value is None else self.value)) == (self.operator == "is")
        if isinstance(actual, str):
            return False
        if actual == self.value:
            return self.operator in ("min", "max")
        return bool(actual > self.value) == (self.operator in ("min", "above"))

    def __str__(self) -> str:
        signs = {"is": "=", "not": "!=", "min": ">=", "max": "<=", "above": ">", "below": "<"}
        return f"{self.key} {signs[self.operator]} {show(self.value)}"


class Rule(NamedTuple):
    """What the search knows of an action."""

    name: str
    requires: tuple[Condition, ...]
    sets: State
    adds: dict[str, float]
    cost: float

    def apply(self, state: State) -> State:
        changed = {key: add(state.get(key), amount) for key, amount in self.adds.items()}
        return state | self.sets | changed


class Task(NamedTuple):
    goal: tuple[Condition, ...]
    rules: list[Rule]
    state: State


def add(value: Value, amount: float) -> float:
    return round((value or 0) + amount, _DECIMALS)  # type: ignore[operator]


def show(value: object) -> str:
    return msgspec.json.encode(value).decode()


def describe(conditions: Iterable[Condition]) -> str:
    return ", ".join(map(str, conditions))


def unmet(conditions: Iterable[Condition], state: State) -> list[Condition]:
    return [each for each in conditions if not each.holds(state.get(each.key))]


def fault_in(steps: Iterable[str], task: Task) -> str | None:
    """Why the steps would not reach the goal, or None if they would."""
    rules, state = {rule.name: rule for rule in task.rules}, task.state
    for number, name in enumerate(steps, 1):
        if name not in rules:
            return f"step {number}, {name}, is no longer an action"
        if missing := unmet(rules[name].requires, state):
            return f"step {number}, {name}, needs {describe(missing)}"
        state = rules[name].apply(state)
    missing = unmet(task.goal, state)
    return f"it ends without {describe(missing)}" if missing else None


def check_task(goal: tuple[Condition, ...], rules: list[Rule], state: State) -> Task:
    """Refuses text where arithmetic is to be done."""
    needs = chain(goal, *(rule.requires for rule in rules))
    numeric = {need.key for need in needs if need.operator not in ("is", "not")}
    numeric.update(*(rule.adds for rule in rules))
    for values in (state, *(rule.sets for rule in rules)) if numeric else ():
        for key, value in values.items():
            if key in numeric and isinstance(value, str):
                raise InputError(f"{key} is used as a number, so it cannot be the text {value!r}")
    return Task(goal, rules, state)


def check_goal(goal: object) -> tuple[Condition, ...]:
    if conditions := _conditions(goal, "the goal"):
        return conditions
    raise InputError("the goal must have at least one condition")


def goal_name(name: str | None, goal: tuple[Condition, ...]) -> str:
    return f"reach {describe(goal)}" if name is None else check_name(name, "name")


def check_state(state: object, what: str = "the state") -> State:
    if _only_flags(state):
        return state.copy()
    return {key: _value(value, key, what) for key, value in _flatten(state, what, frozenset())}


def check_actions(actions: Actions) -> dict[str, Action]:
    if not isinstance(actions, Iterable) or isinstance(actions, str | Mapping):
        raise InputTypeError(f"actions must be a list, not {type(actions).__name__}")
    checked: dict[str, Action] = {}
    for given in actions:
        action = given if isinstance(given, Action) else _from_mapping(given)
        if check_name(action.name, "an action's name") in checked:
            raise InputError(f"two actions are called {action.name!r}")
        if len(checked) == MAX_ACTIONS:
            raise LimitError(f"there are more than {MAX_ACTIONS:,} actions")
        checked[action.name] = action
    return checked


def check_runnable(action: Action) -> None:
    what = f"action {action.name!r}"
    if not callable(action.run):
        raise InputError(f"{what} has nothing to run: give it `run`, or `command` in a file")
    if action.timeout is not None:
        check_number(action.timeout, f"the timeout of {what}", 0.001, MAX_SECONDS)
    check_count(action.retries, f"the retries of {what}")
    check_number(action.retries, f"the retries of {what}", 0, MAX_RETRIES)
    check_number(action.retry_delay, f"the retry_delay of {what}", 0, MAX_SECONDS)


def rule_of(action: Action) -> Rule:
    what = f"action {action.name!r}"
    sets = check_state(action.sets, what)
    adds: dict[str, Any] = check_state(action.adds, what)
    for key, amount in adds.items():
        check_number(amount, f"what {what} adds to {key}")
        if key in sets:
            raise InputError(f"{what} both sets {key} and adds to it")
    cost = action.cost
    if not (type(cost) is float and 0 <= cost <= MAX_COST):
        cost = check_number(cost, f"the cost of {what}", 0, MAX_COST)
    return Rule(action.name, _conditions(action.requires, what), sets, adds, cost)


def _from_mapping(fields: object) -> Action:
    if not isinstance(fields, Mapping):
        raise InputTypeError(f"an action must be an Action or a dict, not {fields!r}")
    known = Action.__struct_fields__
    if unknown := [name for name in fields if name not in known]:
        raise InputError(f"an action has no field {unknown[0]!r}, only {', '.join(known)}")
    if "name" not in fields:
        raise InputError("every action needs a name")
    return Action(**fields)


def _conditions(written: object, what: str) -> tuple[Condition, ...]:
    if _only_flags(written):
        return tuple(map(_is, written.items()))
    conditions = []
    for key, wanted in _flatten(written, what, _TESTS):
        if not isinstance(wanted, dict):
            conditions.append(Condition(key, "is", _value(wanted, key, what)))
            continue
        for operator, bound in wanted.items():
            if operator not in _OPERATORS:
                known = ", ".join(sorted(_OPERATORS))
                raise InputError(f"{what}: {key} has the test {operator!r}; there are {known}")
            if operator != "not":
                check_number(bound, f"{what}: the {operator} of {key}")
            conditions.append(Condition(key, operator, _value(bound, key, what)))
    return tuple(conditions)


def _only_flags(values: object) -> TypeGuard[State]:
    """Most tables hold only booleans, and are worth checking quickly."""
    if type(values) is not dict:
        return False
    for key, value in values.items():
        if type(value) is not bool or type(key) is not str or not key.isascii():
            return False
    return True


@lru_cache(maxsize=4096)
def _is(flag: tuple[str, Value]) -> Condition:
    return Condition(flag[0], "is", flag[1])


def _flatten(values: object, what: str, stop_at: frozenset[str]) -> list[tuple[str, Any]]:
    """`{"a": {"b": 1}}`, which is how TOML reads `a.b = 1`, becomes `a.b`."""
    if not isinstance(values, dict | Mapping):
        raise InputTypeError(f"{what} must map keys to values, not be {values!r}")
    flat = []
    for key, value in values.items():
        key, value = check_name(key, f"a key in {what}"), plain(value, f"{what}: {key}")
        if isinstance(value, dict) and value and stop_at.isdisjoint(value):
            flat += [(f"{key}.{inner}", leaf) for inner, leaf in _flatten(value, what, stop_at)]
        elif value != {}:
            flat.append((key, value))
    return flat


def _value(value: Any, key: str, what: str) -> Value:
    if isinstance(value, list):
        raise InputTypeError(f"{what}: {key} must be a boolean, number or string, not a list")
    if isinstance(value, str):
        check_text(value, f"{what}: {key}", allow_blank=True)
    elif type(value) is int:
        check_number(value, f"{what}: {key}", -(2**63), 2**63)
    return value  # type: ignore[no-any-return]
