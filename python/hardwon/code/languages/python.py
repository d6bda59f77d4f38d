"""Python, with the conventions of pytest and unittest."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable

import tree_sitter_python
from tree_sitter import Node

from hardwon.code.facts import EVERYTHING, Definition
from hardwon.code.languages import is_test_file
from hardwon.code.languages.modules import Modules, folders_above, join
from hardwon.code.languages.reader import Reader, children_of, of_type

_BLOCKS = frozenset(
    {"block", "ERROR", "elif_clause", "else_clause", "except_clause", "finally_clause"}
    | {"if_statement", "try_statement", "with_statement"}
)
_NOT_RUN_ON_IMPORT = re.compile(r"""__name__\s*==\s*["'](__main__)["']|(?:\w+\.)?(TYPE_CHECKING)""")
_HOOK = re.compile(r"__\w+__|pytest_\w+|pytestmark|(set_?up|tear_?down)\w*", re.IGNORECASE)
_AUTOUSE = re.compile(r"autouse\s*=\s*True")
_DOTTED = re.compile(r"[\w.]+")
_PARAMETER = re.compile(r"\**(\w*)")
_CASE = re.compile(r" case .*: *\n")
_COMPUTED_MEMBER = re.compile(r"""getattr\((?![^,()]+,\s*["'] *["']\s*[,)])""")
_COMPUTED_IMPORT = re.compile(
    r"""(?:import_module|__import__)\((?!\s*["'] *["']\s*\))|iter_modules\(|walk_packages\("""
)
_PICKS_MEMBERS = ("getmembers(", "attrgetter(", "methodcaller(")
_STORES = re.compile(
    r"\n *+(?:setattr\((\w+)|(\w++)[\w.]*?"
    r"(?:\[.*] *=[^=]|(?:\[.*])?\.(?:append|add|setdefault|update|insert|\w*register\w*)\())"
)
# The methods by which the standard library uses files, mappings, loaders and the like.
_PROTOCOLS = re.compile(
    r"read\w*|write\w*|flush|close|seek|tell|fileno|isatty|keys|items|values|get|send|throw"
    r"|find_spec|\w+_module|filter|format"
)
_PLAIN_DECORATORS = re.compile(
    r"(\w+\.)*(property|cached_property|setter|getter|deleter|staticmethod|classmethod"
    r"|abstractmethod|overload|override|final|\w*contextmanager|lru_cache|cache|fixture)"
)


class FileReader(Reader):
    query = """
        (comment) @comment
        (string_content) @string
        [(import_statement) (import_from_statement)] @import
    """
    branch_words = frozenset({"if", "elif", "for", "while", "except", "and", "or"})

    def grammar(self) -> Callable[[], object]:
        return tree_sitter_python.language

    def outline(self, root: Node, captures: dict[str, list[Node]]) -> None:
        for statement in captures.get("import", []):
            self._import(statement)
            self.blank(statement)
        pending = [(node, "") for node in root.named_children]
        while pending:
            node, parent = pending.pop()
            pending += self._statement(node, parent)

    def inspect(self, definition: Definition, code: str) -> None:
        definition.complexity += len(_CASE.findall(code))
        if _COMPUTED_MEMBER.search(code) or any(map(code.__contains__, _PICKS_MEMBERS)):
            definition.references.append(f".{EVERYTHING}")
        definition.computes_imports = bool(_COMPUTED_IMPORT.search(code))
        containers = {"".join(names) for names in _STORES.findall(code)} - {"self"}
        definition.registers = any(f" {name} = " not in code for name in containers)

    def _statement(self, node: Node, parent: str) -> list[tuple[Node, str]]:
        """Notes what a statement defines, and gives the statements inside it to look at."""
        inner = node.child_by_field_name("definition") or node
        if inner.type == "function_definition":
            self._function(node, inner, parent)
        elif inner.type == "class_definition":
            name = self._class(node, inner, parent).name
            return [(child, name) for child in children_of(inner, "body")]
        elif node.type in _BLOCKS:
            guard = _NOT_RUN_ON_IMPORT.fullmatch(self.field(node, "condition"))
            body = node.child_by_field_name("consequence")
            if guard and body and not parent:
                self.define(body, guard[1] or guard[2], "variable")
                return [(child, parent) for child in node.children_by_field_name("alternative")]
            return [(child, parent) for child in node.named_children]
        elif not parent:
            for assignment in of_type([node, *node.named_children[:1]], "assignment"):
                self._variable(assignment)
        return []

    def _variable(self, assignment: Node) -> None:
        name, value = self.field(assignment, "left"), assignment.child_by_field_name("right")
        if name.isidentifier() and not (value and value.type == "assignment"):
            self.blank(assignment.child_by_field_name("left"))
            variable = self.define(assignment, name, "variable", runs_until=assignment.end_byte)
            variable.always_runs = name.startswith("pytest")

    def _function(self, node: Node, function: Node, parent: str) -> None:
        body = function.child_by_field_name("body") or function
        name = self.take_name(function)
        definition = self.define(node, name, "function", parent, runs_until=body.start_byte)
        definition.owner, definition.body_line = parent, body.start_point[0] + 1
        decorations = self._decorate(definition, node)
        for parameter in children_of(function, "parameters"):
            if (match := _PARAMETER.match(self.text(parameter))) and match[1]:
                definition.parameters.append(match[1])
        definition.always_runs = bool(_HOOK.fullmatch(name) or _AUTOUSE.search(decorations))
        unusual = any(not _PLAIN_DECORATORS.fullmatch(used) for used in definition.decorators)
        definition.may_run = bool(parent and (unusual or _PROTOCOLS.fullmatch(name)))
        if definition.is_fixture:
            if renamed := re.search(r"""name\s*=\s*["'](\w+)""", decorations):
                definition.alias = f"{parent}::{renamed[1]}" if parent else renamed[1]
        elif name.startswith("test") and (parent or is_test_file(self.path)):
            # The linker knows which classes are collected, and demotes the methods of the rest.
            definition.kind = "test"

    def _class(self, node: Node, cls: Node, parent: str) -> Definition:
        name = self.take_name(cls)
        definition = self.define(node, name, "class", parent, runs_until=node.end_byte)
        self._decorate(definition, node)
        for argument in children_of(cls, "superclasses"):
            if self.field(argument, "name") == "metaclass":
                metaclass = self.field(argument, "value")
                definition.decorators += _DOTTED.findall(metaclass)[:1]
                self.module.references.append(f"{metaclass}(")
            elif argument.type not in ("keyword_argument", "comment"):
                definition.bases += _DOTTED.findall(self.text(argument))[:1]
        return definition

    def _decorate(self, definition: Definition, node: Node) -> str:
        texts = [self.text(decorator) for decorator in of_type(node.children, "decorator")]
        definition.decorators = [name for text in texts for name in _DOTTED.findall(text)[:1]]
        self.module.references += [f"{name}(" for name in definition.decorators]
        return "\n".join(texts)

    def _import(self, statement: Node) -> None:
        source = self.field(statement, "module_name").replace(" ", "")
        if of_type(statement.named_children, "wildcard_import"):
            self.bind(EVERYTHING, source)
            self.load(statement, source)
        for item in statement.children_by_field_name("name"):
            name, alias = self.field(item, "name") or self.text(item), self.field(item, "alias")
            if source:
                self.bind(alias or name, source, name)
                self.load(statement, source, name)
            else:
                package = name.partition(".")[0]
                self.bind(alias or package, name if alias else package)
                self.load(statement, name)


class Layout(Modules):
    """Any folder that is not itself a package may be on the import path."""

    def location(self, path: str) -> str:
        return f"/{path}".removesuffix(".py").removesuffix("/__init__")[1:]

    def locate(self, module: str, importer: str) -> list[str]:
        name = module.lstrip(".")
        above = list(folders_above(importer))
        if dots := len(module) - len(name):
            location = join(*above[dots - 1 : dots], *name.split("."))
            return [location] if dots <= len(above) and location in self._known else []
        found = self._importable.get(name, {})
        for folder in above:
            if folder in found and found[folder] in self.files:
                return [found[folder]]
        standard = name.partition(".")[0] in sys.stdlib_module_names
        return [] if standard else list(found.values())

    def children(self, location: str, name: str) -> list[str]:
        return [join(location, name)] if join(location, name) in self._known else []

    def loaded_with(self, path: str) -> list[str]:
        names = ["__init__.py", "conftest.py"] if is_test_file(path) else ["__init__.py"]
        files = [join(folder, name) for folder in folders_above(path) for name in names]
        return [f for f in files if f != path and f in self.files.get(self.location(f), [])]

    def prepare(self) -> None:
        files = self.files.entries
        known = {folder for location in files for folder in folders_above(f"{location}/")}
        # For each dotted name, its location as seen from each folder.
        importable: dict[str, dict[str, str]] = defaultdict(dict)
        for location in sorted(known):
            importable[join(self.root_name, location).replace("/", ".")][".."] = location
            for folder in folders_above(location):
                if not folder or folder not in files:
                    name = location.removeprefix(folder).strip("/").replace("/", ".")
                    importable[name][folder] = location
        self._known = self.watch("known", dict.fromkeys(known, True))
        self._importable = self.watch("importable", importable)
