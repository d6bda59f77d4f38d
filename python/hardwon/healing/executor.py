"""What the loop needs from whatever runs the agents."""

from typing import Protocol

import msgspec

from hardwon.errors import Error
from hardwon.healing.records import Action
from hardwon.swarm import Agent
from hardwon.swarm.lifecycle import Lifecycle


class ExecutorError(Error, RuntimeError):
    """An agent could not be started or stopped."""


class Executor(Protocol):
    """Subclass it for another runtime. The first three methods are required.

    The loop itself changes links, roles and tasks in the store. An exception from `start`,
    `stop` or `applied` marks the action as failed.
    """

    def manages(self, agent: Agent) -> bool:
        """Whether it may stop and start this agent, and start more of its group."""
        ...

    def start(self, agent: Agent) -> int | None:
        """Begin running the agent, without waiting for it. Gives its pid, if it has one here."""
        ...

    def stop(self, agent: Agent, *, force: bool) -> None:
        """Return once the agent has ended. With `force` it is not asked first."""
        ...

    def has_exited(self, agent: Agent) -> bool:
        """True if it is known to have ended, which spares the wait for failed checks."""
        return False

    def check_for(self, agent: Agent) -> str:
        """The health check of an agent about to start, which is otherwise that of its model."""
        return agent.check

    def applied(self, action: Action) -> None:
        """Called after every action, to carry a change of links or roles to the runtime."""
        return

    def unblock(self) -> None:
        """Called from another thread when a cycle stalls: an agent may hold the store's lock."""
        return


class NoExecutor(Executor):
    """For agents that others run. Links, roles and tasks can still be healed."""

    def manages(self, agent: Agent) -> bool:
        return False

    def start(self, agent: Agent) -> int | None:
        raise ExecutorError(f"there is no executor to start {agent.id}")

    def stop(self, agent: Agent, *, force: bool) -> None:
        raise ExecutorError(f"there is no executor to stop {agent.id}")


def start_agent(
    lifecycle: Lifecycle, executor: Executor, agent: Agent, quick_restarts: int = 0
) -> None:
    agent = msgspec.structs.replace(agent, check=executor.check_for(agent))
    agent = lifecycle.starting(agent, quick_restarts)
    try:
        pid = executor.start(agent)
    except Exception:
        lifecycle.exited(agent.id)
        raise
    lifecycle.started(agent.id, pid)
