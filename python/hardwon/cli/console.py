"""What every subcommand shares: `--db`, `--json`, errors, tables and progress bars."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import click

import hardwon
from hardwon.errors import MissingFileError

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
        advice = self.store_above()
        try:
            memory = self._cleanup.enter_context(hardwon.open(self.db, create=create))
        except MissingFileError as error:
            if advice:
                raise MissingFileError(f"{error}; {advice}") from None
            raise
        if advice:
            click.echo(_printable(f"Made a new store in this folder; {advice}"), err=True)
        return memory

    def store_above(self) -> str | None:
        """Advice for one who has named no store, and has one only in a folder further up."""
        from hardwon.memory import DEFAULT_PATH

        if self.db is not None or os.environ.get("HARDWON_DB") or os.path.exists(DEFAULT_PATH):
            return None
        from pathlib import Path

        with suppress(FileNotFoundError):  # The current folder may have been deleted.
            for folder in Path.cwd().parents:
                if os.path.isfile(store := folder / DEFAULT_PATH):
                    return f"to use the one at {store}, name it with --db or $HARDWON_DB"
        return None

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


class HintingGroup(click.Group):
    """A group whose name invites use without a subcommand. `hint` says what to type instead."""

    def __init__(self, *args: Any, hint: str, **options: Any) -> None:
        super().__init__(*args, **options)
        self._hint = hint

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()}\n{self._hint}")

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError as error:
            ctx.fail(f"{error.format_message()}\n{self._hint}")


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
