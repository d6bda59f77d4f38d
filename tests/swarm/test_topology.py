import random
from itertools import combinations

import networkx
import pytest

import hardwon


@pytest.mark.parametrize("seed", range(60))
def test_cut_and_articulation_points_equal_those_of_networkx(seed):
    rng = random.Random(seed)
    graph = networkx.gnp_random_graph(rng.randint(2, 30), rng.uniform(0.1, 0.7), seed)
    graph = networkx.relabel_nodes(graph, str)
    with hardwon.open(":memory:") as mem:
        for agent in graph:
            mem.swarm.register(agent)
        for a, b, edge in graph.edges(data=True):
            edge["weight"] = rng.choice([1, rng.uniform(0.05, 5)])
            mem.swarm.link(a, b, edge["weight"])
        found = mem.swarm.topology()
    expected = networkx.stoer_wagner(graph)[0] if networkx.is_connected(graph) else 0
    assert found.min_cut == pytest.approx(expected)
    assert 0 < len(found.cut_side) <= len(graph) / 2
    assert networkx.cut_size(graph, found.cut_side, weight="weight") == pytest.approx(expected)
    assert sum(link.weight for link in found.cut_links) == pytest.approx(expected)
    assert found.articulation_points == sorted(networkx.articulation_points(graph))
    assert found.isolated == sorted(networkx.isolates(graph))


def clique(agents):
    return " ".join(map("".join, combinations(agents, 2)))


def test_two_disconnected_cliques_are_critical_though_every_agent_has_many_links(swarm, join):
    join(f"{clique('abcde')} {clique('vwxyz')}")
    seen = swarm.observe()
    assert (seen.summary.condition, seen.topology.min_cut) == ("critical", 0)
    assert seen.topology.components == [list("abcde"), list("vwxyz")]
    assert seen.topology.weak == []


@pytest.mark.parametrize(
    ("links", "condition"),
    [
        ("", "stopped"),
        ("a", "healthy"),
        ("ab", "healthy"),
        ("ab bc ca", "healthy"),
        ("ab bc cd da", "warning"),
        ("ab bc", "critical"),
        (f"{clique('abcd')} {clique('defg')}", "critical"),
    ],
)
def test_condition(swarm, join, links, condition):
    join(links)
    assert swarm.observe().summary.condition == condition


def test_weak_agents_are_ranked_by_risk(swarm, join):
    join(f"{clique('abcd')} de z")
    weak = swarm.topology().weak
    assert [(w.agent, w.reason) for w in weak] == [
        ("z", "no_links"),
        ("d", "articulation_point"),
        ("e", "few_links"),
    ]
    assert 1 == weak[0].risk > weak[1].risk > weak[2].risk > 0


def test_a_swarm_may_do_without_links(swarm, join):
    join("a b c")
    swarm.configure(min_cut=0)
    assert swarm.observe().summary.condition == "healthy"


def test_an_agent_in_quarantine_is_out_of_the_graph_until_released(swarm, join):
    join("ab bc ca")
    swarm.isolate("c")
    assert (swarm.topology().agents, swarm.peers("a"), swarm.peers("c")) == (["a", "b"], ["b"], [])
    assert swarm.topology(everyone=True).min_cut == 2
    swarm.register("c")
    assert swarm.agent("c").status == "isolated"
    swarm.release("c")
    assert swarm.peers("a") == ["b", "c"]


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.link("a", "a"),
        lambda s: s.link("a", "nobody"),
        lambda s: s.link("a", "b", 0),
        lambda s: s.link("a", "b", float("nan")),
        lambda s: s.register(""),
        lambda s: s.register("c", role="boss"),
        lambda s: s.register("c", check="file:///etc/passwd"),
        lambda s: s.register("c", check="http://me:secret@localhost/"),
        lambda s: s.register("c", check="http://localhost:port/"),
        lambda s: s.heartbeat("a", load=-1),
        lambda s: s.heartbeat("nobody"),
        lambda s: s.configure(timeout=0),
        lambda s: s.configure(timeout=float("nan")),
        lambda s: s.configure(timout=1),
        lambda s: s.release("a"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(swarm, join, call):
    join("ab")
    before = swarm.agents(), swarm.links(), swarm.thresholds
    with pytest.raises(hardwon.Error):
        call(swarm)
    assert (swarm.agents(), swarm.links(), swarm.thresholds) == before
