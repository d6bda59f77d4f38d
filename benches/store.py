"""Hardwon's collections beside zvec, LanceDB, Chroma and sqlite-vec: `python -m benches.store`.

WordNet's 100,000 rows, with text, four integer fields and supplied vectors. A time is the median
of single calls that return ids, texts and metadata, each with a query that the store has not
seen, at the least effort that gives a recall@10 of 0.98 on other queries.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from benches import datasets
from benches.index import chosen, in_new_process
from benches.store_contenders import FIELDS, STORES, K, Store, Tag

RECALL = 0.98
_TUNING_QUERIES = 300
_TIMED_QUERIES = 400
_SECONDS_A_FIGURE = 0.6
_LEAST_CALLS = 7


def median_seconds(calls: Iterator[Callable[[], object]], most: int = _TIMED_QUERIES) -> float:
    """Only the calls are timed, not the making of them."""
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS_A_FIGURE
    while len(times) < _LEAST_CALLS or (len(times) < most and time.perf_counter() < deadline):
        call = next(calls)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def tune(store: Store, data: datasets.Dataset, tag: Tag) -> float:
    """Set the store to its least sufficient effort, and give the recall there."""
    rows = np.arange(len(data.base))
    rows = rows[rows % FIELDS[tag[0]] == tag[1]] if tag else rows
    # A store with one setting is only checked, so that slow ones do not take minutes.
    queries = data.queries[: _TUNING_QUERIES if len(store.efforts) > 1 else 20]
    tenth = np.partition(queries @ data.base[rows].T, -K, axis=1)[:, -K]
    for store.effort in store.efforts:  # noqa: B020
        missed, allowed = 0, K * len(queries) * (1 - RECALL)
        for query, bound in zip(queries, tenth, strict=True):
            found = [int(hit[0]) for hit in store.search(query, tag)]
            missed += K - int((data.base[found] @ query >= bound - 1e-6).sum())
            if missed > allowed and store.effort != store.efforts[-1]:
                break
        else:
            break
    return 1 - missed / (K * len(queries))


def measure(name: str, folder: str) -> dict[str, float]:
    data, figures = datasets.load("wordnet"), {}
    texts, query_texts = data.texts, data.query_texts
    store = STORES[name](Path(folder))
    start = time.perf_counter()
    store.load(texts, data.base)
    figures["load"] = time.perf_counter() - start
    figures["bytes"] = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    unseen = itertools.cycle(range(_TUNING_QUERIES, len(data.queries)))

    def searches(tag: Callable[[int], Tag]) -> Iterator[Callable[[], object]]:
        return (partial(store.search, data.queries[row], tag(row)) for row in unseen)

    figures["recall"] = tune(store, data, None)
    figures["top 10"] = median_seconds(searches(lambda _: None))
    if hasattr(store, "hybrid"):
        hybrid: Any = store.hybrid
        figures["hybrid"] = median_seconds(
            partial(hybrid, query_texts[row], data.queries[row]) for row in unseen
        )
    efforts = {}
    for field, values in FIELDS.items():
        figures["recall"] = min(figures["recall"], tune(store, data, (field, 1)))
        efforts[field], label = store.effort, f"filter {1 / values:.1%}"
        figures[label] = median_seconds(searches(partial(_tag, field, 0)))
        figures[f"{label}, new value"] = median_seconds(searches(partial(_tag, field, 1)))
    new_rows = itertools.count(len(texts))

    def after_writes(field: str, writer: Store = store) -> Iterator[Callable[[], object]]:
        for row, search in zip(unseen, searches(partial(_tag, field, 1)), strict=True):
            writer.add(next(new_rows), query_texts[row], data.queries[row])
            yield search

    def writes() -> Iterator[Callable[[], object]]:
        for row in unseen:
            store.search(data.queries[row], None)
            yield partial(store.add, next(new_rows), query_texts[row], data.queries[row])

    for field, values in FIELDS.items():
        store.effort = efforts[field]
        figures[f"filter {1 / values:.1%}, after a write"] = median_seconds(after_writes(field), 25)
    figures["one write, between searches"] = median_seconds(writes(), 25)
    if name == "hardwon":
        other = STORES[name](Path(folder))
        other.open()
        store.effort, label = efforts["of100"], "filter 1.0%, after another handle's write"
        figures[label] = median_seconds(after_writes("of100", other), 25)
        other.close()
    store.close()
    return figures


def _tag(field: str, stride: int, row: int) -> Tag:
    return field, (1 + row * stride) % FIELDS[field]


def first_hit(name: str, folder: str, query: Path) -> float:
    command = [sys.executable, "-m", "benches.store_contenders", name, folder, str(query)]
    # Every store runs from bytecode, as after an ordinary install. The first run writes it.
    settings = {"PYTHONPYCACHEPREFIX": str(query.parent / "pyc"), "PYTHONDONTWRITEBYTECODE": ""}
    times = []
    for _ in range(6):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | settings) as child:
            assert child.stdout and child.stdout.readline(), f"{name} found nothing"
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def markdown(results: dict[str, dict[str, float]]) -> str:
    lines = [f"| | {' | '.join(results)} | our lead |", "|---" * (len(results) + 2) + "|"]
    for label in sorted(next(iter(results.values())), key=lambda label: label.startswith("filter")):
        figures = {name: of[label] for name, of in results.items() if label in of}
        # sqlite-vec builds no index, so its load is not the same job.
        skipped = ("hardwon", "sqlite-vec") if label == "load" else ("hardwon",)
        rivals = [figure for name, figure in figures.items() if name not in skipped]
        compared = rivals and "hardwon" in figures and label not in ("recall", "bytes")
        lead = f"{min(rivals) / figures['hardwon']:.1f}x" if compared else ""
        cells = [_shown(label, figures[name]) if name in figures else "" for name in results]
        lines.append(f"| {label} | {' | '.join(cells)} | {lead} |")
    return "\n".join(lines)


def _shown(label: str, figure: float) -> str:
    if label == "recall":
        return f"{figure:.3f}"
    if label == "bytes":
        return f"{figure / 1e6:.0f} MB"
    return f"{figure:.2f} s" if label in ("load", "first hit") else f"{figure * 1e6:,.0f} µs"


@click.command()
@click.option("--stores", default=",".join(STORES), show_default=True)
@click.option("--out", type=click.Path(path_type=Path), help="Also write the figures as JSON.")
def main(stores: str, out: Path | None) -> None:
    results = {}
    for name in chosen(stores, list(STORES), "--stores"):
        with tempfile.TemporaryDirectory(dir=datasets.CACHE) as scratch:
            folder, query = Path(scratch, "store"), Path(scratch, "query.npy")
            folder.mkdir()
            np.save(query, datasets.load("wordnet").queries[0])
            results[name] = in_new_process(measure, name, str(folder))
            results[name]["first hit"] = first_hit(name, str(folder), query)
    print(markdown(results))
    if out:
        out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
