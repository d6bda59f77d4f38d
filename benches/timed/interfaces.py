"""Times an operation through Python, the command line or an MCP server. Needs Linux's /proc."""

import json
import os
import re
import resource
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from benches.timed.scene import Operation, Scene

_CALLS, _ENOUGH_SECONDS = 6, 0.1
# The peak that `wait` reports for a child starts at its parent's, so the child gives its own.
_COMMAND = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
sys.modules.update(dict.fromkeys({hidden}))
from hardwon.cli import main
main()
"""
Timing = tuple[float, float]
"""Seconds, and the peak of resident memory in MB."""


def _peak(status: str) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[-1]) / 1024


class Interfaces(ExitStack):
    def __init__(self, scene: Scene, clock: str, hidden: list[str]) -> None:
        """Commands run as if the `hidden` packages were not installed."""
        super().__init__()
        self._scene = scene
        self._command = _COMMAND.format(hidden=hidden)
        self._by_cpu = clock == "cpu"
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._environment = os.environ | {
            "HARDWON_DB": str(scene.path),
            "HARDWON_EMBEDDER": scene.embedder,
            "PYTHONPATH": os.pathsep.join(paths),
        }

    def python(self, operation: Operation) -> Timing:
        return self._repeat(operation, operation.call, os.getpid())

    def mcp(self, operation: Operation) -> Timing:
        def call(value: object) -> None:
            name, arguments = operation.tool(value)
            self._ask(server, "tools/call", {"name": name, "arguments": arguments})

        server = self._server
        return self._repeat(operation, call, server.pid)

    def cli(self, operation: Operation) -> Timing:
        """One whole process, from its start to its exit."""
        values = {"x": self._prepare(operation), "text": self._scene.inputs.text()}
        words = [
            word.format(**values) if re.search(r"\{(x|text)\b", word) else word
            for word in shlex.split(operation.command)
        ]
        started = self._now(os.getpid())
        done = subprocess.run(
            [sys.executable, "-c", self._command, *words],
            cwd=self._scene.folder,
            env=self._environment,
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = self._now(os.getpid()) - started
        if done.returncode:
            raise RuntimeError(done.stderr.partition("Name:\t")[0] or done.stdout)
        return seconds, _peak(done.stderr)

    def _prepare(self, operation: Operation) -> Any:
        return (operation.prepare or self._scene.inputs.text)()

    def _now(self, pid: int) -> float:
        if not self._by_cpu:
            return time.perf_counter()
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        # This is how Linux numbers the CPU clock of a process; see clock_getcpuclockid(3).
        return time.clock_gettime(~pid << 3 | 2) + children.ru_utime + children.ru_stime

    def _repeat(self, operation: Operation, call: Callable[[Any], object], pid: int) -> Timing:
        """The median of a few calls, less the first, which warms caches."""
        times: list[float] = []
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Starts the peak afresh.
        for _ in range(1 if operation.job == "once" else _CALLS):
            value = self._prepare(operation)
            started = self._now(pid)
            call(value)
            times.append(self._now(pid) - started)
            if sum(times[1:]) > _ENOUGH_SECONDS:
                break
        return statistics.median(times[1:] or times), _peak(Path(f"/proc/{pid}/status").read_text())

    @cached_property
    def _server(self) -> subprocess.Popen[str]:
        server = subprocess.Popen(
            [sys.executable, "-m", "hardwon", "mcp"],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter_context(server)
        client = {"name": "operations", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self._ask(server, "initialize", hello)
        self._send(server, method="notifications/initialized")
        return server

    def _send(self, server: subprocess.Popen[str], **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def _ask(self, server: subprocess.Popen[str], method: str, params: object) -> None:
        self._send(server, id=self._scene.fresh(), method=method, params=params)
        if not (line := server.stdout.readline()):
            self.__dict__.pop("_server", None)  # The next call starts another.
            raise RuntimeError(f"the server ended with status {server.wait()}")
        reply = json.loads(line)
        if "error" in reply or reply["result"].get("isError"):
            raise RuntimeError(reply)
