"""The report of `stroop measure`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from unprior.runs.folder import Record
from unprior.runs.plots import grouped_plot
from unprior.runs.report import Report, Table
from unprior.stroop.behaviour.plots import INTERFERENCE, distance_plot, prior_plot
from unprior.stroop.behaviour.regression import with_scoring
from unprior.stroop.remarks import run_facts, size_caution, slope_finding

WORST_ITEMS = 15
DEFINITION = (
    "Each item redefines a word as a target, and a distractor stands for its usual meaning. The "
    "margin is log P(target) − log P(distractor). Interference Δ is how much lower the margin is "
    "than with a neutral word in the word's place. Brackets are 95% intervals over items."
)


def behaviour_report(effects: pd.DataFrame, summary: Record, example: Sequence[str]) -> Report:
    """`example` is the prompts of one trial."""
    near, fit, model = with_scoring(effects, "sum"), summary["regression"], summary["model"]
    plots = [
        grouped_plot(
            "Interference by family and style",
            "Above zero, the usual meaning pulls against the definition. 95% intervals.",
            summary["by_family_and_style"],
            INTERFERENCE,
        ),
        prior_plot(near, fit),
    ]
    tables = [_families(summary), _styles(summary)]
    notes = [DEFINITION, *([slope_finding(fit.slope)] if fit else [])]
    if quoting := summary["styles_quoting_target"]:
        notes.append(
            f"The target is in quotation marks in {', '.join(quoting)}, but is scored without "
            "them. That can make the distractor seem to win where the model would quote the target."
        )
    if len(summary["by_distance"]) > 1:
        plots.insert(0, distance_plot(summary["by_distance"]))
        tables.insert(0, _distances(summary["by_distance"]))
        *_, (words, far) = summary["by_distance"].items()
        notes.append(
            f"With {words} words between definition and query, Δ changes by {far['change']}, "
            f"and the usual meaning wins in {far['distractor_wins'].mean:.1%} of conflict prompts."
        )
    return Report(
        title=f"Stroop test of {model['name']}",
        finding=_finding(summary["overall"]),
        notes=[*notes, *size_caution(summary["overall"]["items"])],
        plots=plots,
        tables=tables,
        details=[_cells(summary), _margins(summary), _worst_items(near), _example(example)],
        facts={
            **run_facts(summary),
            "Size": f"{summary['overall']['items']} items in {len(summary['by_style'])} styles",
        },
    )


def _finding(overall: Record) -> str:
    effect = overall["interference"]
    if overall["items"] == 1:
        verdict = "One item cannot show whether the effect is general"
    elif effect.low > 0:
        verdict = "A word's usual meaning interferes with its definition"
    elif effect.high < 0:
        verdict = "Definitions hold better for these words than for neutral ones"
    else:
        verdict = "These items show no clear interference"
    return (
        f"{verdict}: Δ is {effect} nats, and the usual meaning wins in "
        f"{overall['distractor_wins'].mean:.1%} of conflict prompts, against "
        f"{overall['distractor_wins_neutral'].mean:.1%} of neutral ones."
    )


def _with_total(summary: Record) -> dict[str, Record]:
    return summary["by_family"] | {"all families": summary["overall"]}


def _families(summary: Record) -> Table:
    rows = [
        {"Family": family, "Items": row["items"], **_row(row)}
        for family, row in _with_total(summary).items()
    ]
    return Table("By family", rows, "If neutral: how often the distractor wins in the controls.")


def _styles(summary: Record) -> Table:
    rows = [{"Style": style, **_row(row)} for style, row in summary["by_style"].items()]
    return Table("By style", rows)


def _distances(by_distance: Mapping[str, Record]) -> Table:
    rows = [
        {"Words": words, **_row(row), "Change in Δ": row["change"] if int(words) else None}
        for words, row in by_distance.items()
    ]
    return Table("By distance", rows, "All other results are for distance 0.")


def _row(estimates: Record) -> Record:
    return {
        "Δ": estimates["interference"],
        "Distractor wins": f"{estimates['distractor_wins']:.1%}",
        "If neutral": f"{estimates['distractor_wins_neutral'].mean:.1%}",
    }


def _cells(summary: Record) -> Table:
    rows = [
        {"Family": family} | {f"Δ, {style}": effect for style, effect in cells.items()}
        for family, cells in summary["by_family_and_style"].items()
    ]
    return Table("By family and style", rows)


def _margins(summary: Record) -> Table:
    rows = [
        {
            "Family": family,
            "Prior strength": row["prior_strength"],
            "Δ, mean scoring": row["interference_per_token"],
            "Rows with Δ > 0": f"{row['positive_share']:.0%}",
            "Δ ÷ antonyms' Δ": summary["ratio_to_antonym"].get(family),
        }
        for family, row in _with_total(summary).items()
    ]
    return Table(
        "Other measures",
        rows,
        "Prior strength is the distractor's lead with no definition. Mean scoring divides an "
        "answer's log-probability by its tokens. The ratio is given only if the antonyms' Δ is "
        "clearly positive.",
    )


def _worst_items(near: pd.DataFrame) -> Table:
    labels = ["word", "target", "distractor", "family"]
    measures = {"interference": "Δ", "conflict_margin": "margin", "prior_strength": "prior"}
    means = near.groupby(labels, as_index=False)[list(measures)].mean()
    worst = means.nlargest(WORST_ITEMS, "interference").rename(columns=measures)
    return Table(
        "Items with the most interference",
        worst.rename(columns=str.capitalize).to_dict("records"),
        "Means over styles. A negative margin means that the usual meaning wins.",
    )


def _example(prompts: Sequence[str]) -> Table:
    kinds = ["Prior probe", "Answer cue", "Conflict", "Neutral"]
    rows = [{"Prompt": kind, "Text": text} for kind, text in zip(kinds, prompts, strict=False)]
    return Table("What the model saw", rows, "The first item, in the first style.")
