"""Writes the results as Markdown, with what grows too fast and what was not timed."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import click

import hardwon
from benches.timed.journal import Result
from benches.timed.running import AREAS, Run
from hardwon.adapters import hnswlib
from hardwon.cli import main
from hardwon.memory import PARTS

# A job may take this many times longer than its size explains, as caches stop holding the data.
_SLACK = {"fixed": 3.0, "rows": 2.0, "once": 2.0}
_NOISE_SECONDS = {"python": 0.001, "adapters": 0.001, "mcp": 0.002, "cli": 0.1}
_Rows = dict[tuple[str, str], dict[tuple[str, int], Result]]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.2g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _by_operation(results: Iterable[Result]) -> _Rows:
    rows: _Rows = {}
    for each in sorted(results, key=lambda each: each.rows):
        rows.setdefault((each.operation, each.interface), {})[each.engine, each.rows] = each
    return rows


def outgrown(results: Iterable[Result]) -> list[tuple[Result, Result]]:
    """Pairs of sizes between which the time grew faster than the job, the worst first."""
    found = []
    for cells in _by_operation(each for each in results if not each.error).values():
        for small, large in pairwise(cells[key] for key in sorted(cells)):
            growth = 1 if large.job == "fixed" else large.rows / small.rows
            allowed = small.seconds * growth * _SLACK[large.job] + _NOISE_SECONDS[large.interface]
            if small.engine == large.engine and large.seconds > allowed:
                found.append((small, large))
    return sorted(found, key=lambda pair: -pair[1].seconds)


def _methods() -> Iterator[str]:
    from hardwon.adapters.langchain import HardwonVectorStore
    from hardwon.adapters.langgraph import HardwonStore
    from hardwon.adapters.openai_agents import HardwonSession

    with hardwon.open(":memory:") as mem:
        objects = {name: getattr(mem, name) for name in (*PARTS, "task")} | {
            "memory": mem,
            "collection": mem.collection("notes"),
            "q": mem.qlearner("agent"),
            "log": mem.kv.log("said"),
            "tasks": mem.swarm.tasks,
            "beliefs": mem.swarm.beliefs,
        }
    kinds = {name: type(value) for name, value in objects.items()} | {
        "index": hardwon.Index,
        "hnswlib": hnswlib.Index,
        "langchain": HardwonVectorStore,
        "langgraph": HardwonStore,
        "session": HardwonSession,
    }
    for part, kind in kinds.items():
        for name, method in inspect.getmembers(kind, inspect.isroutine):
            ours = str(getattr(method, "__module__", "")).startswith("hardwon.")
            if ours and callable(method) and (name[0] != "_" or name in ("__call__", "__len__")):
                yield f"{part}.{name}"


def _commands(command: click.Command, words: str = "") -> Iterator[str]:
    if not isinstance(command, click.Group):
        yield words
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from _commands(command.get_command(context, name), f"{words}{name} ")


def untimed(results: Sequence[Result]) -> list[str]:
    """The public methods, commands and tools that no result covers."""
    from hardwon.mcp.tools import Tools

    def reached(interface: str) -> list[Result]:
        return [each for each in results if each.interface == interface and not each.error]

    called = {each.operation.split()[0] for each in reached("python") + reached("adapters")}
    typed = [f"{each.reaches} " for each in reached("cli")] + ["mcp " for _ in reached("mcp")]
    tools = {each.reaches for each in reached("mcp")}
    return [
        *(name for name in _methods() if name not in called),
        *(
            f"hardwon {words.strip()}"
            for words in _commands(main)
            if not any(command.startswith(words) for command in typed)
        ),
        *(f"tool {name}" for name in vars(Tools) if name[0] != "_" and name not in tools),
    ]


def _area(results: Sequence[Result]) -> str:
    columns = sorted({(each.engine, each.rows) for each in results})
    header = [f"{engine} {rows:,}" for engine, rows in columns]
    rows = []
    for (operation, interface), cells in _by_operation(results).items():
        times = [
            ""
            if not (cell := cells.get(key))
            else "failed"
            if cell.error
            else milliseconds(cell.seconds)
            for key in columns
        ]
        timed = [cells[key] for key in sorted(cells) if not cells[key].error]
        peaks = {cell.engine: f"{cell.megabytes:,.0f}" for cell in timed}
        rows.append([f"`{operation}`", interface, *times, " / ".join(peaks.values())])
    return _table(["operation", "through", *header, "peak MB"], rows)


def _losses(results: Sequence[Result], unfinished: Sequence[tuple[Run, str, str]]) -> str:
    rows = [
        (f"{each.engine} {each.rows:,}", f"`{each.operation}` through {each.interface}", each.error)
        for each in results
        if each.error
    ]
    rows += [(str(run), f"the rest of {stage}", why) for run, stage, why in unfinished]
    cells = [(run, what, " ".join(why.replace("|", "/").split())[:200]) for run, what, why in rows]
    return _table(["run", "what", "why"], cells) if cells else "None."


def markdown(
    results: Sequence[Result],
    unfinished: Sequence[tuple[Run, str, str]],
    method: str,
    complete: bool,
) -> str:
    grown = [
        [
            f"`{large.operation}`",
            large.interface,
            large.engine,
            "fixed" if large.job == "fixed" else "linear",
            *(f"{milliseconds(each.seconds)} at {each.rows:,}" for each in (small, large)),
        ]
        for small, large in outgrown(results)
    ]
    header = ["operation", "through", "engine", "its job", "from", "to"]
    sections = ["# Times of all operations", method, "## Failed or unfinished"]
    sections += [_losses(results, unfinished), "## Growing faster than their job"]
    sections.append(_table(header, grown) if grown else "None.")
    if complete:
        missing = ", ".join(f"`{name}`" for name in untimed(results))
        sections += ["## Not timed", missing or "None."]
    for area in AREAS:
        if own := [each for each in results if each.area == area]:
            sections += [f"## {area}", _area(own)]
    return "\n\n".join(sections) + "\n"
