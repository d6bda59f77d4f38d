"""The nodes of one folder in memory, and the ways to look them up."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from hardwon.code.facts import EVERYTHING, Node
from hardwon.code.languages import family_of, is_test_code
from hardwon.code.reach import Reach
from hardwon.code.results import Details, Neighbour
from hardwon.errors import NotFoundError


class Network:
    def __init__(self, nodes: list[Node]) -> None:
        self._all = nodes
        self.nodes = {node.id: node for node in nodes if node.name != EVERYTHING}
        self.tests = [node for node in nodes if node.kind == "test"]

    @cached_property
    def reach(self) -> Reach:
        return Reach(self._all)

    @cached_property
    def files(self) -> dict[str, list[Node]]:
        files = defaultdict(list)
        for node in self.nodes.values():
            files[node.path].append(node)
        return dict(files)

    def product_functions(self) -> list[Node]:
        """Functions that are neither tests nor their helpers."""
        return [
            node
            for path, nodes in self.files.items()
            if not is_test_code(path)
            for node in nodes
            if node.kind == "function" and not node.name.startswith("tests::")
        ]

    def find(self, name: str) -> list[Node]:
        """By id, or by any dotted ending of one, such as `total` or `cart.Cart.total`."""
        if name in self.nodes:
            return [self.nodes[name]]
        ending, last = _dotted(name), _dotted(name).rpartition(".")[2]
        found = [n for id, n in self.nodes.items() if last in id and _dotted(id).endswith(ending)]
        if not found:
            raise NotFoundError(f"nothing in the code graph is called {name!r}")
        return found

    def owners_of_lines(self, path: str) -> dict[int, Node]:
        """The innermost definition around each line of a file, else its module."""
        spans = [(span, node) for node in self.files[path] for span in node.spans]
        spans.sort(key=lambda item: (item[0][0], -item[0][1]))
        return {line: node for (first, last, _), node in spans for line in range(first, last + 1)}

    def details(self, nodes: list[Node], covers: dict[str, list[str]]) -> list[Details]:
        return [
            Details(
                node.id,
                node.kind,
                node.spans[0][:2] if node.spans else None,
                node.complexity,
                contains=[n.id for n in self.files[node.path] if n.parent == node.id],
                imports=node.imports,
                calls=node.calls,
                uses=[id for id in node.uses if id != node.parent],
                tests=node.tests,
                tested_by=[test.id for test in self.tests if node.id in test.tests],
                covers=[id for id in covers.get(node.id, ()) if id in self.nodes],
                covered_by=sorted(test for test, entered in covers.items() if node.id in entered),
            )
            for node in nodes
        ]

    def callers(self, targets: list[Node], depth: int | None) -> list[Neighbour]:
        certain, by_name = defaultdict(list), defaultdict(list)
        for node in self.nodes.values():
            for id in node.calls + node.uses:
                if id != node.parent:
                    certain[id].append(node.id)
            for name in node.asks:
                by_name[name].append(node.id)

        def step(node: Node) -> dict[str, bool]:
            family = family_of(node.path)
            asking = (id for id in by_name[node.member] if family_of(self.nodes[id].path) == family)
            if node.member in ("__init__", "__new__", "constructor"):
                asking = (id for id in certain[node.owner] if node.owner in self.nodes[id].calls)
                return dict.fromkeys([*asking, *certain[node.id]], True)
            possible = dict.fromkeys(asking if node.kind == "function" else (), False)
            return possible | dict.fromkeys(certain[node.id], True)

        return self._spread(targets, depth, step)

    def imports(self, *, on_load: bool = False) -> dict[str, set[str]]:
        """With `on_load`, leaves out imports inside functions and those for type checkers."""
        return {
            path: {id for node in nodes if not on_load or not node.name for id in node.imports}
            for path, nodes in self.files.items()
        }

    def dependencies(
        self, targets: list[Node], depth: int | None, reverse: bool
    ) -> list[Neighbour]:
        linked: dict[str, dict[str, bool]] = defaultdict(dict)
        for path, imported in self.imports().items():
            for other in imported:
                linked[other if reverse else path][path if reverse else other] = True
        modules = [self.nodes[node.path] for node in targets]
        return self._spread(modules, depth, lambda module: linked[module.id])

    def cycles(self) -> list[list[str]]:
        import rustworkx

        imports = self.imports(on_load=True)
        graph: rustworkx.PyDiGraph[str, None] = rustworkx.PyDiGraph()
        number = dict(zip(imports, graph.add_nodes_from(list(imports)), strict=True))
        graph.add_edges_from_no_data(
            [(number[path], number[other]) for path in imports for other in imports[path]]
        )
        groups = rustworkx.strongly_connected_components(graph)
        return sorted(sorted(graph[i] for i in group) for group in groups if len(group) > 1)

    def _spread(
        self, start: Iterable[Node], depth: int | None, step: Callable[[Node], dict[str, bool]]
    ) -> list[Neighbour]:
        found: dict[str, Neighbour] = {}
        frontier = {node.id: True for node in start}
        origin, distance = set(frontier), 0
        while frontier and distance != depth:
            distance += 1
            reached: dict[str, bool] = {}
            for id, sure in frontier.items():
                for other, certain in step(self.nodes[id]).items():
                    if other not in found and other not in origin:
                        reached[other] = reached.get(other, False) or (sure and certain)
            for id, sure in reached.items():
                node = self.nodes[id]
                found[id] = Neighbour(id, node.kind, self.line(node), distance, sure)
            frontier = reached
        return sorted(found.values(), key=lambda near: (near.distance, not near.certain, near.id))

    def line(self, node: Node) -> int:
        """An inherited test has no lines of its own, and takes its class's."""
        return (node.spans or self.nodes[node.parent].spans)[0][0]


def _dotted(id: str) -> str:
    path, _, name = id.partition("::")
    if family_of(path):
        path = path.rpartition(".")[0].removesuffix("/__init__")
    return f".{path}.{name}".replace("/", ".").replace("::", ".").rstrip(".")
