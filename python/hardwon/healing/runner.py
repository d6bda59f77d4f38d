"""Brings up the swarm of a swarm.toml, and takes it down."""

import math
import os

import msgspec

from hardwon.errors import InputError
from hardwon.healing.config import read_config
from hardwon.healing.executor import start_agent
from hardwon.healing.local import LocalExecutor
from hardwon.healing.wiring import layout
from hardwon.parts import Context
from hardwon.swarm import Agent, Swarm
from hardwon.swarm.lifecycle import Lifecycle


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
        return any(self._swarm.tasks.list(status, 1) for status in ("queued", "leased"))

    def stand_down(self) -> bool:
        """Stop the processes, and say whether they had been launched."""
        launched, self._launched = self._launched, False
        self.executor.stop_all()
        return launched

    def record_stop(self) -> None:
        with self._db.write():
            for agent in filter(self.executor.manages, self._swarm.agents()):
                self._lifecycle.stopped(agent.id)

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
