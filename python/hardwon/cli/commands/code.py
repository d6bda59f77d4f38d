"""`hardwon code`: index a project, and ask what a change breaks and what is not tested."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TextIO

import click

from hardwon.cli.console import Console, table, with_console

if TYPE_CHECKING:
    from hardwon.code import Neighbour

_root = click.option(
    "--root", metavar="FOLDER", help="Which indexed folder. Default: the one that you are in."
)
_limit = click.option("--limit", default=30, show_default=True, help="How many to show.")
_depth = click.option(
    "--depth", default=1, show_default=True, help="How many steps to follow; 0 for all."
)


@click.group("code")
def command() -> None:
    """Index source code, and find impacted tests, untested functions and callers."""


@command.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--embed", is_flag=True, help="Also embed now, instead of at the first search.")
@with_console
def index(console: Console, folder: str, embed: bool) -> None:
    """Build or update the graph of FOLDER: Python, JavaScript, TypeScript, Rust and Go."""
    graph = console.open(create=True).code
    report = graph.index(folder, embed=embed, progress=console.progress("indexing"))
    lines = [
        f"{report.root}: {report.parsed:,} files parsed, {report.unchanged:,} unchanged, "
        f"{report.removed:,} removed",
        "nodes: " + ", ".join(f"{kind} {count:,}" for kind, count in report.nodes.items()),
        "relations: " + ", ".join(f"{kind} {count:,}" for kind, count in report.relations.items()),
        *(f"syntax errors in {path}; the rest of it is indexed" for path in report.syntax_errors),
        *(f"skipped {path}: {reason}" for path, reason in report.skipped.items()),
    ]
    console.show(report, "\n".join(lines))


@command.command()
@click.argument("changed", nargs=-1)
@click.option(
    "--diff",
    type=click.File(encoding="utf-8", errors="replace"),
    help="A unified diff that has been applied; - for standard input.",
)
@click.option("--since", metavar="REVISION", help="Compare with this Git revision.")
@click.option("--files", is_flag=True, help="Print the test files, not each test.")
@_root
@with_console
def impact(
    console: Console,
    changed: tuple[str, ...],
    diff: TextIO | None,
    since: str | None,
    files: bool,
    root: str | None,
) -> None:
    """Print the tests that a change can break, one a line.

    CHANGED is files, folders, FILE:LINE, FILE:FIRST-LAST or names of definitions. With nothing
    given, the change is all that Git has not committed.
    """
    found = console.open().code.impact(
        [os.path.abspath(name) if os.path.exists(name) else name for name in changed],
        diff=diff.read() if diff else None,
        since=since or (None if changed or diff else "HEAD"),
        root=root,
    )
    shown = dict.fromkeys(test.partition("::")[0] if files else test for test in found.tests)
    console.show(found, "\n".join(shown))
    if not console.as_json:
        untraced = ", ".join(map(repr, found.untraced))
        why = f"; the graph cannot follow {untraced}" if untraced else ""
        click.echo(f"{len(found.tests):,} of {found.total_tests:,} tests{why}", err=True)


@command.command()
@_limit
@_root
@with_console
def untested(console: Console, limit: int, root: str | None) -> None:
    """List functions that no test runs, most complex first."""
    found = console.open().code.untested(limit, root=root)
    rows = [(function.complexity, function.line, function.id) for function in found]
    console.show(found, table(("complexity", "line", "function"), rows, "None is untested."))


@command.command()
@_limit
@_root
@with_console
def gaps(console: Console, limit: int, root: str | None) -> None:
    """List functions with lines that the last coverage report missed, riskiest first."""
    found = console.open().code.gaps(limit, root=root)
    rows = [
        (gap.id, gap.complexity, f"{gap.coverage:.0%}", " ".join(map(str, gap.missing_lines)))
        for gap in found
    ]
    header = ("function", "complexity", "covered", "missing lines")
    console.show(found, table(header, rows, "Every measured line is covered."))


@command.command()
@click.argument("name")
@_depth
@_root
@with_console
def callers(console: Console, name: str, depth: int, root: str | None) -> None:
    """List what calls or refers to NAME, such as `total` or `cart.Cart.total`."""
    _show_neighbours(console, console.open().code.callers(name, depth or None, root=root))


@command.command()
@click.argument("name")
@click.option("--reverse", is_flag=True, help="List the files that import it instead.")
@_depth
@_root
@with_console
def dependencies(console: Console, name: str, reverse: bool, depth: int, root: str | None) -> None:
    """List the project's files that the file or module NAME imports."""
    graph = console.open().code
    _show_neighbours(console, graph.dependencies(name, depth or None, reverse=reverse, root=root))


@command.command()
@_root
@with_console
def cycles(console: Console, root: str | None) -> None:
    """List groups of files that import each other, one group a line."""
    found = console.open().code.cycles(root=root)
    console.show(found, "\n".join(" <-> ".join(group) for group in found) or "No import cycles.")


@command.command()
@click.argument("name")
@_root
@with_console
def show(console: Console, name: str, root: str | None) -> None:
    """Show a file, class, function or test with all of its relations."""
    found = console.open().code.show(name, root=root)
    lines = []
    for node in found:
        where = f", lines {node.lines[0]}-{node.lines[1]}" if node.lines else ""
        lines.append(f"{node.id} ({node.kind}{where}, complexity {node.complexity})")
        for relation in node.__struct_fields__[4:]:
            lines += [f"  {relation.replace('_', ' ')} {id}" for id in getattr(node, relation)]
    console.show(found, "\n".join(lines))


@command.command()
@click.argument("text")
@click.option("-k", default=10, show_default=True, help="How many results.")
@click.option("--tests", is_flag=True, help="Search the tests instead.")
@_root
@with_console
def search(console: Console, text: str, k: int, tests: bool, root: str | None) -> None:
    """Find functions and classes by what they do. The first search embeds the code."""
    progress = console.progress("embedding")
    found = console.open().code.search(text, k, tests=tests, root=root, progress=progress)
    rows = [(hit.score, hit.kind, hit.line, hit.id) for hit in found]
    console.show(found, table(("score", "kind", "line", "id"), rows, "Nothing found."))


@command.command()
@with_console
def roots(console: Console) -> None:
    """List the indexed folders."""
    found = console.open().code.roots()
    console.show(found, "\n".join(found) or "No code is indexed.")


@command.command()
@click.argument("folder")
@with_console
def forget(console: Console, folder: str) -> None:
    """Remove the graph, coverage and search entries of FOLDER. Its files are not touched."""
    root = console.open().code.forget(folder)
    console.show({"forgotten": root}, f"Forgot {root}")


def _show_neighbours(console: Console, found: list[Neighbour]) -> None:
    rows = [(n.distance, n.line, n.id, "" if n.certain else "by name only") for n in found]
    console.show(found, table(("steps", "line", "id", ""), rows, "None."))
