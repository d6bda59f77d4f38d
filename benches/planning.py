"""Optimal planning beside pyperplan, on problems of the International Planning Competition.

    python -m benches.planning --data FOLDER

FOLDER/pddl holds problems from github.com/aibasel/pyperplan (GPL-3.0) and `optimal.json`, a list
of `domain`, `problem`, `name` and `optimal_length`. Pyperplan reads and grounds each problem for
both sides, untimed. It then gets the best of its optimal searches, chosen for each problem.
Hardwon's time is a whole `plan` call, which checks the input and stores the plan in a file.
"""

import argparse
import itertools
import json
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyperplan import grounding, planner, search  # type: ignore[import-untyped]
from pyperplan.pddl.parser import Parser  # type: ignore[import-untyped]

import hardwon
from hardwon.planning import Action, Planner

REPEATS = 3
_serial = itertools.count()


def ground(domain: Path, problem: Path) -> Any:
    parser = Parser(str(domain), str(problem))
    return grounding.ground(parser.parse_problem(parser.parse_domain()))


def peer_time(task: Any, length: int) -> tuple[float, str]:
    """The better of no heuristic and its strongest admissible one, which stops once it has lost."""
    blind = fastest(lambda: search.breadth_first_search(task), length)

    def informed() -> Any:
        deadline, heuristic = time.perf_counter() + 2 * blind, planner.HEURISTICS["lmcut"](task)

        def estimate(node: Any) -> Any:
            if time.perf_counter() > deadline:
                raise TimeoutError
            return heuristic(node)

        return search.astar_search(task, estimate)

    try:
        return min((blind, "breadth-first"), (fastest(informed, length), "A* lm-cut"))
    except TimeoutError:
        return blind, "breadth-first"


def our_search(ours: Planner, task: Any) -> Callable[[], list[str]]:
    actions = [
        Action(
            operator.name,
            requires=dict.fromkeys(sorted(operator.preconditions), True),
            sets=dict.fromkeys(operator.del_effects, False)
            | dict.fromkeys(operator.add_effects, True),
        )
        for operator in task.operators
    ]
    goal, state = dict.fromkeys(sorted(task.goals), True), dict.fromkeys(task.initial_state, True)
    # A new name each time keeps the stored plan from being reused.
    return lambda: ours.plan(goal, actions, state, name=f"run {next(_serial)}").steps


def fastest(solve: Callable[[], list[Any]], length: int, give_up_over: float = 1.0) -> float:
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < give_up_over:
        started = time.perf_counter()
        steps = solve()
        times.append(time.perf_counter() - started)
        if len(steps) != length:
            raise SystemExit(f"a plan has {len(steps)} steps where the optimum is {length}")
    return min(times)


def replay(task: Any, steps: list[str]) -> None:
    operators, state = {operator.name: operator for operator in task.operators}, task.initial_state
    for step in steps:
        state = operators[step].apply(state)  # It asserts the preconditions.
    if not task.goal_reached(state):
        raise SystemExit(f"the plan for {task.name} does not reach its goal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "pddl"
    logging.disable()  # pyperplan logs every node that it expands.
    pairs = []
    print("| problem | steps | pyperplan ms | its search | Hardwon ms | ratio |")
    with tempfile.TemporaryDirectory() as scratch, hardwon.open(Path(scratch, "m.db")) as mem:
        for problem in json.loads((folder / "optimal.json").read_text()):
            task = ground(folder / problem["domain"], folder / problem["problem"])
            length, solve = problem["optimal_length"], our_search(mem.planner, task)
            replay(task, solve())
            ours = fastest(solve, length)
            peer, how = peer_time(task, length)
            pairs.append((peer, ours))
            cells = f"{peer * 1000:.1f} | {how} | {ours * 1000:.1f} | {peer / ours:.1f}"
            print(f"| {problem['name']} | {length} | {cells} |", flush=True)
    peers, owns = map(sum, zip(*pairs, strict=True))
    mean = statistics.geometric_mean(peer / ours for peer, ours in pairs)
    print(
        f"total {peers:.2f} s against {owns:.2f} s: {peers / owns:.1f}x; geometric mean {mean:.1f}x"
    )


if __name__ == "__main__":
    main()
