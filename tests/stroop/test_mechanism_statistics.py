"""The mechanism study's arithmetic, on rows made by hand."""

import math
from collections import Counter

import numpy as np
import pytest

from unprior import UsageError
from unprior.stroop.mechanism.controls import derangement, draw_donors
from unprior.stroop.mechanism.recovery import (
    HOLDS_ZERO,
    WITHIN_NOISE,
    SiteChoice,
    SiteChooser,
    SweepSample,
    halves,
)
from unprior.stroop.mechanism.sites import GROUPS, Point
from unprior.stroop.mechanism.summary import summarise

POINTS = [Point("resid_pre", layer) for layer in range(4)]


def row(item, gap=2.0, gains=None, **labels):
    """The corrupted margin is 5. `gains` has, for some groups, a gain at each of `POINTS`."""
    gains = dict.fromkeys(GROUPS, (0,) * len(POINTS)) | (gains or {})
    return {
        "id": f"{item} {labels.get('style', 'plain')}",
        "item": str(item),
        "target": f"target {item}",
        "distractor": f"distractor {item}",
        "family": "only",
        "style": "plain",
        "alignment": "same length",
        "interference": gap,
        "clean": 5 + gap,
        "corrupted": 5,
        "patched": {group: [5 + gain for gain in gains[group]] for group in GROUPS},
    } | labels


def sample(rows):
    return SweepSample(list(rows), noise=1e-3)


def with_gaps(*gaps):
    return sample(row(item, gap) for item, gap in enumerate(gaps))


def test_recovery_is_a_ratio_of_means():
    found = with_gaps(0.1, 3.9).recovery([1, 1])
    assert (found.mean, found.low, found.high) == pytest.approx((0.5, 1 / 3.9, 10))


def test_more_styles_of_the_same_items_do_not_narrow_an_interval():
    gains = [0, 1, 2, 5, 3]
    once = with_gaps(1, 2, 3, 4, 5)
    thrice = sample(once.rows * 3)
    assert thrice.recovery(gains * 3) == once.recovery(gains)
    assert (thrice.describe()["items"], thrice.describe()["rows"]) == (5, 15)


def test_a_doubtful_denominator_is_flagged():
    noise, unsure = with_gaps(2e-4, 3e-4, 4e-4), with_gaps(-2, -1, 2, 3)
    assert noise.flag == WITHIN_NOISE
    assert math.isnan(noise.recovery([1, 1, 1]).mean)
    assert unsure.flag == HOLDS_ZERO
    assert f"{unsure.recovery([1] * 4)}" == "2.00"
    assert with_gaps(-2, -1, -3).flag is None


@pytest.mark.parametrize("sign", [1, -1])
def test_the_site_is_the_triplet_s_best_from_layer_two_on(sign):
    gains = {
        "triplet": [9, 9, 1, 2],
        "subject + query": [0, 0, 5, 0.5],
        "target + query": [0, 0, 0, 1],
    }
    signed = {group: np.multiply(values, sign) for group, values in gains.items()}
    rows = sample([row(0, 2 * sign, signed)])
    assert SiteChooser(POINTS).choose(rows) == SiteChoice(3, "target + query")
    assert SiteChooser(POINTS[:2]).choose(rows).at == 1  # a model with no layer 2
    assert SiteChooser(POINTS, from_layer=0).choose(rows).at == 0  # the first of two equals
    with pytest.raises(UsageError, match="no layer 4"):
        SiteChooser(POINTS, from_layer=4)


def test_halves_keep_an_item_together_and_balance_the_families():
    rows = sample(
        row(item, family="abc"[item % 3], style=style) for item in range(12) for style in "xy"
    )
    first, second = halves(rows, np.random.default_rng(0))
    assert not set(first.items) & set(second.items)
    for half in (first, second):
        assert Counter(each["family"] for each in half.rows) == dict.fromkeys("abc", 4)
    assert halves(rows, np.random.default_rng(0))[1].items == second.items
    assert halves(rows, np.random.default_rng(1))[1].items != second.items


def test_a_site_that_suits_only_the_half_that_chose_it_earns_nothing():
    rows = sample(
        [row(0, gains={"triplet": [0, 0, 2, 0]}), row(1, gains={"triplet": [0, 0, 0, 2]})]
    )
    splits = SiteChooser(POINTS).over_splits(rows, seed=0)
    assert splits["triplet"] == {"low": 0, "median": 0, "high": 0}
    assert (splits["layer"]["low"], splits["layer"]["high"], splits["lead_positive"]) == (2, 3, 0)


def test_derangements_are_all_drawn_about_equally():
    rng = np.random.default_rng(0)
    counts = Counter(tuple(derangement(4, rng)) for _ in range(900))
    assert len(counts) == 9
    assert all(place != index for order in counts for index, place in enumerate(order))
    assert 65 < min(counts.values()) <= max(counts.values()) < 135


def test_donors_are_other_items_in_the_same_style():
    rows = [row(item, style=style) for item in range(14) for style in "xy"]
    rows[2]["target"], rows[4]["target"] = "target 0", "distractor 0"
    donors = draw_donors([*rows, row(0, style="alone")], seed=0)
    assert donors["0 alone"] == ([], [])
    assert len(set(donors["0 x"].swap)) == 10
    assert set(donors["0 x"].swap) < {f"{item} x" for item in range(3, 14)}
    ids = [f"{item} y" for item in range(14)]
    orders = list(zip(*(donors[key].mismatch for key in ids), strict=True))
    assert len(orders) == 50
    assert all(sorted(order) == sorted(ids) for order in orders)
    assert all(key not in donors[key].mismatch for key in ids)


def test_the_filter_and_the_decomposition_by_hand():
    gains = {"triplet": [0, 0, 2, 0], "subject + query": [0, 0, 1, 0]}
    rows = [row(0, 2, gains), row(1, 2, gains), row(2, 2, gains, interference=-1)]
    draws = {  # the target's logit, the distractor's, then the log P of each
        "clean": [[10, 3, -1, -8]],
        "matched": [[11, 4, -1, -8]],
        "same_target": [],
        "swap": [[4, 4, -7, -7], [2, 4, -9, -7]],
        "mismatch": [[4, 3, -7, -8], [0, 3, -11, -8]],
    }
    controls = {each["id"]: {"corrupted": [10, 5, -2, -7], "draws": draws} for each in rows}
    everything, choice = sample([*rows, row(3, 50)]), SiteChoice(2, "subject + query")
    summary = summarise(everything, sample(rows), controls, SiteChooser(POINTS), choice, 0)

    assert [each["items"] for each in summary["swept"].values()] == [4, 3]
    assert [each["items"] for each in summary["held_out"].values()] == [3, 2]
    held_out = summary["held_out"]["all"]
    assert (held_out["groups"]["triplet"].mean, held_out["lead"].mean) == (1, 0.5)
    assert "same_target" not in held_out["conditions"]
    swap = held_out["conditions"]["swap"]
    assert swap["recovery"].mean == -3
    assert [each.mean for each in swap["change"].values()] == [-7, -1, -6, 0, -6]
    assert [each.mean for each in swap["against_matched"].values()] == [-8, 0, -7, 1, -8]
    assert swap["rows_below_matched"] == 3
    assert held_out["conditions"]["mismatch"]["best_derangement"] == -2
