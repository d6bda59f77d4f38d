"""What an operation is, and the store that it runs on."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

import hardwon
from benches.timed.inputs import Inputs
from hardwon.embedding import load_embedder

Job = Literal["fixed", "rows", "once"]
"""What the work must be: the same at any size, or growing with the rows. `once` is `rows` for an
operation that cannot be repeated."""


@dataclass(frozen=True)
class Operation:
    """One capability, through each interface that has it."""

    name: str
    """`part.method`, and after a space what sets this use of it apart."""
    call: Callable[[Any], object] | None
    command: str | None = None
    """The words after `hardwon`. `{x}` is the prepared value, and `{text}` a new text."""
    _: KW_ONLY
    prepare: Callable[[], Any] | None = None
    """Runs untimed before each call, and gives its argument. By default that is a new text."""
    tool: Callable[[Any], tuple[str, dict[str, Any]]] | None = None
    job: Job = "fixed"


class Scene:
    """A folder with a store that has `rows` rows in each part."""

    def __init__(self, folder: Path, rows: int, seed: int, embedder: str, resumed: int = 0) -> None:
        """Each value of `resumed` gives other texts and names."""
        self.embedder = embedder
        self._loaded = load_embedder(embedder)
        self.folder = folder
        self.rows = rows
        self.inputs = Inputs(seed + 1000 * resumed)
        self.path = folder / "memory.db"
        self.mem = self.open()
        self._numbers = count(10_000 * resumed)

    def open(self, path: Path | None = None) -> hardwon.Memory:
        return hardwon.open(path or self.path, self._loaded, seed=0)

    def reopen(self) -> None:
        self.mem.close()
        self.mem = self.open()

    def row(self) -> int:
        return int(self.inputs.rng.integers(self.rows))

    def id(self) -> str:
        """That of some row. Every part is filled under the same ids."""
        return f"r{self.row()}"

    def ids(self) -> list[str]:
        return [f"r{row}" for row in range(self.rows)]

    def fresh(self) -> str:
        return f"new{next(self._numbers)}"

    def file(self, content: str, suffix: str) -> Path:
        path = self.folder / f"{self.fresh()}{suffix}"
        path.write_text(content)
        return path


Operations = Iterator[Operation]


@dataclass(frozen=True)
class Area:
    """`fill` yields the bulk writes that make the rows, which are timed too."""

    name: str
    fill: Callable[[Scene], Operations] | None
    operations: Callable[[Scene], Operations]
    needs: tuple[str, ...] = ()
