"""Times every public operation through every interface, on both engines, at several sizes."""

import argparse
import compileall
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from queue import Queue

import hardwon
from benches import timed
from benches.timed.running import AREAS, Result, Run
from benches.timed.tables import markdown

INTERFACES = ["python", "cli", "mcp", "adapters"]


def run_on_a_core(run: Run, cores: Queue[int] | None) -> list[Result]:
    """Runs that go on at once keep to a core each, so that they do not slow one another."""
    if cores is None:
        return run.results()
    core = cores.get()
    os.sched_setaffinity(0, {core})
    try:
        return run.results()
    finally:
        cores.put(core)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000, 1_000_000])
    for name, choices in (
        ("--engines", ["python", "native"]),
        ("--interfaces", INTERFACES),
        ("--only", AREAS),
    ):
        parser.add_argument(name, nargs="+", choices=choices, default=choices)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--jobs", type=int, default=2, help="1 gives each operation all cores")
    parser.add_argument("--seed", type=int, default=0, help="another gives other inputs")
    parser.add_argument("--output", type=Path, help="write the Markdown here")
    parser.add_argument("--verbose", action="store_true", help="print each time as it is taken")
    options = parser.parse_args()
    if min(options.sizes) < 100:
        parser.error("the least size is 100")
    return options


def main() -> None:
    options, started = parse_options(), time.perf_counter()
    # An installer compiles the package, so the commands must not pay for that each time.
    for package in (hardwon, timed):
        compileall.compile_dir(package.__path__[0], quiet=1)
    sizes = sorted(options.sizes, reverse=True)
    runs = [Run(options, engine, rows) for rows in sizes for engine in options.engines]
    spawn = multiprocessing.get_context("spawn")
    with (
        spawn.Manager() as manager,
        ProcessPoolExecutor(options.jobs, spawn, max_tasks_per_child=1) as pool,
    ):
        cores = manager.Queue() if options.jobs > 1 else None
        for core in os.sched_getaffinity(0) if cores else ():
            cores.put(core)
        results = [
            each for run in pool.map(run_on_a_core, runs, [cores] * len(runs)) for each in run
        ]
    method = (
        f"Milliseconds of {options.clock} time on {'one core' if cores else 'all cores'}, "
        "by engine and rows. The peak is the process's at the largest size, for each engine. "
        f"The run took {time.perf_counter() - started:.0f} s. The method is in docs/timings.md."
    )
    text = markdown(results, method, (options.only, options.interfaces) == (AREAS, INTERFACES))
    if options.output:
        options.output.write_text(text)
    else:
        print(text)
    if failed := sum(each.error is not None for each in results):
        sys.exit(f"{failed} operations failed")


if __name__ == "__main__":
    main()
