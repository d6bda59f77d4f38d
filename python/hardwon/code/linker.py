"""Turns the names in one file's facts into relations between nodes.

Where a name cannot be followed, the linker errs towards a relation: a test that is run for nothing
costs seconds, and one that is skipped wrongly hides a fault.
"""

import re
from collections.abc import Iterable

from hardwon.code.facts import EVERYTHING, Definition, Facts, Node, every_module, node_id
from hardwon.code.languages import is_test_code, is_test_file
from hardwon.code.symbols import Chain, Meaning, Symbol, Symbols, split

_SELF = frozenset({"self", "cls", "this", "Self"})
_REFLECTS_ON_MODULE = frozenset({"globals(", "locals(", "eval(", "exec(", "sys.modules"})
_LOADS_BY_NAME = ("import_module(", "__import__(", "importorskip(", "run_module(", "sys.executable")
_FOREIGN_REGISTRY = re.compile(r"register|receiver|hook|listen|task|handler", re.IGNORECASE)
_RELATIONS = ("imports", "calls", "uses", "tests", "asks", "guesses")


def link(path: str, facts: Facts, symbols: Symbols) -> list[Node]:
    return _FileLinker(path, facts, symbols).nodes()


class _FileLinker:
    def __init__(self, path: str, facts: Facts, symbols: Symbols) -> None:
        self._path = path
        self._facts = facts
        self._symbols = symbols
        self._modules = symbols.modules
        self._location = symbols.modules.location(path)
        self._defined = {definition.name: definition for definition in facts.definitions}
        self._nodes: dict[str, Node] = {}
        self._is_test_code = is_test_code(path)

    def nodes(self) -> list[Node]:
        for definition in self._facts.definitions:
            self._link(definition)
        for definition in self._facts.definitions:
            if definition.kind == "class" and self._is_collected(definition):
                self._inherit_tests(Symbol(self._path, definition))
        self._nodes[self._path].uses += self._modules.loaded_with(self._path)
        self._add_everything()
        for node in self._nodes.values():
            if node.kind == "test":
                reached = (id for id in node.calls + node.uses if "::" in id and id != node.parent)
                node.tests = [id for id in reached if not is_test_code(id.partition("::")[0])]
            node.uses = list(set(node.uses).difference(node.calls))
            for relation in _RELATIONS:
                setattr(node, relation, sorted(set(getattr(node, relation))))
        return list(self._nodes.values())

    def _link(self, definition: Definition) -> None:
        id = node_id(self._path, definition.name)
        # Overloads, property setters and conditional definitions share one node.
        node = self._nodes.setdefault(id, Node(id, definition.kind, complexity=0))
        node.spans.append((*definition.lines, definition.indent))
        if definition.body_line:
            node.headers.append((definition.lines[0], definition.body_line))
        node.complexity = max(node.complexity, definition.complexity)
        node.always_runs |= definition.always_runs
        node.may_run |= definition.may_run or any(map(self._registers, definition.decorators))
        owners = self._owners(definition)
        if definition.name:
            parent = definition.parent if definition.parent in self._defined else ""
            node.parent = node_id(self._path, parent)
            node.uses.append(node.parent)
        if definition.kind == "test":
            node.may_run &= not self._is_test_code
            if owners and not self._is_collected(owners[0].definition):
                node.kind = "function"
        if definition.owner and (definition.kind != "test" or not self._is_test_code):
            node.member = definition.short_name
            node.owner = owners[0].id if owners else ""
        if definition.kind == "class":
            self._link_class(node, Symbol(self._path, definition))
            owners = [Symbol(self._path, definition)]
        for module, attribute in definition.loads:
            node.imports += self._loaded_files(module, split(attribute))
        for reference in definition.references:
            self._link_reference(node, definition, reference, owners)
        self._link_strings(node, definition)
        if definition.kind == "test" or definition.is_fixture:
            self._link_fixtures(node, definition.parameters + definition.strings)

    def _owners(self, definition: Definition) -> list[Symbol]:
        if definition.owner in ("", EVERYTHING):
            return []
        meaning = self._symbols.resolve(self._location, (definition.owner,))
        return [symbol for symbol, _ in meaning.symbols]

    def _link_reference(
        self, node: Node, definition: Definition, reference: str, owners: list[Symbol]
    ) -> None:
        direct = node.calls if reference.endswith("(") else node.uses
        head, *rest = chain = split(reference.rstrip("("))
        if not head or head in _SELF or (head == "super" and definition.owner):
            node.asks += rest
            for owner in owners if head and rest else ():
                found = self._symbols.member(owner, rest[0], inherited=head == "super")
                (node.uses if rest[1:] else direct).extend(symbol.id for symbol in found)
            return
        if reference in _REFLECTS_ON_MODULE:
            node.guesses.append(node_id(self._path, EVERYTHING))
        if definition.kind == "class":
            node.uses += [symbol.id for symbol in self._symbols.member(owners[0], head)]
        meaning = self._symbols.resolve(self._location, chain)
        self._link_meaning(node, meaning, direct)
        if not meaning.symbols:
            node.asks += rest

    def _link_meaning(self, node: Node, meaning: Meaning, direct: list[str]) -> None:
        for symbol, rest in meaning.symbols:
            (node.uses if rest else direct).append(symbol.id)
            members = self._symbols.member(symbol, rest[0]) if rest else []
            (node.uses if rest[1:] else direct).extend(member.id for member in members)
            node.asks += rest[bool(members) :]
        node.guesses += self._everything_in(meaning.modules)

    def _link_strings(self, node: Node, definition: Definition) -> None:
        """Names in strings: `getattr(x, "name")`, `patch("pkg.name")`, `python -m pkg`."""
        loads = any(map(" ".join(definition.references).__contains__, _LOADS_BY_NAME))
        for text in definition.strings if definition.name != "__all__" else ():
            chain = tuple(filter(None, re.split(r"[.:]", text)))
            node.asks += chain[-1:]
            if len(chain) > 1 or loads or definition.name == "pytest_plugins":
                for location in self._symbols.locate(chain[0], self._path):
                    self._link_meaning(
                        node, self._symbols.resolve(location, chain[1:]), node.guesses
                    )
                    main = self._modules.children(location, "__main__") if loads else []
                    node.guesses += self._everything_in(main)
        if definition.computes_imports:
            # Most often the name is that of a plug-in in the same top package.
            package = self._path.rpartition("/")[0]
            while package.rpartition("/")[0] in self._modules.files and "/" in package:
                package = package.rpartition("/")[0]
            node.guesses.append(node_id(every_module(package), EVERYTHING))

    def _link_fixtures(self, node: Node, names: list[str]) -> None:
        """Pytest passes fixtures by name, from the class, the file, or a conftest.py above it."""
        files = [self._path, *self._modules.loaded_with(self._path)]
        for name in names:
            node.asks.append(name)
            for file in files:
                meaning = self._symbols.resolve(self._modules.location(file), (name,))
                node.uses += [s.id for s, _ in meaning.symbols if s.definition.is_fixture]

    def _link_class(self, node: Node, cls: Symbol) -> None:
        ancestors, foreign = self._symbols.ancestry(cls)
        if foreign:
            # Code that we cannot see may call any of them.
            methods = self._symbols.methods(cls)
            node.guesses += [method.id for method in methods if method.definition.kind != "test"]
        if len(ancestors) > 1 and not self._is_collected(cls.definition):
            node.member = "__subclasses__"
            hooks = self._symbols.member(cls, "__init_subclass__", inherited=True)
            self._nodes[self._path].calls += [hook.id for hook in hooks]
            node.may_run |= any(hook.definition.registers for hook in hooks) or any(
                self._registers(decorator, ancestor.path)
                for ancestor in ancestors[1:]
                for decorator in ancestor.definition.decorators
            )
        if self._is_test_code:
            self._link_fixtures(node, cls.definition.strings)

    def _is_collected(self, cls: Definition) -> bool:
        if cls.short_name.startswith("Test") and is_test_file(self._path):
            return True
        ancestors, foreign = self._symbols.ancestry(Symbol(self._path, cls))
        bases = foreign + [ancestor.definition.name for ancestor in ancestors[1:]]
        named_for_tests = self._is_test_code or "test" in self._path.rpartition("/")[2]
        return named_for_tests and any(base.endswith("TestCase") for base in bases)

    def _inherit_tests(self, cls: Symbol) -> None:
        for method in self._symbols.methods(cls):
            id = f"{cls.id}::{method.definition.short_name}"
            if method.definition.kind == "test" and id not in self._nodes:
                self._nodes[id] = Node(id, "test", parent=cls.id, calls=[method.id], uses=[cls.id])

    def _registers(self, decorator: str, path: str | None = None) -> bool:
        """Whether what it decorates can be called without being named, as a route is."""
        location = self._modules.location(path or self._path)
        found = self._symbols.resolve(location, split(decorator)).symbols
        if not found:
            return bool(_FOREIGN_REGISTRY.search(decorator))
        return any(
            rest
            or symbol.definition.kind == "variable"
            or any(part.definition.registers for part in [symbol, *self._constructors(symbol)])
            for symbol, rest in found
        )

    def _constructors(self, cls: Symbol) -> list[Symbol]:
        names = ("__new__", "__init__", "__call__")
        return [method for name in names for method in self._symbols.member(cls, name)]

    def _loaded_files(self, module: str, attribute: Chain) -> list[str]:
        locations = self._symbols.locate(module, self._path)
        for name in attribute:
            children = [c for found in locations for c in self._modules.children(found, name)[:1]]
            if not children:
                break
            locations = children
        files = (file for location in locations for file in self._modules.files.get(location, []))
        package_files = len(locations) == 1 and len(self._modules.files.get(locations[0], [])) > 1
        return [f for f in files if f != self._path and not (package_files and is_test_file(f))]

    def _everything_in(self, locations: Iterable[str]) -> list[str]:
        files = self._modules.files
        name = EVERYTHING if self._modules.are_values else ""
        return [node_id(file, name) for found in locations for file in files.get(found, [])]

    def _add_everything(self) -> None:
        """The node that stands for whatever can be fetched from this module."""
        node = Node(node_id(self._path, EVERYTHING), "variable", uses=[self._path])
        node.uses += [
            other.id
            for other in self._nodes.values()
            if other.parent == self._path and other.kind != "test"
        ]
        for binding in self._facts.bindings:
            for location in self._symbols.locate(binding.module, self._path):
                meaning = self._symbols.resolve(location, split(binding.attribute))
                node.uses += [symbol.id for symbol, _ in meaning.symbols]
                if binding.alias == EVERYTHING or self._path.endswith("__init__.py"):
                    node.guesses += self._everything_in(meaning.modules)
        self._nodes[node.id] = node
