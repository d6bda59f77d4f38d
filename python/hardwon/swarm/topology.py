"""Where the graph of live agents would break: minimum cut, articulation points, weak agents."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from hardwon.swarm.records import Condition, Link, Topology, WeakAgent

# Sums of weights such as 0.1 must not fall short of a target by rounding.
SLACK = 1e-9
_HUB_LINKS = 6
_HUB_RATIO = 2.5


def analyse(agents: list[str], all_links: Iterable[Link], healthy_cut: float) -> Topology:
    import rustworkx

    graph, links = _graph(agents, all_links)
    # n agents with links of the usual weight cannot have a cut above n - 1.
    target = max(0.0, min(healthy_cut, len(agents) - 1.0))
    parts = _components(graph)
    if len(parts) > 1:
        cut, side = 0.0, set(parts[0])
    elif found := rustworkx.stoer_wagner_min_cut(graph, weight_fn=float):
        cut, side = found[0], {agents[index] for index in found[1]}
        if 2 * len(side) > len(agents):
            side = set(agents) - side
    else:
        cut, side = None, set()

    joints = {agents[index] for index in rustworkx.articulation_points(graph)}
    strength = dict.fromkeys(agents, 0.0)
    for link in links:
        strength[link.a] += link.weight
        strength[link.b] += link.weight
    degrees = [graph.degree(index) for index in range(len(agents))]
    many = max(_HUB_LINKS, _HUB_RATIO * statistics.median(degrees or [0]))

    condition: Condition = "healthy"
    if cut is not None and target:
        if joints or cut < min(2.0, target) - SLACK:
            condition = "critical"
        elif cut < target - SLACK:
            condition = "warning"
    return Topology(
        agents=agents,
        links=links,
        condition=condition,
        min_cut=cut,
        target=target,
        cut_side=sorted(side),
        cut_links=[link for link in links if (link.a in side) != (link.b in side)],
        components=parts,
        articulation_points=sorted(joints),
        isolated=[agent for agent in agents if not strength[agent] and len(agents) > 1],
        weak=_weak(strength, joints, target),
        hubs=[agent for agent, degree in zip(agents, degrees, strict=True) if degree >= many],
    )


def pieces_without(topology: Topology, agent: str) -> list[list[str]]:
    """What the agent's component falls into without it, smallest piece first."""
    component = next(part for part in topology.components if agent in part)
    return _components(_graph([other for other in component if other != agent], topology.links)[0])


def _graph(agents: Sequence[str], links: Iterable[Link]) -> tuple[Any, list[Link]]:
    import rustworkx

    graph: rustworkx.PyGraph[str, float] = rustworkx.PyGraph()
    index = dict(zip(agents, graph.add_nodes_from(agents), strict=True))
    inside = [link for link in links if link.a in index and link.b in index]
    graph.add_edges_from([(index[link.a], index[link.b], link.weight) for link in inside])
    return graph, inside


def _components(graph: Any) -> list[list[str]]:
    import rustworkx

    parts = [sorted(graph[i] for i in part) for part in rustworkx.connected_components(graph)]
    return sorted(parts, key=lambda part: (len(part), part))


def _weak(strength: dict[str, float], joints: set[str], target: float) -> list[WeakAgent]:
    weak = []
    for agent, held in strength.items() if target else ():
        shortfall = max(0.0, 1 - held / target)
        if not held:
            weak.append(WeakAgent(agent, 1.0, "no_links", held))
        elif agent in joints:
            weak.append(WeakAgent(agent, 0.8 + 0.2 * shortfall, "articulation_point", held))
        elif shortfall > SLACK:
            weak.append(WeakAgent(agent, 0.8 * shortfall, "few_links", held))
    return sorted(weak, key=lambda found: -found.risk)
