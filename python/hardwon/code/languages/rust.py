"""Rust, with Cargo's layout. The items of an inline `mod` count as its file's."""

import posixpath
import re
from collections.abc import Callable

import tree_sitter_rust
from tree_sitter import Node

from hardwon.code.facts import EVERYTHING, Definition, Kind
from hardwon.code.languages.modules import Modules, folders_above, join
from hardwon.code.languages.reader import Reader, children_of

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("struct_item", "enum_item", "union_item", "type_item", "trait_item"), "class"),
    **dict.fromkeys(("const_item", "static_item"), "variable"),
    **dict.fromkeys(("function_item", "macro_definition"), "function"),
}
_TEST_ATTRIBUTE = re.compile(r"#\[\s*(\w+::)*(\w*test|test_case|quickcheck)\b")
_MEMBER_DOT = re.compile(r"(?<!self)(?<!\.)\.(?!\.)")
# Called by operators, conversions, formatting and the end of a scope.
_IMPLICIT = re.compile(
    r"drop|fmt|from|next|into_iter|hash|eq|(partial_)?cmp|(deref|index)(_mut)?|neg|not"
    r"|(add|sub|mul|div|rem|bit(and|or|xor)|sh[lr])(_assign)?"
)
_TYPE_NAME = re.compile(r"(?:&|'\w+|\bmut\b|\bdyn\b|\s|\w+::)*(\w*)")


class FileReader(Reader):
    query = """
        [(line_comment) (block_comment) (char_literal) (lifetime)] @comment
        (string_content) @string
        (use_declaration) @import
    """
    branch_words = frozenset({"if", "for", "while", "loop", "=>", "&&", "||"})

    def grammar(self) -> Callable[[], object]:
        return tree_sitter_rust.language

    def outline(self, root: Node, captures: dict[str, list[Node]]) -> None:
        for statement in captures.get("import", []):
            outermost = root.child_with_descendant(statement)
            self._use(statement, inline=bool(outermost and outermost.type == "mod_item"))
            self.blank(statement)
        pending = [(root.named_children, "")]
        while pending:
            items, module = pending.pop()
            for item, attributes in _with_attributes(items):
                if item.type == "mod_item":
                    name = self.take_name(item)
                    if body := children_of(item, "body"):
                        self.bind(name, "")
                        pending.append((body, f"{module}::{name}" if module else name))
                elif item.type in _KINDS or item.type == "impl_item":
                    self._item(item, attributes, module)

    def _item(self, item: Node, attributes: list[Node], module: str) -> None:
        if item.type == "impl_item":
            owner = "".join(_TYPE_NAME.findall(self.field(item, "type"))[:1])
            body = item.child_by_field_name("body")
            # What an `impl` block names is in use when its type is, and not as the file loads.
            if owner and body:
                self.define(
                    item, f"impl {owner}", "variable", module, owner=owner, always_runs=True
                )
            self._methods(item, owner, owner, may_run=bool(self.field(item, "trait")))
            return
        name = self.take_name(item)
        is_test = any(_TEST_ATTRIBUTE.match(self.text(attribute)) for attribute in attributes)
        kind = "test" if is_test and item.type == "function_item" else _KINDS[item.type]
        first = attributes[0] if attributes else None
        definition = self.define(item, name, kind, module, first=first)
        # A test often has the name of the function that it tests.
        definition.alias = f"{name} test" if kind == "test" else name
        if item.type == "macro_definition":
            definition.owner = EVERYTHING
        elif item.type == "trait_item":
            self._methods(item, name, EVERYTHING, may_run=False)

    def _methods(self, item: Node, parent: str, owner: str, *, may_run: bool) -> None:
        for method, attributes in _with_attributes(children_of(item, "body")):
            if method.type == "function_item":
                name, first = self.take_name(method), attributes[0] if attributes else None
                defined = self.define(method, name, "function", parent, first=first)
                defined.owner, defined.may_run = owner or EVERYTHING, may_run
                defined.always_runs = may_run and bool(_IMPLICIT.fullmatch(name))

    def code_between(self, start: int, end: int) -> str:
        # Paths use `::`, so what precedes a dot is a value, even if a module has its name.
        return _MEMBER_DOT.sub(" .", super().code_between(start, end))

    def inspect(self, definition: Definition, code: str) -> None:
        # Macros are in scope without an import, so they are matched by name as members are.
        definition.references += sorted({f".{name}(" for name in re.findall(r"\b(\w+)!", code)})

    def _use(self, statement: Node, *, inline: bool) -> None:
        pending = [(statement.child_by_field_name("argument"), "")]
        while pending:
            node, prefix = pending.pop()
            if not node or node.type.endswith("comment"):
                continue
            if node.type == "use_list":
                pending += [(child, prefix) for child in node.named_children]
            elif node.type == "scoped_use_list":
                inner = f"{prefix}{self.field(node, 'path')}::"
                pending.append((node.child_by_field_name("list"), inner))
            else:
                alias = self.field(node, "alias")
                path = prefix + (self.field(node, "path") if alias else self.text(node))
                parts = [part for part in path.split("::") if part not in ("", "self")]
                parts = parts[inline and parts[:1] == ["super"] :]
                if parts:
                    attribute = ".".join(parts).removesuffix(EVERYTHING).rstrip(".")
                    self.bind(alias or parts[-1], "", attribute)
                    self.load(statement, "", attribute)


def _with_attributes(items: list[Node]) -> list[tuple[Node, list[Node]]]:
    found: list[tuple[Node, list[Node]]] = []
    attributes: list[Node] = []
    for item in items:
        if item.type == "attribute_item":
            attributes.append(item)
        elif not item.type.endswith("comment"):
            found.append((item, attributes))
            attributes = []
    return found


class Layout(Modules):
    manifest = "Cargo.toml"
    are_values = False

    def location(self, path: str) -> str:
        folder, file = posixpath.split(path)
        return folder if file in ("lib.rs", "main.rs", "mod.rs") else path.removesuffix(".rs")

    def children(self, location: str, name: str) -> list[str]:
        if name == "self":
            return [location]
        if name == "super":
            # Inside an inline `mod`, it is this very file.
            return [posixpath.dirname(location), location]
        if name == "crate":
            return [self._crate_root(location)]
        candidates = [join(location, name), self._crates.get(name, location)]
        if self._stands_alone(location):
            candidates.append(join(posixpath.dirname(location), name))
        return [found for found in candidates if found in self.files and found != location][:1]

    def _stands_alone(self, location: str) -> bool:
        """Whether it is a crate of one file, such as an integration test."""
        return posixpath.dirname(location) not in self.files

    def _crate_root(self, location: str) -> str:
        for folder in folders_above(f"{location}/"):
            if any(file.endswith(("lib.rs", "main.rs")) for file in self.files.get(folder, [])):
                return folder
        return location

    def prepare(self) -> None:
        packages = self.packages.items()
        self._crates = {name.replace("-", "_"): join(folder, "src") for name, folder in packages}
