"""Runs the chosen operations at one size on one engine."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benches.timed import adapters, deciding, learning, projects, storing, swarms
from benches.timed.inputs import EMBEDDER
from benches.timed.interfaces import Interfaces
from benches.timed.scene import Area, Job, Operation, Operations, Scene
from hardwon.embedding import MiniLM

SEARCH_ONLY_FROM = 1_000_000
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
    Area("asyncio", None, adapters.awaited, ("bank",)),
]
# These go through every row of every part, so their store has a tenth of the rows in each.
_WHOLE = [
    Area("upkeep", None, storing.upkeep, _FILLED),
    Area("dreams", None, learning.dreams, ("bank", "experiences")),
]
_MODEL = [Area("model", None, learning.with_the_model)]
AREAS = [area.name for area in (*_PARTS, *_INDEX, *_ADAPTERS, *_WHOLE, *_MODEL)]


class Result(NamedTuple):
    area: str
    operation: str
    interface: str
    job: Job
    reaches: str | None
    """The command, or the name of the tool."""
    engine: str
    rows: int
    seconds: float
    megabytes: float
    error: str | None


class Run:
    def __init__(self, options: argparse.Namespace, engine: str, rows: int) -> None:
        self._options = options
        self._engine = engine
        self._rows = rows
        self._results: list[Result] = []

    def results(self) -> list[Result]:
        """Call it in a new process: it chooses the engine through the environment."""
        os.environ["HARDWON_ENGINE"] = self._engine
        adapted = _ADAPTERS if "adapters" in self._options.interfaces else []
        bare = _INDEX if "python" in self._options.interfaces else []
        if self._rows >= SEARCH_ONLY_FROM:
            self._play(_PARTS[:1], self._rows)
        else:
            self._play([*_PARTS, *bare, *adapted], self._rows)
            self._play(_WHOLE, self._rows // 10)
        if (self._engine, self._rows) == (self._options.engines[-1], min(self._options.sizes)):
            self._play(_MODEL, 100, MiniLM.name)
        return self._results

    def _play(self, areas: list[Area], rows: int, embedder: str = EMBEDDER) -> None:
        areas = [area for area in areas if area.name in self._options.only]
        needed = {name for area in areas for name in (area.name, *area.needs)}
        with tempfile.TemporaryDirectory() as folder:
            scene = Scene(Path(folder), rows, self._options.seed, embedder)
            with Interfaces(scene, self._options.clock) as interfaces:
                for area in _PARTS:
                    if area.fill and area.name in needed:
                        self._fill(area, area.fill(scene), interfaces, keep=area in areas)
                        scene.reopen()
                for area in areas:
                    started = time.perf_counter()
                    self._time(area, area.operations(scene), interfaces)
                    scene.reopen()
                    took = time.perf_counter() - started
                    print(
                        f"{self._engine} {self._rows:,} {area.name} {took:.1f} s", file=sys.stderr
                    )
            scene.mem.close()

    def _fill(self, area: Area, writes: Operations, interfaces: Interfaces, keep: bool) -> None:
        for operation in writes:
            timing = interfaces.python(operation)
            if keep:
                self._note(area, operation, "python", *timing)

    def _time(self, area: Area, operations: Iterable[Operation], interfaces: Interfaces) -> None:
        for operation in operations:
            for interface, given, measure in (
                ("adapters" if area in _ADAPTERS else "python", operation.call, interfaces.python),
                ("cli", operation.command, interfaces.cli),
                ("mcp", operation.tool, interfaces.mcp),
            ):
                if given and interface in self._options.interfaces:
                    try:
                        self._note(area, operation, interface, *measure(operation))
                    except Exception as error:
                        self._note(area, operation, interface, 0, 0, repr(error))

    def _note(
        self,
        area: Area,
        operation: Operation,
        interface: str,
        seconds: float,
        megabytes: float,
        error: str | None = None,
    ) -> None:
        reaches = operation.tool("")[0] if interface == "mcp" else operation.command
        what = (area.name, operation.name, interface, operation.job, reaches)
        self._results.append(Result(*what, self._engine, self._rows, seconds, megabytes, error))
        if error or self._options.verbose:
            line = f"{self._engine} {self._rows} {operation.name} [{interface}]"
            print(line, error or f"{seconds * 1000:.2f} ms {megabytes:.0f} MB", file=sys.stderr)
