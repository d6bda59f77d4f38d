"""The task as it would be if nothing that is achieved were ever undone.

That much is cheap to solve. It shows which actions matter, what is out of reach, and a lower bound
on the cost of any plan.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from hardwon.planning.model import Condition, Rule, Task, show

# Past this many steps the landmarks found so far are used. Fewer are slower, but as correct.
_LANDMARK_EFFORT = 1_000_000


class Relaxed:
    """Conditions and the rules that can lead to the goal, each known by its position."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.conditions = list(dict.fromkeys(task.goal))
        self.goal = list(range(len(self.conditions)))
        self.rules: list[Rule] = []
        self.needs: list[list[int]] = []
        self.gives: list[list[int]] = []
        self.achievers: list[list[int]] = []
        self.counted = {key for rule in task.rules for key in rule.adds}
        self._work_back_from_goal()
        self.start = [i for i, c in enumerate(self.conditions) if c.holds(task.state.get(c.key))]
        self._users: list[list[int]] = [[] for _ in self.conditions]
        for rule, needs in enumerate(self.needs):
            for condition in needs:
                self._users[condition].append(rule)

    def obstacle(self) -> list[Condition]:
        """A goal condition that is out of reach, and each one behind it. Empty if there is none."""
        cost, _ = self._hardest([0.0] * len(self.rules))
        chain: list[int] = []
        wanted: Iterable[int] = self.goal
        while blocked := [c for c in wanted if cost[c] == math.inf and c not in chain]:
            chain.append(blocked[0])
            wanted = [c for rule in self.achievers[blocked[0]] for c in self.needs[rule]]
        return [self.conditions[condition] for condition in chain]

    def explain(self, chain: list[Condition]) -> str:
        last = chain[-1]
        needs = "".join(f", which needs {condition}" for condition in chain[1:9])
        more = f", and in the end {last}" if len(chain) > 9 else ""
        if self.achievers[self.conditions.index(last)]:
            why = "every action that brings that about needs one of these first"
        else:
            why = (
                f"{last.key} is {show(self.task.state.get(last.key))}, and no action gets it there"
            )
        return f"{chain[0]} is out of reach{needs}{more}: {why}"

    def landmarks(self, costs: list[float]) -> list[tuple[float, set[int]]]:
        """Sets of rules of which every plan uses one, with costs that can be added up.

        This is the landmark cut of Helmert and Domshlak (2009), made once, for the start.
        """
        costs, found = list(costs), list[tuple[float, set[int]]]()
        size = 1 + sum(map(len, self.needs)) + sum(map(len, self.gives))
        cost, support = self._hardest(costs)
        for _ in range(_LANDMARK_EFFORT // size):
            top = max(self.goal, key=cost.__getitem__)
            if not cost[top]:
                break
            zone, pending = {top}, [top]
            while pending:
                for rule in self.achievers[pending.pop()]:
                    if not costs[rule] and support.get(rule, -1) >= 0 and support[rule] not in zone:
                        zone.add(support[rule])
                        pending.append(support[rule])
            cut = {
                rule
                for condition in zone
                for rule in self.achievers[condition]
                if rule in support and support[rule] not in zone
            }
            share = min(costs[rule] for rule in cut)
            for rule in cut:
                costs[rule] -= share
            found.append((share, cut))
            self._lower(cut, costs, cost, support)
        return found

    def _lower(
        self, cheaper: set[int], costs: list[float], cost: list[float], support: dict[int, int]
    ) -> None:
        """Mends what `_hardest` gave, now that some rules cost less."""
        queue: list[tuple[float, int]] = []
        cost_of, rules = cost.__getitem__, list(cheaper)
        while True:
            for rule in rules:
                reached = costs[rule]
                if needs := self.needs[rule]:
                    support[rule] = dearest = max(needs, key=cost_of)
                    reached += cost[dearest]
                for given in self.gives[rule]:
                    if reached < cost[given]:
                        cost[given] = reached
                        heapq.heappush(queue, (reached, given))
            if not queue:
                return
            condition = heapq.heappop(queue)[1]
            rules = [rule for rule in self._users[condition] if support.get(rule) == condition]

    def _hardest(self, costs: list[float]) -> tuple[list[float], dict[int, int]]:
        """The cost of each condition, and for each usable rule its dearest need, or -1."""
        cost = [math.inf] * len(self.conditions)
        waiting = [len(needs) for needs in self.needs]
        support = {rule: -1 for rule, count in enumerate(waiting) if not count}
        queue = [(0.0, condition) for condition in self.start]
        queue += [(costs[rule], condition) for rule in support for condition in self.gives[rule]]
        heapq.heapify(queue)
        while queue:
            reached, condition = heapq.heappop(queue)
            if cost[condition] == math.inf:
                cost[condition] = reached
                for rule in self._users[condition]:
                    waiting[rule] -= 1
                    if not waiting[rule]:
                        support[rule] = condition
                        for given in self.gives[rule]:
                            if cost[given] == math.inf:
                                heapq.heappush(queue, (reached + costs[rule], given))
        return cost, support

    @cached_property
    def _touching(self) -> dict[str, list[Rule]]:
        touching = defaultdict(list)
        for rule in self.task.rules:
            for key in (*rule.sets, *rule.adds):
                touching[key].append(rule)
        return touching

    def _work_back_from_goal(self) -> None:
        setting, conditions = defaultdict(list), self.conditions
        for rule in self.task.rules:
            for assignment in rule.sets.items():
                setting[assignment if assignment[1] is not None else (assignment[0], 0)].append(
                    rule
                )
        position = {condition: index for index, condition in enumerate(conditions)}
        rules: dict[str, int] = {}
        for index, condition in enumerate(conditions):
            key, _, value = condition
            plain = condition.operator == "is" and key not in self.counted
            self.achievers.append([])
            for rule in (
                setting[key, 0 if value is None else value] if plain else self._touching[key]
            ):
                helps = plain or _can_achieve(rule, condition)
                # Any change to a number can matter, even one away from the condition.
                if (helps or key in self.counted) and rule.name not in rules:
                    rules[rule.name] = len(self.rules)
                    needs = set()
                    for need in rule.requires:
                        needs.add(place := position.setdefault(need, len(conditions)))
                        if place == len(conditions):
                            conditions.append(need)
                    self.rules.append(rule)
                    self.needs.append(sorted(needs, reverse=True))
                    self.gives.append([])
                if helps:
                    self.achievers[index].append(rules[rule.name])
                    self.gives[rules[rule.name]].append(index)


def _can_achieve(rule: Rule, condition: Condition) -> bool:
    if condition.key in rule.sets:
        return condition.holds(rule.sets[condition.key])
    return moves_towards(rule.adds[condition.key], condition)


def moves_towards(amount: float, condition: Condition) -> bool:
    if condition.operator in ("is", "not"):
        return amount != 0 and not isinstance(condition.value, str)
    return amount > 0 if condition.operator in ("min", "above") else amount < 0
