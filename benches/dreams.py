"""What consolidation saves, and what it takes: `python -m benches.dreams quality|speed`."""

import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import click
import numpy as np

import hardwon
from benches import datasets, lessons
from benches.lessons import Intents, Replay

GROWN, HELD_OUT = 6000, 2000


@click.group(help=__doc__)
def main() -> None:
    pass


def success(mem: hardwon.Memory, intents: Intents, rows: list[int]) -> float:
    tops = (mem.bank.recall(intents.texts[row]).matches[:1] for row in rows)
    return fmean(
        any(match.pattern.strategy == intents.labels[row] for match in top)
        for row, top in zip(rows, tops, strict=True)
    )


def grow_and_dream(intents: Intents, seed: int) -> tuple[int, float, float]:
    """Active patterns after the insights are applied, and success before and after."""
    order = intents.shuffled(seed)
    held_out = order[GROWN : GROWN + HELD_OUT]
    with hardwon.open(":memory:", Replay(intents.texts, intents.vectors)) as mem:
        for row in order[:GROWN]:
            recall, label = mem.bank.recall(intents.texts[row]), intents.labels[row]
            if top := recall.matches[:1]:
                mem.bank.feedback(recall.id, top[0].pattern.strategy == label, used=top)
            mem.bank.add(intents.texts[row], label)
        before = success(mem, intents, held_out)
        cycle = mem.dreams.run(seed=seed, apply=True, time_limit=3600)
        print(f"seed {seed}: {dict(Counter(insight.kind for insight in cycle.insights))}")
        return len(mem.bank), before, success(mem, intents, held_out)


@main.command()
@lessons.data_option
@click.option("--seeds", default=3, show_default=True)
@click.option("--set", "name", default="banking77", show_default=True)
def quality(data: Path, seeds: int, name: str) -> None:
    """A bank grows by one pattern a task, with feedback. Then one cycle's insights are applied."""
    intents = lessons.load(data, name)
    active, before, after = np.mean(
        [grow_and_dream(intents, seed) for seed in range(seeds)], axis=0
    )
    print(f"active patterns {GROWN:,} -> {active:,.0f}; success {before:.3f} -> {after:.3f}")


@main.command()
@click.option("--sizes", default="25000,50000,100000", show_default=True)
def speed(sizes: str) -> None:
    """A first cycle over WordNet glosses as tasks, and a second one with nothing new.

    Strategies go by region of the embedding space, so that neighbours are often duplicates.
    """
    wordnet = datasets.load("wordnet")
    texts, embedder = wordnet.texts, Replay(wordnet.texts, wordnet.base)
    regions = (wordnet.base @ wordnet.queries[:500].T).argmax(axis=1)
    print("| patterns | seconds | CPU seconds | insights | applying them | with nothing new |")
    print("|---|---|---|---|---|---|")
    for size in map(int, sizes.split(",")):
        with (
            tempfile.TemporaryDirectory() as folder,
            hardwon.open(Path(folder, "m.db"), embedder) as mem,
        ):
            mem.bank.add_many(
                {
                    "task": text,
                    "strategy": f"Follow procedure {region}",
                    "category": f"area {region % 20}",
                }
                for text, region in zip(texts[:size], regions, strict=False)
            )
            mem.bank.recall(texts[0])
            start, cpu = time.perf_counter(), time.process_time()
            cycle = mem.dreams.run(time_limit=3600)
            dreamt, cpu = time.perf_counter(), time.process_time() - cpu
            mem.dreams.run()
            again = time.perf_counter()
            mem.dreams.apply()
            print(
                f"| {cycle.examined:,} | {dreamt - start:.1f} | {cpu:.1f} | {cycle.found:,} "
                f"| {time.perf_counter() - again:.1f} s | {again - dreamt:.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
