"""What each section of the page shows, read through the public API and cut to a fixed size."""

from statistics import fmean
from typing import Any

from hardwon.memory import Memory
from hardwon.report import charts, graph

Section = dict[str, Any]

ROWS = 12
_PATTERNS = 6
_LEARNERS = 4
_TEST_RUNS = 100
_DECISIONS = 10_000
_SNAPSHOTS = 500
_ACTIONS = 100


def success(mem: Memory) -> Section:
    series = {"tasks with a recall": mem.bank.rewards(), "experiences": mem.experiences.rewards()}
    source = max(series, key=lambda name: len(series[name]))
    rewards = [reward for _, reward in series[source]]
    if not rewards:
        return {}
    fifth = max(1, len(rewards) // 5)
    return {
        "chart": charts.rates(series),
        "source": source,
        "count": len(rewards),
        "first": fmean(rewards[:fifth]),
        "last": fmean(rewards[-fifth:]),
    }


def patterns(mem: Memory) -> Section:
    best, worst = mem.bank.extremes(_PATTERNS)
    evidence = {pattern.id: mem.bank.outcomes(pattern.id) for pattern in (*best, *worst)}
    return {"best": best, "worst": worst, "evidence": evidence}


def qlearning(mem: Memory) -> Section:
    histories = {name: mem.qlearner(name).history() for name in mem.qlearner.agents()}
    learning = [name for name, history in histories.items() if history]
    busiest = sorted(learning, key=lambda name: -histories[name][-1].updates)[:ROWS]
    curves = [name for name in busiest if len(histories[name]) > 1][:_LEARNERS]
    return {
        "count": len(learning),
        "learners": [mem.qlearner(name).stats() for name in busiest],
        "charts": {name: charts.convergence(histories[name]) for name in curves},
    }


def routing(mem: Memory) -> Section:
    stats, decisions = mem.router.stats(), mem.router.decisions(_DECISIONS)
    rewards = [(each.at, each.reward) for each in decisions if each.reward is not None]
    expected = [(each.at, each.confidence) for each in decisions if each.reward is not None]
    return {
        "stats": stats,
        "agents": sorted(stats.agents, key=lambda agent: -agent.outcomes),
        "chart": rewards and charts.rates({"success": rewards, "router's forecast": expected}),
    }


def tests(mem: Memory) -> Section:
    trends = mem.feedback.trends(_TEST_RUNS)
    drawn = {"tests passed": trends.pass_rate, "lines covered": trends.coverage}
    return {
        "trends": [
            (label, trend, charts.rates({label: trend.points}, charts.HALF, pooled=False))
            for label, trend in drawn.items()
            if trend.points
        ],
        "coverage": next(iter(mem.feedback.sessions(1)), None),
        "flaky": mem.feedback.flaky(),
        "techniques": mem.feedback.techniques(),
    }


def insights(mem: Memory) -> Section:
    return {
        state: mem.dreams.insights(state=state, limit=ROWS // 2) for state in ("open", "applied")
    }


def swarm(mem: Memory) -> Section:
    agents, live = mem.swarm.agents(), mem.swarm.topology()
    if not agents:
        return {}
    topology = live if live.agents else mem.swarm.topology(everyone=True)
    return {
        "topology": topology,
        "live": len(live.agents),
        "registered": len(agents),
        "absent": [agent for agent in agents if not agent.live],
        "drawn": min(len(topology.agents), graph.MOST_AGENTS),
        "chart": graph.draw(topology),
    }


def healing(mem: Memory) -> Section:
    actions = mem.healing.actions(_ACTIONS)
    health = [(snapshot.at, snapshot.health) for snapshot in mem.swarm.history(_SNAPSHOTS)]
    return {
        "chart": (health or actions) and charts.timeline(health, actions),
        "actions": [(action, charts.verdict(action)) for action in reversed(actions[-ROWS:])],
        "recoveries": mem.recovery.history(ROWS // 2)[::-1],
    }


ALL = (success, patterns, qlearning, routing, tests, insights, swarm, healing)
