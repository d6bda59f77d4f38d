"""What every subcommand shares: `--db`, `--json`, errors, tables and progress bars."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import click

import hardwon

if TYPE_CHECKING:
    from hardwon.memory import Memory

# Stored text must not be able to send escape sequences to the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Console:
    """The store and the output of one run of a subcommand."""

    def __init__(self, db: str | None, as_json: bool, cleanup: ExitStack) -> None:
        self.db = db
        self.as_json = as_json
        self._cleanup = cleanup

    def open(self, *, create: bool = False) -> Memory:
        """Only commands that write pass `create`, so a mistyped path is an error for the rest."""
        self.find_embedder()
        return self._cleanup.enter_context(hardwon.open(self.db, create=create))

    def find_embedder(self, reference: str | None = None) -> None:
        """Let an embedder's module be in the current folder, as it may be for a script."""
        if folder := embedder_folder(reference):
            sys.path.append(folder)
            self._cleanup.callback(sys.path.remove, folder)

    def show(self, result: object, text: str) -> None:
        """Print `result` (JSON values, structs, dataclasses) with `--json`, else `text`."""
        if self.as_json:
            import msgspec

            click.echo(msgspec.json.encode(result, enc_hook=lambda value: value.tolist()))
        elif text:
            click.echo(_printable(text))

    def progress(self, label: str) -> Callable[[int, int], None]:
        """A (done, total) callback. Its bar shows on a terminal, after a second of work."""
        from tqdm import tqdm

        bar = self._cleanup.enter_context(tqdm(desc=label, delay=1, disable=None, leave=False))

        def advance(done: int, total: int) -> None:
            bar.total = total or None
            bar.update(done - bar.n)

        return advance


def embedder_folder(reference: str | None = None) -> str | None:
    """The current folder, if it holds the module of `reference` or of $HARDWON_EMBEDDER."""
    module = re.split("[.:]", reference or os.environ.get("HARDWON_EMBEDDER", ""))[0]
    return os.getcwd() if module and PathFinder.find_spec(module, [os.getcwd()]) else None


def with_console(function: Callable[..., None]) -> Callable[..., None]:
    """Adds `--db` and `--json`, and passes a `Console` as the first argument."""

    @click.option(
        "--db",
        metavar="FILE",
        help="The store. Default: $HARDWON_DB, else .hardwon/memory.db.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @functools.wraps(function)
    def run(db: str | None, as_json: bool, **arguments: Any) -> None:
        try:
            with ExitStack() as cleanup:
                function(Console(db, as_json, cleanup), **arguments)
        except hardwon.Error as error:
            if not as_json:
                raise click.ClickException(_printable(str(error))) from error
            click.echo(json.dumps({"error": type(error).__name__, "message": str(error)}), err=True)
            raise SystemExit(1) from error

    return run


class _Json(click.ParamType):  # type: ignore[type-arg]
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError) as error:
            examples = """'{"user": "a"}' or '"a text"'"""
            self.fail(f"not JSON: {error}. Write it like {examples}", param, ctx)


JSON = _Json()
"""The type of an option whose value is JSON text."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> str:
    """Aligned columns, each cell on one line. Gives `empty` where there are no rows."""
    lines = [[_cell(value) for value in row] for row in rows]
    if not lines:
        return empty
    lines.insert(0, list(header))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def file_size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    text = "" if value is None else " ".join(str(value).split())
    return text if len(text) <= 100 else f"{text[:97]}..."


def _printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\ufffd", text.replace("\r\n", "\n"))
