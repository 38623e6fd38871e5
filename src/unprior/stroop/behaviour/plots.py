"""The plots of the behavioural reports."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from unprior.runs.folder import Record
from unprior.runs.plots import LABEL_ROOM, bounds_of, zero_line
from unprior.runs.report import Plot
from unprior.stroop.behaviour.effects import groups
from unprior.stroop.behaviour.regression import Fit, adjusted

INTERFERENCE = "Interference Δ (nats)"


def distance_plot(by_distance: Mapping[str, Record]) -> Plot:
    def draw(figure: Figure) -> None:
        left, right = figure.subplots(1, 2)
        words = [int(distance) for distance in by_distance]

        def curve(axes: Axes, name: str, label: str = "") -> None:
            means, lows, highs = bounds_of([row[name] for row in by_distance.values()])
            (line,) = axes.plot(words, means, "o-", ms=5, label=label)
            axes.fill_between(words, lows, highs, color=line.get_color(), alpha=0.15, lw=0)

        curve(left, "interference")
        left.set_ylabel(INTERFERENCE)
        curve(right, "distractor_wins", "conflict prompts")
        curve(right, "distractor_wins_neutral", "neutral prompts")
        figure.legend(loc="outside upper right", ncols=2)
        right.set_ylabel("Distractor wins")
        right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        for axes in (left, right):
            axes.set_xlabel("Words between definition and query")
            zero_line(axes)

    return Plot("Interference against distance", draw, "Means with 95% intervals.")


def prior_plot(effects: pd.DataFrame, fit: Fit | None) -> Plot:
    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 2 if fit else 1, squeeze=False)[0]
        _scatter(panels[0], effects)
        panels[0].set(xlabel="Prior strength (nats)", ylabel=INTERFERENCE)
        families = list(effects["family"].unique())
        marks, columns = panels[0].collections, max(1, LABEL_ROOM // max(map(len, families)))
        figure.legend(marks, families, loc="outside upper center", ncols=columns, markerscale=2)
        if fit:
            ends = _scatter(panels[1], adjusted(effects))
            panels[1].fill_between(
                ends, fit.slope.low * ends, fit.slope.high * ends, color="0.3", alpha=0.2, lw=0
            )
            panels[1].plot(ends, fit.slope.mean * ends, color="0.1")
            panels[1].set(xlabel="Prior strength, after controls", ylabel="Δ, after controls")

    caption = "A point is one item in one model, averaged over styles."
    if fit:
        caption += (
            " On the right, what the controls explain is taken out of both axes, and the line is "
            "the regression's slope with its 95% interval."
        )
    return Plot("Interference against prior strength", draw, caption, (8.5, 4))


def _scatter(axes: Axes, effects: pd.DataFrame) -> np.ndarray:
    """Returns the least prior strength drawn, zero, and the greatest."""
    point = [column for column in ("family", "item", "model") if column in effects]
    means = effects.groupby(point, sort=False)[["prior_strength", "interference"]].mean()
    for _, rows in groups(means.reset_index(), "family"):
        axes.scatter(rows["prior_strength"], rows["interference"], s=14, alpha=0.65, lw=0)
    zero_line(axes)
    return np.array([means["prior_strength"].min(), 0, means["prior_strength"].max()])
