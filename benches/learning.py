"""Does feedback raise success? `python -m benches.learning --data FOLDER`.

An intent set is shuffled. Its first 2,000 rows become patterns (task = text, strategy = label),
and the next 8,000 are streamed as tasks: follow the top match, and report success if it gives the
task's label. A recall with no match is a failure. Every call has its default settings. The tables
and the plot are written into docs/bank.md.
"""

import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

import hardwon
from benches import lessons
from benches.lessons import OUT_OF_SCOPE, Intents, Replay

STORED, STREAMED, SCORED = 2000, 8000, 2000
CHANGE_AT = 2000
PAGE = Path(__file__).parents[1] / "docs" / "bank.md"
Successes = NDArray[np.bool_]


@dataclass(frozen=True)
class Scenario:
    wrong: float = 0.3
    flipped: float = 0.0
    reworded: bool = False
    changes: bool = False
    names_used: bool = False


SCENARIOS = {
    "30% wrong": Scenario(),
    "10% of reports flipped": Scenario(flipped=0.1),
    "every strategy worded differently": Scenario(reworded=True),
    "flawless bank": Scenario(wrong=0),
    "half the answers change": Scenario(wrong=0, changes=True),
    "30% wrong, reports name `used`": Scenario(names_used=True),
}
CASES = [(name, title) for name in ("banking77", "clinc150") for title in SCENARIOS][:-1]
"""Naming what was used is tried on one set."""
load = cache(lessons.load)


class Trial(NamedTuple):
    rows: list[int]
    """Of the patterns. Those past `STORED` are added when the answers change."""
    answers: list[str]
    tasks: list[int]
    truths: list[str]
    flips: Successes

    def stored(self, turn: int) -> int:
        return STORED if turn < CHANGE_AT else len(self.rows)


def arrange(intents: Intents, scenario: Scenario, seed: int) -> Trial:
    order, rng = intents.shuffled(seed), np.random.default_rng([seed, 1])
    labels = sorted({intents.labels[row] for row in order})
    rows, tasks = order[:STORED], order[STORED : STORED + STREAMED]
    answers = [intents.labels[row] for row in rows]
    for spoilt in rng.choice(STORED, int(scenario.wrong * STORED), replace=False):
        answers[spoilt] = str(rng.choice([label for label in labels if label != answers[spoilt]]))
    truths = [intents.labels[row] for row in tasks]
    if scenario.changes:
        # The new answers are stored as patterns of their own. Nobody removes the old ones.
        new = {label: f"new {label}" for label in rng.permutation(labels)[: len(labels) // 2]}
        spare = [row for row in order[STORED + STREAMED :][:STORED] if intents.labels[row] in new]
        rows, answers = rows + spare, answers + [new[intents.labels[row]] for row in spare]
        truths[CHANGE_AT:] = [new.get(truth, truth) for truth in truths[CHANGE_AT:]]
    return Trial(rows, answers, tasks, truths, rng.random(STREAMED) < scenario.flipped)


def bank(intents: Intents, trial: Trial, scenario: Scenario) -> Successes:
    def patterns(start: int, stop: int) -> Iterator[dict[str, str]]:
        for at in range(start, stop):
            wording = f"{trial.answers[at]} #{at}" if scenario.reworded else trial.answers[at]
            yield {"id": str(at), "task": intents.texts[trial.rows[at]], "strategy": wording}

    successes = np.zeros(STREAMED, bool)
    with hardwon.open(":memory:", Replay(intents.texts, intents.vectors)) as mem:
        mem.bank.add_many(patterns(0, STORED))
        for turn, row in enumerate(trial.tasks):
            if turn == CHANGE_AT:
                mem.bank.add_many(patterns(STORED, len(trial.rows)))
            recall = mem.bank.recall(intents.texts[row])
            if top := recall.matches[:1]:
                successes[turn] = trial.answers[int(top[0].pattern.id)] == trial.truths[turn]
                reported = bool(successes[turn] != trial.flips[turn])
                mem.bank.feedback(recall.id, reported, used=top if scenario.names_used else None)
    return successes


def baselines(intents: Intents, trial: Trial) -> dict[str, Successes]:
    """Similarity alone, and MemRL's rule: top 5, z(similarity) + z(Q), Q += 0.3 (+-1 - Q)."""
    similarities = intents.vectors[trial.tasks] @ intents.vectors[trial.rows].T
    values, (alone, memrl) = np.zeros(len(trial.rows)), np.zeros((2, STREAMED), bool)
    for turn, truth in enumerate(trial.truths):
        similarity = similarities[turn, : trial.stored(turn)]
        top = np.argpartition(-similarity, 5)[:5]
        chosen = top[np.argmax(_z(similarity[top]) + _z(values[top]))]
        alone[turn] = trial.answers[similarity.argmax()] == truth
        memrl[turn] = trial.answers[chosen] == truth
        values[chosen] += 0.3 * ((1 if memrl[turn] != trial.flips[turn] else -1) - values[chosen])
    return {"MemRL's rule": memrl, "similarity only": alone}


def _z(values: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))


def floor(intents: Intents, seeds: int) -> str:
    """What the default relevance floor turns away, from a small bank and from a large one."""
    strangers = [row for row, label in enumerate(intents.labels) if label == OUT_OF_SCOPE]
    lines = ["| patterns | out-of-scope queries turned away | good queries lost |", "|---|---|---|"]
    for size in (40, 150, STORED):
        turned, lost, good = [], 0, 0
        for seed in range(seeds):
            order = intents.shuffled(seed)
            with hardwon.open(":memory:", Replay(intents.texts, intents.vectors)) as mem:
                stored = [(intents.texts[row], intents.labels[row]) for row in order[:size]]
                mem.bank.add_many({"task": task, "strategy": label} for task, label in stored)
                turned += [not mem.bank.recall(intents.texts[row]).matches for row in strangers]
                # A good query is one that similarity alone, with no floor, answers rightly.
                rows = order[size : size + 2000]
                nearest = (intents.vectors[rows] @ intents.vectors[order[:size]].T).argmax(axis=1)
                for row, at in zip(rows, nearest, strict=True):
                    if stored[at][1] == intents.labels[row]:
                        good += 1
                        lost += not mem.bank.recall(intents.texts[row]).matches
        lines.append(f"| {size:,} | {np.mean(turned):.1%} | {lost:,} of {good:,} |")
    return "\n".join(lines)


def plot(curves: dict[tuple[str, str], dict[str, Successes]], path: Path) -> None:
    import matplotlib.pyplot as plt

    names, scenarios = (list(dict.fromkeys(key[part] for key in curves)) for part in (0, 1))
    shape = (len(names), len(scenarios))
    figure, axes = plt.subplots(
        *shape, figsize=(2.5 * shape[1], 2.5 * shape[0]), sharex=True, sharey=True, squeeze=False
    )
    for (name, scenario), methods in curves.items():
        axis = axes[names.index(name), scenarios.index(scenario)]
        for method, successes in methods.items():
            means = successes.reshape(len(successes), -1, 500).mean(axis=(0, 2))
            axis.plot(np.arange(250, STREAMED, 500), means, label=method)
        axis.set_title(scenario, fontsize=9)
        axis.grid(alpha=0.3)
        axes[names.index(name), 0].set_ylabel(f"success on {name}")
        axis.set_xlabel("tasks")
        axis.tick_params(labelbottom=True)
    for unused in (axis for axis in axes.flat if not axis.lines):
        unused.remove()
    axes[0, 0].legend(fontsize=8)
    figure.tight_layout()
    figure.savefig(path, dpi=80)


def run(data: Path, kept: Path, name: str, title: str, seed: int) -> dict[str, Successes]:
    """Each method on one stream. A run that has been kept is not made again."""
    file = kept / re.sub(r"[^\w.]+", "-", f"{name} {title} {seed}.npz")
    if not file.exists():
        intents, scenario = load(data, name), SCENARIOS[title]
        trial = arrange(intents, scenario, seed)
        methods = {"Hardwon": bank(intents, trial, scenario), **baselines(intents, trial)}
        np.savez(file, allow_pickle=False, **methods)
    with np.load(file) as saved:
        return dict(saved)


def publish(table: str) -> None:
    """Print a table, and put it in place of the page's table that has the same header."""
    print(f"\n{table}")
    before, after = re.split(
        re.escape(table.partition("\n")[0]) + r"(?:\n\|.*)+", PAGE.read_text(encoding="utf-8")
    )
    PAGE.write_text(before + table + after, encoding="utf-8")


@click.command(help=__doc__)
@lessons.data_option
@click.option("--seeds", default=3, show_default=True)
@click.option("--jobs", default=1, show_default=True, help="Runs at a time.")
@click.option("--keep", type=click.Path(path_type=Path), help="Save each run here, and resume.")
def main(data: Path, seeds: int, jobs: int, keep: Path | None) -> None:
    trials = [(*case, seed) for seed in range(seeds) for case in CASES]
    runs: dict[tuple[str, str], list[dict[str, Successes]]] = {case: [] for case in CASES}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(jobs) as pool:
        kept = keep or Path(scratch)
        kept.mkdir(parents=True, exist_ok=True)
        results = pool.map(partial(run, data, kept), *zip(*trials, strict=True))
        for (name, title, seed), result in zip(trials, results, strict=True):
            runs[name, title].append(result)
            ends = " ".join(f"{each[-SCORED:].mean():.3f}" for each in result.values())
            print(f"{name}, {title}, seed {seed}: {ends}", flush=True)
    curves = {
        case: {method: np.array([each[method] for each in found]) for method in found[0]}
        for case, found in runs.items()
    }
    lines = ["| set | bank | seeds | Hardwon | MemRL's rule | similarity only |", "|---" * 6 + "|"]
    for (name, title), methods in curves.items():
        ends = " | ".join(f"{each[:, -SCORED:].mean():.3f}" for each in methods.values())
        lines.append(f"| {name} | {title} | {seeds} | {ends} |")
    publish("\n".join(lines))
    plot(curves, PAGE.parent / "img" / "learning.png")
    publish(floor(load(data, "clinc150"), seeds))


if __name__ == "__main__":
    main()
