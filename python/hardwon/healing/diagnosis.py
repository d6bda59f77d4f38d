"""Finds what is wrong, and which actions could mend it."""

from collections.abc import Iterator
from typing import get_args

from hardwon.healing.records import ActionName, Issue, Severity
from hardwon.healing.situation import Situation
from hardwon.swarm.model import leaderless

SWARM = "swarm"
_FUTILE_FIXES = 3


def diagnose(now: Situation) -> list[Issue]:
    """One issue for each kind and target. The worst come first, then the earlier stage."""
    stages = (_vulnerabilities, _topology, _bottlenecks, _predictions, _memory, _responsiveness)
    found: dict[tuple[str, str], Issue] = {}
    for stage in stages:
        for issue in stage(now):
            found.setdefault((issue.kind, issue.target), issue)
    return sorted(found.values(), key=lambda issue: get_args(Severity).index(issue.severity))


def _vulnerabilities(now: Situation) -> Iterator[Issue]:
    agents = now.seen.agents.values()
    for agent in agents:
        if agent.available or not agent.expected or agent.status == "dead":
            continue
        if agent.exited or not now.executor.manages(agent) or now.backing_off(agent):
            why = "has exited" if agent.exited else "does not answer, and cannot be restarted now"
            yield Issue("dead", "critical", agent.id, f"{agent.id} {why}", ("trigger_failover",))
    if leaderless(agents):
        reason = "no coordinator is available"
        yield Issue("no_coordinator", "critical", SWARM, reason, ("promote_to_coordinator",))
    for spread in now.seen.spreads:
        cause, victims = spread.cause, spread.victims
        if len(victims) == 1:
            reason = f"{spread.count} failures spread from {cause} to {victims[0]}"
            yield Issue("bad_link", "high", cause, reason, ("remove_connection",), victims[0])
        else:
            harm = f"has harmed {len(victims)} agents" if victims else "fails most of its tasks"
            yield Issue("harmful", "high", cause, f"{cause} {harm}", ("isolate_agent",))
    coordinators = sum(agent.working and agent.role == "coordinator" for agent in agents)
    if coordinators > now.policy.max_coordinators:
        reason = f"there are {coordinators} coordinators"
        yield Issue("many_coordinators", "medium", SWARM, reason, ("demote_coordinator",))


def _topology(now: Situation) -> Iterator[Issue]:
    graph = now.seen.topology
    if graph.condition == "healthy":
        return
    severity: Severity = "critical" if graph.condition == "critical" else "medium"
    cut = f"the minimum cut is {graph.min_cut:g}"
    thin = [weak.agent for weak in graph.weak if now.wiring.shortfall([weak.agent])]
    fixes = len({*thin, *graph.articulation_points}) + len(graph.components) - 1
    narrow = now.wiring.shortfall(graph.cut_side)
    if (thin or narrow) and (fixes > now.policy.max_actions or _local_fixes_failed(now)):
        reason = f"{cut}, and local fixes are not enough"
        yield Issue("fragile", severity, SWARM, reason, ("rebalance_topology",))
    for agent in graph.articulation_points:
        remedies: tuple[ActionName, ...] = ("spawn_redundant_agent", "add_connection")
        reason = f"{agent} is a single point of failure"
        yield Issue("single_point", "critical", agent, reason, remedies)
    if narrow and len(graph.cut_side) > 1:
        remedies = ("add_connection", "rebalance_topology")
        # Not the bare name, or this fix would put that agent's own into cooldown.
        yield Issue("narrow_cut", severity, f"cut at {graph.cut_side[0]}", cut, remedies)
    for agent in thin:
        yield Issue("few_links", severity, agent, f"{agent} has too few links", ("add_connection",))


def _local_fixes_failed(now: Situation) -> bool:
    window = now.history[-_FUTILE_FIXES - 1 :]
    target = now.seen.topology.target
    if any(snapshot.min_cut is None or snapshot.min_cut >= target for snapshot in window):
        return False
    tried = {a.at for a in now.recent if a.action == "add_connection" and a.at >= window[0].at}
    return len(tried) >= _FUTILE_FIXES


def _bottlenecks(now: Situation) -> Iterator[Issue]:
    remedies: dict[str, tuple[ActionName, ...]] = {
        "coordinator": ("promote_to_coordinator", "redistribute_load"),
        "hub": ("rebalance_topology", "redistribute_load"),
        "queue": ("redistribute_load",),
        "cpu": ("redistribute_load",),
    }
    for found in now.seen.bottlenecks:
        if found.kind in remedies:
            reason = f"{found.agent} is overloaded ({found.kind}: {found.value:.3g})"
            severity: Severity = "high" if found.kind == "coordinator" else "medium"
            yield Issue(f"busy_{found.kind}", severity, found.agent, reason, remedies[found.kind])
    calm = now.seen.summary.condition == "healthy"
    for group, members in now.groups.items():
        if not (loads := now.loads(group)) or not any(map(now.executor.manages, members)):
            continue
        reason = f"the load of {group} has stayed near {loads[-1]:.2f}"
        if min(loads) > now.seen.thresholds.load:
            yield Issue("high_load", "medium", group, reason, ("scale_up",))
        elif max(loads) < now.policy.low_load and calm and now.can_shrink(group):
            yield Issue("low_load", "low", group, reason, ("scale_down",))


def _predictions(now: Situation) -> Iterator[Issue]:
    for ahead in now.seen.predictions:
        reason = f"{ahead.agent} will reach its {ahead.metric} limit in {ahead.seconds_left:.0f} s"
        if ahead.metric == "memory":
            yield Issue("leak", "high", ahead.agent, reason, ("restart_agent", "redistribute_load"))
        else:
            yield Issue("rising_load", "low", ahead.agent, reason, ("redistribute_load",))


def _memory(now: Situation) -> Iterator[Issue]:
    for found in now.seen.bottlenecks:
        if found.kind == "memory":
            reason = f"{found.agent} uses {found.value:.0%} of its memory"
            yield Issue(
                "memory", "high", found.agent, reason, ("redistribute_load", "restart_agent")
            )


def _responsiveness(now: Situation) -> Iterator[Issue]:
    for agent in now.seen.agents.values():
        serving = agent.status not in ("isolated", "stopped")
        if serving and not agent.available and now.executor.manages(agent):
            gone = agent.exited or agent.status == "dead"
            reason = f"{agent.id} is down" if gone else f"{agent.id} has stopped answering"
            yield Issue("down", "high", agent.id, reason, ("restart_agent",))
