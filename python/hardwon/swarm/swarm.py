"""`mem.swarm`: agents that share a store, and what can be seen of them."""

import os
import statistics
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from hardwon.errors import InputTypeError
from hardwon.parsing import convert
from hardwon.parts import Context, Finding
from hardwon.privacy import mask_secrets
from hardwon.swarm import checks, model, topology
from hardwon.swarm.agents import Membership
from hardwon.swarm.beliefs import Beliefs
from hardwon.swarm.records import (
    Event,
    Link,
    MetricTrend,
    Observation,
    Snapshot,
    Task,
    Thresholds,
    Topology,
    Trend,
)
from hardwon.swarm.tasks import Tasks
from hardwon.swarm.worker import AGENT_VARIABLE, Worker
from hardwon.values import check_count, check_number, new_id

_PROBLEMS_KEPT = 10


class Swarm(Membership):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.tasks = Tasks(self._store)
        self.beliefs = Beliefs(self._store)
        self._analysed: tuple[tuple[list[str], list[Link], float], Topology] | None = None

    @property
    def thresholds(self) -> Thresholds:
        return self._store.thresholds()

    def configure(self, **changes: float) -> Thresholds:
        """Change fields of `Thresholds`, for every process that uses the store."""
        with self._db.write():
            merged = msgspec.structs.asdict(self.thresholds) | changes
            thresholds: Thresholds = convert(merged, Thresholds, "thresholds")
            self._store.save_thresholds(thresholds)
        return thresholds

    def work(
        self,
        handler: Callable[[Task], Any],
        agent: str | None = None,
        *,
        group: str = "default",
        task_timeout: float = 3600.0,
        until_idle: bool = False,
        stop: threading.Event | None = None,
    ) -> int:
        """Be a worker until SIGTERM or `stop`, and give the number of tasks completed.

        What `handler` returns is the task's result, and what it raises fails the task. Once it
        has run for `task_timeout` seconds, heartbeats stop, so that healing restarts the worker.
        Under `hardwon swarm run`, the agent's name and group come from the runner.
        """
        if not callable(handler):
            raise InputTypeError(f"handler must be callable, not {handler!r}")
        check_number(task_timeout, "task_timeout", 0.001)
        assigned = os.environ.get(AGENT_VARIABLE)
        name = agent or assigned or f"{group}-{new_id()[:8]}"
        supervised = name == assigned and self._store.find_agent(name) is not None
        if not supervised:
            self.register(name, group=group, pid=os.getpid())
        try:
            return Worker(self, name, handler, task_timeout).run(
                stop or threading.Event(), until_idle
            )
        finally:
            if not supervised and self._store.find_agent(name):
                self.unregister(name)

    def check(self) -> list[Event]:
        """Run every agent's health check once, and give the changes in availability."""
        with self._db.read():
            # The time is read first: a beat that came after it cannot look stale.
            now, limits = self._clock(), self.thresholds
            checked = {agent.id: agent for agent in self.agents() if agent.status != "stopped"}
        verdicts = self._checker.run(list(checked.values()), limits.timeout, now)
        due = [
            name for name in verdicts if checks.judge(checked[name], verdicts[name], limits, now)
        ]
        if not due:
            return []
        events = []
        with self._db.write():
            for name in due:
                before, verdict = self._store.find_agent(name), verdicts[name]
                if not before or before.started_at != checked[name].started_at:
                    continue  # It left or began a new life while it was being checked.
                after = self._store.save_agent(before, **checks.judge(before, verdict, limits, now))
                if after.available and not before.available:
                    events.append(self._store.note("recovered", name, f"{name} has recovered"))
                elif before.available and not after.available:
                    message = mask_secrets(f"{name} is unavailable: {verdict.error}")[:1000]
                    events.append(self._store.note("unavailable", name, message))
        return events

    def observe(self) -> Observation:
        """The swarm as it stands. Runs no checks and stores nothing."""
        return self._observe()[0]

    def snapshot(self) -> Observation:
        """Observe, add the summary to the history, and raise alerts for problems."""
        seen, problems = self._observe()
        with self._db.write():
            self._store.snapshots.put(seen.summary)
            since = seen.summary.at - seen.thresholds.alert_cooldown
            recent = self._store.events.latest(since=since) if problems else []
            raised = {event.subject for event in recent if event.kind == "alert"}
            for key, message in problems.items():
                if key not in raised and not key.startswith("starting "):
                    self._store.note("alert", key, message)
        return seen

    def topology(self, *, everyone: bool = False) -> Topology:
        """The graph of live agents, with its minimum cut and its weak points.

        With `everyone`, that of all registered agents, as after a run has ended.
        """
        if not everyone:
            return self.observe().topology
        with self._db.read():
            shape = [agent.id for agent in self.agents()], self.links(), self.thresholds.min_cut
        return topology.analyse(*shape)

    def is_bottleneck(self, agent: str) -> bool:
        """For an agent, such as the coordinator, to ask about itself before it delegates."""
        name = self.agent(agent).id
        return any(found.agent == name for found in self.observe().bottlenecks)

    def history(self, limit: int = 100) -> list[Snapshot]:
        """The latest snapshots, oldest first."""
        return self._store.snapshots.latest(limit)

    def trend(self) -> Trend:
        """Where health has been heading over the latest snapshots."""
        return model.health_trend(self.history(model.TREND_SNAPSHOTS))

    def trends(self) -> list[MetricTrend]:
        """Where each live agent's load, memory and CPU are heading."""
        live = [agent for agent in self.agents() if agent.live]
        return [model.metric_trend(agent, metric) for agent in live for metric in model.METRICS]

    def events(self, limit: int = 100, *, kind: str | None = None) -> list[Event]:
        """The latest events, oldest first."""
        if kind is None:
            return self._store.events.latest(limit)
        matching = [event for event in self._store.events.latest() if event.kind == kind]
        return matching[max(0, len(matching) - check_count(limit, "limit")) :]

    def alerts(self, limit: int = 100) -> list[Event]:
        return self.events(limit, kind="alert")

    def status(self) -> dict[str, Any]:
        latest = self.history(1)
        return {
            "agents": self._store.agent_counts(),
            "links": len(self.links()),
            "tasks": self.tasks.counts(),
            "condition": latest[0].condition if latest else None,
        }

    def _audit(self, fix: bool) -> list[Finding]:
        messages = [
            f"agents disagree about {found.subject!r}: `hardwon swarm settle` decides it"
            for found in self.beliefs.resolutions()
            if found.method == "escalated"
        ]
        if self._store.agent_counts():
            messages += self.observe().summary.problems
        if failed := self.tasks.counts()["failed"]:
            messages.append(f"{failed} tasks failed: see `hardwon swarm tasks --status failed`")
        return [Finding("swarm", "notice", message) for message in messages]

    def _observe(self) -> tuple[Observation, dict[str, str]]:
        with self._db.read():
            now, limits = self._clock(), self.thresholds
            agents, links, barred = self.agents(), self.links(), self._store.barred_links()
            queues = self._store.tasks_by_agent("queued")
            leased = sum(self._store.tasks_by_agent("leased").values())
            failures = self._store.failures.latest(since=now - limits.error_window)
        live = [agent for agent in agents if agent.live]
        working = [agent for agent in live if agent.working]
        by_id = {agent.id: agent for agent in agents}

        # The cut is most of a cycle's cost, and the graph seldom changes.
        shape, analysed = ([agent.id for agent in live], links, limits.min_cut), self._analysed
        if analysed is None or analysed[0] != shape:
            analysed = self._analysed = (shape, topology.analyse(*shape))
        graph = analysed[1]

        strained = model.bottlenecks(live, queues, graph.hubs, limits)
        predicted = model.predictions(working, limits)
        spreading = model.spreads(by_id, links, failures, limits)
        health, condition, problems = model.assess(agents, graph, strained, predicted, spreading)
        summary = Snapshot(
            id=new_id(),
            at=now,
            health=health,
            condition=condition,
            min_cut=graph.min_cut,
            live=len(live),
            expected=sum(agent.expected for agent in agents),
            links=len(graph.links),
            queued=sum(queues.values()),
            leased=leased,
            loads={
                name: statistics.fmean(agent.load for agent in group)
                for name, group in model.by_group(working).items()
            },
            problems=list(problems.values())[:_PROBLEMS_KEPT],
        )
        queues.pop("", None)
        seen = Observation(
            summary, limits, by_id, list(links), barred, queues, graph,
            strained, predicted, spreading,
        )  # fmt: skip
        return seen, problems
