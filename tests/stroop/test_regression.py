import numpy as np
import pandas as pd
import pytest
from scipy import stats

from unprior.stroop.behaviour.regression import adjusted, regress, regress_within, with_scoring


@pytest.fixture
def effects():
    """Sixty items in four styles. The true slope is 0.3, and the answer prior confounds it."""
    random = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(60), "family": ["a", "b"] * 30})
    items["answer_prior"] = random.normal(size=60)
    items["prior_strength"] = 2 * items.answer_prior + random.normal(size=60)
    items["own_effect"] = random.normal(0, 0.3, 60)
    rows = items.merge(pd.DataFrame({"style": list("wxyz")}), how="cross")
    noise = rows.own_effect + random.normal(0, 0.1, len(rows))
    signal = 0.3 * rows.prior_strength - 2 * rows.answer_prior + (rows.family == "b")
    return rows.assign(interference=signal + noise, distance=0)


def test_slope_and_clustered_error_match_the_sandwich_formula(effects):
    x = np.column_stack(
        [effects.prior_strength, np.ones(240), effects.answer_prior, effects.family == "b"]
        + [effects["style"] == style for style in "xyz"]
    )
    bread = np.linalg.inv(x.T @ x)
    beta = bread @ x.T @ effects.interference.to_numpy()
    residuals = effects.interference.to_numpy() - x @ beta
    by_item = (x * residuals[:, None]).reshape(60, 4, -1).sum(1)
    covariance = bread @ by_item.T @ by_item @ bread * (60 / 59) * (239 / (240 - 7))
    error = np.sqrt(covariance[0, 0])

    fit = regress(effects)
    assert (fit.rows, fit.items) == (240, 60)
    assert fit.slope.mean == pytest.approx(beta[0])
    assert fit.terms["prior_strength"].standard_error == pytest.approx(error)
    assert fit.slope.high == pytest.approx(beta[0] + stats.t.ppf(0.975, 59) * error)


def test_controls_recover_a_slope_whose_raw_sign_is_wrong(effects):
    assert np.polyfit(effects.prior_strength, effects.interference, 1)[0] < 0
    assert regress(effects).slope.low < 0.3 < regress(effects).slope.high


def test_the_plotted_points_have_the_fitted_slope(effects):
    points = adjusted(effects)
    slope, intercept = np.polyfit(points.prior_strength, points.interference, 1)
    assert (slope, intercept) == pytest.approx((regress(effects).slope.mean, 0))


def test_controls_that_the_models_confound_are_left_out_by_name(effects):
    base = effects.assign(instruct=0, log_parameters=0.0, architecture="gpt2")
    tuned = effects.assign(instruct=1, log_parameters=1.0, architecture="llama")
    tuned["interference"] += 0.5
    fit = regress(pd.concat([base, tuned], ignore_index=True))
    assert fit.confounded == ["log_parameters", "architecture: llama"]
    assert fit.terms["instruct"].coefficient.mean == pytest.approx(0.5)
    assert fit.items == 60


def test_a_term_that_no_test_can_reach_has_no_p_value(effects):
    effects.loc[effects["item"] == 0, "family"] = "lone"
    tuned = effects.assign(instruct=1, interference=effects.interference * 1.1)
    terms = regress(pd.concat([effects.assign(instruct=0), tuned], ignore_index=True)).terms
    assert [name for name, term in terms.items() if np.isnan(term.p)] == [
        "family: lone",
        "instruct",
    ]
    assert np.isnan(terms["family: lone"].coefficient.low)
    assert np.isnan(regress(effects.assign(interference=2 * effects.prior_strength)).slope.low)


def test_too_few_or_identical_items_give_no_fit(effects):
    assert regress(effects[effects["item"] < 10]) is None
    assert regress(effects.assign(prior_strength=1.0)) is None
    small_family = effects[(effects.family == "a") | (effects["item"] < 6)]
    assert list(regress_within(small_family, "family")) == ["a"]


def test_mean_scoring_takes_the_per_token_margins(effects):
    names = ["interference", "prior_strength", "answer_prior"]
    effects = effects.assign(**{f"{name}_per_token": effects[name] / 2 for name in names})
    assert with_scoring(effects, "sum").equals(effects)
    assert with_scoring(effects, "mean")[names].equals(effects[names] / 2)
