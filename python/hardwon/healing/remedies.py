"""The twelve actions. Each plans a step, or says why there is none, and changes nothing itself."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from hardwon.healing.executor import start_agent
from hardwon.healing.records import Issue
from hardwon.healing.situation import Situation
from hardwon.parts import Context
from hardwon.swarm import Agent, Link, Swarm, model, topology
from hardwon.swarm.lifecycle import Lifecycle


class Step(NamedTuple):
    detail: str
    run: Callable[[], object]
    started: str | None = None


Plan = Step | str
_MENDED = "other changes mend it"
_NOT_MANAGED = "no executor manages it"
_AT_LIMIT = "the swarm is at its size limit"


class Remedies:
    def __init__(self, context: Context, swarm: Swarm, now: Situation) -> None:
        self._db = context.db
        self._lifecycle = Lifecycle(context)
        self._swarm = swarm
        self._now = now
        self._agents = now.seen.agents
        self._executor = now.executor
        self._names = set(self._agents)

    def spawn_redundant_agent(self, issue: Issue) -> Plan:
        original, wiring = self._agents[issue.target], self._now.wiring
        if not self._executor.manages(original):
            return _NOT_MANAGED
        if not self._now.can_grow(original.group):
            return _AT_LIMIT
        if not (pieces := self._pieces_hanging_on(original.id)):
            return _MENDED
        each, peers = math.ceil(wiring.target), set(wiring.peers(original.id))
        ends = [end for piece in pieces for end in sorted(peers.intersection(piece))[:each]]
        return self._spawn(original, [original.id, *ends])

    def add_connection(self, issue: Issue) -> Plan:
        wiring = self._now.wiring
        if issue.kind == "single_point":
            if not (pieces := self._pieces_hanging_on(issue.target)):
                return _MENDED
            links = [
                link for piece in pieces[:-1] for link in wiring.across(piece, 1, issue.target)
            ]
        else:
            cut = issue.kind == "narrow_cut"
            side = self._now.seen.topology.cut_side if cut else [issue.target]
            if not (missing := wiring.shortfall(side)):
                return _MENDED
            links = wiring.across(side, missing)
        if not links:
            return "every link that would help is barred"
        pairs = ", ".join(f"{link.a} to {link.b}" for link in links[:5])
        return Step(f"link {pairs}", lambda: self._link(links))

    def remove_connection(self, issue: Issue) -> Plan:
        a, b = issue.target, str(issue.peer)

        def run() -> None:
            self._swarm.unlink(a, b, bar=self._now.policy.quarantine)
            self._now.wiring.remove(a, b)

        return Step(f"unlink {a} from {b}", run)

    def redistribute_load(self, issue: Issue) -> Plan:
        agent, seen = self._agents[issue.target], self._now.seen
        if not (queued := seen.queues.get(agent.id, 0)):
            return "it has no queue to hand over"
        if not model.receivers(agent, self._now.groups[agent.group], seen.thresholds):
            return "no peer has room"
        return Step(f"share out its {queued} queued tasks", lambda: self._swarm.delegate(agent.id))

    def restart_agent(self, issue: Issue) -> Plan:
        agent = self._agents[issue.target]
        if not self._executor.manages(agent):
            return _NOT_MANAGED
        if self._now.backing_off(agent):
            return f"backing off after {agent.quick_restarts} quick restarts"

        def run() -> None:
            self._executor.stop(agent, force=not agent.available)
            # Its role may have changed earlier in this cycle.
            current = self._swarm.agent(agent.id)
            start_agent(self._lifecycle, self._executor, current, self._now.quick_restarts(agent))

        return Step(f"restart {agent.id}", run, agent.id)

    def isolate_agent(self, issue: Issue) -> Plan:
        agent, seconds = self._agents[issue.target], self._now.policy.quarantine
        members = self._now.groups[agent.group]
        held = sum(member.status == "isolated" for member in members)
        if 2 * (held + 1) > len(members):
            return "over half of its group would be in quarantine"

        def run() -> None:
            self._swarm.isolate(agent.id, seconds)
            self._now.wiring.drop(agent.id)
            members[members.index(agent)] = self._swarm.agent(agent.id)

        return Step(f"quarantine {agent.id} for {seconds:g} s", run)

    def promote_to_coordinator(self, issue: Issue) -> Plan:
        agents = self._swarm.agents()
        coordinators = [agent for agent in agents if agent.role == "coordinator"]
        if sum(agent.working for agent in coordinators) >= self._now.policy.max_coordinators:
            return "there are enough coordinators"
        workers = [agent for agent in agents if agent.working and agent.role == "worker"]
        if not workers:
            return "no worker is available"
        groups = {agent.group for agent in coordinators}
        chosen = min(workers, key=lambda a: (a.group not in groups, -a.authority, a.load))

        def run() -> None:
            with self._db.write():
                self._swarm.set_role(chosen.id, "coordinator")
                if issue.kind == "no_coordinator":
                    for former in coordinators:
                        self._swarm.set_role(former.id, "worker")
                else:
                    self._swarm.delegate(issue.target)

        return Step(f"promote {chosen.id}", run)

    def demote_coordinator(self, issue: Issue) -> Plan:
        ranked = sorted(
            (a for a in self._agents.values() if a.working and a.role == "coordinator"),
            key=lambda agent: (-agent.authority, agent.started_at),
        )
        spare = [agent.id for agent in ranked[self._now.policy.max_coordinators :]]

        def run() -> None:
            with self._db.write():
                for agent in spare:
                    self._swarm.set_role(agent, "worker")

        return Step(f"demote {', '.join(spare[:5])}", run)

    def trigger_failover(self, issue: Issue) -> Plan:
        return Step(f"move {issue.target}'s tasks", lambda: self._swarm.fail_over(issue.target))

    def scale_up(self, issue: Issue) -> Plan:
        if not self._now.can_grow(issue.target):
            return _AT_LIMIT
        if waiting := self._just_scaled(issue.target):
            return waiting
        original = next(filter(self._executor.manages, self._now.groups[issue.target]))
        wiring = self._now.wiring
        least_linked = sorted(self._now.seen.topology.agents, key=lambda a: len(wiring.peers(a)))
        return self._spawn(original, least_linked[: math.ceil(self._now.seen.thresholds.min_cut)])

    def scale_down(self, issue: Issue) -> Plan:
        if waiting := self._just_scaled(issue.target):
            return waiting
        if not self._now.can_shrink(issue.target):
            return _AT_LIMIT
        members = self._now.groups[issue.target]
        spare = [
            a for a in members if a.working and a.role == "worker" and self._executor.manages(a)
        ]
        if not spare:
            return _NOT_MANAGED
        chosen = min(spare, key=lambda agent: (agent.load, -agent.started_at))

        def run() -> None:
            with self._db.write():
                self._swarm.drain(chosen.id)
                self._lifecycle.retiring(chosen.id)
            members.remove(chosen)

        return Step(f"drain {chosen.id}, then stop it", run)

    def rebalance_topology(self, issue: Issue) -> Plan:
        wiring = self._now.wiring
        add, remove = wiring.rebuild(issue.target if issue.kind == "busy_hub" else None)
        if wiring.rebuilt or not (add or remove):
            return "the layout is even already"

        def run() -> None:
            with self._db.write():
                self._link(add)
                for link in remove:
                    self._swarm.unlink(link.a, link.b)
            wiring.rebuilt = True

        return Step(f"add {len(add)} links and remove {len(remove)}", run)

    def retire(self, agent: Agent) -> None:
        """The end of `scale_down`, once the agent has drained: close the gap that it leaves."""
        wiring = self._now.wiring
        self._executor.stop(agent, force=not agent.available)
        with self._db.write():
            self._swarm.unregister(agent.id)
            for peer in wiring.drop(agent.id):
                self._link(wiring.across([peer], wiring.shortfall([peer])))

    def _spawn(self, original: Agent, peers: Iterable[str]) -> Step:
        names = (f"{original.group}-{number}" for number in itertools.count(1))
        name = next(name for name in names if name not in self._names)
        agent = msgspec.structs.replace(original, id=name, role="worker", status="starting")
        links = [Link(name, peer, automatic=True) for peer in peers]

        def run() -> None:
            self._names.add(name)
            self._now.groups[agent.group].append(agent)
            start_agent(self._lifecycle, self._executor, agent)
            self._link(links)

        return Step(f"start {name}", run, name)

    def _link(self, links: Sequence[Link]) -> None:
        with self._db.write():
            for link in links:
                self._swarm.link(link.a, link.b, link.weight, automatic=link.automatic)
        self._now.wiring.add(links)

    def _pieces_hanging_on(self, agent: str) -> list[list[str]]:
        if self._now.wiring.rebuilt:
            return []
        pieces = topology.pieces_without(self._now.seen.topology, agent)
        return pieces if any(self._now.wiring.hangs_on(agent, piece) for piece in pieces) else []

    def _just_scaled(self, group: str) -> str | None:
        since = self._now.history[-self._now.policy.sustain].at
        for action in self._now.recent:
            if action.action.startswith("scale_") and action.target == group and action.at >= since:
                return "waiting for the effect of the last change of size"
        return None
