"""What the code graph answers with. An id is `path::Class::name`, as pytest writes it."""

import msgspec


class IndexReport(msgspec.Struct, frozen=True):
    root: str
    parsed: int
    unchanged: int
    removed: int
    nodes: dict[str, int]
    relations: dict[str, int]
    syntax_errors: list[str]
    """Files of which only the parts that parse are in the graph."""
    skipped: dict[str, str]
    """Why each file or folder that could not be indexed was left out."""


class Impact(msgspec.Struct, frozen=True):
    tests: list[str]
    total_tests: int
    changed: list[str]
    """The definitions that the change touches."""
    untraced: list[str]
    """Changed files that are not code, such as data or settings. They select every test."""


class Function(msgspec.Struct, frozen=True):
    id: str
    line: int
    complexity: int


class Gap(msgspec.Struct, frozen=True):
    id: str
    line: int
    complexity: int
    coverage: float
    missing_lines: list[int]


class Neighbour(msgspec.Struct, frozen=True):
    id: str
    kind: str
    line: int
    distance: int = 1
    certain: bool = True
    """False where only the name of a method matches, on an object whose type is not known."""


class Details(msgspec.Struct, frozen=True):
    """One node with all of its relations."""

    id: str
    kind: str
    lines: tuple[int, int] | None
    complexity: int
    contains: list[str]
    imports: list[str]
    calls: list[str]
    uses: list[str]
    tests: list[str]
    tested_by: list[str]
    covers: list[str]
    covered_by: list[str]


class CodeHit(msgspec.Struct, frozen=True):
    id: str
    kind: str
    line: int
    score: float
    text: str
