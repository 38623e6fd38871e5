"""The report of `stroop analyze`."""

import math
from collections.abc import Mapping

import pandas as pd

from unprior.runs.folder import Record
from unprior.runs.plots import grouped_plot
from unprior.runs.report import Report, Table
from unprior.stroop.behaviour.plots import INTERFERENCE, prior_plot
from unprior.stroop.behaviour.regression import Fit
from unprior.stroop.remarks import size_caution, slope_finding


def analysis_report(effects: pd.DataFrame, summary: Record) -> Report:
    fit: Fit = summary["regression"]
    by_model = summary["interference"]
    tables = [
        _slopes("family", summary["by_family"]),
        _slopes("model", summary["by_model"] if len(by_model) > 1 else {}),
        _coefficients(fit),
    ]
    by_family = {
        family: {model: cells[family] for model, cells in by_model.items() if family in cells}
        for family in effects["family"].unique()
    }
    return Report(
        title="Stroop test: prior strength and interference",
        finding=slope_finding(fit.slope),
        notes=_notes(effects, fit),
        plots=[
            prior_plot(effects, fit),
            grouped_plot(
                "Interference by family and model", "95% intervals.", by_family, INTERFERENCE
            ),
        ],
        tables=[table for table in tables if table.rows],
        details=[
            Table(
                "Interference by model",
                [{"Model": model, **cells} for model, cells in by_model.items()],
                "Mean Δ in nats, with 95% intervals.",
            )
        ],
        facts={
            "Models": ", ".join(by_model),
            "Data": f"{fit.rows} rows from {fit.items} items",
            "Scoring": f"{summary['scoring']} of the answer's token log-probabilities",
        },
    )


def _notes(effects: pd.DataFrame, fit: Fit) -> list[str]:
    notes = [
        "Prior strength is log P(distractor) − log P(target) when the word is asked about with no "
        "definition. Brackets are 95% intervals, with errors clustered by item.",
        *size_caution(fit.items),
    ]
    if fit.confounded:
        notes.append(
            "Left out, because these runs cannot tell them from the other terms: "
            f"{', '.join(fit.confounded)}."
        )
    if effects["model"].nunique() > 1:
        notes.append(
            "Terms that describe a model rest on the few models pooled here. Their intervals "
            "reflect the choice of items, and say nothing about other models."
        )
    if effects.groupby("model")["item"].agg(frozenset).nunique() > 1:
        notes.append("The models were not all measured on the same items.")
    return notes


def _slopes(kind: str, fits: Mapping[str, Fit]) -> Table:
    rows = [
        {kind.capitalize(): name, "Items": fit.items, "Slope": f"{fit.slope:.3f}"}
        for name, fit in fits.items()
    ]
    return Table(f"Slope within each {kind}", rows, f"A separate fit for each large enough {kind}.")


def _coefficients(fit: Fit) -> Table:
    rows = [
        {
            "Term": name,
            "Coefficient": f"{term.coefficient:.3f}",
            "Standard error": _number(term.standard_error, ".3f"),
            "p": _number(term.p, ".2g"),
        }
        for name, term in fit.terms.items()
    ]
    return Table(
        "The regression",
        rows,
        "Differences are target minus distractor. Each category is compared with the one that is "
        "first in the alphabet. A term has no p-value if it rests on one item, or describes a "
        "model: errors clustered by item cannot test either.",
    )


def _number(value: float, spec: str) -> str:
    return "" if math.isnan(value) else format(value, spec)
