"""`analyze`: the controlled regression over runs of `measure`, for one model or several."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pandas as pd

from unprior.errors import UsageError
from unprior.options import one_or_more
from unprior.runs.folder import Out, Record, RunFolder, fingerprint, read_rows, read_summary
from unprior.runs.manifest import identity_changes
from unprior.runs.result import StudyResult
from unprior.runs.statistics import mean_interval
from unprior.stroop.analysis.report import analysis_report
from unprior.stroop.behaviour import COMMAND, SCORES, InterferenceResult
from unprior.stroop.behaviour.effects import effects_of, groups
from unprior.stroop.behaviour.regression import (
    MARGINS,
    SPARE_ITEMS,
    regress,
    regress_within,
    with_scoring,
)
from unprior.stroop.settings import Scoring
from unprior.studies import study

MeasuredRun = InterferenceResult | str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RegressionResult(StudyResult):
    """What `analyze` returns. Its table has a row for each term of the regression."""

    effects: pd.DataFrame
    """The rows that were fitted, of all runs."""


@study()
def analyze(
    folders: MeasuredRun | Sequence[MeasuredRun] | pd.DataFrame,
    out: Out = None,
    scoring: Scoring = "sum",
) -> RegressionResult:
    """Regress interference on prior strength, for one model or pooled over several.

    `folders` holds results of `measure`, or the run folders that it wrote. It may also be one
    result's `table`, or some of its rows.
    """
    if scoring not in get_args(Scoring):
        raise UsageError(f"scoring should be 'sum' or 'mean', got {scoring!r}")
    is_table = isinstance(folders, pd.DataFrame)
    rows = _of_one_model(folders, scoring) if is_table else _pool(one_or_more(folders))
    effects = with_scoring(rows, scoring)
    fit = regress(effects)
    if fit is None:
        raise UsageError(
            f"the regression needs {effects['family'].nunique() + SPARE_ITEMS} items that differ "
            f"in prior strength, and these runs hold {effects['item'].nunique()}: measure more"
        )
    summary = {
        "scoring": scoring,
        "slope": fit.slope,
        "regression": fit,
        "by_family": regress_within(effects, "family"),
        "by_model": regress_within(effects, "model"),
        "interference": {
            model: {
                family: mean_interval(cell["interference"], cell["item"])
                for family, cell in [*groups(rows, "family"), ("all families", rows)]
            }
            for model, rows in groups(effects, "model")
        },
    }
    report = analysis_report(effects, summary)
    coefficients = [
        {
            "term": name,
            "coefficient": term.coefficient.mean,
            "low": term.coefficient.low,
            "high": term.coefficient.high,
            "standard_error": term.standard_error,
            "p": term.p,
        }
        for name, term in fit.terms.items()
    ]
    with RunFolder(out, "stroop analyze", {"scoring": scoring}, effects.to_dict("list")) as run:
        run.begin()
        run.write_csv("coefficients.csv", coefficients)
        run.finish(summary, report.html())
    return RegressionResult(
        summary=summary, report=report, records=coefficients, effects=effects, out=run.out
    )


def _of_one_model(table: pd.DataFrame, scoring: Scoring) -> pd.DataFrame:
    """Check a table of effects. It does not describe its model, so it cannot be pooled."""
    suffix = "_per_token" if scoring == "mean" else ""
    numbers = [name + suffix for name in MARGINS] + ["zipf_difference", "token_difference"]
    trial = ["item", "style", "distance"]
    for name in [*trial, "family", *numbers]:
        if name not in table or table[name].isna().any():
            raise UsageError(f"the table needs a filled column {name}: give a table from measure")
        if name in numbers and not pd.api.types.is_numeric_dtype(table[name]):
            raise UsageError(f"the column {name} should hold numbers")
    if table.duplicated(trial).any():
        raise UsageError("the table holds a trial twice: to pool models, give a list of results")
    return table.assign(model="the model").reset_index(drop=True)


def _pool(runs: Iterable[object]) -> pd.DataFrame:
    read = [_read_run(run, number) for number, run in enumerate(runs, 1)]
    summaries = [summary for _, summary, _ in read]
    tables = [_labelled(*each).assign(revision=_version(each[1], summaries)) for each in read]
    if not tables:
        raise UsageError(f"name at least one folder that `unprior {COMMAND}` wrote")
    pooled = pd.concat(tables, ignore_index=True)
    trial = ["revision", "chat", "item", "style", "distance"]
    repeated = pooled[pooled.duplicated(trial, keep=False)]
    if len(repeated):
        first, second, *_ = repeated.sort_values(trial, kind="stable")["folder"]
        raise UsageError(
            f"{first} and {second} measure the same model on the same items and styles, "
            "which would count them twice: name only one"
        )
    ambiguous = pooled.groupby("model")["revision"].transform("nunique") > 1
    pooled.loc[ambiguous, "model"] += " @" + pooled.loc[ambiguous, "revision"].str[-7:]
    return pooled.drop(columns=["folder", "revision"])


def _read_run(run: object, number: int) -> tuple[str, Record, pd.DataFrame]:
    """Return what messages call the run, its summary and its effects."""
    if isinstance(run, InterferenceResult):
        return str(run.out or f"result {number}"), run.summary, run.effects
    if not isinstance(run, str | os.PathLike):
        raise UsageError(
            "analyze takes results of measure, their run folders, or one result's table alone, "
            f"got {type(run).__name__}"
        )
    folder = Path(run)
    summary, rows = read_summary(folder, COMMAND), read_rows(folder / SCORES)
    if not rows:
        raise UsageError(f"{folder} has lost its {SCORES}: repeat its command to restore it")
    return str(folder), summary, effects_of(rows)


def _version(summary: Record, summaries: Sequence[Record]) -> str:
    """The model's revision, with a suffix if an earlier run has those weights set up otherwise."""
    revision = summary["model"]["revision"]
    unused = {"end tokens", "response template"} | (set() if summary["chat"] else {"chat template"})
    facts = {k: v for k, v in (summary.get("model_identity") or {}).items() if k not in unused}
    first = next(
        each
        for each in summaries
        if (each["model"]["revision"], each["chat"]) == (revision, summary["chat"])
    )
    differs = identity_changes(facts, first.get("model_identity") or {})
    return revision + fingerprint(facts)[:7] * bool(differs)


def _labelled(name: str, summary: Record, effects: pd.DataFrame) -> pd.DataFrame:
    model = summary["model"]
    return effects.assign(
        folder=name,
        model=model["name"] + (" (chat)" if summary["chat"] else ""),
        instruct=int(summary["tuning"] == "instruct"),
        log_parameters=math.log(model["parameter_count"] / 1e9),
        architecture=model["architecture"],
        chat=int(summary["chat"]),
    )
