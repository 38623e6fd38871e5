import math

import numpy as np
import pytest

from unprior.runs.statistics import (
    Estimate,
    bootstrap,
    mean_interval,
    ratio_interval,
    sign_flip_test,
    with_width,
)

Z = 1.959964


def test_mean_interval_matches_normal_theory():
    values = np.random.default_rng(1).normal(3, 2, 400)
    half_width = Z * values.std() / 20
    estimate = mean_interval(values)
    assert estimate.mean == pytest.approx(values.mean())
    assert estimate.low == pytest.approx(values.mean() - half_width, abs=0.015)
    assert estimate.high == pytest.approx(values.mean() + half_width, abs=0.015)
    assert mean_interval(values) == estimate


def test_repeating_an_items_rows_adds_no_certainty():
    values = np.random.default_rng(2).normal(size=50)
    once = mean_interval(values)
    repeated = mean_interval(np.tile(values, 16), items=np.tile(np.arange(50), 16))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_items_of_unequal_size_weigh_by_their_rows():
    # Two items give three resamples: aa (mean 1), ab (2) and bb (5).
    assert mean_interval([1, 1, 1, 5], items=["a", "a", "a", "b"]) == Estimate(2, 1, 5)


def test_ratio_of_means_matches_the_delta_method():
    random = np.random.default_rng(3)
    below = random.normal(4, 1.5, 500)
    above = 0.8 * below + random.normal(0, 0.5, 500)
    ratio = above.mean() / below.mean()
    half_width = Z * (above - ratio * below).std() / below.mean() / math.sqrt(500)
    estimate = ratio_interval(above, below)
    assert estimate.mean == pytest.approx(ratio)
    assert estimate.high - estimate.low == pytest.approx(2 * half_width, rel=0.06)


def test_any_function_of_means():
    values = np.array([1.0, 2.0, 6.0])
    variance = bootstrap(lambda square, mean: square - mean**2, values**2, values)
    assert variance.mean == pytest.approx(values.var())


def test_draws_that_miss_a_small_group_are_passed_over():
    member = np.array([1, 1, 0, 0, 0])
    estimate = ratio_interval(member * [2, 4, 9, 9, 9], member)
    assert (estimate.low, estimate.mean, estimate.high) == pytest.approx((2, 3, 4))


@pytest.mark.filterwarnings("error")
def test_too_little_data_gives_no_interval():
    assert f"{mean_interval([2.0, 4.0], items=['a', 'a'])}" == "3.00"
    assert f"{mean_interval([])}" == "n/a"
    assert f"{ratio_interval([0, 0], [0, 0])}" == "n/a"
    assert mean_interval([1.0, 1.0, 1.0]) == Estimate(1, 1, 1)


def test_formatting_applies_to_all_three_numbers():
    assert f"{Estimate(0.25, 0.125, 0.5):.1%}" == "25.0% [12.5%, 50.0%]"


def test_a_share_of_none_or_all_has_wilson_s_width():
    reach = 1.96**2 / (20 + 1.96**2)
    none, every = (with_width(mean_interval([value] * 20), 20) for value in (0, 1))
    assert (none.mean, none.low, none.high) == pytest.approx((0, 0, reach), abs=1e-4)
    assert (every.mean, every.low, every.high) == pytest.approx((1, 1 - reach, 1), abs=1e-4)
    some = mean_interval([0, 1] * 10)
    assert with_width(some, 20) == some


@pytest.mark.parametrize("differences", [[], [0.5], [0.5, 1, math.nan]])
def test_there_is_no_p_value_where_no_test_is_possible(differences):
    assert math.isnan(sign_flip_test(differences))
