"""One version of a folder's graph, read a file at a time as questions lead there."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property

from hardwon.code.facts import EVERYTHING, Node, member_id
from hardwon.code.languages import family_of, is_test_code
from hardwon.code.lookups import Marked, mark
from hardwon.code.results import Details, Neighbour
from hardwon.code.tables import Tables
from hardwon.errors import NotFoundError

_HAS_TESTS = "::tests"


def mentions(nodes: list[Node]) -> set[int]:
    """The marks by which `Network` finds a file: what it defines, and what it leads to."""
    family, ids, names = family_of(nodes[0].id), set[str](), set[str]()
    for node in nodes:
        ids.update(node.imports, node.calls, node.uses, node.guesses)
        ids.update(id.partition("::")[0] for id in node.guesses)
        ids.add(_defines(node.id))
        names.update(node.asks)
    ids.difference_update(node.id for node in nodes)
    ids.update(member_id(family, name) for name in names)
    ids.update(_HAS_TESTS for node in nodes if node.kind == "test")
    return set(map(mark, ids))


class Network:
    """Raises `Overtaken` if it must read more after another version has been stored."""

    def __init__(self, tables: Tables) -> None:
        with tables.db.read():
            self.version = tables.version()
            self.paths = dict.fromkeys(tables.sources()).keys()
            self.total_tests = tables.counts()["test"]
        self._tables = tables
        self._files: dict[str, dict[str, Node]] = {}

    @cached_property
    def _mentions(self) -> Marked:
        return self._tables.marked("mentions", self.version)

    def by_id(self, path: str) -> dict[str, Node]:
        """With the node that stands for everything in the file."""
        if path not in self._files:
            if path not in self.paths:
                return {}
            self._files[path] = {node.id: node for node in self._tables.nodes(path, self.version)}
        return self._files[path]

    def file(self, path: str) -> list[Node]:
        return [node for node in self.by_id(path).values() if node.name != EVERYTHING]

    def __getitem__(self, id: str) -> Node:
        return self.by_id(id.partition("::")[0])[id]

    def __contains__(self, id: str) -> bool:
        path, _, name = id.partition("::")
        return name != EVERYTHING and id in self.by_id(path)

    def leading_to(self, id: str) -> list[str]:
        """Every file that has a relation to the id, and perhaps others."""
        path = id.partition("::")[0]
        return self._mentions.files(mark(id)) + ([path] if path in self.paths else [])

    def tests(self) -> list[Node]:
        return [node for node in self._near(_HAS_TESTS) if node.kind == "test"]

    def product_functions(self, paths: Iterable[str]) -> list[Node]:
        """Functions that are neither tests nor their helpers."""
        return [
            node
            for path in paths
            if not is_test_code(path)
            for node in self.by_id(path).values()
            if node.kind == "function" and not node.name.startswith("tests::")
        ]

    def find(self, name: str) -> list[Node]:
        """By id, or by any dotted ending of one, such as `total` or `cart.Cart.total`."""
        if name in self:
            return [self[name]]
        ending = _dotted(name)
        found = [node for node in self._near(_defines(name)) if _dotted(node.id).endswith(ending)]
        if not found:
            raise NotFoundError(f"nothing in the code graph is called {name!r}")
        return found

    def owners_of_lines(self, path: str) -> dict[int, Node]:
        """The innermost definition around each line of a file, else its module."""
        spans = [(span, node) for node in self.file(path) for span in node.spans]
        spans.sort(key=lambda item: (item[0][0], -item[0][1]))
        return {line: node for (first, last, _), node in spans for line in range(first, last + 1)}

    def details(self, nodes: list[Node], covers: dict[str, list[str]]) -> list[Details]:
        return [
            Details(
                node.id,
                node.kind,
                node.spans[0][:2] if node.spans else None,
                node.complexity,
                contains=[n.id for n in self.file(node.path) if n.parent == node.id],
                imports=node.imports,
                calls=node.calls,
                uses=[id for id in node.uses if id != node.parent],
                tests=node.tests,
                tested_by=[test.id for test in self._near(node.id) if node.id in test.tests],
                covers=[id for id in covers.get(node.id, ()) if id in self],
                covered_by=sorted(test for test, entered in covers.items() if node.id in entered),
            )
            for node in nodes
        ]

    def callers(self, targets: list[Node], depth: int | None) -> list[Neighbour]:
        @cache
        def referrers(path: str) -> dict[str, list[str]]:
            family, found = family_of(path), defaultdict(list)
            for node in self.file(path):
                for id in node.calls + node.uses + [member_id(family, name) for name in node.asks]:
                    if id != node.parent:
                        found[id].append(node.id)
            return found

        def naming(id: str) -> list[str]:
            return [other for path in self.leading_to(id) for other in referrers(path).get(id, ())]

        def step(node: Node) -> dict[str, bool]:
            certain = dict.fromkeys(naming(node.id), True)
            if node.member in ("__init__", "__new__", "constructor"):
                making = (id for id in naming(node.owner) if node.owner in self[id].calls)
                return dict.fromkeys(making, True) | certain
            if node.kind != "function" or not node.member:
                return certain
            asking = naming(member_id(family_of(node.path), node.member))
            return dict.fromkeys(asking, False) | certain

        return self._spread(targets, depth, step)

    def dependencies(
        self, targets: list[Node], depth: int | None, reverse: bool
    ) -> list[Neighbour]:
        @cache
        def imports(path: str) -> dict[str, bool]:
            return {id: True for node in self.file(path) for id in node.imports}

        def step(module: Node) -> dict[str, bool]:
            if not reverse:
                return imports(module.id)
            return {path: True for path in self.leading_to(module.id) if module.id in imports(path)}

        return self._spread([self[node.path] for node in targets], depth, step)

    def cycles(self) -> list[list[str]]:
        """Leaves out imports inside functions and those for type checkers."""
        import rustworkx

        imports = self._tables.loads(self.version)
        graph: rustworkx.PyDiGraph[str, None] = rustworkx.PyDiGraph()
        number = dict(zip(imports, graph.add_nodes_from(list(imports)), strict=True))
        graph.add_edges_from_no_data(
            [(number[path], number[other]) for path in imports for other in imports[path]]
        )
        groups = rustworkx.strongly_connected_components(graph)
        return sorted(sorted(graph[i] for i in group) for group in groups if len(group) > 1)

    def _near(self, id: str) -> list[Node]:
        return [node for path in sorted(set(self.leading_to(id))) for node in self.file(path)]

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
                for other, certain in step(self[id]).items():
                    if other not in found and other not in origin:
                        reached[other] = reached.get(other, False) or (sure and certain)
            for id, sure in reached.items():
                node = self[id]
                found[id] = Neighbour(id, node.kind, self.line(node), distance, sure)
            frontier = reached
        return sorted(found.values(), key=lambda near: (near.distance, not near.certain, near.id))

    def line(self, node: Node) -> int:
        """An inherited test has no lines of its own, and takes its class's."""
        return (node.spans or self[node.parent].spans)[0][0]


def _defines(id: str) -> str:
    return f"::defines {_dotted(id).rpartition('.')[2]}"


def _dotted(id: str) -> str:
    path, _, name = id.partition("::")
    if family_of(path):
        path = path.rpartition(".")[0].removesuffix("/__init__")
    return f".{path}.{name}".replace("/", ".").replace("::", ".").rstrip(".")
