"""The headings, tables and plots that the diversity reports share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING

from unprior.diversity.conditions import label
from unprior.diversity.metrics.scores import GAIN, MEANINGS
from unprior.runs.folder import Record
from unprior.runs.report import Table
from unprior.runs.statistics import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS_IN_A_ROW = 4
UNKNOWN = Estimate(math.nan, math.nan, math.nan)
# Each metric's heading, and how its numbers are written.
METRICS = {
    MEANINGS: ("Distinct meanings", ".2f"),
    "distinct_1": ("Distinct-1", ".3f"),
    "distinct_2": ("Distinct-2", ".3f"),
    "distinct_3": ("Distinct-3", ".3f"),
    "repeat_trigram_rate": ("Repeat trigram rate", ".4f"),
    "self_bleu_4": ("Self-BLEU-4", ".3f"),
    "embedding_distance": ("Embedding distance", ".3f"),
    "compression_ratio": ("Compression ratio", ".2f"),
    "words": ("Words", ".1f"),
    "tokens": ("Tokens", ".1f"),
    "cut_off": ("Cut off", ".0%"),
    "unanswered": ("Cut off while thinking", ".0%"),
    "logprob": ("Log-probability a token", ".2f"),
    "xtc_could_act": ("Steps where XTC could act", ".1%"),
    "xtc_acted": ("Steps where it did", ".1%"),
    "xtc_mass_removed": ("Mass removed when it did", ".2f"),
    "accuracy": ("All tasks", ".0%"),
    "replies_cut_off": ("Replies cut off", ".0%"),
    "replies_unanswered": ("Cut off while thinking", ".0%"),
}
INTERVALS = "Brackets hold 95% bootstrap intervals over prompts or tasks."


def heading(metric: str) -> str:
    if metric == GAIN:
        return "Distinct-2 at equal length"
    return METRICS[metric][0] if metric in METRICS else metric.removeprefix("accuracy_")


def gain_heading(metric: str) -> str:
    return f"{heading(metric)}, %"


def value_text(result: Record, metric: str) -> str:
    return format(result.get(metric, UNKNOWN), METRICS.get(metric, METRICS["accuracy"])[1])


def percent(estimate: Estimate) -> Estimate:
    return Estimate(*(100 * number + 0.0 for number in astuple(estimate)))


def gain_of(change: Record, metric: str) -> Estimate:
    """A metric's change from the baseline, in percent. There is none from a baseline of 0."""
    relative = change[metric]["relative"] if metric in change else UNKNOWN
    return percent(relative) if math.isfinite(relative.mean) else UNKNOWN


def points_of(change: Record, metric: str = "accuracy") -> Estimate:
    return percent(change[metric]["difference"]) if metric in change else UNKNOWN


def perplexity_of(change: Record, metric: str) -> Estimate:
    """A condition's perplexity, as a multiple of the baseline's."""
    fall = change[metric]["difference"] if metric in change else UNKNOWN
    return Estimate(*(times(-number) for number in (fall.mean, fall.high, fall.low)))


def times(nats: float) -> float:
    return math.inf if nats > 700 else math.exp(nats)


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_cell(p: float) -> dict[str, str]:
    """Return a table row's column for a p-value. Where no test was possible, it has none."""
    return {} if math.isnan(p) else {"p": p_text(p)}


def with_p(text: str, p: float, separator: str = ", ") -> str:
    """Return the text followed by its p-value, if a test was possible."""
    return text if math.isnan(p) else f"{text}{separator}p {p_text(p)}"


def metric_table(
    title: str, results: Mapping[str, Record], metrics: Sequence[str], caption: str = ""
) -> Table:
    known = [
        metric
        for metric in metrics
        if any(not math.isnan(each.get(metric, UNKNOWN).mean) for each in results.values())
    ]
    rows = [
        {"Setting": label(name)} | {heading(metric): value_text(result, metric) for metric in known}
        for name, result in results.items()
    ]
    return Table(title, rows, caption)


def tests_table(results: Mapping[str, Record], metrics: Sequence[str], baseline: str) -> Table:
    rows = [
        {"Setting": label(name)}
        | {
            heading(metric): with_p(
                f"{gain_of(change, metric):+.1f}", change[metric]["p_holm"], "\n"
            )
            for metric in metrics
            if metric in change
        }
        for name, result in results.items()
        if (change := result["change"])
    ]
    caption = "Sign-flip tests, paired by prompt; p is Holm-adjusted over the settings in a column."
    tests = (change["p"] for result in results.values() for change in result["change"].values())
    untested = all(map(math.isnan, tests))
    return Table(f"Change from {label(baseline)}, in percent", rows, "" if untested else caption)


def condition_rows(results: Mapping[str, Record]) -> list[Record]:
    """A row for each condition and metric."""
    rows = []
    for name, result in results.items():
        values = {metric: each for metric, each in result.items() if isinstance(each, Estimate)}
        for metric in values | result["change"]:
            row = {"condition": name, "metric": metric, **asdict(values.get(metric, UNKNOWN))}
            if change := result["change"].get(metric):
                for kind in ("difference", "relative"):
                    names = (kind, f"{kind}_low", f"{kind}_high")
                    row |= dict(zip(names, astuple(change[kind]), strict=True))
                row |= {"p": change["p"], "p_holm": change["p_holm"]}
            rows.append(row)
    return rows


def changes_drawing(
    compared: Mapping[str, Record], titles: Mapping[str, str], scale: float = 1
) -> Callable[["Figure"], None]:
    """A panel for each measure in `titles`, with a row for each condition's `change` in it."""

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(
            -(-len(titles) // PANELS_IN_A_ROW), PANELS_IN_A_ROW, sharex=True, sharey=True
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
