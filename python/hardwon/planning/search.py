"""A* for the cheapest plan.

A state is one integer: a bit for each condition that matters, and above them the number of the
tuple of its counted values. The estimate never exceeds the true cost, and a state that is reached
again more cheaply is opened again, so the first plan found is optimal.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from hardwon.errors import Error
from hardwon.planning.model import Condition, Task, Value, add, describe
from hardwon.planning.relaxed import Relaxed, moves_towards

K = TypeVar("K")
V = TypeVar("V")
Numbers: TypeAlias = tuple[Value, ...]
Move: TypeAlias = tuple[int, int, float, int, bool, int]
"""Bits kept, bits set, cost, landmarks met, whether it counts, and its rule."""

_CHUNK_BITS = 9
# Costs are searched as whole numbers. Rounding errors would break the ties between orders of the
# same steps, and every order would then be tried.
_COST_UNIT = 1e-9
_SLACK = 1e-6


class NoPlanError(Error, LookupError):
    """No plan reaches the goal, or none was found within the limits."""

    def __init__(
        self,
        message: str,
        reason: Literal["unreachable", "cost", "effort"] = "unreachable",
        conditions: Iterable[object] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.conditions = list(map(str, conditions))


class Solution(NamedTuple):
    steps: list[str]
    cost: float
    states: int


class _Memo(dict[K, V]):
    """A function's results. Looking one up is several times faster than a cached call."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        value = self[key] = self._compute(key)
        return value


def solve(task: Task, max_cost: float, max_states: int) -> Solution:
    relaxed = Relaxed(task)
    if chain := relaxed.obstacle():
        raise NoPlanError(relaxed.explain(chain), "unreachable", chain)
    return _Search(relaxed).run(max_cost, max_states)


class _Search:
    def __init__(self, relaxed: Relaxed) -> None:
        self._relaxed = relaxed
        self._width = len(relaxed.conditions)
        self._of_key: dict[str, list[int]] = defaultdict(list)
        for index, condition in enumerate(relaxed.conditions):
            self._of_key[condition.key].append(index)
        self._key_bits = {key: _mask(indices) for key, indices in self._of_key.items()}
        self._holding = _Memo(self._conditions_holding)
        self._counted = [key for key in self._of_key if key in relaxed.counted]
        uncounted = set(self._counted).isdisjoint
        self._counts = [not uncounted((*rule.sets, *rule.adds)) for rule in relaxed.rules]
        self._numbers: list[Numbers] = []
        self._number_bits = _Memo(self._intern)
        units = [round(rule.cost / _COST_UNIT) for rule in relaxed.rules]
        common = math.gcd(*units) or 1
        self._costs, self._unit = [count // common for count in units], common * _COST_UNIT
        self._numeric_goals, costs = self._share_costs()
        self._landmarks = relaxed.landmarks(costs)
        self._hits = [0] * len(relaxed.rules)
        for index, (_, rules) in enumerate(self._landmarks):
            for rule in rules:
                self._hits[rule] |= 1 << index

    def run(self, max_cost: float, max_states: int) -> Solution:
        relaxed, width = self._relaxed, self._width
        goal = _mask(relaxed.goal)
        chunks, rule_count = self._rule_masks(), len(relaxed.rules)
        every_rule = (1 << rule_count) - 1
        may_be_idle = _mask(rule for rule, counts in enumerate(self._counts) if not counts)
        unjudged = may_be_idle << rule_count | every_rule
        move = _Memo(self._move)
        moves = _Memo[int, list[Move]](lambda rules: [*map(move.__getitem__, _members(rules))])
        shares = [share for share, _ in self._landmarks]
        worth = _Memo[int, float](lambda bits: sum(map(shares.__getitem__, _members(bits))))
        distance, recount = _Memo(self._numeric_distance), _Memo(self._recount)
        counting, limit = bool(self._counted), (max_cost + _SLACK) / self._unit
        numbers = tuple(relaxed.task.state.get(key) or 0 for key in self._counted)
        start = _mask(relaxed.start) | self._number_bits[numbers]
        best: dict[int, float] = {start: 0}
        came_from: dict[int, tuple[int, int]] = {}
        # Among equal totals the deepest state goes first, and then the newest.
        left = (1 << len(self._landmarks)) - 1
        queue: list[tuple[float, float, int, int, int, float]] = [
            (0, 0, 0, start, left, worth[left])
        ]
        push, pop, known, infinity = heapq.heappush, heapq.heappop, best.get, math.inf
        order, too_dear = 0, False
        while queue:
            _, spent, _, state, left, owed = pop(queue)
            spent = -spent
            if spent > best[state]:
                continue
            if state & goal == goal:
                return self._solution(state, came_from)
            if len(best) > max_states:
                raise self._failure("effort", f" among the first {max_states:,} states", best)
            judged = unjudged
            for bits, rules_for in chunks:
                judged &= rules_for[state & bits]
            usable = judged & every_rule & ~(judged >> rule_count)
            for keep, put, cost, hits, counts, rule in moves[usable]:
                after, total = state & keep | put, spent + cost
                if counts:
                    after |= recount[state >> width, rule]
                if total < known(after, infinity):
                    best[after], came_from[after] = total, (state, rule)
                    still_owed = owed - worth[left & hits]
                    estimate = total + still_owed
                    if counting:
                        estimate += distance[after >> width]
                    if estimate <= limit and estimate != infinity:
                        order -= 1
                        push(queue, (estimate, -total, order, after, left & ~hits, still_owed))
                    elif estimate != infinity:
                        too_dear = True
        if too_dear:
            raise self._failure("cost", f" at a cost of at most {max_cost:g}", [start])
        raise self._failure("unreachable", "", best)

    def _solution(self, state: int, came_from: dict[int, tuple[int, int]]) -> Solution:
        rules = []
        while state in came_from:
            state, rule = came_from[state]
            rules.append(self._relaxed.rules[rule])
        cost = math.fsum(rule.cost for rule in rules)
        return Solution([rule.name for rule in reversed(rules)], cost, len(came_from) + 1)

    def _failure(self, reason: Any, within: str, states: Iterable[int]) -> NoPlanError:
        ever = 0
        for state in states:
            ever |= state
        goal = [self._relaxed.conditions[index] for index in self._relaxed.goal]
        if never := [each for index, each in enumerate(goal) if not ever >> index & 1]:
            return NoPlanError(f"no plan reaches {describe(never)}{within}", reason, never)
        return NoPlanError(f"no plan reaches {describe(goal)} all at once{within}", reason, goal)

    def _rule_masks(self) -> list[tuple[int, _Memo[int, int]]]:
        """For each run of condition bits, what each setting of it says of the rules.

        The low half has the rules that it does not forbid, and the high half those that add
        nothing to it. A rule that adds nothing anywhere is idle: no cheapest plan needs it, and
        trying it would repeat every finished step in every later state.
        """
        relaxed = self._relaxed
        concerned = [0] * self._width
        for rule, (needs, gives) in enumerate(zip(relaxed.needs, relaxed.gives, strict=True)):
            for condition in needs:
                concerned[condition] |= 1 << rule
            for condition in gives:
                concerned[condition] |= 1 << (len(relaxed.rules) + rule)

        def chunk(bits: int) -> tuple[int, _Memo[int, int]]:
            def rules_for(holding: int) -> int:
                struck = 0
                for condition in _members(bits & ~holding):
                    struck |= concerned[condition]
                return ~struck

            return bits, _Memo(rules_for)

        every = range(self._width)
        return [chunk(_mask(every[at : at + _CHUNK_BITS])) for at in every[::_CHUNK_BITS]]

    def _move(self, index: int) -> Move:
        rule, counts = self._relaxed.rules[index], self._counts[index]
        cleared = put = 0
        for key, value in rule.sets.items():
            if key in self._key_bits:
                cleared |= self._key_bits[key]
                put |= self._holding[key, value]
        if counts:
            cleared |= sum(self._key_bits[key] for key in self._counted) | -1 << self._width
        return ~cleared, put, self._costs[index], self._hits[index], counts, index

    def _conditions_holding(self, assignment: tuple[str, Value]) -> int:
        key, value = assignment
        return _mask(i for i in self._of_key[key] if self._relaxed.conditions[i].holds(value))

    def _intern(self, numbers: Numbers) -> int:
        self._numbers.append(numbers)
        holding = sum(map(self._holding.__getitem__, zip(self._counted, numbers, strict=True)))
        return (len(self._numbers) - 1) << self._width | holding

    def _recount(self, step: tuple[int, int]) -> int:
        numbers, rule = self._numbers[step[0]], self._relaxed.rules[step[1]]
        return self._number_bits[
            tuple(
                add(value, rule.adds[key]) if key in rule.adds else rule.sets.get(key, value) or 0
                for key, value in zip(self._counted, numbers, strict=True)
            )
        ]

    def _share_costs(self) -> tuple[list["_NumericGoal"], list[float]]:
        """Gives the cost of each rule to the unmet numeric goals that it moves, or else keeps it.

        No cost is counted twice, so their distances and the landmarks can be added together.
        """
        relaxed = self._relaxed
        goals = {
            condition.key: condition
            for condition in relaxed.task.goal
            if condition.key in relaxed.counted
            and condition.operator != "not"
            and not isinstance(condition.value, str)
            and not condition.holds(relaxed.task.state.get(condition.key))
        }
        if not goals:
            return [], list(self._costs)
        shares: dict[str, list[tuple[float | None, float]]] = defaultdict(list)
        costs: list[float] = []
        for rule, cost in zip(relaxed.rules, self._costs, strict=True):
            helped = [key for key in rule.sets if key in goals]
            helped += [
                k for k, by in rule.adds.items() if k in goals and moves_towards(by, goals[k])
            ]
            costs.append(0 if helped else cost)
            for key in helped:
                shares[key].append((rule.adds.get(key), cost / len(helped)))
        found = [_NumericGoal(self._counted.index(k), goals[k], shares[k]) for k in goals]
        return found, costs

    def _numeric_distance(self, index: int) -> float:
        total = sum(goal.distance(self._numbers[index]) for goal in self._numeric_goals)
        return total if total == math.inf else math.ceil(total * (1 - 1e-14) - _SLACK)


class _NumericGoal(NamedTuple):
    position: int
    condition: Condition
    changes: list[tuple[float | None, float]]
    """The amount that each rule adds, or None if it sets the number, and its share of the cost."""

    def distance(self, numbers: Numbers) -> float:
        if self.condition.holds(numbers[self.position]):
            return 0.0
        gap = self.condition.value - numbers[self.position]
        by_setting = min(
            (cost for amount, cost in self.changes if amount is None), default=math.inf
        )
        steps = [
            (abs(amount), cost) for amount, cost in self.changes if amount and amount * gap >= 0
        ]
        if not steps:
            return by_setting
        fewest = max(1, math.ceil(abs(gap) / max(size for size, _ in steps) - _SLACK))
        by_count = fewest * min(cost for _, cost in steps)
        by_rate = abs(gap) * min(cost / size for size, cost in steps)
        return float(min(by_setting, max(by_count, by_rate)))


def _mask(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)


def _members(mask: int) -> list[int]:
    members = []
    while mask:
        members.append(highest := mask.bit_length() - 1)
        mask ^= 1 << highest
    members.reverse()
    return members
