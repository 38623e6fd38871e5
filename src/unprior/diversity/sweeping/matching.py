"""The temperature that gives an XTC setting's Distinct-2, and what each costs for its gain."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from unprior.diversity.metrics.scores import Numbers, Paired
from unprior.runs.statistics import CONFIDENCE, RESAMPLES, Estimate

TRIES = 4
COLDEST, HOTTEST = 0.1, 2.0
STRIDE = 0.15
TOLERANCE = 0.1  # of the gain to be matched


def match_temperature(
    target: float, known: Mapping[float, float], distinct_at: Callable[[float], float]
) -> float:
    """Of the temperatures known or tried, the one whose Distinct-2 is nearest to `target`."""
    curve = {temperature: value for temperature, value in known.items() if not math.isnan(value)}
    close_enough = TOLERANCE * abs(target - curve[1.0])

    def miss(temperature: float) -> float:
        return abs(curve[temperature] - target)

    for _ in range(TRIES):
        guess = _next_guess(target, curve)
        if min(map(miss, curve)) <= close_enough or guess in curve:
            break
        if math.isnan(value := distinct_at(guess)):
            break
        curve[guess] = value
    return min(curve, key=miss)


def _next_guess(target: float, curve: Mapping[float, float]) -> float:
    """Interpolates at the first crossing, or steps outwards to find one."""
    hot = min((each for each in curve if curve[each] >= target), default=None)
    if hot is None:
        return round(min(max(curve) + STRIDE, HOTTEST), 2)
    cold = max((each for each in curve if each < hot), default=None)
    if cold is None:
        return round(max(hot - STRIDE, COLDEST), 2)
    guess = round(float(np.interp(target, [curve[cold], curve[hot]], [cold, hot])), 2)
    return min(max(guess, round(cold + 0.01, 2)), round(hot - 0.01, 2))


def gain_per_point(distinct: Paired, accuracy: Paired) -> Estimate:
    """Percent of Distinct-2 gained for each point of accuracy lost.

    Prompts and tasks are resampled apart. A gain with no loss is infinite, so a loss that may be
    zero leaves the interval open above, where a plain ratio would flip its sign.
    """
    random = np.random.default_rng(0)

    def means(paired: Paired) -> Numbers:
        """[ours or theirs, draw]; the first draw is the data as they are."""
        rows = np.stack([paired.ours, paired.theirs])
        count = rows.shape[1]
        draws = (rows[:, random.integers(count, size=count)].mean(1) for _ in range(RESAMPLES))
        return np.stack([rows.mean(1), *draws], axis=1)

    if not (len(distinct.ours) and distinct.differences.any()):
        return Estimate(math.nan, math.nan, math.nan)
    (ours, theirs), (kept, before) = means(distinct), means(accuracy)
    gain, loss = 100 * (ours / theirs - 1), 100 * (before - kept)
    unbounded = np.where(gain > 0, np.inf, -np.inf)
    ratios = np.divide(gain, loss, out=unbounded, where=loss > 1e-9)
    if min(len(distinct.ours), len(accuracy.ours)) < 2:
        return Estimate(float(ratios[0]), math.nan, math.nan)
    tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    low, high = np.quantile(ratios[1:], tails, method="inverted_cdf")
    return Estimate(float(ratios[0]), float(low), float(high))
