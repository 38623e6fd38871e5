"""Agreement between raters, and means of ratings that share prompts and raters."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from unprior.runs.statistics import CONFIDENCE, Estimate


@dataclass(frozen=True)
class Kappa:
    """Fleiss' kappa, and the ratings that it was taken over."""

    value: float
    """NaN where no item has two ratings, or every answer is the same."""
    raters: int
    """Ratings for each item that was used."""
    items: int
    left_out: int
    """Items with another number of ratings."""

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "n/a"
        others = f"; {self.left_out} left out" if self.left_out else ""
        return f"{self.value:.2f} ({self.items} items × {self.raters} raters{others})"


@dataclass(frozen=True)
class CrossedMean:
    """A mean rating with its interval and test, and the counts of prompts and raters."""

    estimate: Estimate
    p_value: float
    """Two-sided. NaN with one prompt."""
    prompts: int
    raters: int


def fleiss_kappa(items: Sequence[Hashable], answers: Sequence[Hashable]) -> Kappa:
    """Measure how far raters agree. Each list has one entry for every rating.

    Fleiss' kappa needs the same number of ratings for each item, so it is taken over the items
    with the number, of two or more, that holds the most ratings. The rest are counted.
    """
    from statsmodels.stats import inter_rater

    tallies: defaultdict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for item, answer in zip(items, answers, strict=True):
        tallies[item][answer] += 1
    sizes = Counter(tally.total() for tally in tallies.values() if tally.total() > 1)
    raters = max(sizes, key=lambda size: (size * sizes[size], size), default=0)
    used = [tally for tally in tallies.values() if tally.total() == raters]
    categories = list(dict.fromkeys(answer for tally in used for answer in tally))
    table = [[tally[answer] for answer in categories] for tally in used]
    value = float(inter_rater.fleiss_kappa(table)) if len(categories) > 1 else math.nan
    return Kappa(value, raters, len(used), len(tallies) - len(used))


def crossed_mean(
    values: ArrayLike,
    prompts: ArrayLike,
    raters: ArrayLike,
    *,
    null: float = 0.0,
    bounds: tuple[float, float] = (-math.inf, math.inf),
) -> CrossedMean:
    """The mean rating, and a test of it against `null`, for new prompts and new raters.

    The variance is a two-way cluster jackknife, and the t distribution counts whichever of prompts
    and raters are in effect fewer. With one rater the result speaks for that rater alone. `bounds`
    clips the interval to the scale. Ratings that do not vary give no interval.
    """
    data = np.asarray(values, dtype=np.float64)
    if data.size == 0:
        return CrossedMean(Estimate(math.nan, math.nan, math.nan), math.nan, 0, 0)
    prompt, rater = _numbered(prompts), _numbered(raters)
    prompt_count, rater_count = int(prompt.max()) + 1, int(rater.max()) + 1
    mean = float(data.mean())
    low = high = p_value = math.nan
    if prompt_count > 1:
        variance, clusters = _jackknife(data, prompt), _effective_count(prompt)
        if rater_count > 1:
            by_rater = _jackknife(data, rater)
            by_both = _jackknife(data, _numbered(prompt * rater_count + rater))
            # The two-way sum is noisy, and can fall below either of its parts.
            variance = max(variance + by_rater - by_both, variance, by_rater)
            clusters = min(clusters, _effective_count(rater))
        p_value = float(math.isclose(mean, null, abs_tol=1e-12))
        if (error := math.sqrt(variance)) > 1e-12:
            spread = stats.t(max(clusters - 1, 1), scale=error)
            low, high = np.clip(mean + np.array(spread.interval(CONFIDENCE)), *bounds).tolist()
            p_value = 2 * float(spread.sf(abs(mean - null)))
        # Even when every prompt agrees, that is no stronger than so many coin tosses.
        p_value = max(p_value, 0.5 ** (prompt_count - 1))
    return CrossedMean(Estimate(mean, low, high), p_value, prompt_count, rater_count)


def _numbered(labels: ArrayLike) -> NDArray[np.intp]:
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def _effective_count(cluster: NDArray[np.intp]) -> float:
    """Kish's count: fewer than there are, where some gave much more of the data than others."""
    return float(cluster.size**2 / (np.bincount(cluster) ** 2).sum())


def _jackknife(data: NDArray[np.float64], cluster: NDArray[np.intp]) -> float:
    """The variance of the mean. It holds up where one rater gave much of the data."""
    sizes = np.bincount(cluster)
    without = (data.sum() - np.bincount(cluster, weights=data)) / (data.size - sizes)
    return float(((without - data.mean()) ** 2).sum() * (len(sizes) - 1) / len(sizes))
