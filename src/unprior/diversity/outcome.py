"""What IFEval, the judges and the human study share in giving their results."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from matplotlib.axes import Axes

from unprior.runs.folder import Record
from unprior.runs.report import Report
from unprior.runs.statistics import Estimate


@dataclass(frozen=True)
class Outcome:
    summary: Record
    report: Report


def p_text(p_value: float) -> str:
    if math.isnan(p_value):
        return "n/a"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def draw_changes(axes: Axes, changes: Mapping[str, Estimate], scale: float = 1) -> None:
    """A row for each name, with its interval, against a line at zero."""
    for row, change in enumerate(changes.values()):
        axes.plot([scale * change.low, scale * change.high], [row, row], color="C0")
        axes.plot(scale * change.mean, row, "o", color="C0")
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(changes)), list(changes))
    axes.set_ylim(len(changes) - 0.5, -0.5)
