"""What the measurements mean: trends, predictions, bottlenecks, spreading failures, health."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hardwon.swarm.records import (
    Agent,
    Bottleneck,
    Condition,
    Failure,
    Link,
    MetricTrend,
    Prediction,
    Snapshot,
    Spread,
    Thresholds,
    Topology,
    Trend,
)

METRICS = ("load", "memory", "cpu")
TREND_SNAPSHOTS = 5
_STEADY = 0.01
# Noise and the growth of a program that is starting must not pass for a leak.
_SAMPLES_TO_PREDICT = 12
_LEVEL_TO_PREDICT = 0.5
_FIT_TO_PREDICT = 0.8
_SUSTAINED_SAMPLES = 3
_FAILING_RATE = 0.6
_SOUND_RATE = 0.2


def health_trend(snapshots: Sequence[Snapshot]) -> Trend:
    slope, _ = _line(range(len(snapshots)), [snapshot.health for snapshot in snapshots])
    return "improving" if slope > _STEADY else "degrading" if slope < -_STEADY else "stable"


def metric_trend(agent: Agent, metric: str) -> MetricTrend:
    values = [getattr(sample, metric) for sample in agent.samples]
    slope, fit = _line([sample.at for sample in agent.samples], values)
    return MetricTrend(agent.id, metric, getattr(agent, metric), slope, fit)


def predictions(agents: Iterable[Agent], limits: Thresholds) -> list[Prediction]:
    found = []
    for agent in agents:
        for metric in METRICS if len(agent.samples) >= _SAMPLES_TO_PREDICT else ():
            value = getattr(agent, metric)
            if value < _LEVEL_TO_PREDICT or value <= getattr(agent.samples[-3], metric):
                continue
            trend = metric_trend(agent, metric)
            if trend.slope > 0 and trend.fit >= _FIT_TO_PREDICT:
                left = max(0.0, 1 - value) / trend.slope
                if left <= limits.horizon:
                    found.append(Prediction(agent.id, metric, left, trend.fit))
    return sorted(found, key=lambda prediction: prediction.seconds_left)


def bottlenecks(
    agents: Sequence[Agent], queues: Mapping[str, int], hubs: Sequence[str], limits: Thresholds
) -> list[Bottleneck]:
    """Agents that are short of memory, or that hold work up while their peers could help."""
    found = []
    groups = by_group(agent for agent in agents if agent.working)
    for group in groups.values():
        lengths = [queues.get(agent.id, 0) for agent in group]
        usual_queue = statistics.fmean(lengths)
        spare = any(agent.load < limits.load for agent in group)
        spare_cpu = any(agent.cpu < limits.cpu for agent in group)
        for agent, queue in zip(group, lengths, strict=True):
            busy = _sustained(agent, "load", limits.load)
            if agent.memory > limits.memory:
                found.append(Bottleneck(agent.id, "memory", agent.memory, limits.memory))
            if queue > limits.queue and queue > 1.5 * usual_queue:
                found.append(Bottleneck(agent.id, "queue", queue, limits.queue))
            if queue and spare_cpu and _sustained(agent, "cpu", limits.cpu):
                found.append(Bottleneck(agent.id, "cpu", agent.cpu, limits.cpu))
            if busy and agent.id in hubs:
                found.append(Bottleneck(agent.id, "hub", agent.load, limits.load))
            if busy and agent.role == "coordinator" and (spare or len(group) == 1):
                found.append(Bottleneck(agent.id, "coordinator", agent.load, limits.load))
    return found


def receivers(agent: Agent, agents: Iterable[Agent], limits: Thresholds) -> list[str]:
    """The peers that have room for some of an agent's work."""
    return [
        peer.id
        for peer in agents
        if peer.working
        and peer.group == agent.group
        and peer.id != agent.id
        and peer.memory <= limits.memory
        and (peer.cpu <= limits.cpu or agent.cpu <= peer.cpu)
    ]


def spreads(
    agents: Mapping[str, Agent],
    links: Iterable[Link],
    failures: Iterable[Failure],
    limits: Thresholds,
) -> list[Spread]:
    blame: dict[str, Counter[str]] = defaultdict(Counter)
    for failure in failures:
        cause = agents.get(failure.cause)
        # What it did before a restart or a quarantine has been dealt with.
        if cause and cause.working and failure.at >= cause.changed_at:
            blame[cause.id][failure.agent] += 1
    linked = {(link.a, link.b) for link in links} if blame else set()
    found = [
        Spread(cause, sorted(victims), victims.total())
        for cause, victims in blame.items()
        if victims.total() >= limits.errors
        and (len(victims) > 1 or tuple(sorted((cause, *victims))) in linked)
    ]
    for group in by_group(agent for agent in agents.values() if agent.working).values():
        # Where every agent fails, the tasks are to blame.
        if any(
            agent.tasks_run >= limits.errors and agent.error_rate < _SOUND_RATE for agent in group
        ):
            found += [
                Spread(agent.id, [], round(agent.error_rate * agent.tasks_run))
                for agent in group
                if agent.error_rate >= _FAILING_RATE
            ]
    return found


def leaderless(agents: Iterable[Agent]) -> bool:
    """Whether the swarm is meant to have a coordinator and has none."""
    coordinators = [a for a in agents if a.role == "coordinator" and a.status != "stopped"]
    return bool(coordinators) and not any(
        agent.available and agent.status in ("active", "starting") for agent in coordinators
    )


def assess(
    agents: Sequence[Agent],
    topology: Topology,
    strained: Sequence[Bottleneck],
    predicted: Sequence[Prediction],
    spreading: Sequence[Spread],
) -> tuple[float, Condition, dict[str, str]]:
    """Health from 0 to 1, the condition, and each problem's message by a stable key."""
    missing = [agent for agent in agents if agent.expected and not agent.live]
    live = len(topology.agents)
    if not (live or missing):
        return 0.0, "stopped", {}
    headless = leaderless(agents)
    problems = dict(_problems(missing, topology, strained, predicted, spreading))
    if headless:
        problems["coordinator"] = "no coordinator is available"

    connectivity = 1.0
    if topology.target and topology.min_cut is not None:
        connectivity = min(1.0, topology.min_cut / topology.target)
        connectivity /= 2 if topology.articulation_points else 1
    troubled = {item.agent for item in strained} | {item.agent for item in predicted}
    troubled |= {spread.cause for spread in spreading}
    availability = live / (live + len(missing))
    ease = 1 - len(troubled) / max(live, 1)
    health = availability * (0.2 + 0.4 * connectivity + 0.3 * ease + 0.1 * (not headless))

    lost = sum(agent.status != "starting" for agent in missing)
    critical = topology.condition == "critical" or headless or lost > live
    condition: Condition = "critical" if critical else "warning" if problems else "healthy"
    return round(health, 6), condition, problems


def by_group(agents: Iterable[Agent]) -> dict[str, list[Agent]]:
    groups = defaultdict(list)
    for agent in agents:
        groups[agent.group].append(agent)
    return dict(groups)


def _problems(
    missing: Sequence[Agent],
    topology: Topology,
    strained: Sequence[Bottleneck],
    predicted: Sequence[Prediction],
    spreading: Sequence[Spread],
) -> Iterator[tuple[str, str]]:
    if topology.condition != "healthy":
        message = f"the minimum cut is {topology.min_cut:g}, and {topology.target:g} is healthy"
        if joints := topology.articulation_points:
            message += f"; single points of failure: {len(joints)}, such as {joints[0]}"
        yield f"{topology.condition} topology", message
    for agent in missing:
        state = agent.status if agent.available or agent.status == "dead" else "unavailable"
        yield f"{state} {agent.id}", f"{agent.id} is {state}"
    for item in strained:
        message = f"{item.agent} is a bottleneck ({item.kind}: {item.value:.3g})"
        yield f"{item.kind} {item.agent}", message
    for ahead in predicted:
        message = f"{ahead.agent} will reach its {ahead.metric} limit in {ahead.seconds_left:.0f} s"
        yield f"rising {ahead.metric} {ahead.agent}", message
    for spread in spreading:
        yield f"errors {spread.cause}", f"{spread.cause} has caused {spread.count} failures"


def _sustained(agent: Agent, metric: str, limit: float) -> bool:
    recent = agent.samples[-_SUSTAINED_SAMPLES:]
    return len(recent) == _SUSTAINED_SAMPLES and all(getattr(s, metric) > limit for s in recent)


def _line(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float]:
    """The slope of the least-squares line, and its r squared."""
    if len(set(xs)) < 2 or len(set(ys)) < 2 or max(ys) - min(ys) < 1e-12:
        return 0.0, 0.0
    return statistics.linear_regression(xs, ys).slope, statistics.correlation(xs, ys) ** 2
