"""The executor for processes on this machine. It signals only those that it started."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Self

from hardwon.db.connection import IN_MEMORY
from hardwon.errors import InputError
from hardwon.healing import keeper
from hardwon.healing.config import Group
from hardwon.healing.executor import Executor, ExecutorError
from hardwon.swarm import Agent
from hardwon.swarm.worker import AGENT_VARIABLE


class LocalExecutor(Executor):
    """Each command runs under a keeper process, so nothing is ever signalled by a stored pid."""

    def __init__(self, store: str, groups: Mapping[str, Group]) -> None:
        if store == IN_MEMORY:
            raise InputError("worker processes need a store on disk, not ':memory:'")
        self._store = os.path.abspath(store)
        self._groups = dict(groups)
        self._keepers: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_all()

    def manages(self, agent: Agent) -> bool:
        return agent.managed and agent.group in self._groups

    def check_for(self, agent: Agent) -> str:
        group = self._groups[agent.group]
        return group.fill(group.check, agent.id)

    def start(self, agent: Agent) -> int:
        self.stop(agent, force=True)
        group = self._groups[agent.group]
        command = [group.fill(word, agent.id) for word in group.command]
        own = {name: group.fill(value, agent.id) for name, value in group.env.items()}
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", keeper.__file__, str(group.grace), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                cwd=group.cwd,
                env={**os.environ, **own, "HARDWON_DB": self._store, AGENT_VARIABLE: agent.id},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ExecutorError(f"cannot start {agent.id}: {error}") from error
        self._keepers[agent.id] = process
        assert process.stdout
        with process.stdout:
            answer = process.stdout.readline().decode(errors="replace").strip()
        if not answer.isdecimal():
            self.stop(agent, force=True)
            raise ExecutorError(f"cannot start {agent.id}: {answer or 'its keeper failed'}")
        return int(answer)

    def stop(self, agent: Agent, *, force: bool) -> None:
        if process := self._keepers.pop(agent.id, None):
            _order(process, keeper.KILL if force else keeper.STOP)
            _reap(process, self._groups[agent.group].grace)

    def stop_all(self) -> None:
        keepers, self._keepers = list(self._keepers.values()), {}
        for process in keepers:
            _order(process, keeper.STOP)
        for process in keepers:
            _reap(process, max(group.grace for group in self._groups.values()))

    def has_exited(self, agent: Agent) -> bool:
        process = self._keepers.get(agent.id)
        if process and process.poll() is not None:
            _kill_group(process)
            self.stop(agent, force=True)
        return agent.id not in self._keepers

    def unblock(self) -> None:
        import psutil

        for process in list(self._keepers.values()):
            with contextlib.suppress(psutil.Error):
                family = psutil.Process(process.pid).children(recursive=True)
                if any(member.status() == psutil.STATUS_STOPPED for member in family):
                    _order(process, keeper.KILL)


def _order(process: subprocess.Popen[bytes], order: bytes) -> None:
    assert process.stdin
    # A keeper that has gone, or has had its order, needs none.
    with contextlib.suppress(OSError, ValueError), process.stdin:
        process.stdin.write(order)


def _reap(process: subprocess.Popen[bytes], grace: float) -> None:
    if process.returncode is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace + 10)
        _kill_group(process)
        process.kill()
        process.wait()


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    """For a keeper that was itself killed. A group's id is not reused while it has members."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
