"""The arithmetic of tabular Q-learning, and the choice of engine for a batch of updates.

`rust/core/src/qtable.rs` does the same operations in the same order, so results are equal to
the last bit. NumPy is imported only for batches.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from hardwon.engine import engine

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Codes: TypeAlias = NDArray[np.int64]
    Floats: TypeAlias = NDArray[np.float64]
    Flags: TypeAlias = NDArray[np.bool_]

Move: TypeAlias = tuple[int, float, int, int]
"""A cell, its reward, and the bounds of the cells that it looks ahead to."""

UNTRIED = -math.inf
"""The value of an action that has none yet. It counts as 0, but never as a state's best."""
PAYOFF_WINDOW = 20.0
_LEARNED = ("values", "twins", "tallies")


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


def tally(rows: Iterable[list[float]], rewards: Iterable[float], errors: Iterable[float]) -> None:
    """Count each step in its row: visits, the recent share of positive rewards, squared error."""
    for row, reward, error in zip(rows, rewards, errors, strict=True):
        visits, payoff, spread = row
        row[0] = visits = visits + 1.0
        share = 1.0 / visits if visits < PAYOFF_WINDOW else 1.0 / PAYOFF_WINDOW
        row[1] = payoff + share * ((1.0 if reward > 0.0 else 0.0) - payoff)
        row[2] = spread + share * (error * error - spread)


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
    native = _native()
    apply = native.learn if native else _learn_in_python
    working = (
        table if native else table._replace(**{n: getattr(table, n).tolist() for n in _LEARNED})
    )
    sums = []
    for steps, last_errors in zip(pieces, errors, strict=True):
        sums.append(apply(rule, epsilon, working, steps, last_errors))
        epsilon = sums[-1][2]
    if not native:
        table.values[:], table.twins[:], table.tallies[:] = working[2:]
    return sums


def _native() -> Any:
    return importlib.import_module("hardwon._native").qtable if engine() == "native" else None


def _learn_in_python(
    rule: Rule, epsilon: float, table: Any, steps: Steps, last_errors: Floats
) -> tuple[float, float, float]:
    """The table's learned columns are lists. NumPy finds the cells, and loops do the rest."""
    import numpy as np

    cells = table.cell_of_pair[steps.states * steps.stride + steps.actions].tolist()
    # What a step looks ahead to is a run of cells, which is empty where its episode ended.
    after = np.where(steps.terminal, 0, steps.next_states)
    first, end = table.starts[after], table.starts[after + 1]
    if rule.algorithm == "sarsa":
        pairs = np.where(steps.terminal, 0, after * steps.stride + steps.next_actions)
        first = table.cell_of_pair[pairs]
        end = first + 1
    rewards, end = steps.rewards.tolist(), np.where(steps.terminal, first, end)
    moves = zip(cells, rewards, first.tolist(), end.tolist(), strict=True)
    if rule.algorithm in ("q", "sarsa"):
        errors = _towards_the_best(rule, table.values, moves)
    else:
        errors = _towards_the_outlook(rule, epsilon, table, moves)
    tally(map(table.tallies.__getitem__, cells), rewards, errors)
    for _ in cells:
        if epsilon == (epsilon := decayed(rule, epsilon)):
            break
    last_errors[:] = errors[len(errors) - len(last_errors) :]
    # Unlike `sum`, `cumsum` adds in order, as Rust does.
    return float(steps.rewards.cumsum()[-1]), float(np.abs(errors).cumsum()[-1]), epsilon


def _towards_the_best(rule: Rule, values: list[float], moves: Iterable[Move]) -> list[float]:
    """The usual case of the loop below, with no calls in it. Gives the errors."""
    alpha, gamma, errors = rule.alpha, rule.gamma, []
    for cell, reward, first, end in moves:
        value, best = values[cell], max(values[first:end]) if first < end else 0.0
        value = 0.0 if value == UNTRIED else value
        error = reward + gamma * (0.0 if best == UNTRIED else best) - value
        values[cell] = value + alpha * error
        errors.append(error)
    return errors


def _towards_the_outlook(
    rule: Rule, epsilon: float, table: Any, moves: Iterable[Move]
) -> list[float]:
    values, twins, double = table.values, table.twins, rule.algorithm == "double-q"
    visits: dict[int, float] = {}
    errors = []
    for cell, reward, first, end in moves:
        own, other = values, twins
        if double:
            earlier = visits.get(cell) or table.tallies[cell][0]
            visits[cell] = earlier + 1
            own, other = (twins, values) if uses_twin(rule, earlier) else (values, twins)
        future = outlook(rule, own[first:end], other[first:end] if double else (), 0.0, epsilon)
        value = or_zero(own[cell])
        errors.append(error := reward + rule.gamma * future - value)
        own[cell] = value + rule.alpha * error
        if double:
            other[cell] = or_zero(other[cell])
        else:
            epsilon = decayed(rule, epsilon)
    return errors
