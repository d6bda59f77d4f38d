"""Draws the swarm as two rings, one for each side of its minimum cut."""

import math
from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from hardwon.report.charts import BLUE, GREY, ORANGE, RED, WIDE, legend, svg
from hardwon.report.wording import number, shown
from hardwon.swarm.records import Link, Topology

MOST_AGENTS = 60
_MOST_LINKS = 400
_UPRIGHT_LABELS = 10
_RING_OFFSET = 1.9

Places = dict[str, tuple[float, float]]


def draw(topology: Topology) -> Markup:
    """Of a large swarm, the agents at the cut come first."""
    at_cut = {name for link in topology.cut_links for name in (link.a, link.b)}
    smaller, joints = set(topology.cut_side), set(topology.articulation_points)
    chosen = sorted(
        topology.agents, key=lambda name: (name not in at_cut, name not in smaller, name)
    )[:MOST_AGENTS]

    axes = Figure((WIDE, 4.4 if len(chosen) > _UPRIGHT_LABELS else 3.4)).add_axes((0, 0, 1, 0.92))
    axes.set(xlim=(-4, 4), ylim=(-1.65, 1.65), aspect="equal")
    axes.set_axis_off()
    offset = _RING_OFFSET if smaller else 0
    places = _ring(axes, [name for name in chosen if name in smaller], -offset)
    places |= _ring(axes, [name for name in chosen if name not in smaller], offset)

    inner = [link for link in topology.links if (link.a in smaller) == (link.b in smaller)]
    _links(axes, places, inner, "link", GREY, 0.8)
    _links(axes, places, topology.cut_links, "link in the cut", RED, 2)
    if topology.min_cut is not None:
        label = f"minimum cut: {number(topology.min_cut)}"
        axes.axvline(0, color=RED, linestyle=":", label=label, gid="minimum-cut")
    for label, colour, names in (
        ("agent", BLUE, [name for name in chosen if name not in joints]),
        ("its loss splits the swarm", ORANGE, [name for name in chosen if name in joints]),
    ):
        if names:
            xs, ys = zip(*(places[name] for name in names), strict=True)
            axes.plot(xs, ys, "o", color=colour, markersize=9, markeredgecolor="white", label=label)
    legend(axes)
    return svg(axes)


def _ring(axes: Axes, names: Sequence[str], centre: float) -> Places:
    """Writes the names. The first ones are placed nearest to the other ring."""
    places = {}
    radius = min(1.0, 0.45 * math.sqrt(max(len(names) - 1, 0)))
    for rank, name in enumerate(names):
        steps = (rank + 1) // 2 * (-1) ** rank
        angle = 2 * math.pi * steps / len(names) + (math.pi if centre > 0 else 0)
        across, up = math.cos(angle), math.sin(angle)
        x, y = places[name] = (centre + radius * across, radius * up)
        if len(names) <= _UPRIGHT_LABELS:
            axes.text(
                x, y + (0.17 if up > -0.1 else -0.19), shown(name, 20), ha="center", va="center"
            )
        else:
            axes.text(
                x + 0.08 * across,
                y + 0.08 * up,
                shown(name, 14),
                rotation=math.degrees(angle) + (180 if across < 0 else 0),
                rotation_mode="anchor",
                ha="right" if across < 0 else "left",
                va="center",
                fontsize=8,
            )
    return places


def _links(
    axes: Axes, places: Places, links: Sequence[Link], label: str, colour: str, width: float
) -> None:
    ends = [(places[one.a], places[one.b]) for one in links if {one.a, one.b} <= places.keys()]
    if ends:
        lines = LineCollection(ends[:_MOST_LINKS], colors=colour, linewidths=width, label=label)
        lines.set(gid=label.replace(" ", "-"), zorder=1)
        axes.add_collection(lines)
