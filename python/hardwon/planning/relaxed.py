"""The task as it would be if nothing that is achieved were ever undone.

That much is cheap to solve. It shows which actions matter, what is out of reach, and a lower bound
on the cost of any plan.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable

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
        for _ in range(_LANDMARK_EFFORT // size):
            cost, support = self._hardest(costs)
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
        return found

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

    def _work_back_from_goal(self) -> None:
        touching, setting = defaultdict(list), defaultdict(list)
        for rule in self.task.rules:
            for key in (*rule.sets, *rule.adds):
                touching[key].append(rule)
            for key, value in rule.sets.items():
                setting[key, 0 if value is None else value].append(rule)
        position = {condition: index for index, condition in enumerate(self.conditions)}
        rules: dict[str, int] = {}
        for index, condition in enumerate(self.conditions):
            key, _, value = condition
            plain = condition.operator == "is" and key not in self.counted
            self.achievers.append([])
            for rule in setting[key, 0 if value is None else value] if plain else touching[key]:
                helps = plain or _can_achieve(rule, condition)
                # Any change to a number can matter, even one away from the condition.
                if (helps or key in self.counted) and rule.name not in rules:
                    rules[rule.name] = len(self.rules)
                    for need in rule.requires:
                        if position.setdefault(need, len(self.conditions)) == len(self.conditions):
                            self.conditions.append(need)
                    self.rules.append(rule)
                    self.needs.append(list({position[need] for need in rule.requires}))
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
