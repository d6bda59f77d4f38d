import msgspec
import pytest

import hardwon
from hardwon.healing import Executor, Policy


class Fleet(Executor):
    """Another runtime, on a stopped clock. Its agents beat once a cycle while they run."""

    def __init__(self, mem, clock):
        self.swarm, self.healing, self.clock = mem.swarm, mem.healing, clock
        self.transaction = mem.transaction
        self.policy = Policy(min_agents=100, max_agents=100)
        self.running, self.hung, self.doomed, self.vitals = set(), set(), set(), {}
        self.stops, self.told = [], []

    def manages(self, agent):
        return agent.group == "default"

    def start(self, agent):
        if agent.id not in self.doomed:
            self.running.add(agent.id)

    def stop(self, agent, *, force):
        self.running.discard(agent.id)
        self.hung.discard(agent.id)
        self.vitals.pop(agent.id, None)
        self.stops.append((agent.id, force))

    def has_exited(self, agent):
        return agent.id not in self.running

    def applied(self, action):
        self.told.append(action.action)

    def join(self, links, **options):
        for agent in sorted(set(links) - {" "} - self.running):
            self.swarm.register(agent, **options)
            self.running.add(agent)
        for pair in links.split():
            if len(pair) == 2:
                self.swarm.link(*pair)

    def allow(self, **changes):
        self.policy = msgspec.structs.replace(self.policy, **changes)

    def cycle(self):
        self.clock.advance(self.policy.interval)
        with self.transaction():  # One commit a cycle keeps the tests quick.
            for agent in self.running - self.hung:
                vitals = {"load": 0.5, "memory": 0.3} | self.vitals.get(agent, {})
                self.swarm.heartbeat(agent, **vitals)
            return self.healing.cycle(self, self.policy)

    def run(self, cycles):
        return [action.action for _ in range(cycles) for action in self.cycle().actions]

    def assert_healed(self):
        assert self.run(4) == []
        last = self.cycle()
        assert (last.condition, last.health, last.issues) == ("healthy", 1, [])
        assert self.healing.actions()[-1].helped


@pytest.fixture
def bare_fleet(path, clock):
    with hardwon.open(path, clock=clock) as mem:
        yield Fleet(mem, clock)


@pytest.fixture
def fleet(bare_fleet):
    """Six healthy agents, a to f, with a minimum cut of 3."""
    bare_fleet.join("ab bc cd de ef fa ad be cf")
    return bare_fleet
