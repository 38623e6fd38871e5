"""The one report style: a self-contained page with the finding, then plots, then tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from unprior.figures import as_svg
from unprior.runs.statistics import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
PLOT_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A titled plot. `draw` fills an empty figure; mathtext is off, so use plain tick labels."""

    title: str
    draw: Callable[["Figure"], object]
    caption: str = ""
    inches: tuple[float, float] = (8.5, 3.6)


@dataclass(frozen=True)
class Table:
    """A titled table, whose rows map column headings to text, numbers or `Estimate`s."""

    title: str
    rows: Sequence[Mapping[str, object]]
    caption: str = ""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    @property
    def cells(self) -> list[list[str]]:
        columns = self.columns
        return [[_cell_text(row.get(column)) for column in columns] for row in self.rows]


@dataclass(frozen=True)
class Report:
    """A study's finding, notes, plots and tables. `html()` gives the page."""

    title: str
    finding: str
    """The result, in a sentence."""
    notes: Sequence[str] = ()
    """What a reader needs next: definitions, cautions, what was left out."""
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    details: Sequence[Table] = ()
    """Further tables, which the page shows and the terminal does not."""
    facts: Mapping[str, object] = field(default_factory=dict)
    """How the result was made, listed at the foot of the page."""
    command: str = ""
    """A line to copy, which acts on the finding and stands under it."""

    def html(self) -> str:
        return render("report.html.jinja", report=self, svg=_svg)

    def _repr_html_(self) -> str:
        """The page in a frame, which keeps its styles apart from a notebook's."""
        return (
            f'<iframe sandbox title="{escape(self.title)}" srcdoc="{escape(self.html())}" '
            'style="width: 100%; height: 40rem; border: 0; resize: vertical"></iframe>'
        )


def render(template: str, **values: object) -> str:
    """Fill a template of this package, with all text escaped."""
    pages = Environment(
        loader=PackageLoader("unprior.runs", "."), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template(template).render(**values)


def _svg(plot: Plot) -> Markup:
    # The salt makes element ids repeatable, and distinct between the plots of a page.
    return Markup(as_svg(plot.draw, plot.inches, PLOT_STYLE | {"svg.hashsalt": plot.title}))


def _cell_text(value: object) -> str:
    if isinstance(value, float) and math.isnan(value):
        return "n/a"
    if isinstance(value, float | Estimate):
        return f"{value:.2f}"
    return "" if value is None else str(value)
