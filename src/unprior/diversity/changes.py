"""Changes from a baseline, as the reports on quality show them."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from unprior.diversity.conditions import label
from unprior.runs.statistics import Estimate


def draw_changes(axes: Axes, changes: Mapping[str, Estimate], scale: float = 1) -> None:
    """A row for each name, with its interval, against a line at zero."""
    for row, change in enumerate(changes.values()):
        axes.plot([scale * change.low, scale * change.high], [row, row], color="C0")
        axes.plot(scale * change.mean, row, "o", color="C0")
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(changes)), list(map(label, changes)))
    axes.set_ylim(len(changes) - 0.5, -0.5)
