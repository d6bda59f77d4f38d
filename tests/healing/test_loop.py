import random
import threading
from itertools import combinations, pairwise

import networkx
import pytest

import hardwon
from hardwon.healing import Policy
from hardwon.healing.wiring import layout


def test_a_healthy_swarm_draws_no_action_in_1000_cycles(fleet):
    rng = random.Random(0)
    fleet.allow(min_agents=1)
    fleet.swarm.set_role("a", "coordinator")
    with fleet.transaction():
        for _ in range(1000):
            for agent in fleet.running:
                load, memory = rng.uniform(0.2, 0.8), rng.gauss(0.6, 0.05)
                fleet.vitals[agent] = {"load": load, "memory": memory, "cpu": rng.random()}
            assert fleet.cycle().actions == []


@pytest.mark.parametrize("seed", range(25))
def test_any_graph_is_healed_and_then_left_alone(bare_fleet, seed):
    rng, fleet = random.Random(seed), bare_fleet
    agents = "abcdefghijklmnop"[: rng.randint(2, 16)]
    density = rng.random() / 2
    with fleet.transaction():
        fleet.join(" ".join(agents))
        for a, b in combinations(agents, 2):
            if rng.random() < density:
                fleet.swarm.link(a, b, rng.choice([0.1, 1, 1, 4]))
        fleet.run(3)
        assert fleet.cycle().condition == "healthy"
        assert fleet.run(3) == []


@pytest.mark.parametrize("links_each", [2, 3, 4, 5])
def test_the_layout_survives_the_loss_of_agents(links_each):
    for count in range(2, 14):
        graph = networkx.Graph(list(layout([f"a{n}" for n in range(count)], links_each)))
        assert networkx.node_connectivity(graph) == min(links_each, count - 1)


def test_the_worst_comes_first_and_a_cycle_has_a_cap(fleet):
    fleet.allow(max_actions=2)
    fleet.swarm.tasks.submit_many(range(60), agent="b")
    fleet.running.remove("a")
    done = fleet.cycle()
    assert [issue.severity for issue in done.issues] == ["critical", "high", "medium"]
    assert [action.action for action in done.actions] == ["trigger_failover", "restart_agent"]
    assert "share of actions" in fleet.healing.cycles()[-1].issues[2].held
    assert fleet.run(1) == ["redistribute_load"]


def test_a_cooldown_holds_for_one_action_and_target(fleet):
    fleet.allow(cooldown=30)
    fleet.running.remove("a")
    fleet.run(2)
    fleet.running -= {"a", "b"}
    assert {action.target for action in fleet.cycle().actions} == {"b"}
    assert fleet.run(3) == []
    assert "restart_agent" in fleet.run(1)


def test_a_crash_loop_backs_off_and_is_forgiven(fleet):
    fleet.running.remove("a")
    fleet.doomed.add("a")
    fleet.run(200)
    times = [a.at for a in fleet.healing.actions(1000) if a.action == "restart_agent"]
    assert [b - a for a, b in pairwise(times)][:7] == [10, 20, 40, 80, 160, 300, 300]
    assert fleet.swarm.topology().condition == "healthy"
    fleet.doomed.clear()
    fleet.run(70)
    fleet.running.remove("a")
    assert "restart_agent" in fleet.run(1)
    assert fleet.swarm.agent("a").quick_restarts == 0


@pytest.mark.parametrize(("load", "size"), [(1.0, 7), (0.0, 4)])
def test_scaling_stays_within_bounds(fleet, load, size):
    fleet.allow(min_agents=1, group_sizes={"default": (4, 7)})
    for _ in range(50):
        fleet.vitals = {agent: {"load": load} for agent in fleet.running}
        fleet.cycle()
    assert len(fleet.running) == size
    assert fleet.swarm.topology().condition == "healthy"


def test_no_more_than_half_of_a_group_is_isolated(fleet):
    for cause, victim in combinations("abcdefab", 2):
        if cause != victim:
            fleet.swarm.report_failure(victim, cause=cause)
    fleet.run(4)
    assert sum(agent.status == "isolated" for agent in fleet.swarm.agents()) == 3


def test_a_dry_run_records_and_changes_nothing(fleet):
    fleet.allow(dry_run=True)
    fleet.running.remove("a")
    fleet.join("z")
    links = fleet.swarm.links()
    assert "restart_agent" in fleet.run(1)
    assert {action.outcome for action in fleet.healing.actions()} == {"planned"}
    assert (fleet.stops, fleet.told, fleet.swarm.links()) == ([], [], links)
    fleet.allow(dry_run=False)
    assert "restart_agent" in fleet.run(1)


def test_one_leader_at_a_time(fleet, path, clock):
    assert fleet.cycle().leader
    with hardwon.open(path, clock=clock) as other:
        assert not other.healing.cycle().leader
        assert other.healing.cycle(policy=Policy(dry_run=True)).condition == "healthy"
        clock.advance(60)
        assert other.healing.cycle().leader
        assert not fleet.cycle().leader
    assert fleet.cycle().leader


def test_what_helped_is_preferred_and_survives_a_restart(engine, fleet, path):
    def memory_fault(agent):
        fleet.swarm.tasks.submit(1, agent=agent)
        fleet.vitals[agent] = {"memory": 0.95}
        return fleet.run(5)

    assert memory_fault("a") == ["redistribute_load", "restart_agent"]
    futile, cure = fleet.healing.actions()
    assert (futile.helped, cure.helped) == (False, True)
    assert cure.health_after > cure.health_before
    assert memory_fault("c") == ["restart_agent"]
    with hardwon.open(path) as reopened:
        values = reopened.healing.preferences()["memory"]
    assert values["restart_agent"] > 0 > values["redistribute_load"]


def test_an_action_that_fails_is_recorded_and_the_cycle_goes_on(fleet):
    def refuse(agent):
        raise OSError("no capacity")

    fleet.start = refuse
    fleet.running.remove("a")
    fleet.swarm.tasks.submit_many(range(60), agent="b")
    outcomes = {action.action: action.error for action in fleet.cycle().actions}
    assert outcomes["restart_agent"] == "OSError: no capacity"
    assert outcomes["redistribute_load"] is None
    assert "no capacity" in fleet.healing._audit(False)[0].message


def test_the_loop_settles_beliefs(fleet):
    for agent, value in zip("abc", "xxy", strict=True):
        fleet.swarm.beliefs.state(agent, "leader", value)
    fleet.cycle()
    assert fleet.swarm.beliefs.get("leader") == "x"


def test_a_cycle_that_fails_is_recorded_and_the_loop_goes_on(fleet, caplog):
    fleet.has_exited = lambda agent: 1 / 0
    fleet.healing.run(fleet, Policy(interval=0.001), cycles=3)
    assert fleet.healing._context.jobs.get("healing").failures == 3
    assert "ZeroDivisionError" in caplog.text


def test_the_background_loop_ends_with_the_store(path):
    with hardwon.open(path) as mem:
        checked = threading.Event()
        mem.swarm.register("a", check=lambda: checked.set() or True)
        mem.healing.start(policy=Policy(interval=0.01))
        assert checked.wait(60)
        assert mem.healing.status()["running"]
    assert not any(thread.name == "hardwon-healing" for thread in threading.enumerate())


@pytest.mark.parametrize("policy", [Policy(interval=0), Policy(reconcile="coin"), {"interval": 1}])
def test_a_bad_policy_is_refused(fleet, policy):
    with pytest.raises(hardwon.Error):
        fleet.healing.cycle(policy=policy)


def test_an_agent_that_finishes_tasks_is_not_in_a_crash_loop(fleet):
    for _ in range(6):
        fleet.swarm.tasks.submit("work")
        assert fleet.swarm.tasks.complete(fleet.swarm.tasks.take("a"))
        fleet.running.discard("a")
        assert "restart_agent" in fleet.run(1)
        assert fleet.cycle().condition == "healthy"


@pytest.mark.parametrize("other", ["kill", "leak", "cut"])
def test_a_leak_and_another_fault_heal_within_three_cycles(fleet, other):
    for agent in "ad" if other == "leak" else "a":
        fleet.vitals[agent] = {"memory": 0.95}
        fleet.swarm.tasks.submit_many(range(2), agent=agent)
    if other == "kill":
        fleet.running.discard("d")
    for peer in fleet.swarm.peers("d") if other == "cut" else ():
        fleet.swarm.unlink("d", peer)
    assert "redistribute_load" in fleet.run(2)
    assert fleet.cycle().condition == "healthy"
