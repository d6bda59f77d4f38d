"""Which tests can reach a definition.

This is rapid type analysis (Bacon and Sweeney, 1996), for each test on its own: `x.save()` reaches
the `save` of just those classes that the same test also reaches. Every node carries a bit for each
test, so that one pass serves them all.

Python modules often inspect other modules as they load. That fetches functions without calling
them, so it counts only for the tests that go on to use what was fetched.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from functools import reduce
from operator import or_

from hardwon.code.facts import EVERYTHING, Node, every_module, member_id, node_id
from hardwon.code.languages import family_of
from hardwon.code.languages.modules import folders_above
from hardwon.code.network import Network

# From about here, combining the bits of all tests costs more than walking the graph.
_MANY_TESTS = 5000


class Reach:
    """Serves one question, and reads only the files that lead to what is asked about."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._unread = set(network.paths)
        # For each id, the ids that lead to it.
        self._sources: dict[str, list[str]] = defaultdict(list)
        self._guessers: dict[str, list[str]] = defaultdict(list)
        self._loaders: dict[str, list[str]] = defaultdict(list)
        self._gates: dict[str, tuple[str, str, str]] = {}
        """For a method: its class, its name, and the name that means any."""
        self._reflected: set[str] = set()
        self._tests: set[str] = set()

    def tests_reaching(self, ids: list[str]) -> set[str]:
        # Most tests get there by no method of an unknown object, and so need no bit.
        near = self._plainly_upstream(ids, self._loaders, until=self._reflected)
        near |= self._plainly_upstream(near & self._reflected, {}, known=near)
        certain = near & self._tests
        if len(certain) == self._network.total_tests:
            return certain
        order = self._upstream(ids, self._ever)
        if not (tests := [id for id in order if id in self._tests and id not in certain]):
            return certain
        reflected = [id for id in order if id in self._reflected]
        running = self._upstream(reflected, self._running)
        order |= {id: [] for id in reflected}

        def arriving(starts: list[str]) -> set[str]:
            start = {id: 1 << bit for bit, id in enumerate(starts)}
            bits = self._flow(running, start)
            bits = self._flow(order, start | {id: bits[id] for id in reflected})
            digits = reversed(f"{reduce(or_, map(bits.__getitem__, ids)):b}")
            return {id for id, digit in zip(starts, digits, strict=False) if digit == "1"}

        if len(tests) > _MANY_TESTS:
            # A test reaches all that loading its file does, and files are far fewer.
            files = arriving(sorted({id.partition("::")[0] for id in tests}))
            certain.update(id for id in tests if id.partition("::")[0] in files)
            tests = [id for id in tests if id not in certain]
        return certain | arriving(tests) if tests else certain

    def unreached(self, nodes: list[Node]) -> list[Node]:
        """Those that no test leads to by name. Reflection and callbacks do not count."""
        self._read(self._network.paths)
        order = self._upstream([node.id for node in nodes], self._by_name)
        bits = self._flow(order, dict.fromkeys(self._tests, 1), any_name=False)
        return [node for node in nodes if not bits[node.id]]

    def _by_name(self, id: str) -> list[str]:
        return [*self._sources.get(id, ()), *self._loaders.get(id, ())]

    def _running(self, id: str) -> list[str]:
        return [*self._sources.get(id, ()), *self._guessers.get(id, ())]

    def _ever(self, id: str) -> list[str]:
        return [*self._running(id), *self._loaders.get(id, ())]

    def _read(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path in self._unread:
                self._unread.remove(path)
                family = family_of(path)
                for node in self._network.by_id(path).values():
                    self._connect(node, family)
                for hub in map(every_module, folders_above(path)):
                    self._sources[path].append(hub)
                    self._sources[node_id(path, EVERYTHING)].append(node_id(hub, EVERYTHING))

    def _connect(self, node: Node, family: str | None) -> None:
        id, sources = node.id, self._sources
        loading = self._loaders if node.kind == "module" and family == "python" else sources
        for target in node.imports + node.calls + node.uses:
            (loading if "::" in target else sources)[target].append(id)
        for name in node.asks:
            loading[member_id(family, name)].append(id)
        for target in node.guesses:
            if family == "python" and target.endswith(EVERYTHING):
                self._reflect(node, target)
            else:
                self._guessers[target].append(id)
        holder = node.owner or node.parent or id
        if node.always_runs:
            sources[id].append(holder)
        elif node.may_run:
            self._guessers[id].append(holder)
        if node.member:
            asked = member_id(family, node.member)
            if node.owner:
                self._gates[id] = (holder, asked, member_id(family, EVERYTHING))
            else:
                sources[id].append(asked)
        if node.kind == "test":
            self._tests.add(id)

    def _reflect(self, node: Node, target: str) -> None:
        """What a node fetches is reached through it, and through wherever it may be kept."""
        keepers = [id for id in node.uses if "::" in id and self._network[id].kind == "variable"]
        keepers.append(node.id if node.name else node_id(node.path, EVERYTHING))
        self._reflected.add(target)
        self._guessers[target] += keepers
        # Its modules are loaded in any case.
        self._guessers[target.partition("::")[0]].append(node.id)

    def _plainly_upstream(
        self,
        targets: Iterable[str],
        loaders: Mapping[str, list[str]],
        *,
        until: Container[str] = (),
        known: Iterable[str] = (),
    ) -> set[str]:
        """What leads to the targets through no gate. Goes no further from `until` or `known`."""
        found, frontier = {*known, *targets}, set(targets)
        while frontier:
            further: set[str] = set()
            for id in frontier:
                if self._unread:
                    self._read(self._network.leading_to(id))
                if id not in until:
                    further.update(
                        self._sources.get(id, ()), self._guessers.get(id, ()), loaders.get(id, ())
                    )
            frontier = further - found
            found |= frontier
        return found

    def _upstream(
        self, targets: Iterable[str], inputs: Callable[[str], list[str]]
    ) -> dict[str, list[str]]:
        """All that leads to the targets, with its inputs. Sources are first, but around cycles."""
        order: dict[str, list[str]] = {}
        seen = set()
        pending: list[str | tuple[str, list[str]]] = list(targets)
        while pending:
            id = pending.pop()
            if isinstance(id, tuple):
                order[id[0]] = id[1]
            elif id not in seen:
                seen.add(id)
                if self._unread:
                    self._read(self._network.leading_to(id))
                pending.append((id, sources := inputs(id)))
                pending += sources
                pending += self._gates.get(id, ())
        return order

    def _flow(
        self, order: dict[str, list[str]], start: dict[str, int], *, any_name: bool = True
    ) -> dict[str, int]:
        """Sweeps through the order, passing on the bits of only those nodes whose bits grew."""
        number = {id: place for place, id in enumerate(order)}
        onward: dict[int, list[int]] = defaultdict(list)
        gated: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        for place, (id, sources) in enumerate(order.items()):
            for source in sources:
                onward[number[source]].append(place)
            if id in self._gates:
                owner, name, anything = map(number.__getitem__, self._gates[id])
                gate = (place, owner, name, anything if any_name else name)
                for part in {*gate[1:]}:
                    gated[part].append(gate)
        bits = [start.get(id, 0) for id in order]
        grown, place = bytearray(map(bool, bits)), 0
        while (place := grown.find(1, place)) >= 0 or (place := grown.find(1)) >= 0:
            grown[place], value = 0, bits[place]
            for target in onward.get(place, ()):
                old = bits[target]
                if (new := old | value if old else value) != old:
                    bits[target], grown[target] = new, 1
            for target, owner, name, anything in gated.get(place, ()):
                old = bits[target]
                if (new := old | bits[owner] & (bits[name] | bits[anything])) != old:
                    bits[target], grown[target] = new, 1
        return dict(zip(order, bits, strict=True))
