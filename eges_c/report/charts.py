"""Draw the report's charts as inline SVG, leaving the user's matplotlib state as it was."""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eges_c._util.arrays import Floats
from eges_c._util.extras import require
from eges_c._util.text import short
from eges_c.report.samples import Attention, ItemMap

PALETTE = [
    *("#2a6fdb", "#f28e2b", "#2ca25f", "#d62f3a", "#8e5bd1"),
    *("#8c564b", "#ee7fc4", "#17becf", "#b5b821", "#243447"),
]
COLD = "#d62f3a"
BY_EVENTS = ["#f0c94a", "#a1dab4", "#5fc4b8", "#2ea3c4", "#2476b4", "#24459b", "#14206a", "#050a28"]
GREY = "#c4c9d0"
LABELS = 30
STYLE = {
    # Text stays text: "$" starts no formula, and the browser finds a font for every script.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a919b",
    "axes.formatter.useoffset": False,
}


class MapChart(NamedTuple):
    svg: str
    legend: list[tuple[str, object]]  # colours and their labels


def loss_chart(losses: list[float]) -> str:
    def draw(axes: Any) -> None:
        axes.plot(range(1, len(losses) + 1), losses, color=PALETTE[0], marker="o" * (len(losses) <= 50), ms=3)
        axes.set(xlabel="epoch", ylabel="mean loss")
        axes.locator_params("x", integer=True, min_n_ticks=1)

    return _svg("Loss by epoch", (5, 2.6), draw)


def attention_charts(attention: Attention) -> tuple[str, str]:
    """Return the weights by field, whose colours are the key to the second chart, by popularity."""
    names = ["item's own vector", *(short(name, 24) for name in attention.names[1:])]
    colours = [GREY, *(PALETTE[at % len(PALETTE)] for at in range(len(names) - 1))]
    size = 5, 1 + 0.26 * max(len(names), len(attention.by_band), 4)

    def by_field(axes: Any) -> None:
        bars = axes.barh(range(len(names)), attention.overall, color=colours, tick_label=names)
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set(xlabel="mean weight over all items", xmargin=0.12)
        axes.invert_yaxis()

    def by_band(axes: Any) -> None:
        weights = np.array(list(attention.by_band.values())).T
        for part, left, colour in zip(weights, weights.cumsum(0) - weights, colours, strict=True):
            axes.barh(list(attention.by_band), part, left=left, color=colour)
        axes.set(xlabel="mean weight", ylabel="events of the item", xlim=(0, 1))
        axes.invert_yaxis()

    return _svg("Attention by field", size, by_field), _svg("Attention by item popularity", size, by_band)


def map_chart(item_map: ItemMap, names: list[object]) -> MapChart:
    """`names` has an entry for each point."""
    _, warm, points, (field, labels, groups, *_) = item_map
    palette = PALETTE[: len(labels)]
    if field is None:
        palette = [COLD] * (not warm.all())
        palette += [
            BY_EVENTS[round(at)] for at in np.linspace(0, len(BY_EVENTS) - 1, len(labels) - len(palette))
        ]
    colours = np.array([*palette, GREY])[groups]
    points = (points - points.min(0)) / (np.ptp(points, axis=0) + 1e-9)

    def draw(axes: Any) -> None:
        size = np.clip(30_000 / len(points), 12, 50)
        for shown in groups < 0, groups >= 0:
            for marker, kind in ("o", warm), ("^", ~warm):
                axes.scatter(*points[shown & kind].T, s=size, c=colours[shown & kind], marker=marker, lw=0)
        box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
        for at in _apart(points):
            side = "left" if points[at, 0] < 0.1 else "right" if points[at, 0] > 0.9 else "center"
            axes.annotate(
                short(names[at], 26),
                points[at],
                (0, 6),
                textcoords="offset points",
                ha=side,
                size=7.5,
                bbox=box,
            )
            axes.plot(*points[at], "o", color="#1d2430", ms=size**0.5 + 1, fillstyle="none", mew=0.7)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.04))
        axes.set_axis_off()

    other = [(GREY, "other or none")] if (groups < 0).any() else []
    return MapChart(_svg("Map of the items", (10, 6.8), draw), [*zip(palette, labels, strict=True), *other])


def _apart(points: Floats) -> Iterator[int]:
    """Yield the first points whose labels do not collide."""
    free = np.ones(len(points), np.bool_)
    for _ in range(LABELS):
        if free.any():
            yield (at := int(free.argmax()))
            free &= (abs(points - points[at]) > (0.28, 0.07)).any(1)


def _svg(title: str, inches: tuple[float, float], draw: Callable[[Any], None]) -> str:
    style, figures = require("matplotlib.style", "report"), require("matplotlib.figure", "report")
    # The salt keeps ids distinct among a page's charts, and equal from run to run.
    with style.context(["default", {**STYLE, "svg.hashsalt": title}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = figures.Figure(inches, layout="constrained"), io.StringIO()
        draw(figure.subplots())
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return f'<svg role="img" aria-label="{title}"' + file.getvalue().partition("<svg")[2]
