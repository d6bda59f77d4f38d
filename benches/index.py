"""Runs `hardwon.Index` beside SymphonyQG, faiss, hnswlib and usearch: `make bench`.

Each index is built once, on two threads, in a process of its own. Its search effort is swept
until two settings at most a fifth apart lie on either side of each recall; both are timed and the
speed is interpolated. A figure is the median of five such timings. "One at a time, 2 threads" is
two Python threads that each send single queries. Memory is the growth of the resident set from
before the build to after the first searches. A dash means that the recall was not reached.
"""

import importlib.metadata
import multiprocessing
import os
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import click
import msgspec

import hardwon
from benches import contenders, datasets, index_report
from benches.corpora import CACHE
from benches.index_measure import CLOCKS, measure, measure_small
from benches.index_report import Results

SMALL = "small"
Result = TypeVar("Result")


def in_new_process(work: Callable[..., Result], *arguments: str) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def describe_setting(clock: str) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = [f"{n} {installed[n]}" for n in contenders.DISTRIBUTIONS if n in installed]
    return {
        "processor": f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores",
        "clock": clock,
        "engine": hardwon.engine()[:],
        "versions": ", ".join([f"Python {platform.python_version()}", *versions]),
    }


def save(results: Results, folder: Path) -> None:
    instructions = {
        f"{contenders.library_of(each.variant)} {each.instructions}": None
        for each in results.measurements
    }
    results.setting["instructions"] = ", ".join(instructions)
    (folder / "index.json").write_bytes(msgspec.json.encode(results))
    (folder / "index.md").write_text(index_report.markdown(results), encoding="utf-8")


def chosen(names: str, known: list[str], option: str) -> list[str]:
    wanted = names.split(",")
    if unknown := set(wanted) - set(known):
        raise click.BadParameter(f"{min(unknown)} is not one of {known}", param_hint=option)
    return wanted


@click.command(help=__doc__)
@click.option("--sets", default=",".join([SMALL, *datasets.METRICS]), show_default=True)
@click.option("--libraries", help="Libraries or variants, with commas between, to run on each set.")
@click.option("--thorough", is_flag=True, help="Run the peers at more settings.")
@click.option("--kernel", help="Force Hardwon's kernels, such as avx2.")
@click.option("--clock", type=click.Choice(CLOCKS), default="wall", help="cpu suits a busy host.")
@click.option("--out", type=click.Path(path_type=Path), default=CACHE / "results")
@click.option("--keep", is_flag=True, help="Keep the results in --out that are not run again.")
def main(
    sets: str,
    libraries: str | None,
    thorough: bool,
    kernel: str | None,
    clock: str,
    out: Path,
    keep: bool,
) -> None:
    names = chosen(sets, [SMALL, *datasets.METRICS], "--sets")
    variants = list(contenders.THOROUGH if thorough else contenders.STANDARD)
    if libraries:
        known = sorted({*contenders.THOROUGH, *map(contenders.library_of, variants)})
        wanted = chosen(libraries, known, "--libraries")
        variants = [
            each
            for each in contenders.THOROUGH
            if each in wanted or (each in variants and contenders.library_of(each) in wanted)
        ]
    if kernel:
        os.environ["HARDWON_KERNEL"] = kernel
    out.mkdir(parents=True, exist_ok=True)
    results = Results(describe_setting(clock))
    if keep and (out / "index.json").exists():
        kept = msgspec.json.decode((out / "index.json").read_bytes(), type=Results)
        if kept.setting["clock"] != clock:
            raise click.UsageError(f"the results in {out} were timed by another clock")
        results.measurements, results.small = kept.measurements, kept.small
        results.setting["runs"] = "several, put together"

    for name in names:
        datasets.load("wordnet" if name == SMALL else name)
        if name == SMALL:
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            results.small = in_new_process(measure_small, clock)
            del os.environ["OPENBLAS_NUM_THREADS"]
            save(results, out)
            continue
        for variant in variants:
            start = time.perf_counter()
            new = in_new_process(measure, name, variant, clock)
            others = [m for m in results.measurements if (m.dataset, m.variant) != (name, variant)]
            results.measurements = [*others, new]
            save(results, out)
            speeds = [f"{max(at.values()):,.0f}/s at {r}" for r, at in new.speeds.items()]
            took = f"built in {new.build_seconds:.1f} s, {time.perf_counter() - start:.0f} s in all"
            click.echo(f"{name}, {variant}: {', '.join([*speeds, took])}", err=True)
    if results.measurements:
        index_report.plot(results, out / "index.png")
    click.echo(index_report.markdown(results))
    click.echo(f"Tables, measurements and plots are in {out}", err=True)


if __name__ == "__main__":
    main()
