"""JavaScript and TypeScript, with the conventions of Jest, Vitest, Mocha and node:test."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Node

from hardwon.code.facts import EVERYTHING, Definition
from hardwon.code.languages import is_test_file, language_of
from hardwon.code.languages.modules import Modules, folders_above, join
from hardwon.code.languages.reader import Reader, children_of, of_type

_FUNCTIONS = frozenset(
    {"function_declaration", "generator_function_declaration", "function_expression"}
    | {"generator_function", "arrow_function"}
)
_CLASSES = frozenset({"class_declaration", "abstract_class_declaration", "class"})
_TYPES = frozenset({"interface_declaration", "type_alias_declaration", "enum_declaration"})
_TEST_CALL = re.compile(
    r"(?:(?P<suite>[xf]?describe|suite|context|test\.describe)|[xf]?it|test|specify|Deno\.test)"
    r"(?:\.(?:only|skip|concurrent|serial|failing|fails))*(?:\.(?:each|for|\w+If)\s*[(`<].*)?",
    re.DOTALL,
)
_EXPORTED = re.compile(r"(?:module\.)?exports\.([\w$]+)|module\.exports")
_PROTOTYPE = re.compile(r"([\w$]+)\.prototype\.([\w$]+)")
_IMPLICIT = re.compile(r"constructor|toString|toJSON|valueOf|then|next|return|\[.*")
_COMPUTED_CALL = re.compile(r"]\(")
_EXTENDS = re.compile(r"extends\s+([\w$.]+)")
_SUFFIX = re.compile(r"(\.d)?\.[cm]?[jt]sx?$")


class FileReader(Reader):
    query = """
        [(comment) (regex)] @comment
        (string_fragment) @string
        (call_expression) @call
    """
    branch_words = frozenset({"if", "for", "while", "case", "catch", "&&", "||", "??", "?"})

    def grammar(self) -> Callable[[], object]:
        if language_of(self.path) == "javascript":
            return tree_sitter_javascript.language
        if self.path.endswith(".tsx"):
            return tree_sitter_typescript.language_tsx
        return tree_sitter_typescript.language_typescript

    def outline(self, root: Node, captures: dict[str, list[Node]]) -> None:
        for statement in root.named_children:
            self._statement(statement)
        suites: list[tuple[int, Definition]] = []
        has_tests = is_test_file(self.path)
        for call in sorted(captures.get("call", []), key=lambda node: node.start_byte):
            function = call.child_by_field_name("function")
            if function and function.type in ("identifier", "import"):
                self._require(call, self.text(function))
            if has_tests:
                self._test(call, suites)

    def inspect(self, definition: Definition, code: str) -> None:
        if _COMPUTED_CALL.search(code):
            definition.references.append(f".{EVERYTHING}")

    def _statement(self, node: Node) -> None:
        if node.type == "import_statement":
            self._import(node)
        elif node.type == "export_statement":
            self._export(node)
        elif node.type == "expression_statement":
            for assignment in of_type(node.named_children, "assignment_expression"):
                self._assignment(assignment)
        else:
            self._declaration(node, node)

    def _declaration(self, whole: Node, node: Node) -> str:
        """Gives the name declared, if there is just one."""
        if node.type in _FUNCTIONS | _CLASSES | _TYPES:
            name = self.take_name(node) or "default"
            self._value(whole, name, node)
            return name
        declarators = of_type(node.named_children, "variable_declarator")
        for declarator in declarators:
            value = declarator.child_by_field_name("value")
            name = self.field(declarator, "name")
            if value and name[:1] not in "[{" and not self.text(value).startswith("require("):
                self.take_name(declarator)
                self._value(whole if len(declarators) == 1 else declarator, name, value)
        return ""

    def _value(self, whole: Node, name: str, value: Node) -> None:
        if value.type in _FUNCTIONS:
            self.define(whole, name, "function", body_line=whole.start_point[0] + 2)
        elif value.type in _TYPES:
            self.define(whole, name, "class")
        elif value.type in _CLASSES:
            self._class(whole, name, value)
        else:
            self.define(whole, name, "variable", runs_until=whole.end_byte)

    def _class(self, whole: Node, name: str, node: Node) -> None:
        heritage = "".join(map(self.text, of_type(node.named_children, "class_heritage")))
        self.define(whole, name, "class", bases=_EXTENDS.findall(heritage)[:1])
        for member in children_of(node, "body"):
            value = member.child_by_field_name("value")
            if member.type == "method_definition" or (value and value.type in _FUNCTIONS):
                method = self.take_name(member) or self.field(member, "property")
                implicit = bool(_IMPLICIT.fullmatch(method))
                decorated = "decorator" in (
                    neighbour.type
                    for neighbour in (member.prev_sibling, member.child(0))
                    if neighbour
                )
                self.define(
                    member, method, "function", name, owner=name, always_runs=implicit
                ).may_run = decorated

    def _assignment(self, node: Node) -> None:
        target, value = self.field(node, "left"), node.child_by_field_name("right")
        if value and (exported := _EXPORTED.fullmatch(target)):
            self.blank(node.child_by_field_name("left"))
            if value.type == "identifier":
                self.bind(exported[1] or "default", "", self.text(value))
                self.blank(value)
            else:
                self._value(node, exported[1] or "default", value)
        elif value and value.type in _FUNCTIONS and (method := _PROTOTYPE.fullmatch(target)):
            self.blank(node.child_by_field_name("left"))
            self.define(node, method[2], "function", method[1], owner=method[1])

    def _import(self, node: Node) -> None:
        source = self._note_source(node)
        for clause in of_type(node.named_children, "import_clause", "import_require_clause"):
            required = self._note_source(clause)
            for item in clause.named_children:
                if item.type == "identifier":
                    self.bind(self.text(item), required or source, "" if required else "default")
                elif item.type == "namespace_import":
                    self.bind(self.text(item.named_children[-1]), source)
                self._specifiers(item, source)
        self.blank(node)

    def _export(self, node: Node) -> None:
        if declaration := node.child_by_field_name("declaration"):
            name = self._declaration(node, declaration)
            if name and of_type(node.children, "default"):
                self.bind("default", "", name)
        elif value := node.child_by_field_name("value"):
            self._value(node, "default", value)
        elif not of_type(node.children, "="):
            source = self._note_source(node)
            for item in node.children:
                if item.type == "*":
                    self.bind(EVERYTHING, source)
                elif item.type == "namespace_export":
                    self.bind(self.text(item.named_children[-1]), source)
                self._specifiers(item, source)
            self.blank(node)

    def _note_source(self, node: Node) -> str:
        source = self.field(node, "source")[1:-1]
        if source:
            self.load(node, source)
            if of_type(node.children, "type"):
                self.define(node, "import type", "variable")
        return source

    def _specifiers(self, clause: Node, source: str) -> None:
        for item in of_type(clause.named_children, "import_specifier", "export_specifier"):
            name = self.field(item, "name")
            self.bind(self.field(item, "alias") or name, source, name)

    def _require(self, call: Node, function: str) -> None:
        literals = of_type(children_of(call, "arguments"), "string")
        if function not in ("require", "import") or not literals:
            return
        source = self.text(literals[0])[1:-1]
        self.load(call, source)
        holder = call.parent
        if holder and holder.type == "await_expression":
            holder = holder.parent
        if holder and holder.type == "variable_declarator":
            if self.field(holder, "name").startswith("{"):
                for item in children_of(holder, "name"):
                    name = self.field(item, "key") or self.text(item)
                    self.bind(self.field(item, "value") or name, source, name)
                self.take_name(holder)
            else:
                self.bind(self.take_name(holder), source)
        else:
            # The module is used in place, so any of it may be: give it a name, and mention that.
            alias = f"required{call.start_byte}"
            self.bind(alias, source)
            self.module.references.append(alias)

    def _test(self, call: Node, suites: list[tuple[int, Definition]]) -> None:
        function, arguments = call.child_by_field_name("function"), children_of(call, "arguments")
        match = function and _TEST_CALL.fullmatch(self.text(function))
        if not match or len(arguments) < 2:
            return
        while suites and suites[-1][0] <= call.start_byte:
            suites.pop()
        if not suites or suites[-1][1].kind != "test":
            title = self.text(arguments[0]).strip("'\"`")
            parent = suites[-1][1].name if suites else ""
            found = self.define(call, title, "class" if match["suite"] else "test", parent)
            found.alias = f"{found.name} test"  # Titles often repeat the name of what they test.
            suites.append((call.end_byte, found))


class Layout(Modules):
    manifest = "package.json"
    default_exports = ("default",)

    def location(self, path: str) -> str:
        return _SUFFIX.sub("", path)

    def locate(self, module: str, importer: str) -> list[str]:
        module = self.location(module)
        if module.startswith("."):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(importer), module))
            return self._entry("" if target == "." else target)
        for name, folder in self.packages.items():
            if f"{module}/".startswith(f"{name}/"):
                return self._entry(join(folder, module[len(name) + 1 :]))
        # An alias that a bundler or tsconfig.json sets up, such as `@/lib/cart` or `src/cart`.
        prefix, _, rest = module.partition("/")
        aliased = self._by_ending.get(module if prefix[:1].isalnum() else rest, [])
        return aliased if rest else []

    def _entry(self, target: str) -> list[str]:
        entries = [join(target, entry) for entry in ("", "index", "src/index", "lib/index")]
        return [entry for entry in entries if entry in self.files][:1]

    def prepare(self) -> None:
        endings = defaultdict(list)
        for location in self.files.entries:
            name = location.removesuffix("/index")
            for folder in folders_above(name):
                endings[name.removeprefix(folder).lstrip("/")].append(location)
        self._by_ending = self.watch("endings", endings)
