"""Changes from a baseline, as the reports on quality show them."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from unprior.diversity.conditions import label
from unprior.runs.folder import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = 4


def changes_drawing(
    compared: Mapping[str, Record], titles: Mapping[str, str], scale: float = 1
) -> Callable[["Figure"], None]:
    """A panel for each measure in `titles`, with a row for each condition's `change` in it."""

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(
            -(-len(titles) // COLUMNS), COLUMNS, sharex=True, sharey=True
        ).ravel()
        for axes, (measure, title) in zip(grid, titles.items(), strict=False):
            for row, result in enumerate(compared.values()):
                change = result["change"][measure]
                axes.plot([scale * change.low, scale * change.high], [row, row], color="C0")
                axes.plot(scale * change.mean, row, "o", color="C0")
            axes.axvline(0, color="grey", linewidth=0.8)
            axes.set_title(title, fontsize=10)
            axes.tick_params(labelbottom=True)
        grid[0].set_yticks(range(len(compared)), list(map(label, compared)))
        grid[0].set_ylim(len(compared) - 0.5, -0.5)
        for unused in grid[len(titles) :]:
            unused.remove()

    return draw
