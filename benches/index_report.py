"""Turns the index benchmark's measurements into Markdown tables and plots."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from benches.contenders import library_of
from benches.index_measure import MODES, RECALLS, Measurement, SmallMeasurement

US = "hardwon"
NOT_GRAPHS = {"faiss-ivf"}
Figure = Callable[[Measurement], float | None]


@dataclass
class Results:
    setting: dict[str, str]
    measurements: list[Measurement] = field(default_factory=list)
    small: list[SmallMeasurement] = field(default_factory=list)

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(each.dataset for each in self.measurements))

    @property
    def libraries(self) -> list[str]:
        names = dict.fromkeys(library_of(each.variant) for each in self.measurements)
        return sorted(names, key=lambda name: name != US)

    def best(self, dataset: str, figure: Figure, lowest: bool = False) -> dict[str, float]:
        """Each library's best figure among its variants."""
        found = [
            (value, library_of(each.variant))
            for each in self.measurements
            if each.dataset == dataset and (value := figure(each)) is not None
        ]
        return {library: value for value, library in sorted(found, reverse=lowest)}


def markdown(results: Results) -> str:
    sections = ["\n".join(f"- {name}: {value}" for name, value in results.setting.items())]
    if results.measurements:
        sections += _speed_sections(results) + _cost_sections(results)
    if results.small:
        sections += ["## Small indexes, microseconds a query", _small_table(results.small)]
    return "\n\n".join(sections) + "\n"


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure as Canvas
    from matplotlib.ticker import LogLocator, NullFormatter

    columns = min(3, len(results.datasets))
    rows = math.ceil(len(results.datasets) / columns)
    canvas = Canvas(figsize=(max(7, 4.4 * columns), 3.4 * rows + 0.9), layout="constrained")
    lines = {}
    for position, dataset in enumerate(results.datasets, 1):
        axes = canvas.add_subplot(rows, columns, position)
        drawn: list[str] = []
        for each in results.measurements:
            if each.dataset == dataset:
                library = library_of(each.variant)
                (lines[each.variant],) = axes.plot(
                    [point.recall for point in each.curve],
                    [point.speed for point in each.curve],
                    color=f"C{results.libraries.index(library)}",
                    linestyle=["-", "--", ":", "-."][drawn.count(library) % 4],
                    linewidth=2.5 if library == US else 1.2,
                    marker=".",
                )
                drawn.append(library)
        axes.set(title=dataset, xlabel="recall@10", xlim=(0.9, 1), yscale="log")
        axes.set_ylabel("queries a second, 1 thread")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3, which="both")
    canvas.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4)
    canvas.savefig(path, dpi=90)


def _speed(recall: float, mode: str) -> Figure:
    return lambda each: each.speeds.get(str(recall), {}).get(mode)


def _speed_sections(results: Results) -> list[str]:
    measured = {m for each in results.measurements for at in each.speeds.values() for m in at}
    modes = [mode for mode in MODES if mode in measured]
    cases = [(dataset, recall) for dataset in results.datasets for recall in RECALLS]
    speeds = {
        case: [results.best(case[0], _speed(case[1], mode)) for mode in modes] for case in cases
    }
    peers = [library for library in results.libraries if library != US]
    rivals = {"the fastest peer": peers} | {p: [p] for p in peers if p in ("hnswlib", "usearch")}
    sections = []
    for title, names in rivals.items() if US in results.libraries and peers else ():
        ratios = [[_lead(cell, names) for cell in speeds[case]] for case in cases]
        rows = [[*case, *map(_times, row)] for case, row in zip(cases, ratios, strict=True)]
        rows.append(["geometric mean", "", *map(_mean, zip(*ratios, strict=True))])
        every = [ratio for row in ratios for ratio in row if ratio is not None]
        sections += [
            f"## Hardwon's queries a second over those of {title}",
            _table(["data", "recall", *modes], rows),
            f"All cells: geometric mean {_mean(every)}, lowest {_times(min(every, default=None))}. "
            "Means leave out cells where a side did not reach the recall.",
        ]
    for column, mode in enumerate(modes):
        rows = [[*case, *_cells(results, case[0], speeds[case][column], ",.0f")] for case in cases]
        header = ["data", "recall", *results.libraries]
        sections += [f"## Queries a second: {mode}", _table(header, rows)]
    return sections


def _cost_sections(results: Results) -> list[str]:
    graphs = set(results.libraries) - NOT_GRAPHS - {US}

    def build_lead(seconds: dict[str, float]) -> float | None:
        return _lead({name: 1 / value for name, value in seconds.items()}, graphs)

    def section(
        title: str, figure: Figure, style: str, ratio: Callable[[dict[str, float]], float | None]
    ) -> list[str]:
        heading, _, ratio_name = title.partition("; ")
        figures = {name: results.best(name, figure, lowest=True) for name in results.datasets}
        rows = [
            [n, *_cells(results, n, row, style), _times(ratio(row))] for n, row in figures.items()
        ]
        blanks = [""] * len(results.libraries)
        rows.append(["geometric mean", *blanks, _mean(map(ratio, figures.values()))])
        return [f"## {heading}", _table(["data", *results.libraries, ratio_name], rows)]

    recalls = [
        [name, *_cells(results, name, results.best(name, lambda each: each.default_recall), ".3f")]
        for name in results.datasets
    ]
    return [
        *section(
            "Build seconds, 2 threads; lead over the fastest graph",
            lambda each: each.build_seconds,
            ".1f",
            build_lead,
        ),
        *section(
            "Resident bytes a vector; Hardwon over hnswlib",
            lambda each: each.bytes_a_vector,
            ",.0f",
            lambda row: _lead(row, ["hnswlib"]),
        ),
        "## Recall@10 at each library's default search effort",
        _table(["data", *results.libraries], recalls),
    ]


def _small_table(small: list[SmallMeasurement]) -> str:
    rows = [
        [
            f"{each.size:,}",
            each.mode,
            *(f"{1e6 / speed:.1f}" for speed in (each.numpy, each.default, each.exact)),
            _times(each.default / each.numpy),
            _times(each.exact / each.numpy),
            f"{each.default_recall:.3f}",
        ]
        for each in small
    ]
    header = ["vectors", "calls", "NumPy", "default", "exact", "default lead", "exact lead"]
    return _table([*header, "default recall"], rows)


def _lead(figures: dict[str, float], rivals: Iterable[str]) -> float | None:
    theirs = [figures[name] for name in rivals if name in figures]
    return figures[US] / max(theirs) if theirs and US in figures else None


def _cells(results: Results, dataset: str, figures: dict[str, float], style: str) -> list[str]:
    ran = results.best(dataset, lambda each: each.build_seconds)
    return [
        format(figures[name], style) if name in figures else "-" if name in ran else "not run"
        for name in results.libraries
    ]


def _times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def _mean(ratios: Iterable[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio is not None]
    return _times(statistics.geometric_mean(known) if known else None)


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
