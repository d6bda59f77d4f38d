"""Runs operations on one store, at one size, on one engine, from where its journal stops."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from benches.timed import adapters, deciding, learning, projects, storing, swarms
from benches.timed.inputs import EMBEDDER
from benches.timed.interfaces import Interfaces, Timing
from benches.timed.journal import Journal, Result, Stage
from benches.timed.scene import Area, Operation, Scene
from hardwon.embedding import MiniLM

SEARCH_ONLY_FROM = 1_000_000
NO_USEARCH = "numpy"
"""In place of an engine: the Python one as a plain install has it, with no graph to build."""
_SEARCHED = ("search", "keys", "bank", "experiences")
_PARTS = [
    Area("search", storing.fill_collection, storing.searches),
    Area("collection", None, storing.collection, ("search",)),
    Area("keys", storing.fill_keys, storing.keys),
    Area("bank", learning.fill_bank, learning.bank),
    Area("experiences", learning.fill_experiences, learning.experiences),
    Area("runs", None, learning.runs, ("bank", "experiences")),
    Area("qlearner", deciding.fill_qlearner, deciding.qlearner),
    Area("router", deciding.fill_router, deciding.router),
    Area("feedback", deciding.fill_feedback, deciding.feedback),
    Area("planner", deciding.fill_planner, deciding.planner),
    Area("code", projects.fill_code, projects.code),
    Area("tasks", swarms.fill_swarm, swarms.tasks),
    Area("swarm", None, swarms.agents, ("tasks",)),
    Area("healing", None, swarms.healing, ("tasks",)),
    Area("store", None, storing.across_parts, _SEARCHED),
]
_FILLED = tuple(area.name for area in _PARTS if area.fill)
_INDEX = [Area("index", None, adapters.index)]
_ADAPTERS = [
    Area("hnswlib", None, adapters.hnsw),
    Area("langchain", None, adapters.langchain, _SEARCHED),
    Area("langgraph", None, adapters.langgraph),
    Area("asyncio", None, adapters.awaited, ("bank", "keys")),
]
# These go through every row of every part, so their store has a tenth of the rows in each.
_WHOLE = [
    Area("upkeep", None, storing.upkeep, _FILLED),
    Area("dreams", None, learning.dreams, ("bank", "experiences")),
]
_MODEL = [Area("model", None, learning.with_the_model)]
_BY_NAME = {area.name: area for area in (*_PARTS, *_INDEX, *_ADAPTERS, *_WHOLE, *_MODEL)}
AREAS = list(_BY_NAME)


class Run(msgspec.Struct, frozen=True):
    engine: str
    rows: int
    areas: list[str]
    interfaces: list[str]
    clock: str
    seed: int
    verbose: bool

    def __str__(self) -> str:
        return f"{self.engine} {self.rows:,}"

    def fills(self) -> list[str]:
        needed = {need for name in self.areas for need in (name, *_BY_NAME[name].needs)}
        return [name for name in _FILLED if name in needed]

    def stages(self) -> list[str]:
        return [f"filling {name}" for name in self.fills()] + self.areas


def runs(options: argparse.Namespace) -> Iterator[Run]:
    """The longest first, so that the cores end together; but last the one that may not fit."""

    def run(engine: str, rows: int, areas: list[Area]) -> Iterator[Run]:
        if names := [area.name for area in areas if area.name in options.only]:
            given = options.interfaces, options.clock, options.seed, options.verbose
            yield Run(engine, rows, names, *given)

    adapted = _ADAPTERS if "adapters" in options.interfaces else []
    bare = _INDEX if "python" in options.interfaces else []
    last: list[Run] = []
    for rows in sorted(options.sizes, reverse=True):
        for engine in options.engines:
            if rows < SEARCH_ONLY_FROM:
                yield from run(engine, rows, [*_PARTS, *bare, *adapted])
                yield from run(engine, rows, _WHOLE)
            elif engine == "python":
                yield from run(NO_USEARCH, rows, _PARTS[:1])
                last += run(engine, rows, _PARTS[:1])
            else:
                yield from run(engine, rows, _PARTS[:1])
    yield from run(options.engines[-1], 100, _MODEL)
    yield from last


class _Player:
    def __init__(self, run: Run, folder: Path) -> None:
        os.environ["HARDWON_ENGINE"] = "python" if run.engine == NO_USEARCH else run.engine
        hidden = ["usearch"] if run.engine == NO_USEARCH else []
        sys.modules.update(dict.fromkeys(hidden))
        self._run = run
        self._journal = Journal(folder)
        self._tried = self._journal.results()
        first = _BY_NAME[run.areas[0]]
        rows = run.rows // 10 if first in _WHOLE else run.rows
        embedder = MiniLM.name if first in _MODEL else EMBEDDER
        self._scene = Scene(folder, rows, run.seed, embedder, len(self._journal.entries))
        self._interfaces = Interfaces(self._scene, run.clock, hidden)

    def play(self) -> None:
        with self._interfaces:
            for name in self._run.fills():
                self._stage(f"filling {name}", partial(self._fill, _BY_NAME[name]))
            for name in self._run.areas:
                self._stage(name, partial(self._time_area, _BY_NAME[name]))
        self._scene.mem.close()

    def _stage(self, name: str, work: Callable[[], None]) -> None:
        if self._journal.stages().get(name, Stage(name)).ended:
            return
        self._journal.add(Stage(name))
        started, failure = time.perf_counter(), None
        try:
            work()
            self._scene.reopen()
        except Exception as error:
            failure = repr(error)
        self._journal.add(Stage(name, True, failure))
        print(self._run, name, failure or f"{time.perf_counter() - started:.1f} s", file=sys.stderr)

    def _fill(self, area: Area) -> None:
        for operation in area.fill(self._scene):
            incidental = area.name not in self._run.areas
            if self._time(area, operation, "python", self._interfaces.python, incidental).error:
                raise RuntimeError(f"{operation.name} failed")

    def _time_area(self, area: Area) -> None:
        stages, interfaces = self._journal.stages(), self._interfaces
        for need in (area.name, *area.needs):
            if need in _FILLED and stages[f"filling {need}"].error:
                raise RuntimeError(f"the rows of {need} were not made")
        for operation in area.operations(self._scene):
            for interface, given, measure in (
                ("adapters" if area in _ADAPTERS else "python", operation.call, interfaces.python),
                ("cli", operation.command, interfaces.cli),
                ("mcp", operation.tool, interfaces.mcp),
            ):
                if given and interface in self._run.interfaces:
                    self._time(area, operation, interface, measure)

    def _time(
        self,
        area: Area,
        operation: Operation,
        interface: str,
        measure: Callable[[Operation], Timing],
        incidental: bool = False,
    ) -> Result:
        reaches = operation.tool("")[0] if interface == "mcp" else operation.command
        what = (area.name, operation.name, interface, operation.job, reaches)
        result = Result(*what, self._run.engine, self._run.rows, incidental)
        if result.key in self._tried:
            return self._tried[result.key]
        self._journal.add(result)
        try:
            seconds, megabytes = measure(operation)
            result = msgspec.structs.replace(result, seconds=seconds, megabytes=megabytes)
        except Exception as error:
            result = msgspec.structs.replace(result, error=repr(error))
        self._journal.add(result)
        if result.error or self._run.verbose:
            outcome = result.error or f"{result.seconds * 1000:.2f} ms {result.megabytes:.0f} MB"
            print(self._run, operation.name, f"[{interface}]", outcome, file=sys.stderr)
        return result


if __name__ == "__main__":
    _Player(msgspec.json.decode(sys.argv[1], type=Run), Path(sys.argv[2])).play()
