"""A scenario for each action, in which the loop chooses it and the fault goes away."""

from itertools import combinations, pairwise

import pytest

BOW_TIE = " ".join("".join(pair) for part in ("abcd", "defg") for pair in combinations(part, 2))


def test_spawn_redundant_agent(bare_fleet):
    bare_fleet.join(BOW_TIE)
    assert bare_fleet.run(1) == ["spawn_redundant_agent"]
    bare_fleet.assert_healed()
    assert bare_fleet.swarm.peers("default-1") == list("abcdefg")


def test_a_single_point_of_failure_is_bypassed_where_the_swarm_may_not_grow(bare_fleet):
    bare_fleet.join(BOW_TIE)
    bare_fleet.allow(min_agents=7, max_agents=7)
    assert bare_fleet.run(1) == ["add_connection"]
    bare_fleet.assert_healed()


def test_add_connection(fleet):
    fleet.join("z")
    assert fleet.run(1) == ["add_connection"]
    fleet.assert_healed()
    assert len(fleet.swarm.peers("z")) == 3


def test_add_connection_joins_two_cliques(bare_fleet):
    bare_fleet.join("ab ac ad bc bd cd wx wy wz xy xz yz")
    assert bare_fleet.run(1) == ["add_connection"]
    bare_fleet.assert_healed()


def test_remove_connection(fleet):
    for _ in range(3):
        fleet.swarm.report_failure("a", cause="b")
    assert fleet.run(1) == ["remove_connection"]
    assert set(fleet.run(2)) == {"add_connection"}
    fleet.assert_healed()
    assert "b" not in fleet.swarm.peers("a")


def test_redistribute_load_for_a_long_queue(fleet):
    fleet.swarm.tasks.submit_many(range(60), agent="a")
    assert fleet.run(1) == ["redistribute_load"]
    fleet.assert_healed()
    assert fleet.swarm.observe().queues == dict.fromkeys("abcdef", 10)


@pytest.mark.parametrize("resource", ["memory", "cpu"])
def test_redistribute_load_for_a_scarce_resource(fleet, resource):
    fleet.swarm.tasks.submit_many(range(5), agent="a")
    actions = []
    for _ in range(4):
        fleet.vitals["a"] = {resource: 0.2 + 0.15 * fleet.swarm.observe().queues.get("a", 0)}
        actions += fleet.run(1)
    assert actions == ["redistribute_load"]
    fleet.assert_healed()


def test_restart_agent(fleet):
    links = fleet.swarm.links()
    fleet.hung.add("a")
    assert fleet.run(4) == ["restart_agent"]
    fleet.assert_healed()
    assert (fleet.stops, fleet.swarm.links()) == ([("a", True)], links)


def test_restart_agent_before_its_memory_runs_out(fleet):
    memory = 0.3
    while not fleet.stops:
        memory += 0.025
        fleet.vitals["a"] = {"memory": memory}
        fleet.cycle()
    assert (fleet.stops, fleet.healing.actions()[0].issue) == ([("a", False)], "leak")
    assert memory < 0.9
    fleet.assert_healed()


def test_isolate_agent(fleet):
    for victim in "bdf":
        fleet.swarm.report_failure(victim, cause="a")
    assert fleet.run(2)[0] == "isolate_agent"
    fleet.assert_healed()
    assert (fleet.swarm.agent("a").status, fleet.stops) == ("isolated", [])
    fleet.clock.advance(300)
    fleet.assert_healed()
    assert fleet.swarm.agent("a").status == "active"


def test_isolate_agent_that_fails_the_tasks_which_others_complete(fleet):
    tasks = fleet.swarm.tasks
    for number in range(10):
        tasks.submit(number)
        tasks.fail(tasks.take("a"), "corrupt cache")
        tasks.complete(tasks.take("b"))
    assert fleet.run(2)[0] == "isolate_agent"
    fleet.assert_healed()


def test_promote_to_coordinator_when_it_is_gone(fleet):
    fleet.swarm.set_role("a", "coordinator")
    fleet.running.remove("a")
    assert "promote_to_coordinator" in fleet.run(1)
    fleet.assert_healed()
    assert [agent.id for agent in fleet.swarm.agents() if agent.role == "coordinator"] == ["b"]


def test_promote_to_coordinator_when_it_is_overloaded(fleet):
    fleet.swarm.set_role("a", "coordinator")
    actions = []
    for _ in range(4):
        coordinators = sum(agent.role == "coordinator" for agent in fleet.swarm.agents())
        fleet.vitals["a"] = {"load": 0.95 / coordinators}
        actions += fleet.run(1)
    assert actions == ["promote_to_coordinator"]
    fleet.assert_healed()


def test_demote_coordinator(fleet):
    for agent, authority in zip("abcd", [1, 5, 1, 3], strict=True):
        fleet.swarm.register(agent, role="coordinator", authority=authority)
    assert fleet.run(1) == ["demote_coordinator"]
    fleet.assert_healed()
    assert [agent.id for agent in fleet.swarm.agents() if agent.role == "coordinator"] == ["b", "d"]


def test_trigger_failover(fleet):
    fleet.join("xy xa xb ya yb", group="remote")
    fleet.join("ya yb yc")
    fleet.run(3)
    tasks = fleet.swarm.tasks
    tasks.submit_many([1, 2], agent="x")
    tasks.take("x", lease=1000)
    fleet.hung.add("x")
    assert fleet.run(5)[0] == "trigger_failover"
    fleet.assert_healed()
    assert [tasks.take("y").payload for _ in range(2)] == [1, 2]
    fleet.hung.remove("x")
    fleet.run(2)
    assert fleet.swarm.agent("x").live


def share_demand(fleet, demand, cycles):
    actions = []
    for _ in range(cycles):
        load = min(1, demand / len(fleet.running))
        fleet.vitals = {agent: {"load": load} for agent in fleet.running}
        actions += fleet.run(1)
    return actions


def test_scale_up(fleet):
    assert share_demand(fleet, 6, 5) == []
    assert share_demand(fleet, 6, 30) == ["scale_up"] * 2
    fleet.assert_healed()
    assert len(fleet.running) == 8


def test_scale_down_drains_first(fleet):
    fleet.allow(min_agents=2)
    tasks = fleet.swarm.tasks
    tasks.submit_many([1, 2], agent="a")
    held = tasks.take("a", lease=1000)
    assert share_demand(fleet, 1.1, 9) == ["scale_down"]
    assert (fleet.swarm.agent("a").status, fleet.stops) == ("draining", [])
    assert tasks.complete(held)
    assert share_demand(fleet, 1.1, 20) == []
    assert (fleet.stops, tasks.take("b").payload) == ([("a", False)], 2)
    fleet.assert_healed()


def test_rebalance_topology(bare_fleet):
    bare_fleet.join(" ".join(map("".join, pairwise("abcdefghijk"))))
    assert bare_fleet.run(1) == ["rebalance_topology"]
    bare_fleet.assert_healed()
    assert bare_fleet.told == ["rebalance_topology"]


def test_rebalance_topology_relieves_a_hub(bare_fleet):
    rim = "abcdefghijkl"
    bare_fleet.join(" ".join([*map("".join, pairwise(rim + "a")), *(f"z{a}" for a in rim)]))
    actions = []
    for _ in range(4):
        bare_fleet.vitals["z"] = {"load": len(bare_fleet.swarm.peers("z")) / 12}
        actions += bare_fleet.run(1)
    assert actions == ["rebalance_topology"]
    bare_fleet.assert_healed()
