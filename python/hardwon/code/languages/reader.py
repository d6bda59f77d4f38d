"""What reading a source file involves in every language.

Tree-sitter finds the definitions, imports, strings and comments. With the last three blanked out,
one regular expression lists the names in each definition. That is several times faster than
visiting every identifier, and it also sees into Rust's macros and around syntax errors.
"""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from hardwon.code.facts import Binding, Definition, Facts, Kind

_NAME = r"(?:[^\W\d]|[$\#](?=\w))[\w$]*+"
_REFERENCE = re.compile(
    rf"""(?: (?<!\.)\. | :: | (?<![\w$]) )
         {_NAME} (?: (?:\.|::|\?\.) {_NAME} )*+
         (?: \( | (?!["']|=[^=>]) )""",
    re.VERBOSE,
)
_BROKEN_CHAIN = re.compile(r"\.\s+")
_WORDS_ONLY = str.maketrans(dict.fromkeys("()[]{}:;,!", " "))
_DEFAULT = re.compile(r"= ?([\w.]+)")
_BLANK = b"\0"
_SEPARATOR = re.compile(r"\?\.|::")
_NAME_LIKE = re.compile(rb"[A-Za-z_][\w.:]{0,200}")


@dataclass
class Span:
    definition: Definition
    start: int
    end: int
    runs_until: int
    """Calls before this byte happen as the module loads."""


@cache
def _compiled(grammar: Callable[[], object], query: str) -> tuple[Language, Query]:
    language = Language(grammar())
    return language, Query(language, query)


class Reader(ABC):
    """Reads one file. Subclasses call `define`, `bind` and `load` from `outline`."""

    query: ClassVar[str]
    """Captures `@comment`, `@string`, and whatever else `outline` needs."""
    branch_words: ClassVar[frozenset[str]]
    """Each adds one to a function's cyclomatic complexity."""

    def __init__(self, path: str, source: bytes) -> None:
        self.path = path
        self.source = source
        self._code = bytearray(source)
        self._spans: list[Span] = []
        self._bindings: list[Binding] = []
        self._loads: list[tuple[int, tuple[str, str]]] = []
        self._strings: list[tuple[int, str]] = []
        self.module = Definition("", "module", (1, max(1, len(source.splitlines()))))

    @abstractmethod
    def grammar(self) -> Callable[[], object]: ...

    @abstractmethod
    def outline(self, root: Node, captures: dict[str, list[Node]]) -> None: ...

    def inspect(self, definition: Definition, code: str) -> None:  # noqa: B027
        """Note what else matters in a definition's own code."""

    def read(self) -> Facts:
        language, query = _compiled(self.grammar(), self.query)
        root = Parser(language).parse(self.source).root_node
        captures = QueryCursor(query).captures(root)
        for node in captures.get("string", []):
            start, end = node.byte_range
            if _NAME_LIKE.fullmatch(self.source, start, end):
                self._strings.append((start, self.source[start:end].decode()))
            self._erase(start, end)
        for node in captures.get("comment", []):
            self.blank(node)
        self.outline(root, captures)
        spans = [Span(self.module, 0, len(self.source), 0)]
        spans += sorted(self._spans, key=lambda span: (span.start, -span.end))
        self._strings.sort()
        self._loads.sort()
        at_load: set[str] = set()
        # Inner definitions go first, and leave only its own code to the one around them.
        for span in reversed(spans):
            at_load |= self._collect(span)
        self.module.references = sorted(at_load.union(self.module.references))
        bindings = list(dict.fromkeys(self._bindings))
        return Facts([span.definition for span in spans], bindings, root.has_error)

    def text(self, node: Node | None) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def field(self, node: Node, name: str) -> str:
        return self.text(node.child_by_field_name(name))

    def blank(self, node: Node | None) -> None:
        if node:
            self._erase(*node.byte_range)

    def define(
        self,
        node: Node,
        name: str,
        kind: Kind,
        parent: str = "",
        *,
        first: Node | None = None,
        runs_until: int = 0,
        **details: Any,
    ) -> Definition:
        """`first` is where the definition starts, if attributes come before `node`."""
        first = first or node
        (row, indent), (last_row, last_column) = first.start_point, node.end_point
        lines = (row + 1, max(row + 1, last_row + bool(last_column)))
        qualified = f"{parent}::{name}" if parent else name
        definition = Definition(qualified, kind, lines, indent, parent, **details)
        self._spans.append(Span(definition, first.start_byte, node.end_byte, runs_until))
        return definition

    def take_name(self, node: Node) -> str:
        """A definition's name, which is thereby no reference."""
        name = node.child_by_field_name("name")
        self.blank(name)
        return self.text(name)

    def bind(self, alias: str, module: str, attribute: str = "") -> None:
        self._bindings.append(Binding(alias, module, attribute))

    def load(self, node: Node, module: str, attribute: str = "") -> None:
        self._loads.append((node.start_byte, (module, attribute)))

    def _erase(self, start: int, end: int) -> None:
        """Leaves one space, and keeps every other byte where it is."""
        if start < end:
            self._code[start:end] = b" ".ljust(end - start, _BLANK)

    def code_between(self, start: int, end: int) -> str:
        """Without what has been blanked out."""
        return self._code[start:end].translate(None, _BLANK).decode(errors="replace")

    def _collect(self, span: Span) -> set[str]:
        """Fills in a definition, and gives what it calls as the module loads."""
        definition = span.definition
        code = self.code_between(span.start, span.end)
        header = self.code_between(span.start, span.runs_until)
        self._erase(span.start, span.end)
        at_load = _references(header)
        hidden = set(definition.parameters) - {"self", "cls"}
        found = {_hide(name, hidden) for name in _references(code)}
        # A default value is looked up outside the function, whatever its parameters are called.
        found.update(_references(" ".join(_DEFAULT.findall(header))) if hidden else ())
        definition.references = sorted(found.union(definition.references) - {""})
        definition.strings = _take(self._strings, span)
        definition.loads = _take(self._loads, span)
        words = code.translate(_WORDS_ONLY).split()
        definition.complexity += sum(map(self.branch_words.__contains__, words))
        self.inspect(definition, code)
        return {name for name in at_load if name.endswith("(") or name.startswith(".")}


def _references(code: str) -> set[str]:
    words = " ".join(set(_BROKEN_CHAIN.sub(".", code).split()))
    return set(_SEPARATOR.sub(".", " ".join(_REFERENCE.findall(words))).split())


def _hide(reference: str, parameters: set[str]) -> str:
    head, dot, rest = reference.partition(".")
    return dot + rest if head.rstrip("(") in parameters else reference


def _take(placed: list[tuple[int, Any]], span: Span) -> list[Any]:
    inside = slice(bisect_left(placed, (span.start,)), bisect_left(placed, (span.end,)))
    taken = sorted({item for _, item in placed[inside]})
    del placed[inside]
    return taken


def of_type(nodes: Iterable[Node], *types: str) -> list[Node]:
    return [node for node in nodes if node.type in types]


def children_of(node: Node, field: str) -> list[Node]:
    child = node.child_by_field_name(field)
    return child.named_children if child else []
