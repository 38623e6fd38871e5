"""Bootstrap intervals that resample whole items, since rows of one item are not independent."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95
RESAMPLES = 5000
DRAWS_IN_MEMORY = 2_000_000
EXACT_FLIPS = 14  # up to this many differences, every pattern of signs is tried
FLIPS = 19_999


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. The bounds are NaN where the data give none."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.1%}"` formats all three numbers; the default is two decimals."""
        mean, low, high = (
            format(number, spec or ".2f") for number in (self.mean, self.low, self.high)
        )
        if math.isnan(self.mean):
            return "n/a"
        return mean if math.isnan(self.low) else f"{mean} [{low}, {high}]"


def mean_interval(values: ArrayLike, items: ArrayLike | None = None) -> Estimate:
    """The mean of the rows. `items` labels each row's item; without it, every row is one."""
    return bootstrap(lambda mean: mean, values, items=items)


def share_interval(hits: int, trials: int) -> Estimate:
    """Wilson's interval for independent trials. Unlike a bootstrap's, it has width at 0 and 1."""
    from scipy import stats  # slow to import, and a report needs only `Estimate`

    if not trials:
        return Estimate(math.nan, math.nan, math.nan)
    low, high = stats.binomtest(hits, trials).proportion_ci(CONFIDENCE, "wilson")
    return Estimate(hits / trials, float(low), float(high))


def with_width(share: Estimate, items: int) -> Estimate:
    """A share's bootstrap interval; at 0 and 1, where that has no width, Wilson's for its items."""
    if share.low == share.high and share.mean in (0, 1):
        return share_interval(int(share.mean) * items, items)
    return share


def ratio_interval(
    numerators: ArrayLike, denominators: ArrayLike, items: ArrayLike | None = None
) -> Estimate:
    """A ratio of means, with each row's numerator and denominator resampled together."""
    return bootstrap(np.divide, numerators, denominators, items=items)


def bootstrap(
    statistic: Callable[..., NDArray[np.float64]],
    *columns: ArrayLike,
    items: ArrayLike | None = None,
) -> Estimate:
    """A percentile interval for `statistic`, which gets each column's mean, as an array.

    The draws are seeded, so the same rows always give the same interval.
    """
    from scipy import stats

    table = np.asarray(columns, dtype=np.float64)  # [column, row]
    if table.size == 0:
        return Estimate(math.nan, math.nan, math.nan)
    labels = np.arange(table.shape[1]) if items is None else np.asarray(items)
    item_of_row = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(item_of_row)
    totals = [np.bincount(item_of_row, weights=column) for column in table]

    def of_items(drawn: NDArray[np.intp], axis: int = -1) -> NDArray[np.float64]:
        rows = sizes[drawn].sum(axis)
        return statistic(*(total[drawn].sum(axis) / rows for total in totals))

    every_item = np.arange(len(sizes))
    # A zero denominator shows in the result, as NaN or infinity.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        value = float(of_items(every_item))
        if len(sizes) < 2:
            return Estimate(value, math.nan, math.nan)
        draws = stats.bootstrap(
            (every_item,),
            of_items,
            n_resamples=RESAMPLES,
            batch=max(1, DRAWS_IN_MEMORY // len(sizes)),
            method="percentile",
            rng=np.random.default_rng(0),
        ).bootstrap_distribution
        # A draw can leave the statistic undefined, as by missing a small group altogether.
        low, high = np.nanquantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(value, float(low), float(high))


def sign_flip_test(differences: ArrayLike) -> float:
    """The two-sided p-value that paired differences, one for each item, centre on zero.

    Exact while the signs have few patterns, and from seeded random flips beyond that. NaN where
    no test is possible: with fewer than two items, or a difference that is unknown.
    """
    values = np.asarray(differences, dtype=np.float64)
    if values.size < 2 or not np.isfinite(values).all():
        return math.nan
    values = values[values != 0]  # flipping a tie changes nothing
    observed = abs(values.sum()) - 1e-9 * np.abs(values).sum()  # equal sums can round apart

    def as_extreme(flips: NDArray[np.integer]) -> int:
        return int((np.abs((1 - 2 * flips) @ values) >= observed).sum())

    if len(values) <= EXACT_FLIPS:
        patterns = np.arange(2 ** len(values))
        return as_extreme(patterns[:, None] >> np.arange(len(values)) & 1) / len(patterns)
    random = np.random.default_rng(0)
    batch = max(1, DRAWS_IN_MEMORY // len(values))
    sizes = [min(batch, FLIPS - start) for start in range(0, FLIPS, batch)]
    hits = sum(as_extreme(random.integers(2, size=(size, len(values)))) for size in sizes)
    return (hits + 1) / (FLIPS + 1)
