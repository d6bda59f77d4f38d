"""Recall and file size after heavy replacement, beside a fresh build: `python -m benches.churn`."""

import tempfile
from pathlib import Path

import click
import numpy as np

import hardwon
from benches import datasets
from hardwon.engine.contract import Vectors

_ROUNDS = 5
_RECORDS_A_PUT = 500


def report(label: str, path: Path, data: datasets.Dataset) -> None:
    with hardwon.open(path) as memory:
        found = memory.collection("rows").search_many(data.queries)
    recall = data.recall(np.array([[int(hit.id) for hit in hits] for hits in found]))
    print(f"{data.name}, {label}: recall@10 {recall:.4f}, {path.stat().st_size / 1e6:.1f} MB")


def build(path: Path, source: datasets.Dataset, vectors: Vectors) -> None:
    with hardwon.open(path) as memory:
        rows = memory.collection("rows", source.metric)
        rows.put(map(str, range(len(vectors))), vectors=vectors)


@click.command()
@click.option("--sets", default="wordnet,debian", show_default=True)
def main(sets: str) -> None:
    """Half of each set is stored. Each round swaps half of that for rows that are not."""
    for source in map(datasets.load, sets.split(",")):
        random, size = np.random.default_rng(0), len(source.base) // 2
        held, spare = np.arange(size), np.arange(size, len(source.base))
        with tempfile.TemporaryDirectory(dir=datasets.CACHE) as scratch:
            churned, fresh = Path(scratch, "churned.db"), Path(scratch, "fresh.db")
            build(churned, source, source.base[held])
            with hardwon.open(churned) as memory:
                rows = memory.collection("rows")
                for _ in range(_ROUNDS):
                    out, back = (random.permutation(size)[: size // 2] for _ in range(2))
                    held[out], spare[back] = spare[back], held[out]
                    for some in np.array_split(out, len(out) // _RECORDS_A_PUT):
                        rows.put(map(str, some), vectors=source.base[held[some]])
                        rows.search(source.queries[0])  # Keeps the graph in step with the rows.
            base, queries = source.base[held], source.queries[:2000]
            truth = datasets.nearest(base, queries, source.metric, 10)
            data = datasets.Dataset(source.name, source.metric, base, queries, truth)
            build(fresh, source, base)
            report("fresh", fresh, data)
            report(f"after {_ROUNDS} rounds", churned, data)


if __name__ == "__main__":
    main()
