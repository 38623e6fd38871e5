"""The summary and the report of `unprior patch`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from unprior.figures import visible
from unprior.patching.settings import PairOptions
from unprior.runs.folder import Record
from unprior.runs.report import Plot, Report, Table
from unprior.runs.statistics import Estimate, mean_interval

if TYPE_CHECKING:
    from unprior.engine import PatchGrid

LISTED = 10
LABELS = ("layer", "head", "neuron", "position", "token")
METRICS = {
    "margin": "The margin is log P(target) − log P(distractor), in nats.",
    "kl": "The margin here is the next token's KL divergence from the clean run, in nats.",
}
DIRECTIONS = {
    "denoising": "Each cell puts clean activations into the corrupted run.",
    "noising": "Each cell puts corrupted activations into the clean run.",
}


def summarise(grid: "PatchGrid") -> Record:
    clean, corrupted = [x.clean for x in grid.results], [x.corrupted for x in grid.results]
    gaps = [one - other for one, other in zip(clean, corrupted, strict=True)]
    agreement = grid.agreement
    return {
        "pairs": len(gaps),
        "clean": mean_interval(clean),
        "corrupted": mean_interval(corrupted),
        "gap": mean_interval(gaps),
        "degenerate": grid.degenerate,
        "agreement": agreement and agreement._asdict(),
        "top": _largest_cells(grid, max(LISTED, agreement.cells if agreement else 0)),
    }


def _largest_cells(grid: "PatchGrid", count: int) -> list[Record]:
    """The cells that move the margin most, ranked by their exact values if they have them."""
    places = [row * len(grid.positions) + column for row, column in grid.top(count)]
    cells = [
        {name: row[name] for name in LABELS if name in row}
        | {"effect": Estimate(row["effect"], row["effect_low"], row["effect_high"])}
        | {"margin": Estimate(row["margin"], row["low"], row["high"])}
        | ({"exact_effect": row["exact_effect"]} if "exact_effect" in row else {})
        for row in grid.table.iloc[places].to_dict("records")
    ]
    return sorted(cells, key=lambda cell: -abs(_exact_effect(cell) or 0))


def _exact_effect(cell: Record) -> float | None:
    effect = cell.get("exact_effect", math.nan)
    return None if math.isnan(effect) else effect


def patching_report(
    summary: Record, grid: "PatchGrid", options: PairOptions, example: Sequence[str]
) -> Report:
    cells = [
        {name.replace("_", " ").capitalize(): value for name, value in cell.items()}
        | ({"Token": visible(cell["token"])} if "token" in cell else {})
        for cell in summary["top"]
    ]
    caption = "Blue cells move the margin towards the donor's, and red ones away from it."
    caption += " Dots mark the cells that were then patched exactly." * bool(summary["agreement"])
    names = ("Clean", "Corrupted", "Target", "Distractor")
    first = [{"Column": name, "Text": repr(x)} for name, x in zip(names, example, strict=True) if x]
    ends = {name.capitalize(): summary[name] for name in ("clean", "corrupted", "gap")}
    return Report(
        title="Activation patching",
        finding=_finding(summary, grid),
        notes=_notes(summary, grid, options),
        plots=[Plot("The grid", grid.draw, caption, grid.inches)],
        tables=[Table("The largest effects", cells), Table("Margins with no patch", [ends])],
        details=[Table("The first pair", first)],
        facts={"Model": summary["model"]["name"], "Pairs": summary["pairs"], "Site": options.site}
        | ({"Receivers": _receivers(options)} if options.receivers else {}),
    )


def _finding(summary: Record, grid: "PatchGrid") -> str:
    if summary["degenerate"]:
        return "The clean and corrupted prompts score alike, so a patch has no gap to close."
    cell = summary["top"][0]
    if not cell["effect"].mean:
        return "No patch in this grid changes the margin."
    where = ", ".join(f"{name} {cell[name]}" for name in LABELS[:-1] if name in cell)
    size = f"{'an estimated ' * (grid.layout.method == 'attribution')}{cell['effect']:.2f}"
    if (exact := _exact_effect(cell)) is not None:
        size = f"{exact:.2f}"
    site = f" of {grid.layout.site}" * (grid.layout.site not in cell)
    return f"The largest effect is at {where}{site}: {size} of the gap between the prompts."


def _notes(summary: Record, grid: "PatchGrid", options: PairOptions) -> list[str]:
    notes = [
        f"{METRICS[options.metric]} {DIRECTIONS[options.direction]} An effect of 1 takes the "
        "margin all the way to the donor's."
        + f" Brackets are 95% intervals over the {summary['pairs']:,} pairs."
        * (summary["pairs"] > 1)
    ]
    if options.receivers:
        notes.append(
            f"Only the paths to {_receivers(options)} are patched, through no other attention."
        )
    if agreement := summary["agreement"]:
        correlation = agreement["correlation"]
        notes.append(
            f"In the {agreement['cells']} cells that were confirmed, the estimate has the right "
            f"sign in {agreement['same_sign']:.0%}, and is off by at most "
            f"{agreement['largest_error']:.2f} nats."
            + ("" if math.isnan(correlation) else f" The correlation is {correlation:.2f}.")
        )
    elif options.method == "attribution":
        notes.append(
            "These are first-order estimates, which fail on large changes. "
            "--confirm 10 patches the ten largest cells exactly."
        )
    if summary["gap"].low <= 0 <= summary["gap"].high and not summary["degenerate"]:
        notes.append("The gap's interval holds zero, so the effects' sizes mean little.")
    if len({len(pair.clean) for pair in grid.encoded}) > 1 and not grid.layout.units:
        notes.append(
            "The pairs differ in length. A negative position counts from each one's end, and the "
            "tokens shown are the longest pair's."
        )
    if summary["spaced"]:
        notes.append("A space was put before the answers. --as-written leaves them as they are.")
    return notes


def _receivers(options: PairOptions) -> str:
    def named(site: str, layer: int | None = None, units: Sequence[int] = ()) -> str:
        parts = [site, *([] if layer is None else [str(layer)]), ",".join(map(str, units))]
        return ":".join(filter(None, parts))

    return ", ".join(named(*receiver) for receiver in options.receivers)
