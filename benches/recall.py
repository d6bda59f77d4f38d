"""Recall over 100,000 patterns as outcomes pile up: `python -m benches.recall`.

Tasks are WordNet glosses. Each outcome is on a task near its pattern, and goes through
`bank.credit`. A recall is timed with its durable log entry but without the model, which is timed
on the same held-out queries, each asked once.
"""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

import hardwon
from benches import datasets
from benches.datasets import Dataset
from benches.lessons import Replay
from hardwon.embedding import MiniLM

STAGES = (0, 100_000, 1_000_000)
CREDITED = 10
QUERIES = 500


def build(wordnet: Dataset, embedder: Replay, folder: Path) -> None:
    texts, rng, path = wordnet.texts, np.random.default_rng(0), folder / "growing.db"
    index = hardwon.Index(ndim=wordnet.base.shape[1])
    index.add(np.arange(len(texts)), wordnet.base)
    near = index.search(wordnet.base, CREDITED).keys.tolist()
    for done, outcomes in zip((0, *STAGES), STAGES, strict=False):
        with hardwon.open(path, embedder) as mem:
            if not outcomes:
                mem.bank.add_many(
                    {"id": str(row), "task": text, "strategy": f"Follow procedure {row}"}
                    for row, text in enumerate(texts)
                )
            for start in range(done // CREDITED, outcomes // CREDITED, 10_000):
                with mem.transaction():
                    for row in range(start, start + 10_000):
                        mem.bank.credit(map(str, near[row]), texts[row], rng.random() < 0.8)
        shutil.copy(path, folder / f"{outcomes}.db")
    path.unlink()


def milliseconds(call: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """On the wall clock, and of the process's CPU time."""
    start, cpu = time.perf_counter(), time.process_time()
    call(*arguments)
    return 1000 * (time.perf_counter() - start), 1000 * (time.process_time() - cpu)


@click.command(help=__doc__)
@click.option(
    "--stores", type=click.Path(path_type=Path), help="Keep the stores here, and reuse them."
)
def main(stores: Path | None) -> None:
    wordnet, model = datasets.load("wordnet"), MiniLM()
    queries = wordnet.query_texts
    embedder = Replay(wordnet.texts + queries, np.concatenate([wordnet.base, wordnet.queries]))
    with ExitStack() as stack:
        folder = stores or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (folder / f"{STAGES[-1]}.db").exists():
            build(wordnet, embedder, folder)
        rows = {}
        for outcomes in STAGES:
            with hardwon.open(folder / f"{outcomes}.db", embedder) as mem:
                times = [milliseconds(mem.bank.recall, query) for query in queries[: 2 * QUERIES]]
                rows[f"recall, {mem.bank.stats().outcomes:,.0f} outcomes"] = times[QUERIES:]
        times = [milliseconds(model, [query]) for query in queries[QUERIES - 10 : 2 * QUERIES]]
        rows["embedding the query"] = times[10:]
    print("| | median ms | median CPU ms |\n|---|---|---|")
    for name, times in rows.items():
        wall, cpu = np.median(times, axis=0)
        print(f"| {name} | {wall:.2f} | {cpu:.2f} |")


if __name__ == "__main__":
    main()
