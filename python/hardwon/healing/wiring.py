"""Plans links. It tracks what a cycle has already added, so that no gap is filled twice."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from hardwon.swarm import Link, Observation
from hardwon.swarm.topology import SLACK

Pair = tuple[str, str]


def layout(agents: Sequence[str], links_each: int) -> set[Pair]:
    """A Harary graph: the fewest links with which any `links_each - 1` agents can be lost."""
    count = len(agents)
    if links_each >= count - 1:
        return {_pair(a, b) for a, b in combinations(agents, 2)}
    steps = range(1, max(1, links_each // 2) + 1) if links_each else ()
    pairs = {_pair(agents[i], agents[(i + step) % count]) for i in range(count) for step in steps}
    if links_each % 2 and links_each > 1:
        pairs |= {_pair(agents[i], agents[i + count // 2]) for i in range((count + 1) // 2)}
    return pairs


class Wiring:
    """The links among live agents and those that are about to be."""

    def __init__(self, seen: Observation, returning: Collection[str]) -> None:
        self.rebuilt = False
        self._seen = seen
        self._returning = set(returning)
        self._barred = set(seen.barred)
        self._peers: dict[str, dict[str, float]] = {
            agent: {} for agent in (*seen.topology.agents, *returning)
        }
        self.add(link for link in seen.links if link.a in self._peers and link.b in self._peers)

    @property
    def target(self) -> float:
        return min(self._seen.thresholds.min_cut, len(self._peers) - 1.0)

    def add(self, links: Iterable[Link]) -> None:
        for link in links:
            self._peers.setdefault(link.a, {})[link.b] = link.weight
            self._peers.setdefault(link.b, {})[link.a] = link.weight

    def remove(self, a: str, b: str) -> None:
        self._peers.get(a, {}).pop(b, None)
        self._peers.get(b, {}).pop(a, None)
        self._barred.add(_pair(a, b))

    def drop(self, agent: str) -> list[str]:
        """Take an agent out, and give the peers that it had."""
        peers = list(self._peers.pop(agent, ()))
        for peer in peers:
            del self._peers[peer][agent]
        return peers

    def peers(self, agent: str) -> list[str]:
        return list(self._peers.get(agent, ()))

    def shortfall(self, side: Collection[str]) -> float:
        """How much link weight these agents lack towards the rest, once all have returned."""
        inside = {agent for agent in side if agent in self._peers}
        if not inside or self.rebuilt:
            return 0.0
        crossing = sum(
            weight
            for agent in inside
            for peer, weight in self._peers[agent].items()
            if peer not in inside
        )
        # A returning agent may end up on either side, and the lighter cut is what counts.
        for agent in self._returning.intersection(self._peers) - inside:
            links = self._peers[agent]
            inward = sum(weight for peer, weight in links.items() if peer in inside)
            crossing -= max(0.0, 2 * inward - sum(links.values()))
        missing = self.target - crossing
        return missing if missing > SLACK else 0.0

    def hangs_on(self, agent: str, piece: Collection[str]) -> bool:
        """Whether `piece` still reaches the other live agents through `agent` alone."""
        if self.rebuilt or not all(member in self._peers for member in (agent, *piece)):
            return False
        reached, frontier = {agent, *piece}, list(piece)
        live = set(self._seen.topology.agents)
        while frontier:
            for peer in self._peers[frontier.pop()].keys() - reached:
                if peer in live:
                    return False
                reached.add(peer)
                frontier.append(peer)
        return True

    def across(self, side: Collection[str], weight: float, avoid: str | None = None) -> list[Link]:
        """Links that add `weight` from `side` to the rest, between the least linked agents."""
        inside = set(side)
        usable = [a for a in self._seen.topology.agents if a in self._peers and a != avoid]
        strength = {agent: sum(self._peers[agent].values()) for agent in usable}
        planned: dict[Pair, Link] = {}
        while weight > SLACK:
            usable.sort(key=strength.__getitem__)
            outside = [agent for agent in usable if agent not in inside]
            free = (
                (a, b)
                for a in usable
                if a in inside
                for b in outside
                if self._peers[a].get(b, 0.0) < 1
                and _pair(a, b) not in self._barred
                and _pair(a, b) not in planned
            )
            if not (found := next(free, None)):
                break
            a, b = found
            earlier = self._peers[a].get(b, 0.0)
            planned[_pair(a, b)] = Link(a, b, 1.0, automatic=not earlier)
            weight -= 1 - earlier
            # Spread over agents, or the new links would all hang on one.
            strength[a] += self.target + 1
            strength[b] += self.target + 1
        return list(planned.values())

    def rebuild(self, hub: str | None) -> tuple[list[Link], list[Link]]:
        """Links to add and to remove for an even layout. Users' links stay, but for a hub's."""
        wanted = layout(sorted(self._peers), math.ceil(self.target)) - self._barred
        add = [
            Link(a, b, 1.0, automatic=b not in self._peers[a])
            for a, b in sorted(wanted)
            if self._peers[a].get(b, 0.0) < 1
        ]
        # Where part of the layout is barred, spare links may be what holds the graph together.
        whole = not any(a in self._peers and b in self._peers for a, b in self._barred)
        remove = [
            link
            for link in self._seen.topology.links
            if ((link.automatic and whole) or hub in (link.a, link.b))
            and (link.a, link.b) not in wanted
        ]
        return add, remove


def _pair(a: str, b: str) -> Pair:
    return (a, b) if a < b else (b, a)
