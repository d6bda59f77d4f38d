"""Brings up the swarm of a swarm.toml, and takes it down."""

import logging
import math
import os

import msgspec

from hardwon.errors import InputError
from hardwon.healing.config import read_config
from hardwon.healing.executor import start_agent
from hardwon.healing.local import LocalExecutor
from hardwon.healing.situation import FREE_RESTARTS
from hardwon.healing.wiring import layout
from hardwon.parts import Context
from hardwon.swarm import Agent, Swarm
from hardwon.swarm.lifecycle import Lifecycle

_log = logging.getLogger("hardwon.healing")


class Runner:
    def __init__(
        self, context: Context, swarm: Swarm, path: str | os.PathLike[str], dry_run: bool
    ) -> None:
        self._config = read_config(path)
        self._db = context.db
        self._swarm = swarm
        self._lifecycle = Lifecycle(context)
        self._launched = False
        policy = self._config.policy
        self.policy = msgspec.structs.replace(policy, dry_run=dry_run or policy.dry_run)
        self.executor = LocalExecutor(context.db.path, self._config.groups)

    def launch(self) -> None:
        """Start every group at its `count`, unless that has been done."""
        if self._launched:
            return
        wanted = self._agents()
        with self._db.write():
            self._swarm.configure(**msgspec.structs.asdict(self._config.thresholds))
            for earlier in self._swarm.agents():
                if earlier.managed and earlier.id not in wanted:
                    self._swarm.unregister(earlier.id)
                elif earlier.id in wanted and earlier.live and not earlier.managed:
                    raise InputError(
                        f"an agent that the runner did not start is called {earlier.id!r}: "
                        "rename the group, or use `hardwon swarm remove`"
                    )
        self._launched = True
        for agent in wanted.values():
            start_agent(self._lifecycle, self.executor, agent)
        with self._db.write():
            known = {(link.a, link.b) for link in self._swarm.links()}
            for a, b in layout(sorted(wanted), math.ceil(self._config.thresholds.min_cut)) - known:
                self._swarm.link(a, b, automatic=True)

    def has_work(self) -> bool:
        """Whether a task is left that some agent can take. Warns of those that none can."""
        with self._db.read():
            tasks, agents = self._lifecycle.unfinished_tasks(), self._swarm.agents()
        if not self._launched:
            return bool(tasks)
        able = {agent.id: agent.group for agent in agents if self._will_work(agent)}
        groups, live = {*able.values()}, {agent.id for agent in agents if agent.live}
        for status, agent, group in tasks:
            # Only healing moves an agent's own queue.
            shared = not (self.policy.dry_run and status == "queued" and agent)
            if agent in (live if status == "leased" else able) or (
                shared and (group in groups if group else groups)
            ):
                return True
        for group in sorted({group for *_, group in tasks}):
            whose = f"the tasks of group {group!r}" if group else "the tasks that are left"
            _log.warning("no worker can take %s", whose)
        return False

    def stand_down(self) -> bool:
        """Stop the processes, and say whether they had been launched."""
        launched, self._launched = self._launched, False
        self.executor.stop_all()
        return launched

    def record_stop(self) -> None:
        with self._db.write():
            for agent in filter(self.executor.manages, self._swarm.agents()):
                self._lifecycle.stopped(agent.id)
        self._swarm.snapshot()  # `status` reports the latest one.

    def _will_work(self, agent: Agent) -> bool:
        if agent.available and agent.status in ("active", "starting"):
            return True
        if self.policy.dry_run or agent.status in ("draining", "stopped"):
            return False
        if agent.status == "isolated":
            return agent.release_at is not None
        never_ran = agent.seen_at == agent.started_at and agent.quick_restarts >= FREE_RESTARTS
        return self.executor.manages(agent) and not never_ran

    def _agents(self) -> dict[str, Agent]:
        agents = [
            Agent(
                id=f"{name}-{number}",
                group=name,
                role="coordinator" if number <= group.coordinators else "worker",
                status="starting",
                check=group.check,
                started_at=0.0,
                seen_at=0.0,
                changed_at=0.0,
                memory_limit=group.memory_mb and group.memory_mb * 2**20,
            )
            for name, group in self._config.groups.items()
            for number in range(1, group.count + 1)
        ]
        return {agent.id: agent for agent in agents}
