"""The records of agents that an executor starts and stops."""

from hardwon.parts import Context
from hardwon.processes import identify
from hardwon.swarm.records import Agent
from hardwon.swarm.store import Store


class Lifecycle:
    def __init__(self, context: Context) -> None:
        self._store = Store(context)

    def starting(self, agent: Agent, quick_restarts: int = 0) -> Agent:
        """Record a new life of the agent, before its process exists. It holds no tasks yet."""
        now = self._store.clock()
        fresh = Agent(
            *(agent.id, agent.group, agent.role, "starting", agent.check, now, now, now),
            authority=agent.authority,
            memory_limit=agent.memory_limit,
            managed=True,
            quick_restarts=quick_restarts,
        )
        with self._store.db.write():
            self._store.release_tasks(agent.id)
            self._store.note("starting", agent.id, f"{agent.id} is starting")
            return self._store.save_agent(fresh)

    def started(self, agent: str, pid: int | None) -> None:
        if pid is None:
            return
        process = identify(pid)
        with self._store.db.write():
            known = self._store.agent(agent)
            if known.pid is None:
                self._store.save_agent(known, pid=pid, process=process, exited=process is None)

    def exited(self, agent: str) -> None:
        """The next check will count it as gone."""
        with self._store.db.write():
            self._store.save_agent(self._store.agent(agent), exited=True)

    def stopped(self, agent: str) -> None:
        """It was meant to end, so the swarm does not miss it."""
        with self._store.db.write():
            if known := self._store.find_agent(agent):
                self._store.release_tasks(agent)
                self._store.save_agent(known, status="stopped", available=False)
                self._store.note("stopped", agent, f"{agent} has stopped")

    def retiring(self, agent: str) -> None:
        with self._store.db.write():
            self._store.save_agent(self._store.agent(agent), retiring=True)

    def holding_tasks(self) -> set[str]:
        return set(self._store.tasks_by_agent("leased"))

    def unfinished_tasks(self) -> list[tuple[str, str, str]]:
        """Each status, agent and group that has some. An empty name stands for any."""
        return self._store.unfinished_tasks()
