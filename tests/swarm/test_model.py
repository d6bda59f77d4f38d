import random

import pytest

import hardwon
from hardwon.swarm.log import Log
from hardwon.swarm.records import Event


def beat(swarm, clock, agent, memories):
    for memory in memories:
        clock.advance(1)
        swarm.heartbeat(agent, memory=memory)


def test_a_leak_is_predicted_with_its_time(swarm, join, clock):
    join("a")
    beat(swarm, clock, "a", [0.41 + 0.01 * n for n in range(20)])
    (ahead,) = swarm.observe().predictions
    assert (ahead.metric, ahead.seconds_left) == ("memory", pytest.approx(40))
    trend = next(found for found in swarm.trends() if found.metric == "memory")
    assert trend.slope == pytest.approx(0.01)


@pytest.mark.parametrize(
    "memories",
    [
        [0.7 + random.Random(n).uniform(-0.1, 0.1) for n in range(20)],
        [min(0.7, 0.04 * n) for n in range(22)],
        [0.6 + 0.0001 * n for n in range(20)],
        [0.2, 0.4, 0.6],
    ],
    ids=["noise", "levelled off", "too slow", "starting up"],
)
def test_what_is_no_leak(swarm, join, clock, memories):
    join("a")
    beat(swarm, clock, "a", memories)
    assert swarm.observe().predictions == []


def test_history_and_trend(swarm, join):
    join("ab bc cd da ac bd")
    for _ in range(5):
        swarm.snapshot()
    assert swarm.trend() == "stable"
    for peer in "bcd":
        swarm.unlink("a", peer)
        swarm.snapshot()
    assert swarm.trend() == "degrading"
    for peer in "bcd":
        swarm.link("a", peer)
        swarm.snapshot()
    assert swarm.trend() == "improving"
    assert [snapshot.min_cut for snapshot in swarm.history(6)] == [2, 1, 0, 1, 2, 3]


def test_an_alert_is_repeated_only_after_its_cooldown(swarm, join, clock):
    join("a b")
    swarm.snapshot()
    clock.advance(59)
    swarm.heartbeat("a", memory=0.95)
    swarm.snapshot()
    assert [alert.subject for alert in swarm.alerts()] == ["critical topology", "memory a"]
    clock.advance(2)
    swarm.snapshot()
    assert [alert.subject for alert in swarm.alerts()][2:] == ["critical topology"]


def test_the_coordinator_finds_that_it_is_the_bottleneck_and_delegates(swarm, join):
    join("ab bc ca")
    swarm.set_role("a", "coordinator")
    swarm.tasks.submit_many(range(6), agent="a")
    assert not swarm.is_bottleneck("a")
    for _ in range(3):
        swarm.heartbeat("a", load=0.95)
    assert swarm.is_bottleneck("a")
    assert swarm.delegate("a") == 6
    assert swarm.observe().queues == {"b": 3, "c": 3}


def test_where_every_agent_fails_the_tasks_are_to_blame(swarm, join):
    join("ab")
    swarm.tasks.submit_many(range(40), max_failures=1)
    for agent in "ab" * 20:
        swarm.tasks.fail(swarm.tasks.take(agent), "bad input")
    assert swarm.observe().spreads == []


def test_a_log_keeps_its_newest_entries(path):
    with hardwon.open(path) as mem:
        log = Log(mem._context.db, "swarm_events", Event, keep=5)
        for number in range(12):
            log.put(Event(str(number), 1.0, "kind", "subject", "message"))
        assert [event.id for event in log.latest()] == ["7", "8", "9", "10", "11"]


@pytest.fixture
def disputed(swarm, join, clock):
    join("a b c d")
    swarm.set_role("c", "coordinator")
    for agent, value in zip(
        "abcd", [{"x": 1, "y": 2}, {"y": 2, "x": 1}, "c's", "d's"], strict=True
    ):
        clock.advance(1)
        swarm.beliefs.state(agent, "leader", value, confidence=1 if agent in "ab" else 0.5)
    return swarm.beliefs


@pytest.mark.parametrize(
    ("method", "value"), [("vote", {"x": 1, "y": 2}), ("authority", "c's"), ("recency", "d's")]
)
def test_beliefs_are_settled(disputed, method, value):
    assert list(disputed.conflicts()) == ["leader"]
    (settled,) = disputed.reconcile(method)
    assert (settled.value, settled.method, disputed.get("leader")) == (value, method, value)
    assert disputed.conflicts() == {}
    disputed.state("a", "leader", "news")
    assert disputed.get("leader") == "news"


def test_a_tie_among_the_live_is_escalated_once(swarm, disputed):
    swarm.fail_over("a")
    assert [disputed.reconcile()[0].method for _ in range(2)] == ["escalated"] * 2
    assert len(swarm.events(kind="escalated")) == 1
    assert disputed.get("leader", "unknown") == "unknown"
    disputed.settle("leader", "b's")
    assert (disputed.get("leader"), disputed.conflicts()) == ("b's", {})
