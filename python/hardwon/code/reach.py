"""Which tests can reach a definition.

This is rapid type analysis (Bacon and Sweeney, 1996), for each test on its own: `x.save()` reaches
the `save` of just those classes that the same test also reaches. Every node carries a bit for each
test, so that one pass serves them all.

Python modules often inspect other modules as they load. That fetches functions without calling
them, so it counts only for the tests that go on to use what was fetched.
"""

from collections.abc import Callable, Iterable
from functools import cache

from hardwon.code.facts import EVERYTHING, Node, node_id
from hardwon.code.languages import family_of


class Reach:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        self._number = {node.id: number for number, node in enumerate(nodes)}
        # For each node, the nodes that lead to it. Further entries stand for names of members.
        self._sources: list[list[int]] = [[] for _ in nodes]
        self._guessers: list[list[int]] = [[] for _ in nodes]
        self._loaders: list[list[int]] = [[] for _ in nodes]
        self._gates: dict[int, tuple[int, int, int]] = {}
        """For a method: its class, its name, and the name that means any."""
        self._reflected: set[int] = set()
        self._name = cache(self._new_entry)
        self._folder = cache(self._everything_under)
        family = cache(family_of)
        for number, node in enumerate(nodes):
            self._connect(number, node, family(node.path))

    def tests_reaching(self, ids: Iterable[str]) -> list[str]:
        targets = [self._number[id] for id in ids]
        order = self._upstream(targets, self._ever)
        tests = list(filter(self._is_test, order))
        start = {test: 1 << bit for bit, test in enumerate(tests)}
        if reflected := self._reflected.intersection(order):
            bits = self._flow(self._upstream(reflected, self._running), start, self._running)
            start |= {number: bits[number] for number in reflected}
        bits = self._flow(order, start, lambda n: [] if n in reflected else self._ever(n))
        reaching = 0
        for target in targets:
            reaching |= bits[target]
        digits = reversed(f"{reaching:b}")
        return [self._nodes[test].id for test, d in zip(tests, digits, strict=False) if d == "1"]

    def unreached(self, nodes: list[Node]) -> list[Node]:
        """Those that no test leads to by name. Reflection and callbacks do not count."""
        order = self._upstream([self._number[node.id] for node in nodes], self._by_name)
        tests = dict.fromkeys(filter(self._is_test, order), 1)
        bits = self._flow(order, tests, self._by_name, any_name=False)
        return [node for node in nodes if not bits[self._number[node.id]]]

    def _by_name(self, number: int) -> list[int]:
        return self._sources[number] + self._loaders[number]

    def _running(self, number: int) -> list[int]:
        return self._sources[number] + self._guessers[number]

    def _ever(self, number: int) -> list[int]:
        return self._running(number) + self._loaders[number]

    def _is_test(self, number: int) -> bool:
        return number < len(self._nodes) and self._nodes[number].kind == "test"

    def _connect(self, number: int, node: Node, family: str | None) -> None:
        numbers, sources = self._number, self._sources
        loads = node.kind == "module" and family == "python"
        for target in map(numbers.__getitem__, (*node.imports, *node.calls, *node.uses)):
            is_module = self._nodes[target].kind == "module"
            (self._loaders if loads and not is_module else sources)[target].append(number)
        for name in node.asks:
            (self._loaders if loads else sources)[self._name(family, name)].append(number)
        for id in node.guesses:
            target = numbers[id] if id in numbers else self._folder(id)
            if family == "python" and id.endswith(EVERYTHING):
                self._reflect(number, node, id, target)
            else:
                self._guessers[target].append(number)
        holder = numbers[node.owner or node.parent or node.id]
        if node.always_runs:
            sources[number].append(holder)
        elif node.may_run:
            self._guessers[number].append(holder)
        if node.member:
            asked = self._name(family, node.member)
            if node.owner:
                self._gates[number] = (holder, asked, self._name(family, EVERYTHING))
            else:
                sources[number].append(asked)

    def _reflect(self, number: int, node: Node, id: str, target: int) -> None:
        """What a node fetches is reached through it, and through wherever it may be kept."""
        numbers = self._number
        named = (numbers[used] for used in node.uses)
        keepers = [used for used in named if self._nodes[used].kind == "variable"]
        keepers.append(number if node.name else numbers[node_id(node.path, EVERYTHING)])
        self._reflected.add(target)
        self._guessers[target] += keepers
        # Its modules are loaded in any case.
        loaded = numbers.get(id.partition("::")[0])
        self._guessers[self._folder(id, loaded=True) if loaded is None else loaded].append(number)

    def _new_entry(self, *_: object) -> int:
        for edges in (self._sources, self._guessers, self._loaders):
            edges.append([])
        return len(self._sources) - 1

    def _everything_under(self, pattern: str, *, loaded: bool = False) -> int:
        hub, folder = self._new_entry(), pattern.removesuffix(EVERYTHING).lstrip("/")
        for node in self._nodes:
            if node.kind == "module" and node.id.startswith(folder):
                id = node_id(node.id, "" if loaded else EVERYTHING)
                self._sources[self._number[id]].append(hub)
        return hub

    def _upstream(self, targets: Iterable[int], inputs: Callable[[int], list[int]]) -> list[int]:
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
                pending += inputs(number)
                pending += self._gates.get(number, ())
        return order

    def _flow(
        self,
        order: list[int],
        start: dict[int, int],
        inputs: Callable[[int], list[int]],
        *,
        any_name: bool = True,
    ) -> list[int]:
        bits = [0] * len(self._sources)
        # A node is looked at again only for inputs that grew after it was last looked at.
        grew = [-1] * len(self._sources)
        for number, value in start.items():
            bits[number], grew[number] = value, 0
        steps = [(number, inputs(number), self._gates.get(number)) for number in order]
        tick, latest = 0, 0
        while latest > tick - len(steps):
            for number, sources, gate in steps:
                tick += 1
                last_look, value = max(0, tick - len(steps)), bits[number]
                for source in sources:
                    if grew[source] >= last_look:
                        value = value | bits[source] if value else bits[source]
                if gate and max(grew[gate[0]], grew[gate[1]], grew[gate[2]]) >= last_look:
                    owner, name, anything = map(bits.__getitem__, gate)
                    value |= owner & (name | anything if any_name else name)
                if value != bits[number]:
                    bits[number], grew[number], latest = value, tick, tick
        return bits
