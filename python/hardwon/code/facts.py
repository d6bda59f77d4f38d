"""What is known of one file: its `Facts` from parsing, then its `Node`s from linking."""

from typing import Literal, TypeAlias

import msgspec

Kind: TypeAlias = Literal["module", "class", "function", "test", "variable"]

EVERYTHING = "*"
"""As a name: all that a module defines, or any member, for code that computes the name."""


class Binding(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """`alias` stands for the dotted `attribute` of `module`, where "" is this very module.

    The alias `*` brings in every name.
    """

    alias: str
    module: str
    attribute: str = ""


class Definition(msgspec.Struct, array_like=True, gc=False):
    name: str
    """Qualified, as in `Cart::total`. The module's is empty."""
    kind: Kind
    lines: tuple[int, int] = (1, 1)
    indent: int = 0
    parent: str = ""
    body_line: int = 0
    """Lines before this one run when the function is defined, not when it is called."""
    alias: str = ""
    """What other code calls it, where that is not `name`."""
    owner: str = ""
    """For a method, the type whose instances have it. `*` if any type may."""
    complexity: int = 1
    always_runs: bool = False
    """Runs whenever its owner or module is used: a constructor, operator or set-up hook."""
    may_run: bool = False
    """Code outside the project may call it back."""
    registers: bool = False
    """Fills a container that outlives it, so what it decorates may be called from there."""
    computes_imports: bool = False
    bases: list[str] = []
    decorators: list[str] = []
    parameters: list[str] = []
    references: list[str] = []
    """Dotted names. One that starts with `.` is on an unknown object; a call ends with `(`."""
    strings: list[str] = []
    """Literals that look like names."""
    loads: list[tuple[str, str]] = []
    """The module and attribute of each import."""

    @property
    def surface(self) -> tuple[object, ...]:
        """All of it that the links of other files depend on."""
        return self.name, self.kind, self.bases, self.decorators, self.registers

    @property
    def is_fixture(self) -> bool:
        return any(name.endswith("fixture") for name in self.decorators)

    @property
    def short_name(self) -> str:
        return self.name.rpartition("::")[2]


class Facts(msgspec.Struct, array_like=True, gc=False):
    definitions: list[Definition]
    bindings: list[Binding]
    has_errors: bool = False


class Node(msgspec.Struct, array_like=True, gc=False):
    """A definition with its relations, which name other nodes by id."""

    id: str
    kind: Kind
    spans: list[tuple[int, int, int]] = []
    """First line, last line and indent of each place that defines it."""
    headers: list[tuple[int, int]] = []
    """Ranges of lines that run when a function is defined, not when it is called."""
    parent: str = ""
    complexity: int = 1
    member: str = ""
    """Runs if code asks an object for this name, provided that `owner`, if any, is in use."""
    owner: str = ""
    always_runs: bool = False
    may_run: bool = False
    imports: list[str] = []
    calls: list[str] = []
    uses: list[str] = []
    tests: list[str] = []
    asks: list[str] = []
    """Members of objects whose type is not known."""
    guesses: list[str] = []
    """What it may reach by reflection or a callback."""

    @property
    def path(self) -> str:
        return self.id.partition("::")[0]

    @property
    def name(self) -> str:
        return self.id.partition("::")[2]


def every_module(folder: str) -> str:
    """Stands, where a path would, for all the files below a folder."""
    return f"{folder}/{EVERYTHING}"


def member_id(family: str | None, name: str) -> str:
    """Stands, where an id would, for a member of that name on any object."""
    return f"::{family}::{name}"


def node_id(path: str, name: str) -> str:
    return f"{path}::{name}" if name else path
