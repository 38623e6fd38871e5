"""Estimates drawn with their intervals."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprior.runs.report import Plot
from unprior.runs.statistics import Estimate

MARKERS = "osD^vPX*"  # one more than there are colours, so that pairs of them repeat late
LABEL_ROOM = 50  # characters of labels that fit side by side


def grouped_plot(
    title: str, caption: str, cells: Mapping[str, Mapping[str, Estimate]], unit: str
) -> Plot:
    """Plot `cells[group][series]`: groups run along the axis, and each series has a colour."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        names = list(dict.fromkeys(name for group in cells.values() for name in group))
        marks = []
        for number, name in enumerate(names):
            offset = 0.6 * ((number + 0.5) / len(names) - 0.5)
            found = {x + offset: row[name] for x, row in enumerate(cells.values()) if name in row}
            marker = MARKERS[number % len(MARKERS)]
            means, lows, highs = bounds_of(found.values())
            bars = np.abs([means - lows, highs - means])
            marks.append(axes.errorbar(list(found), means, bars, fmt=marker, ms=5))
        crowded = len(cells) * max(map(len, cells)) > LABEL_ROOM
        slant, side = (30, "right") if crowded else (0, "center")
        axes.set_xticks(range(len(cells)), list(cells), rotation=slant, ha=side)
        axes.set(xlim=(-0.5, len(cells) - 0.5), ylabel=unit)
        zero_line(axes)
        axes.legend(marks, names, loc="upper left", bbox_to_anchor=(1, 1))

    return Plot(title, draw, caption)


def bounds_of(estimates: Iterable[Estimate]) -> np.ndarray:
    """The means, the lower bounds and the upper bounds."""
    return np.array([astuple(estimate) for estimate in estimates]).T


def zero_line(axes: Axes) -> None:
    axes.axhline(0, color="0.6", linewidth=0.8, zorder=0)
