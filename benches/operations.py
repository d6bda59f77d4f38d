"""Times every public operation through every interface, on both engines, at several sizes."""

import argparse
import compileall
import math
import sys
import time
from pathlib import Path

import hardwon
from benches import timed
from benches.timed.running import AREAS, runs
from benches.timed.supervising import Supervisor
from benches.timed.tables import markdown

INTERFACES = ["python", "cli", "mcp", "adapters"]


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
    parser.add_argument("--minutes", type=float, default=math.inf, help="then list what is left")
    parser.add_argument(
        "--patience",
        type=float,
        default=120,
        help="the seconds that one operation may take, and as many for each further 100,000 rows",
    )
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
    supervisor = Supervisor(list(runs(options)), 60 * options.minutes, options.patience)
    supervisor.run(options.jobs)
    results, unfinished = supervisor.results, supervisor.unfinished
    cores = "one core" if options.jobs > 1 else "all cores"
    method = (
        f"Milliseconds of {options.clock} time on {cores}, "
        "by engine and rows. The peak is the process's at the largest size, for each engine. "
        f"The run took {time.perf_counter() - started:.0f} s. The method is in docs/timings.md."
    )
    complete = (options.only, options.interfaces) == (AREAS, INTERFACES)
    text = markdown(results, unfinished, method, complete)
    if options.output:
        options.output.write_text(text)
    else:
        print(text)
    if (failed := sum(each.error is not None for each in results)) or unfinished:
        sys.exit(f"{failed} operations failed, and {len(unfinished)} stages did not finish")


if __name__ == "__main__":
    main()
