"""Which tests can reach a definition.

This is rapid type analysis (Bacon and Sweeney, 1996), for each test on its own: `x.save()` reaches
the `save` of just those classes that the same test also reaches. Every node carries a bit for each
test, so that one pass serves them all.
"""

from collections.abc import Iterable
from functools import cache

from hardwon.code.facts import EVERYTHING, Node
from hardwon.code.languages import family_of


class Reach:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._number = {node.id: number for number, node in enumerate(nodes)}
        # For each node, the nodes that lead to it. Further entries stand for names of members.
        self._sources: list[list[int]] = [[] for _ in nodes]
        self._guessers: list[list[int]] = [[] for _ in nodes]
        self._gates: dict[int, tuple[int, int, int]] = {}
        """For a method: its class, its name, and the name that means any."""
        self._name = cache(self._new_name)
        self._folder = cache(self._everything_under)
        family = cache(family_of)
        for number, node in enumerate(nodes):
            self._connect(number, node, family(node.path))

    def tests_reaching(self, ids: Iterable[str]) -> list[str]:
        targets = [self._number[id] for id in ids]
        order = self._upstream(targets, guess=True)
        tests = [number for number in order if self._is_test(number)]
        bits = self._flow(order, {test: 1 << bit for bit, test in enumerate(tests)}, guess=True)
        reaching = 0
        for target in targets:
            reaching |= bits[target]
        digits = reversed(f"{reaching:b}")
        return [self._nodes[test].id for test, d in zip(tests, digits, strict=False) if d == "1"]

    def unreached(self, nodes: list[Node]) -> list[Node]:
        """Those that no test leads to by name. Reflection and callbacks do not count."""
        order = self._upstream([self._number[node.id] for node in nodes], guess=False)
        tests = dict.fromkeys(filter(self._is_test, order), 1)
        bits = self._flow(order, tests, guess=False)
        return [node for node in nodes if not bits[self._number[node.id]]]

    def _is_test(self, number: int) -> bool:
        return number < len(self._nodes) and self._nodes[number].kind == "test"

    def _connect(self, number: int, node: Node, family: str | None) -> None:
        numbers, sources = self._number, self._sources
        for id in (*node.imports, *node.calls, *node.uses):
            sources[numbers[id]].append(number)
        for name in node.asks:
            sources[self._name(family, name)].append(number)
        for id in node.guesses:
            self._guessers[numbers[id] if id in numbers else self._folder(id)].append(number)
        holder = numbers[node.owner or node.parent or node.id]
        if node.always_runs:
            sources[number].append(holder)
        elif node.may_run:
            self._guessers[number].append(holder)
        if node.member:
            name, any_name = self._name(family, node.member), self._name(family, EVERYTHING)
            if node.owner:
                self._gates[number] = (holder, name, any_name)
            else:
                sources[number].append(name)

    def _new_name(self, *_: object) -> int:
        self._sources.append([])
        self._guessers.append([])
        return len(self._sources) - 1

    def _everything_under(self, pattern: str) -> int:
        hub, folder = self._new_name(), pattern.removesuffix(EVERYTHING).lstrip("/")
        for id, number in self._number.items():
            if id.startswith(folder) and id.endswith(f"::{EVERYTHING}"):
                self._sources[number].append(hub)
        return hub

    def _inputs(self, number: int, guess: bool) -> list[int]:
        return self._sources[number] + self._guessers[number] if guess else self._sources[number]

    def _upstream(self, targets: list[int], *, guess: bool) -> list[int]:
        """All that leads to the targets, with sources first except around cycles."""
        order: list[int] = []
        seen = set()
        pending = list(targets)
        while pending:
            number = pending.pop()
            if number < 0:
                order.append(~number)
            elif number not in seen:
                seen.add(number)
                pending.append(~number)
                pending += self._inputs(number, guess)
                pending += self._gates.get(number, ())
        return order

    def _flow(self, order: list[int], start: dict[int, int], *, guess: bool) -> list[int]:
        bits = [0] * len(self._sources)
        # A node is looked at again only for inputs that grew after it was last looked at.
        grew = [-1] * len(self._sources)
        for number, value in start.items():
            bits[number], grew[number] = value, 0
        steps = [(n, self._inputs(n, guess), self._gates.get(n)) for n in order]
        tick, latest = 0, 0
        while latest > tick - len(steps) and steps:
            for number, inputs, gate in steps:
                tick += 1
                last_look, value = max(0, tick - len(steps)), bits[number]
                for source in inputs:
                    if grew[source] >= last_look:
                        value = value | bits[source] if value else bits[source]
                if gate and max(grew[gate[0]], grew[gate[1]], grew[gate[2]]) >= last_look:
                    owner, name, any_name = gate
                    value |= bits[owner] & (bits[name] | bits[any_name] if guess else bits[name])
                if value != bits[number]:
                    bits[number], grew[number], latest = value, tick, tick
        return bits
