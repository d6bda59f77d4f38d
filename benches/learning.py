"""Does feedback raise success? `python -m benches.learning --data FOLDER [--plot FILE]`.

An intent set is shuffled. Its first 2,000 rows become patterns (task = text, strategy = label),
and the next 8,000 are streamed as tasks: follow the top match, and report success if it gives the
task's label. A recall with no match is a failure. The bank has its default settings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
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
Successes = NDArray[np.bool_]


@dataclass(frozen=True)
class Scenario:
    wrong: float = 0.3
    flipped: float = 0.0
    reworded: bool = False
    changes: bool = False
    names_used: bool = True


SCENARIOS = {
    "30% wrong": Scenario(),
    "10% of reports flipped": Scenario(flipped=0.1),
    "every strategy worded differently": Scenario(reworded=True),
    "flawless bank": Scenario(wrong=0),
    "half the answers change": Scenario(wrong=0, changes=True),
    "reports do not say what was used": Scenario(names_used=False),
}
SETS = {"banking77": len(SCENARIOS), "clinc150": 4}
"""How many of the scenarios each set is run on."""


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
    lines = ["| patterns | out of scope, turned away | good queries lost |", "|---|---|---|"]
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


@click.command(help=__doc__)
@lessons.data_option
@click.option("--seeds", default=3, show_default=True)
@click.option("--plot", "picture", type=click.Path(path_type=Path))
def main(data: Path, seeds: int, picture: Path | None) -> None:
    curves: dict[tuple[str, str], dict[str, Successes]] = {}
    print("| set | scenario | Hardwon | MemRL's rule | similarity only |\n|---|---|---|---|---|")
    for intents in (lessons.load(data, name) for name in SETS):
        for title, scenario in list(SCENARIOS.items())[: SETS[intents.name]]:
            runs = [
                {"Hardwon": bank(intents, trial, scenario), **baselines(intents, trial)}
                for trial in (arrange(intents, scenario, seed) for seed in range(seeds))
            ]
            methods = {method: np.array([run[method] for run in runs]) for method in runs[0]}
            curves[intents.name, title] = methods
            ends = " | ".join(f"{each[:, -SCORED:].mean():.3f}" for each in methods.values())
            print(f"| {intents.name} | {title} | {ends} |", flush=True)
    if picture:
        plot(curves, picture)
    print(f"\n{floor(intents, seeds)}")


if __name__ == "__main__":
    main()
