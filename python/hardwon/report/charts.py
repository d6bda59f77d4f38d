"""Charts as inline SVG, drawn without pyplot so that the caller's figures are left alone."""

import io
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import dates, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hardwon.healing.records import Action
from hardwon.qlearning.results import HistoryPoint
from hardwon.report.wording import moment

Points = Sequence[tuple[float, float]]

BLUE, ORANGE, GREEN, RED, GREY = "#2563b0", "#d9822b", "#1f8a5b", "#c9372c", "#8792a2"
WIDE, HALF = 10.4, 5.0
_MOST_POINTS = 60
_LEAST_PER_POINT = 20
# For ticks that are years, months, days, hours, minutes and seconds apart.
_TICKS = ["%Y", "%b %Y", "%d %b", "%d %b %H:%M", "%H:%M", "%H:%M:%S"]
_OFFSETS = ["", "", "%Y", "%Y", "%d %b %Y", "%d %b %Y"]
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": "#333c48",
    "axes.edgecolor": "#c9d0d9",
    "axes.labelcolor": "#5b6675",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e9edf2",
    "xtick.color": "#5b6675",
    "ytick.color": "#5b6675",
    "legend.frameon": False,
    "lines.markersize": 3,
}
_settings_lock = threading.Lock()
# Matplotlib has no types for these.
_locator: Any = dates.AutoDateLocator
_formatter: Any = dates.ConciseDateFormatter


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this. Matplotlib's settings are global, so they are put back afterwards."""
    with _settings_lock, style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def svg(axes: Axes) -> Markup:
    drawn = io.StringIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(drawn, format="svg", transparent=True, metadata=metadata)
    # Matplotlib has escaped the labels. The XML prologue has no place in HTML.
    return Markup("".join(drawn.getvalue().partition("<svg")[1:]))


def legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0.2)


def rates(series: Mapping[str, Points], width: float = WIDE, *, pooled: bool = True) -> Markup:
    """Shares over time. With `pooled`, each point is the mean of a run of outcomes."""
    axes = _over_time(width)
    for (label, points), colour in zip(series.items(), (BLUE, ORANGE), strict=False):
        if points:
            drawn = _means(sorted(points), _LEAST_PER_POINT) if pooled else points
            axes.plot(*_dated(drawn), "o-", color=colour, label=label)
    legend(axes)
    return svg(axes)


def convergence(history: Sequence[HistoryPoint]) -> Markup:
    errors = _axes(HALF, 2.2)
    rewards = errors.twinx()
    for axes, field, label, colour in (
        (errors, "mean_error", "error of the values", BLUE),
        (rewards, "mean_reward", "reward", ORANGE),
    ):
        points = _means([(point.updates, getattr(point, field)) for point in history], 1)
        axes.plot(*zip(*points, strict=True), "o-", color=colour)
        axes.set_ylabel(label, color=colour)
        axes.locator_params(nbins=5)
    rewards.grid(visible=False)
    errors.set_ylim(bottom=0)
    errors.set_xlabel("updates")
    errors.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return svg(errors)


def timeline(health: Points, actions: Sequence[Action]) -> Markup:
    """The swarm's health, with each action marked at the health that it found."""
    axes = _over_time(WIDE)
    if health:
        axes.step(*_dated(health), where="post", color=BLUE, label="health")
    marks = {"helped": ("^", GREEN), "failed": ("X", RED)}
    for label in sorted({verdict(action) for action in actions}):
        marker, colour = marks.get(label, ("o", GREY))
        points = [(each.at, each.health_before) for each in actions if verdict(each) == label]
        axes.plot(*_dated(points), marker, color=colour, markersize=7, label=label)
    legend(axes)
    return svg(axes)


def verdict(action: Action) -> str:
    if action.outcome != "done" or action.helped is None:
        return action.outcome
    return "helped" if action.helped else "did not help"


def _axes(width: float, height: float) -> Axes:
    return Figure((width, height), layout="constrained").subplots()


def _over_time(width: float) -> Axes:
    axes = _axes(width, 2.5)
    locator = _locator(tz="UTC", minticks=3, maxticks=round(width) + 2)
    axes.xaxis.set_major_locator(locator)
    labels = _formatter(locator, "UTC", _TICKS, _OFFSETS, _TICKS)
    axes.xaxis.set_major_formatter(labels)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_ylim(-0.04, 1.04)
    axes.margins(x=0.02)
    return axes


def _dated(points: Points) -> tuple[Any, Any]:
    return [moment(at) for at, _ in points], [value for _, value in points]


def _means(points: Points, least: int) -> Points:
    runs = max(1, min(_MOST_POINTS, max(len(points) // least, min(len(points), 5))))
    return [tuple(run.mean(axis=0)) for run in np.array_split(np.array(points), runs)]
