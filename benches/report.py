"""Times `hardwon report` on a store that a simulated agent has filled."""

import argparse
import random
import re
import subprocess
import sys
import time
import zlib
from functools import cache
from pathlib import Path

import numpy as np

import hardwon
from hardwon.feedback import Case

DAY = 86_400.0
# A task, a strategy that mostly works, and one that mostly does not.
WORK = [
    ("Handle rate limits", "Back off exponentially, with jitter", "Send the request again at once"),
    ("Fix a flaky test", "Wait for the condition, not for a time", "Add a sleep before the check"),
    ("Speed up a slow query", "Read the plan, then add an index", "Raise the statement time-out"),
    ("Migrate a column", "Add, backfill in batches, then switch", "Rename it in one transaction"),
    ("Find a memory leak", "Compare two heap snapshots", "Restart the service every night"),
    ("Resolve a version conflict", "Find the pin that excludes the rest", "Delete the lock file"),
]
SERVICES = ("billing", "search", "checkout", "mail")
AGENTS = ("backend", "tester", "database")


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now


class Words:
    """A quick embedder: the report never looks at a vector."""

    name = "bag-of-words"

    def __call__(self, texts: list[str]) -> np.ndarray:
        return np.array([sum(map(_vector, re.findall(r"\w+", text.lower()))) for text in texts])


@cache
def _vector(word: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(64, np.float32)


def simulate(mem: hardwon.Memory, clock: Clock, days: int, rows: int, agents: int) -> None:
    """`days` of work, beside `rows` old patterns and experiences, and then a swarm's repairs."""
    rng = random.Random(0)
    old = [{"task": f"archived ticket {n}", "strategy": f"Apply patch {n}"} for n in range(rows)]
    mem.bank.add_many([row | {"successes": 1, "failures": 1} for row in old])
    mem.experiences.record_many(old)
    for task, good, bad in WORK:
        for service in SERVICES:
            mem.bank.add(f"{task} in {service}", bad)
        mem.bank.add(task, good)
    for day in range(days):
        with mem.transaction():
            _work(mem, clock, rng)
            _test(mem, rng, day / days)
    _learn_corridor(mem, rng, episodes=8 * days)
    mem.dreams.run(time_limit=5)
    _run_swarm(mem, clock, agents)


def _work(mem: hardwon.Memory, clock: Clock, rng: random.Random) -> None:
    for _ in range(12):
        clock.now += DAY / 12
        kind = rng.randrange(len(WORK))
        task = f"{WORK[kind][0]} in {rng.choice(SERVICES)}"
        recall = mem.bank.recall(task)
        used = [match.pattern for match in recall.matches[:1]]
        sound = any(pattern.strategy == WORK[kind][1] for pattern in used)
        won = rng.random() < (0.9 if sound else 0.15)
        mem.bank.feedback(recall.id, success=won, used=[pattern.id for pattern in used])
        if rng.random() < 0.5:
            mem.experiences.record(task, used[0].strategy if used else None, success=won)
        decision = mem.router.route(task, AGENTS)
        suited = decision.agent == AGENTS[kind % len(AGENTS)]
        mem.feedback.routing(decision.id, rng.random() < (0.9 if suited else 0.3), rng.random())


def _test(mem: hardwon.Memory, rng: random.Random, progress: float) -> None:
    cases = [
        Case(f"test_case_{n}", "failed", classname="tests.checkout", message="timed out after 5 s")
        if n < 3 and rng.random() < 0.3
        else Case(f"test_case_{n}", "passed", classname="tests.checkout")
        for n in range(30)
    ]
    mem.feedback.record_tests(cases, revision="main")
    covered = 0.55 + 0.3 * progress + 0.02 * rng.random()
    mem.feedback.record_coverage(covered, technique=rng.choice(["property tests", "examples"]))


def _learn_corridor(mem: hardwon.Memory, rng: random.Random, episodes: int) -> None:
    for algorithm in ("q", "expected-sarsa"):
        learner = mem.qlearner(f"corridor, {algorithm}", algorithm=algorithm, discover=False)
        with mem.transaction():
            for _ in range(episodes):
                place = rng.randrange(3)
                while place < 8:
                    step = learner.choose(place, [-1, 1])
                    reached = max(0, place + step)
                    ended = reached == 8
                    learner.update(place, step, 1 if ended else -0.05, None if ended else reached)
                    place = reached


def _run_swarm(mem: hardwon.Memory, clock: Clock, agents: int) -> None:
    """Healing mends a chain that loses links. Then two latecomers hang on by one link."""
    swarm, names = mem.swarm, [f"worker-{n}" for n in range(agents)]
    swarm.configure(timeout=1e6)
    with mem.transaction():
        for number, name in enumerate(names):
            swarm.register(name)
            swarm.heartbeat(name, load=0.5)
            if number:
                swarm.link(name, names[number - 1])
    for minute in range(12):
        clock.now += 60
        if minute % 4 == 3:
            for peer in swarm.peers(names[minute % agents])[1:]:
                swarm.unlink(names[minute % agents], peer)
        mem.healing.cycle()
    for name in ("scout-a", "scout-b"):
        swarm.register(name)
        swarm.heartbeat(name, load=0.5)
    swarm.link("scout-a", "scout-b", weight=2)
    swarm.link("scout-a", names[0], weight=0.5)
    clock.now += 60
    swarm.snapshot()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="patterns, and experiences")
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--agents", type=int, default=200)
    options = parser.parse_args()

    name = f"{options.rows}-{options.days}-{options.agents}"
    folder = Path.home() / ".cache" / "hardwon-bench" / "report" / name
    store, page = folder / "memory.db", folder / "report.html"
    if not store.exists():
        clock = Clock(time.time() - options.days * DAY - 3600)
        with hardwon.open(":memory:", Words(), clock=clock, seed=0) as mem:
            simulate(mem, clock, options.days, options.rows, options.agents)
            mem.compact()
            mem.backup(store)

    command = [sys.executable, "-m", "hardwon", "report", str(page), "--db", str(store)]
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - started)
    sizes = f"store {store.stat().st_size / 1e6:.0f} MB, page {page.stat().st_size / 1e3:.0f} kB"
    print(f"{sorted(seconds)[1]:.1f} s (median of 3), {sizes}: {page}")


if __name__ == "__main__":
    main()
