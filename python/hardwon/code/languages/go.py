"""Go, where the files of a folder share their names."""

import posixpath
import re
from collections.abc import Callable

import tree_sitter_go
from tree_sitter import Node

from hardwon.code.facts import EVERYTHING
from hardwon.code.languages import is_test_file
from hardwon.code.languages.modules import Modules, join
from hardwon.code.languages.reader import Reader, of_type

_TEST = re.compile(r"(Test|Fuzz|Example)(?![a-z])\w*")
_RECEIVER = re.compile(r"(\w+)(?:\[.*])?\s*\)$")
_PACKAGE_NAME = re.compile(r"(\w+)(?:[/.]v\d+)?$")


class FileReader(Reader):
    query = """
        [(comment) (rune_literal) (package_clause)] @comment
        [(interpreted_string_literal) (raw_string_literal)] @string
        (import_spec) @import
        [(type_spec) (type_alias) (var_spec) (const_spec)] @spec
    """
    branch_words = frozenset({"if", "for", "case", "&&", "||"})

    def grammar(self) -> Callable[[], object]:
        return tree_sitter_go.language

    def outline(self, root: Node, captures: dict[str, list[Node]]) -> None:
        for spec in captures.get("import", []):
            package = self.field(spec, "path")[1:-1]
            alias = self.field(spec, "name") or "".join(_PACKAGE_NAME.findall(package))
            if alias != "_":
                self.bind(EVERYTHING if alias == "." else alias, package)
            self.load(spec, package)
            self.blank(spec)
        for node in of_type(root.named_children, "function_declaration", "method_declaration"):
            self._function(node)
        for spec in captures.get("spec", []):
            statement = root.child_with_descendant(spec)
            if statement and not statement.child_by_field_name("body"):
                self._spec(spec)

    def _function(self, node: Node) -> None:
        name = self.take_name(node)
        if receiver := _RECEIVER.search(self.field(node, "receiver")):
            # An exported method may satisfy an interface of any other package.
            owner = receiver[1]
            self.define(node, name, "function", owner, owner=owner, may_run=name[:1].isupper())
        elif name in ("init", "TestMain"):
            self.define(node, name, "function", always_runs=True)
        else:
            is_test = is_test_file(self.path) and _TEST.fullmatch(name)
            self.define(node, name, "test" if is_test else "function")

    def _spec(self, spec: Node) -> None:
        names = of_type(spec.children_by_field_name("name"), "identifier", "type_identifier")
        name = self.take_name(spec)
        if spec.type.startswith("type"):
            self.define(spec, name, "class")
        else:
            self.define(spec, name, "variable", runs_until=spec.end_byte)
            for other in names[1:]:
                self.bind(self.text(other), "", name)


class Layout(Modules):
    manifest = "go.mod"
    are_values = False

    def location(self, path: str) -> str:
        return posixpath.dirname(path)

    def locate(self, module: str, importer: str) -> list[str]:
        if declared := self.packages:
            inside = [name for name in declared if f"{module}/".startswith(f"{name}/")]
            folders = [join(declared[name], module[len(name) + 1 :]) for name in inside]
        else:
            parts = module.split("/")
            folders = [join(*parts[start:]) for start in range(1, len(parts))]
        return [folder for folder in folders if folder in self.files][:1]

    def loaded_with(self, path: str) -> list[str]:
        if not is_test_file(path):
            return []
        return [file for file in self.files.get(self.location(path), []) if file != path]
