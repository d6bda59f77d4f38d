"""How many of the tests that a broken function fails are in its impacted set, and at what size.

    python -m benches.impact [PROJECT ...]

The projects are source distributions from PyPI, each under its own licence.
"""

import argparse
import difflib
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import hardwon
from benches.mutations import Project, broken, observe

PROJECTS = {
    "toolz": Project("toolz", "1.0.0", "toolz"),
    "sqlparse": Project("sqlparse", "0.5.3", "sqlparse"),
    "tinydb": Project("tinydb", "4.8.2", "tinydb"),
    "click": Project("click", "8.1.7", "src/click"),
    "h11": Project("h11", "0.14.0", "h11"),
}


def measure(project: Project, count: int) -> str:
    passing, mutations = observe(project, count)
    caught, skipped, seconds = 0, [], []
    with tempfile.TemporaryDirectory() as folder, hardwon.open(Path(folder, "memory.db")) as mem:
        root = shutil.copytree(project.folder, Path(folder, "project"))
        mem.code.index(root)
        for mutation in mutations:
            file = root / mutation.path
            before = file.read_text("utf-8")
            after = broken(before, mutation.line)
            file.write_text(after, "utf-8")
            sides = before.splitlines(keepends=True), after.splitlines(keepends=True)
            diff = "".join(difflib.unified_diff(*sides, mutation.path, mutation.path))
            started = time.perf_counter()
            impacted = set(mem.code.impact(diff=diff).tests)
            seconds.append(time.perf_counter() - started)
            file.write_text(before, "utf-8")
            caught += len(impacted.intersection(mutation.failed))
            skipped.append(len(passing - impacted) / len(passing))
            if missed := set(mutation.failed) - impacted:
                print(f"{mutation.path} {mutation.function}: missed {len(missed)}: {min(missed)}")
    failed = sum(len(mutation.failed) for mutation in mutations)
    ideal = 1 - failed / len(mutations) / len(passing)
    return (
        f"{project.name} {project.version}: {len(passing)} tests, {len(mutations)} broken "
        f"functions; {caught} of {failed} failures selected ({caught / failed:.1%}); "
        f"{statistics.mean(skipped):.0%} of the suite skipped (an oracle skips {ideal:.0%}); "
        f"median query {statistics.median(seconds) * 1000:.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=list(PROJECTS), metavar="PROJECT")
    parser.add_argument("--functions", type=int, default=30)
    options = parser.parse_args()
    for name in options.projects:
        print(measure(PROJECTS[name], options.functions), flush=True)


if __name__ == "__main__":
    main()
