"""The controlled regression over finished runs of `stroop measure`, for one model or several."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import pandas as pd

from unprior.errors import UsageError
from unprior.runs.folder import RunFolder, read_rows, read_summary
from unprior.runs.statistics import mean_interval
from unprior.stroop.analysis.report import analysis_report
from unprior.stroop.behaviour import COMMAND, SCORES, Study
from unprior.stroop.behaviour.effects import effects_of, groups
from unprior.stroop.behaviour.regression import SPARE_ITEMS, regress, regress_within, with_scoring
from unprior.stroop.settings import Scoring


def analyze(
    folders: Sequence[str | Path], out: str | Path | None = None, scoring: Scoring = "sum"
) -> Study:
    """Regress interference on prior strength. With `out`, also write a run folder there."""
    if scoring not in get_args(Scoring):
        raise UsageError(f"scoring should be 'sum' or 'mean', got {scoring!r}")
    effects = with_scoring(_pool([Path(folder) for folder in folders]), scoring)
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
    if out is not None:
        inputs = effects.to_dict("list")
        with RunFolder(out, "stroop analyze", {"scoring": scoring}, inputs) as run:
            run.begin()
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
            run.write_csv("coefficients.csv", coefficients)
            run.finish(summary, report.html())
    return Study(effects, summary, report)


def _pool(folders: Sequence[Path]) -> pd.DataFrame:
    if not folders:
        raise UsageError(f"name at least one folder that `unprior {COMMAND}` wrote")
    pooled = pd.concat(map(_read_run, folders), ignore_index=True)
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


def _read_run(folder: Path) -> pd.DataFrame:
    summary = read_summary(folder, COMMAND)
    model, rows = summary["model"], read_rows(folder / SCORES)
    if not rows:
        raise UsageError(f"{folder} has lost its {SCORES}: repeat its command to restore it")
    return effects_of(rows).assign(
        folder=str(folder),
        model=model["name"] + (" (chat)" if summary["chat"] else ""),
        revision=model["revision"],
        instruct=int(summary["tuning"] == "instruct"),
        log_parameters=math.log(model["parameter_count"] / 1e9),
        architecture=model["architecture"],
        chat=int(summary["chat"]),
    )
