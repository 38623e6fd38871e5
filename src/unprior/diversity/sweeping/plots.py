"""The plots of the sweep and comparison reports."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unprior.diversity.conditions import BASELINE, label
from unprior.diversity.metrics.scores import LEVEL
from unprior.diversity.reporting import UNKNOWN, gain_heading, gain_of, percent, points_of
from unprior.diversity.sweeping.recommendation import criteria, pareto_front
from unprior.runs.folder import Record
from unprior.runs.plots import MARKERS, bounds_of
from unprior.runs.report import COLOURS, Plot
from unprior.runs.statistics import Estimate
from unprior.sampling.settings import Sampling

ZERO = Estimate(0, 0, 0)
ACCURACY = "Task accuracy, points"
GRID_OPTIONS = {"xtc_probability", "xtc_threshold", "xtc_pause_in_code"}
LEGEND_ROWS = 24

Points = Mapping[str, tuple[Estimate, Estimate]]  # gain, cost


def sweep_plots(summary: Record) -> list[Plot]:
    """Return the plots that show something: a setting that differs from the baseline."""
    changes = [result["change"] for result in summary["conditions"].values()]
    gain = criteria(summary["conditions"][BASELINE])[0]
    plots = [_pareto_plot(summary, gain)] if _any_differs(changes, gain, "accuracy") else []
    plots += _heat_map(summary, gain)
    if _any_differs(changes, "repeat_trigram_rate"):
        plots.append(_repetition_plot(summary))
    return plots


def _any_differs(changes: Iterable[Record], *metrics: str) -> bool:
    return any(each[name]["p"] <= LEVEL for each in changes for name in metrics if name in each)


def _pareto_plot(summary: Record, gain: str) -> Plot:
    points = {BASELINE: (ZERO, ZERO)}
    for name, result in summary["conditions"].items():
        if change := result["change"]:
            kept = points_of(change)
            points[name] = gain_of(change, gain), Estimate(-kept.mean, -kept.high, -kept.low)

    def draw(figure: Figure) -> None:
        axes = _front(figure, points, summary)
        budget = summary["recommendation"]["budget"]
        axes.axvline(budget, color="#999", ls=":", lw=1, zorder=0)
        axes.set(xlabel="Task accuracy lost, points", ylabel=gain_heading(gain))

    caption = (
        "Up and left is better. The dashed line joins the settings that no other beats on both "
        "estimates; where the bars overlap, its course is uncertain. The dotted line is the budget."
    )
    return Plot("Pareto front: variety against accuracy", draw, caption, (9, 5))


def _repetition_plot(summary: Record) -> Plot:
    points = {
        name: (result["distinct_2"], percent(result["repeat_trigram_rate"]))
        for name, result in summary["conditions"].items()
    }

    def draw(figure: Figure) -> None:
        axes = _front(figure, points, summary)
        axes.set(xlabel="Repeated trigrams, %", ylabel="Distinct-2")

    caption = "Nonsense would win on both axes, so read it beside accuracy and perplexity."
    return Plot("Pareto front: variety against repetition", draw, caption, (9, 5))


def _front(figure: Figure, points: Points, summary: Record) -> Axes:
    """Plot the settings and their Pareto front, with numbers, since names would overlap."""
    axes = figure.subplots()
    front = pareto_front({name: (gain.mean, cost.mean) for name, (gain, cost) in points.items()})
    line = [(points[name][1].mean, points[name][0].mean) for name in front]
    axes.plot(*zip(*line, strict=True), color="#555", ls="--", lw=1)
    marks, names = [], []
    for number, (name, (gain, cost)) in enumerate(points.items(), start=1):
        colour = _colour(summary["conditions"][name]["sampling"])
        place = cost.mean, gain.mean
        axes.errorbar(*place, xerr=_bars([cost]), yerr=_bars([gain]), color=colour, alpha=0.2)
        marks += axes.plot(*place, "o", ms=13, color=colour, mec="white", zorder=2 + number)
        if np.isfinite(gain.mean + cost.mean):
            style: Record = {"ha": "center", "va": "center_baseline", "color": "white", "size": 7}
            axes.annotate(str(number), place, zorder=2.5 + number, **style)
        role = {
            summary["default"]: " (default)",
            summary["recommendation"]["setting"]: " (recommended)",
        }
        names.append(f"{number}  {label(name)[:40]}{role.get(name, '')}")
    columns = -(-len(names) // LEGEND_ROWS)
    figure.legend(
        marks, names, loc="outside right upper", fontsize=8, markerscale=0.6, ncols=columns
    )
    return axes


def _colour(sampling: Record) -> str:
    """Blue is XTC, green XTC with more, orange temperature, pink the rest, grey the baseline."""
    if not sampling:
        return COLOURS[6]
    if "xtc_probability" in sampling:
        return COLOURS[0 if _on_grid(sampling) else 2]
    return COLOURS[1 if set(sampling) == {"temperature"} else 3]


def _on_grid(sampling: Record) -> bool:
    return "xtc_probability" in sampling and set(sampling) <= GRID_OPTIONS


def _heat_map(summary: Record, gain: str) -> list[Plot]:
    cells: dict[tuple[float, float], Record] = {}  # of two that differ by the pause, the first
    for result in summary["conditions"].values():
        if _on_grid(result["sampling"]):
            setting = Sampling(**result["sampling"])
            cells.setdefault((setting.xtc_threshold, setting.xtc_probability), result["change"])
    thresholds, probabilities = (sorted({cell[axis] for cell in cells}) for axis in (0, 1))

    is_grid = min(len(thresholds), len(probabilities)) > 1
    if not (is_grid and _any_differs(cells.values(), gain, "accuracy")):
        return []

    def draw(figure: Figure) -> None:
        for axes, (title, read) in zip(figure.subplots(1, 2), _panels(gain).items(), strict=True):
            grid = [[read(cells.get((t, p), {})) for p in probabilities] for t in thresholds]
            _heat(axes, grid)
            axes.set_xticks(range(len(probabilities)), [f"{each:g}" for each in probabilities])
            axes.set_yticks(range(len(thresholds)), [f"{each:g}" for each in thresholds])
            axes.set(title=title, xlabel="Probability ρ", ylabel="Threshold τ")

    caption = "Change from the baseline, with intervals. Blue is better and red is worse."
    inches = (9, 1.3 + 0.75 * len(thresholds))
    return [Plot("XTC's probability and threshold", draw, caption, inches)]


def _panels(gain: str) -> dict[str, Callable[[Record], Estimate]]:
    return {gain_heading(gain): partial(gain_of, metric=gain), ACCURACY: points_of}


def _heat(axes: Axes, grid: Sequence[Sequence[Estimate]]) -> None:
    means = np.array([[cell.mean for cell in row] for row in grid])
    # Scaled by the intervals, so that noise stays pale.
    ends = np.nan_to_num(np.abs([[astuple(cell) for cell in row] for row in grid]))
    reach = 1.3 * ends.max() or 1
    columns, rows = (np.arange(size + 1) - 0.5 for size in means.shape[::-1])
    axes.pcolormesh(columns, rows, means, cmap="RdBu", vmin=-reach, vmax=reach)
    for (row, column), mean in np.ndenumerate(means):
        if not np.isnan(mean):
            text = f"{grid[row][column]:+.1f}".replace(" ", "\n", 1)
            colour = "white" if abs(mean) > 0.6 * reach else "black"
            size = min(9, 32 / means.shape[1])
            axes.text(column, row, text, ha="center", va="center", size=size, color=colour)


def comparison_plot(changes: Mapping[str, Mapping[str, Record]], gain: str) -> Plot:
    """Plot each sweep's gain and cost, from `changes[setting][sweep]`."""
    sweeps = list(dict.fromkeys(sweep for each in changes.values() for sweep in each))

    def draw(figure: Figure) -> None:
        both = figure.subplots(1, 2, sharey=True)
        for axes, (title, read) in zip(both, _panels(gain).items(), strict=True):
            marks = []
            for number, sweep in enumerate(sweeps):
                found = [
                    read(each[sweep]) if sweep in each else UNKNOWN for each in changes.values()
                ]
                rows = np.arange(len(found)) + 0.6 * ((number + 0.5) / len(sweeps) - 0.5)
                means, marker = [each.mean for each in found], MARKERS[number % len(MARKERS)]
                marks.append(axes.errorbar(means, rows, xerr=_bars(found), fmt=marker, ms=4))
            axes.axvline(0, color="#999", lw=0.8, zorder=0)
            axes.set(xlabel=title, ylim=(len(changes) - 0.5, -0.5))
        both[0].set_yticks(range(len(changes)), [label(name) for name in changes])
        figure.legend(marks, sweeps, loc="outside upper center", ncols=2)

    height = 1.5 + len(changes) * (0.15 + 0.1 * len(sweeps))
    return Plot("Gain and cost", draw, "Each sweep's change from its own baseline.", (9, height))


def _bars(estimates: Sequence[Estimate]) -> np.ndarray:
    means, lows, highs = bounds_of(estimates)
    return np.abs([means - lows, highs - means])
