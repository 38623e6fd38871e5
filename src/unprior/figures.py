"""Figures for reports and notebooks: heat maps with a row for each layer, and inline SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_LABELS = 45
PLAIN_TEXT: dict[Any, Any] = {
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "text.parse_math": False,  # users' words may hold dollar signs
}


def draw_heat_map(
    figure: "Figure", values: Any, unit: str, layers: Sequence[int], *, signed: bool = True
) -> "Axes":
    """Draw [layer, column], with blue above zero and red below. NaN is grey."""
    values = np.asarray(values, dtype=float)
    reach = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    scale = {"cmap": "RdBu", "vmin": -reach} if signed else {"cmap": "Blues", "vmin": 0}
    axes = figure.subplots()
    image = axes.imshow(
        values, vmax=reach, aspect="auto", origin="lower", interpolation="none", **scale
    )
    figure.colorbar(image, label=unit)
    axes.set(ylabel="Layer", facecolor="0.75")
    shown = range(0, len(layers), 1 + len(layers) // 20)
    axes.set_yticks(shown, [str(layers[row]) for row in shown])
    return axes


def label_columns(axes: "Axes", labels: Sequence[str], bold: Sequence[bool] = ()) -> None:
    """Label as many columns as fit, and all the `bold` ones."""
    step, bold = 1 + len(labels) // MOST_LABELS, bold or [False] * len(labels)
    shown = [at for at in range(len(labels)) if bold[at] or at % step == 0]
    upright = max(map(len, labels)) * len(shown) < 80
    axes.set_xticks(shown, [labels[at] for at in shown], rotation=0 if upright else 90, fontsize=9)
    for at, label in zip(shown, axes.get_xticklabels(), strict=True):
        label.set(fontweight="bold" if bold[at] else "normal", parse_math=False)


def visible(token: str) -> str:
    """A token as a label, in which a space or a line break shows."""
    return repr(token.strip(" ") or "␣")[1:-1]


def as_svg(
    draw: Callable[["Figure"], object], inches: tuple[float, float], style: Any = None
) -> str:
    """An SVG element, in which matplotlib has escaped all text."""
    import matplotlib.style  # slow, and not everyone plots
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    settings = PLAIN_TEXT | (style or {})
    with matplotlib.style.context(settings, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=inches)
        draw(figure)
        text = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        FigureCanvasSVG(figure).print_svg(text, metadata=metadata)  # savefig lays it out twice
    document = text.getvalue()
    return document[document.index("<svg") :]
