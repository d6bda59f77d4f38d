"""All that one cycle knows when it decides."""

from dataclasses import dataclass
from functools import cached_property

from hardwon.healing.executor import Executor
from hardwon.healing.records import Action, Policy
from hardwon.healing.wiring import Wiring
from hardwon.swarm import Agent, Observation, Snapshot
from hardwon.swarm.model import by_group

# A life shorter than this many cycles, in which no task was finished, counts towards a crash loop.
_STABLE_CYCLES = 6
FREE_RESTARTS = 2


@dataclass
class Situation:
    seen: Observation
    history: list[Snapshot]
    recent: list[Action]
    policy: Policy
    executor: Executor

    @property
    def now(self) -> float:
        return self.seen.summary.at

    @cached_property
    def groups(self) -> dict[str, list[Agent]]:
        """The agents that count towards the swarm's size."""
        agents = self.seen.agents.values()
        return by_group(agent for agent in agents if agent.expected or agent.status == "isolated")

    @cached_property
    def wiring(self) -> Wiring:
        # Rewiring around every restart would end with all agents linked to all.
        returning = [
            agent.id
            for agent in self.seen.agents.values()
            if agent.expected
            and not agent.live
            and self.quick_restarts(agent) <= FREE_RESTARTS
            and (self.executor.manages(agent) or (agent.status == "starting" and agent.available))
        ]
        return Wiring(self.seen, returning)

    def quick_restarts(self, agent: Agent) -> int:
        """How many short lives in a row it will have had if it is restarted now."""
        short = agent.seen_at - agent.started_at < _STABLE_CYCLES * self.policy.interval
        return agent.quick_restarts + 1 if short and not agent.tasks_run else 0

    def backing_off(self, agent: Agent) -> bool:
        doublings = min(self.quick_restarts(agent) - FREE_RESTARTS, 32)
        wait = min(2.0 * self.policy.interval * 2**doublings, self.policy.max_backoff)
        return doublings > 0 and self.now < agent.started_at + wait

    def can_grow(self, group: str) -> bool:
        _, most = self.policy.group_sizes.get(group, (1, self.policy.max_agents))
        total = sum(map(len, self.groups.values()))
        return len(self.groups[group]) < most and total < self.policy.max_agents

    def can_shrink(self, group: str) -> bool:
        least, _ = self.policy.group_sizes.get(group, (1, 0))
        working = {name: sum(a.working for a in members) for name, members in self.groups.items()}
        return working[group] > least and sum(working.values()) > self.policy.min_agents

    def loads(self, group: str) -> list[float]:
        """The group's load in each of the last `sustain` cycles, or nothing if there are fewer."""
        window = self.history[-self.policy.sustain :]
        loads = [snapshot.loads[group] for snapshot in window if group in snapshot.loads]
        return loads if len(loads) == self.policy.sustain else []
