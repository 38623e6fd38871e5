"""Does prior strength predict interference? Least squares, with errors clustered by item."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from unprior.runs.statistics import CONFIDENCE, Estimate
from unprior.stroop.behaviour.effects import groups
from unprior.stroop.settings import Scoring

PREDICTOR = "prior_strength"
MARGINS = ("interference", PREDICTOR, "answer_prior")
MODEL_CONTROLS = ("instruct", "log_parameters", "architecture", "chat")
"""These differ between models, so errors that are clustered by item cannot test them."""
# Where runs cannot tell two controls apart, the earlier one is kept.
CONTROLS = (
    "answer_prior",
    "zipf_difference",
    "token_difference",
    "family",
    "style",
    *MODEL_CONTROLS,
)
LEAST_ERROR = 1e-9  # a smaller standard error is rounding: the fit is exact
SPARE_ITEMS = 9
"""Items needed beyond one a family: four for the other item-level terms, five for the error."""


@dataclass(frozen=True)
class Term:
    coefficient: Estimate
    standard_error: float
    p: float
    """NaN where no test is possible."""


@dataclass(frozen=True)
class Fit:
    rows: int
    items: int
    terms: dict[str, Term]
    confounded: list[str]
    """Controls that were left out because the terms before them determine them."""

    @property
    def slope(self) -> Estimate:
        return self.terms[PREDICTOR].coefficient


def with_scoring(effects: pd.DataFrame, scoring: Scoring) -> pd.DataFrame:
    """The rows with no filler, with the regression's margins under the chosen scoring."""
    near = effects[effects["distance"] == 0]
    margins = MARGINS if scoring == "mean" else ()
    return near.assign(**{name: near[f"{name}_per_token"] for name in margins})


def regress(effects: pd.DataFrame) -> Fit | None:
    """Fit the regression. Returns None if the items are too few or too alike for a slope."""
    items = effects["item"].nunique()
    design, confounded = _design(effects)
    if items < effects["family"].nunique() + SPARE_ITEMS or PREDICTOR not in design:
        return None
    result = OLS(effects["interference"], design).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(effects["item"])[0]}, use_t=True
    )
    bounds = result.conf_int(1 - CONFIDENCE)
    terms = {}
    for name in design:
        mean, error = float(result.params[name]), float(result.bse[name])
        if error > LEAST_ERROR and not _rests_on_one_item(effects, design, name):
            p = math.nan if name.partition(":")[0] in MODEL_CONTROLS else result.pvalues[name]
            terms[name] = Term(Estimate(mean, *map(float, bounds.loc[name])), error, float(p))
        else:
            terms[name] = Term(Estimate(mean, math.nan, math.nan), math.nan, math.nan)
    return Fit(len(effects), items, terms, confounded)


def regress_within(effects: pd.DataFrame, column: str) -> dict[str, Fit]:
    """A separate fit for each group that is large enough."""
    return {name: fit for name, rows in groups(effects, column) if (fit := regress(rows))}


def adjusted(effects: pd.DataFrame) -> pd.DataFrame:
    """Predictor and interference less what the controls explain; their slope is the fitted one."""
    controls = _design(effects)[0].drop(columns=PREDICTOR)
    return effects.assign(
        **{name: OLS(effects[name], controls).fit().resid for name in (PREDICTOR, "interference")}
    )


def _rests_on_one_item(effects: pd.DataFrame, design: pd.DataFrame, term: str) -> bool:
    """Whether one item alone sets the term, which leaves nothing to estimate its error from."""
    if term == "intercept" or term.startswith("family: "):
        baseline = effects["family"] == effects["family"].min()
        if effects["item"][baseline].nunique() < 2:
            return True
    return effects["item"][design[term] != design[term].mode()[0]].nunique() == 1


def _design(effects: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    varying = [
        name for name in (PREDICTOR, *CONTROLS) if name in effects and effects[name].nunique() > 1
    ]
    design = pd.DataFrame({"intercept": 1.0}, index=effects.index)
    confounded = []
    for name in varying:
        columns = pd.get_dummies(effects[[name]], prefix_sep=": ", drop_first=True)
        for term, values in columns.astype(float).items():
            if np.linalg.matrix_rank(np.column_stack([design, values])) > design.shape[1]:
                design[term] = values
            else:
                confounded.append(term)
    return design, confounded
