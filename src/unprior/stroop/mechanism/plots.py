"""The plots of `stroop patch`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unprior.figures import draw_heat_map, label_columns, visible
from unprior.runs.folder import Record
from unprior.runs.plots import zero_line
from unprior.runs.report import COLOURS, Plot
from unprior.stroop.mechanism.sites import GROUPS, TRIPLET, Point

CHANGE = "Change in margin (nats)"


def depth_plot(curves: pd.DataFrame, titles: Mapping[str, str], chosen: Point) -> Plot:
    """`titles` names each filter's row of panels."""

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(titles), 2, sharex=True, sharey="row", squeeze=False)
        filters = curves.groupby("filter", sort=False)
        for (name, rows), (left, right) in zip(filters, panels, strict=True):
            groups = rows.groupby("group", sort=False)
            for colour, (group, curve) in zip(COLOURS, groups, strict=True):
                axes = left if len(GROUPS[group]) == 1 else right
                _curve(axes, curve, "black" if group == TRIPLET else colour, group)
            left.set_ylabel("Recovery R")
            flagged = ", flagged" * bool(rows["flag"].any())
            left.set_title(titles[str(name)] + flagged, loc="left", fontsize=10, fontweight="bold")
        for axes in panels.flat:
            zero_line(axes)
            axes.axhline(1, color="0.6", linewidth=0.8, zorder=0)
            axes.axvline(chosen.depth, color="0.3", linestyle=":", linewidth=1)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        for axes in panels[-1]:
            axes.set_xlabel("Depth (layers)")
        singles, several = (axes.get_legend_handles_labels() for axes in panels[0])
        figure.legend(*singles, loc="outside lower left", ncols=3)
        figure.legend(*several, loc="outside lower right", ncols=2)

    caption = (
        "Both halves of the items, with 95% intervals. A whole depth is a layer's resid_pre, which "
        "is the resid_post of the layer below; resid_mid lies halfway. The dotted line is the "
        "chosen site. At depth 0, subject + query turns one prompt into the other if both have the "
        "same length, so R is 1 there for any model, and values near 1 in early layers say little."
    )
    return Plot("Recovery over depth", draw, caption, (8.5, 1 + 2.6 * len(titles)))


def position_plot(maps: Record) -> Plot:
    pairs = list(zip(maps["tokens"], maps["clean_tokens"], strict=True))
    differs = [token != clean for token, clean in pairs]
    labels = [" ← ".join(map(visible, dict.fromkeys(pair))) for pair in pairs]

    def draw(figure: Figure) -> None:
        axes = _heat_map(figure, maps["by_position"], len(labels), maps["corrupted"])
        label_columns(axes, labels, differs)

    caption = (
        f"“{maps['word']}” is defined as “{maps['target']}”, against “{maps['distractor']}”. "
        f"The margin is {maps['corrupted']:.2f}, and {maps['clean']:.2f} with "
        f"“{maps['neutral']}” in the word's place. Each cell patches resid_pre at one token. "
        "Earlier tokens are the same in both prompts, so patching them changes nothing."
    )
    return Plot(f"Layer by position, for “{maps['word']}”", draw, caption, (8.5, 5.2))


def head_plot(maps: Record) -> Plot:
    heads = max(len(layer or ()) for layer in maps["by_head"])

    def draw(figure: Figure) -> None:
        axes = _heat_map(figure, maps["by_head"], heads, maps["corrupted"])
        axes.set_xlabel("Head")
        axes.xaxis.set_major_locator(MaxNLocator(min(heads, 32), integer=True))

    caption = "Each cell patches one head's output at every token."
    if None in maps["by_head"]:
        caption += " A grey layer has no attention heads."
    return Plot(f"Layer by head, for “{maps['word']}”", draw, caption, (8.5, 4.2))


def _curve(axes: Axes, curve: pd.DataFrame, colour: str, label: str) -> None:
    axes.plot(curve["depth"], curve["recovery"], color=colour, label=label)
    axes.fill_between(curve["depth"], curve["low"], curve["high"], color=colour, alpha=0.13, lw=0)


def _heat_map(figure: Figure, layers: list[list[float] | None], width: int, origin: float) -> Axes:
    """Draw one heat map. It is in nats, since one item's gap can be too small to divide by."""
    changes = np.array([layer or [np.nan] * width for layer in layers]) - origin
    return draw_heat_map(figure, changes, CHANGE, range(len(layers)))
