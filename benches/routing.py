"""The router on recorded outcomes of real models: python -m benches.routing --data FOLDER

FOLDER/routing holds gzipped JSON lines with `task`, `outcomes` by model, and perhaps `costs`:

- routerdc.jsonl.gz, from github.com/shuhao02/RouterDC, scored by its authors' harnesses.
- swebench-verified.jsonl.gz, from SWE-bench's bash-only leaderboard (CC BY-NC 4.0).

Tasks come in shuffled order, and a policy sees only the outcome of the model that it chose.
"""

import argparse
import gzip
import json
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import hardwon
from benches.corpora import CACHE
from hardwon.embedding import MiniLM

COST_WEIGHTS = (0.0, 0.3, 1.0, 3.0, 10.0)
Array = NDArray[Any]


class SavedMiniLM(MiniLM):
    """The default model, with its vectors kept from one run to the next."""

    file = CACHE / "routing-vectors.pickle"

    def __init__(self) -> None:
        super().__init__()
        self.known = pickle.loads(self.file.read_bytes()) if self.file.exists() else {}

    def __call__(self, texts: list[str]) -> Array:
        if new := [text for text in texts if text not in self.known]:
            self.known.update(zip(new, super().__call__(new), strict=True))
        return np.array([self.known[text] for text in texts])

    def save(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes(pickle.dumps(self.known))


class Stream(NamedTuple):
    tasks: list[str]
    models: list[str]
    outcomes: Array
    costs: Array

    def of(self, table: Array, chosen: Array) -> Array:
        return table[np.arange(len(chosen)), chosen]


def shuffled(file: Path, seed: int) -> Stream:
    with gzip.open(file) as lines:
        rows = [json.loads(line) for line in lines]
    rows = [rows[row] for row in np.random.default_rng(seed).permutation(len(rows))]
    models = list(rows[0]["outcomes"])
    outcomes, costs = (
        np.array([[row.get(field, {}).get(model, 0) for model in models] for row in rows], float)
        for field in ("outcomes", "costs")
    )
    return Stream([row["task"] for row in rows], models, outcomes, costs)


def route(stream: Stream, model: MiniLM, seed: int, cost_weight: float = 0) -> tuple[Array, Array]:
    """The router's choices and confidences."""
    chosen, confidences = [], []
    with hardwon.open(":memory:", embedder=model, seed=seed) as mem:
        for task, outcomes, costs in zip(stream.tasks, stream.outcomes, stream.costs, strict=True):
            decision = mem.router.route(task, stream.models, cost_weight=cost_weight)
            chosen.append(pick := stream.models.index(decision.agent))
            confidences.append(decision.confidence)
            mem.feedback.routing(decision.id, reward=outcomes[pick], cost=costs[pick])
    return np.array(chosen), np.array(confidences)


def thompson(stream: Stream, seed: int) -> Array:
    rng, counts, chosen = np.random.default_rng(seed), np.ones((2, len(stream.models))), []
    for outcomes in stream.outcomes:
        chosen.append(pick := int(np.argmax(rng.beta(*counts))))
        counts[:, pick] += outcomes[pick], 1 - outcomes[pick]
    return np.array(chosen)


def linucb(stream: Stream, model: MiniLM) -> Array:
    """Ridge 3, bonus 0.3, a bias feature, and rewards centred on a half."""
    features = np.column_stack([model(stream.tasks), np.ones(len(stream.tasks), np.float32)])
    inverses = np.tile(np.eye(features.shape[1], dtype=np.float32) / 3, (len(stream.models), 1, 1))
    moments, chosen = np.zeros(inverses.shape[:2]), []
    for task, outcomes in zip(features, stream.outcomes, strict=True):
        directions = inverses @ task
        variances = directions @ task
        chosen.append(pick := int(((directions * moments).sum(1) + 0.3 * variances**0.5).argmax()))
        inverses[pick] -= np.outer(directions[pick], directions[pick] / (1 + variances[pick]))
        moments[pick] += (outcomes[pick] - 0.5) * task
    return np.array(chosen)


def calibration_error(confidences: Array, outcomes: Array) -> float:
    """The mean gap between confidence and success, over ten bins of equal size."""
    bins = np.array_split(np.argsort(confidences), 10)
    return float(np.mean([abs(confidences[rows].mean() - outcomes[rows].mean()) for rows in bins]))


def second_half(values: Array) -> Array:
    return values[len(values) // 2 :]


def routerdc(file: Path, seeds: range, model: MiniLM) -> Callable[[Any], None]:
    curves: dict[str, list[Array]] = {}
    errors = []
    for seed in seeds:
        stream = shuffled(file, seed)
        chosen, confidences = route(stream, model, seed)
        results = {
            "Hardwon": stream.of(stream.outcomes, chosen),
            "LinUCB": stream.of(stream.outcomes, linucb(stream, model)),
            "best single model in hindsight": stream.outcomes[:, stream.outcomes.mean(0).argmax()],
            "Thompson sampling, without the task": stream.of(
                stream.outcomes, thompson(stream, seed)
            ),
            "random": stream.outcomes.mean(1),
        }
        errors.append(calibration_error(second_half(confidences), second_half(results["Hardwon"])))
        for name, result in results.items():
            curves.setdefault(name, []).append(result)
    print("RouterDC: success over the second half, mean and by seed")
    for name, runs in curves.items():
        halves = [second_half(run).mean() for run in runs]
        print(f"  {name:38}{np.mean(halves):.4f}  {np.round(halves, 3)}")
    print(f"  calibration error of confidence: {np.mean(errors):.3f}")

    def draw(axes: Any) -> None:
        for name, runs in curves.items():
            smooth = np.convolve(np.mean(runs, 0), np.full(1500, 1 / 1500), "valid")
            axes.plot(np.arange(len(smooth))[::25] + 1500, smooth[::25], label=name)
        axes.set(title="RouterDC", xlabel="tasks seen", ylabel="success over the last 1,500")

    return draw


def swebench(file: Path, seeds: range, model: MiniLM) -> Callable[[Any], None]:
    streams = [shuffled(file, seed) for seed in seeds]
    print("SWE-bench Verified: USD a task and success, over the second half")
    curve = []
    for weight in COST_WEIGHTS:
        points = []
        for seed, stream in zip(seeds, streams, strict=True):
            chosen = route(stream, model, seed, weight)[0]
            tables = (stream.costs, stream.outcomes)
            points.append([second_half(stream.of(table, chosen)).mean() for table in tables])
        curve.append(np.mean(points, 0))
        print(f"  cost_weight {weight:<28g}{curve[-1][0]:.3f}  {curve[-1][1]:.3f}")
    singles = np.mean(
        [[second_half(s.costs).mean(0), second_half(s.outcomes).mean(0)] for s in streams], 0
    )
    print(f"  {'random':40}{singles[0].mean():.3f}  {singles[1].mean():.3f}")
    for name, (cost, success) in sorted(zip(streams[0].models, singles.T.tolist(), strict=True)):
        if not ((singles[0] < cost) & (singles[1] > success)).any():
            print(f"  {name:40}{cost:.3f}  {success:.3f}")

    def draw(axes: Any) -> None:
        axes.scatter(*singles, color="silver", label="each single model")
        axes.scatter(*singles.mean(1), color="black", marker="x", label="random")
        axes.plot(*np.transpose(curve), marker="o", label="Hardwon, by cost_weight")
        for weight, point in zip(COST_WEIGHTS, curve, strict=True):
            axes.annotate(f"{weight:g}", point, (0, 7), textcoords="offset points", ha="center")
        axes.set(title="SWE-bench Verified", xscale="log", xlabel="USD a task", ylabel="success")

    return draw


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="write both charts to this image")
    options = parser.parse_args()
    folder, seeds, model = options.data / "routing", range(options.seeds), SavedMiniLM()
    charts = [
        routerdc(folder / "routerdc.jsonl.gz", seeds, model),
        swebench(folder / "swebench-verified.jsonl.gz", seeds, model),
    ]
    model.save()
    if options.plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 4), layout="constrained")
        for draw, axes in zip(charts, figure.subplots(1, 2), strict=True):
            draw(axes)
            axes.legend(fontsize="small")
        figure.savefig(options.plot, dpi=80)


if __name__ == "__main__":
    main()
