"""The arithmetic of tabular Q-learning, and the choice of engine for a batch of updates.

`rust/core/src/qtable.rs` does the same operations in the same order, so results are equal to
the last bit. NumPy is imported only for batches.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from hardwon.engine import engine

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Codes: TypeAlias = NDArray[np.int64]
    Floats: TypeAlias = NDArray[np.float64]
    Flags: TypeAlias = NDArray[np.bool_]

UNTRIED = -math.inf
"""The value of an action that has none yet. It counts as 0, but never as a state's best."""
PAYOFF_WINDOW = 20.0


class Rule(NamedTuple):
    algorithm: str
    alpha: float
    gamma: float
    epsilon_decay: float
    min_epsilon: float


class Steps(NamedTuple):
    """Transitions as small integers. A state and action make the pair `state * stride + action`."""

    states: Codes
    actions: Codes
    rewards: Floats
    next_states: Codes
    next_actions: Codes
    """Read by SARSA alone."""
    terminal: Flags
    stride: int


class Table(NamedTuple):
    """A cell for each state and action. State `s` has cells `starts[s]` to `starts[s + 1]`."""

    starts: Codes
    cell_of_pair: Codes
    values: Floats
    twins: Floats
    """The second table of double Q-learning."""
    tallies: Floats
    """A row for each cell, as `tally` keeps it."""


def or_zero(value: float) -> float:
    return 0.0 if value == UNTRIED else value


def outlook(
    rule: Rule, own: Sequence[float], other: Sequence[float], taken: float, epsilon: float
) -> float:
    """What the next state is worth, from its values in the table being updated and the other."""
    if rule.algorithm == "sarsa":
        return or_zero(taken)
    best = max(own) if own else UNTRIED
    if best == UNTRIED:
        return 0.0
    if rule.algorithm == "q":
        return best
    if rule.algorithm == "double-q":
        return other[own.index(best)]
    total, count = 0.0, 0.0
    for value in own:  # `sum` rounds differently from one Python to the next.
        if value != UNTRIED:
            total, count = total + value, count + 1.0
    return (1.0 - epsilon) * best + epsilon * (total / count)


def uses_twin(rule: Rule, visits: float) -> bool:
    """A pair's visits go to the two tables in turn, which needs no random state."""
    return rule.algorithm == "double-q" and visits % 2 == 1


def tally(before: Sequence[float], reward: float, error: float) -> list[float]:
    """Visits, total reward, the recent share of positive rewards, and recent squared error."""
    visits, total, payoff, spread = before
    share = 1.0 / (visits + 1.0 if visits + 1.0 < PAYOFF_WINDOW else PAYOFF_WINDOW)
    payoff += share * ((reward > 0.0) - payoff)
    return [visits + 1.0, total + reward, payoff, spread + share * (error * error - spread)]


def decayed(rule: Rule, epsilon: float) -> float:
    if epsilon <= rule.min_epsilon:
        return epsilon
    return max(rule.min_epsilon, epsilon * rule.epsilon_decay)


def survey(steps: Steps, states: int, pairs: int, sarsa: bool) -> tuple[Flags, Flags]:
    """Which of so many states come next, and which of so many pairs the steps read or write."""
    import numpy as np

    seen_states, seen_pairs = np.zeros(states, np.bool_), np.zeros(pairs, np.bool_)
    if native := _native():
        native.survey(steps, sarsa, seen_states.view(np.uint8), seen_pairs.view(np.uint8))
        return seen_states, seen_pairs
    going_on = ~steps.terminal
    seen_states[steps.next_states[going_on]] = True
    seen_pairs[steps.states * steps.stride + steps.actions] = True
    if sarsa:
        seen_pairs[(steps.next_states * steps.stride + steps.next_actions)[going_on]] = True
    return seen_states, seen_pairs


def learn(
    rule: Rule, epsilon: float, table: Table, pieces: Sequence[Steps], errors: Sequence[Floats]
) -> list[tuple[float, float, float]]:
    """Apply the steps in order, in place. Each piece's `errors` get those of its last steps.

    Gives, for each piece, the sums of its rewards and absolute errors, and epsilon after it.
    """
    sums = []
    native = _native()
    lists = None if native else [array.tolist() for array in table]
    for steps, last_errors in zip(pieces, errors, strict=True):
        if lists:
            sums.append(_learn_in_python(rule, epsilon, lists, steps, last_errors))
        else:
            sums.append(native.learn(rule, epsilon, table, steps, last_errors))
        epsilon = sums[-1][2]
    if lists:
        table.values[:], table.twins[:], table.tallies[:] = lists[2:]
    return sums


def _native() -> Any:
    return importlib.import_module("hardwon._native").qtable if engine() == "native" else None


def _learn_in_python(
    rule: Rule, epsilon: float, table: list[Any], steps: Steps, last_errors: Floats
) -> tuple[float, float, float]:
    starts, cell_of_pair, values, twins, tallies = table
    sarsa, double = rule.algorithm == "sarsa", rule.algorithm == "double-q"
    reward_sum = error_sum = 0.0
    errors = []
    columns = (column.tolist() for column in steps[:-1])
    for state, action, reward, after, next_action, terminal in zip(*columns, strict=True):
        cell = cell_of_pair[state * steps.stride + action]
        twin = double and uses_twin(rule, tallies[cell][0])
        own, other = (twins, values) if twin else (values, twins)
        future = 0.0
        if not terminal:
            cells = slice(starts[after], starts[after + 1])
            taken = values[cell_of_pair[after * steps.stride + next_action]] if sarsa else 0.0
            future = outlook(rule, own[cells], other[cells] if double else (), taken, epsilon)
        value = or_zero(own[cell])
        error = reward + rule.gamma * future - value
        own[cell] = value + rule.alpha * error
        if double:
            other[cell] = or_zero(other[cell])
        tallies[cell] = tally(tallies[cell], reward, error)
        epsilon = decayed(rule, epsilon)
        reward_sum, error_sum = reward_sum + reward, error_sum + abs(error)
        errors.append(error)
    last_errors[:] = errors[len(errors) - len(last_errors) :]
    return reward_sum, error_sum, epsilon
