"""Q-learning: python -m benches.qlearning [speed|policy] [--plot FILE]

`speed` times a million updates against a plain dict loop. `policy` trains on Gymnasium's Taxi and
CliffWalking with default settings, reopening the store as it goes.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hardwon

UPDATES = 1_000_000
TABLES = ((100, 4), (1000, 10), (10_000, 10), (100_000, 4))
ALPHA, GAMMA = 0.1, 0.95
RESTARTS = 20
MOST_STEPS = 200
# Each environment, and the most steps that it gets between restarts.
ENVIRONMENTS = {"CliffWalking": 1000, "Taxi": 20_000}

Array = NDArray[Any]


def pair_dict_loop(steps: list[list[Any]], actions: int) -> dict[tuple[int, int], float]:
    """The textbook's table: one dict keyed by state and action."""
    table: dict[tuple[int, int], float] = defaultdict(float)
    choices = range(actions)
    for state, action, reward, after in zip(*steps, strict=True):
        best = max([table[after, choice] for choice in choices])
        table[state, action] += ALPHA * (reward + GAMMA * best - table[state, action])
    return table


def row_dict_loop(steps: list[list[Any]], actions: int) -> dict[int, list[float]]:
    """The quickest plain loop that we found: a dict with a list for each state."""
    table: dict[int, list[float]] = defaultdict(lambda: [0.0] * actions)
    for state, action, reward, after in zip(*steps, strict=True):
        row = table[state]
        row[action] += ALPHA * (reward + GAMMA * max(table[after]) - row[action])
    return table


def speed() -> None:
    print(f"{UPDATES:,} updates on the {hardwon.engine()} engine, commit included, best of 2")
    print("states x actions   Hardwon   dict of pairs     dict of lists")
    rng = np.random.default_rng(0)
    for states, actions in TABLES:
        now, after = rng.integers(states, size=(2, UPDATES))
        steps = (now, rng.integers(actions, size=UPDATES), rng.random(UPDATES), after)
        lists = [column.tolist() for column in steps]
        times = defaultdict(list)
        for _ in range(2):
            with tempfile.TemporaryDirectory() as folder, hardwon.open(f"{folder}/q.db") as mem:
                learner = mem.qlearner("bench")
                start = time.perf_counter()
                learner.update_many(*steps)
                times["ours"].append(time.perf_counter() - start)
                ours = [learner.value(0, action) for action in range(actions)]
            for name, loop in (("pairs", pair_dict_loop), ("lists", row_dict_loop)):
                start = time.perf_counter()
                table: Any = loop(lists, actions)
                times[name].append(time.perf_counter() - start)
            np.testing.assert_allclose(ours, table[0], rtol=1e-9)
        best, *others = (min(runs) for runs in times.values())
        ratios = "".join(f"{1000 * other:8.0f} ms {other / best:5.1f}x" for other in others)
        print(f"{states:9,} x {actions:<2}  {1000 * best:7.1f} ms{ratios}")
    with tempfile.TemporaryDirectory() as folder, hardwon.open(f"{folder}/q.db") as mem:
        learner, start = mem.qlearner("bench"), time.perf_counter()
        for step in range(1000):
            learner.update(step % 100, step % 7, 1.0, (step + 1) % 100)
        print(f"one update with its commit: {1000 * (time.perf_counter() - start):.0f} µs")


def make(name: str) -> Any:
    import gymnasium

    latest = max(id for id in gymnasium.registry if id.startswith(f"{name}-v"))
    return gymnasium.make(latest).unwrapped


def best_returns(world: Any) -> Array:
    """The highest total reward from each state, by value iteration."""
    values = np.zeros(len(world.P))
    for _ in range(100):
        values[:] = [
            max(
                sum(p * (r + (not end) * values[to]) for p, to, r, end in ways)
                for ways in row.values()
            )
            for row in world.P.values()
        ]
    return values


def greedy_return(world: Any, learner: Any, state: int) -> float:
    total = 0.0
    for _ in range(MOST_STEPS):
        action = learner.choose(state, list(world.P[state]), explore=False)
        [(_, state, reward, ended)] = world.P[state][action]
        total += reward
        if ended:
            break
    return total


def train(world: Any, learner: Any, steps: int) -> None:
    actions, taken = range(world.action_space.n), 0
    while taken < steps:
        state, _ = world.reset()
        for _ in range(MOST_STEPS):
            action = learner.choose(state, actions)
            after, reward, ended, *_ = world.step(action)
            learner.update(state, action, reward, None if ended else after)
            state, taken = after, taken + 1
            if ended:
                break


def learning_curve(name: str, seed: int, steps: int) -> list[tuple[int, float]]:
    """At each restart: the updates so far, and the share of starts from which play is optimal."""
    world, curve = make(name), [(0, 0.0)]
    world.reset(seed=seed)
    starts, best = np.flatnonzero(world.initial_state_distrib).tolist(), best_returns(world)
    with tempfile.TemporaryDirectory() as folder:
        for restart in range(RESTARTS):
            with (
                hardwon.open(f"{folder}/q.db", seed=1000 * seed + restart) as mem,
                mem.transaction(),
            ):
                train(world, mem.qlearner("player"), steps)
            with hardwon.open(f"{folder}/q.db") as mem:
                learner = mem.qlearner("player")
                optimal = [greedy_return(world, learner, start) == best[start] for start in starts]
                curve.append((learner.stats().updates, float(np.mean(optimal))))
            if curve[-1][1] == 1:
                break
    return curve


def policy(seeds: int, plot: Path | None) -> None:
    curves = defaultdict(list)
    for name, steps in ENVIRONMENTS.items():
        for seed in range(seeds):
            curves[name].append(curve := learning_curve(name, seed, steps))
            updates, share = curve[-1]
            print(
                f"{name}, seed {seed}: optimal from {share:.1%} of starts "
                f"after {updates:,} steps and {len(curve) - 1} restarts"
            )
    if plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3), layout="constrained")
        for name, axes in zip(curves, figure.subplots(1, 2), strict=True):
            for curve in curves[name]:
                axes.plot(*zip(*curve, strict=True), marker=".")
            axes.set(
                title=name, xlabel="steps (a dot is a restart)", ylabel="starts played optimally"
            )
        figure.savefig(plot, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "policy"], help="default: both")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="write the learning curves to this image")
    options = parser.parse_args()
    if options.part != "policy":
        speed()
    if options.part != "speed":
        policy(options.seeds, options.plot)


if __name__ == "__main__":
    main()
