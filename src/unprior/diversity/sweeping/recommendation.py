"""Picks a setting in two rounds, since the best of many noisy results flatters itself.

The sweep's estimates name a few finalists. Those are judged on fresh samples alone.
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import astuple, dataclass

from scipy import stats

from unprior.diversity.conditions import BASELINE
from unprior.diversity.metrics.scores import GAIN, LEVEL, MEANINGS, PADDED, Numbers, Scores
from unprior.diversity.settings import SweepOptions
from unprior.runs.folder import Record
from unprior.runs.statistics import sign_flip_test

# A setting at the edge of the budget is seldom confirmed, so safer ones go through as well.
BUDGET_SHARES = (1, 2 / 3, 1 / 3)


@dataclass(frozen=True)
class Trade:
    """A setting's gain and costs against the baseline. `nats` is NaN without likelihoods."""

    gain: float
    """In distinct meanings, or else in Distinct-2 at equal length."""
    loss: float
    """In points of accuracy."""
    nats: float
    """The fall in log-probability a token, which is the log of the ratio of perplexities."""

    @property
    def merit(self) -> tuple[float, float]:
        """A sort key: gain, then least loss. Settings that differ by the pause gain alike."""
        return self.gain, -self.loss

    def within(self, options: SweepOptions, share: float = 1) -> bool:
        too_unlikely = self.nats > share * math.log(options.max_perplexity)
        return self.loss <= share * options.budget + 1e-9 and not too_unlikely


def criteria(metrics: Container[str]) -> tuple[str, str, str]:
    """Return the metrics of a `Trade`, for a sweep that has measured these."""
    return (MEANINGS, "accuracy", PADDED) if MEANINGS in metrics else (GAIN, "accuracy", "logprob")


def recommend(
    sweep: Mapping[str, Scores],
    options: SweepOptions,
    resample: Callable[[Sequence[str]], Mapping[str, Scores]],
) -> Record:
    """Return the verdict of a sweep. `resample` gives conditions' scores on fresh samples."""
    trades = {name: _estimate(each, sweep[BASELINE]) for name, each in sweep.items()}
    verdict: Record = {
        "setting": None,
        "budget": options.budget,
        "max_perplexity": options.max_perplexity,
        "finalists": {},
        "ties": [],
    }
    if 100 * sweep[BASELINE].mean("accuracy") <= options.budget < 100:
        return verdict | {"status": "tasks too hard"}
    names = finalists(trades, options)
    if not names:
        return verdict | {"status": "no candidate"}

    fresh = resample([BASELINE, *names])
    level = LEVEL / len(names)
    tested = {name: _test(fresh[name], fresh[BASELINE], options, level) for name in names}
    passed = [name for name in names if tested[name]["confirmed"]]
    if not passed:
        return verdict | {"status": "cannot tell", "finalists": tested}
    best = max(passed, key=lambda name: _estimate(fresh[name], fresh[BASELINE]).merit)
    rivals = [name for name, each in trades.items() if each.gain > 0 and each.within(options)]
    ties = [
        name
        for name in rivals
        if name != best and not _gains_less(fresh if name in fresh else sweep, name, best)
    ]
    return verdict | {"status": "recommended", "setting": best, "finalists": tested, "ties": ties}


def finalists(trades: Mapping[str, Trade], options: SweepOptions) -> list[str]:
    """The setting that gains most within the budget, and within each smaller share of it."""
    best = []
    for share in BUDGET_SHARES:
        fit = [
            name for name, each in trades.items() if each.gain > 0 and each.within(options, share)
        ]
        best += [max(fit, key=lambda name: trades[name].merit)] if fit else []
    return list(dict.fromkeys(best))


def _estimate(scores: Scores, baseline: Scores) -> Trade:
    gain, accuracy, logprob = (
        scores.against(baseline, metric).difference for metric in criteria(baseline.values)
    )
    return Trade(gain, -100 * accuracy, -logprob)


def _test(scores: Scores, baseline: Scores, options: SweepOptions, level: float) -> Record:
    pairs = {metric: scores.against(baseline, metric) for metric in criteria(baseline.values)}
    gain, accuracy, logprob = pairs.values()
    # If every reply ties, the t bound is 0. But a loss under about 3/n can hide from n replies.
    unseen = 1 - level ** (1 / (len(accuracy.ours) * options.confirm_samples))
    loss = max(_at_most(-accuracy.differences, level), unseen - accuracy.difference)
    worst = Trade(
        gain=-_at_most(-gain.differences, level),
        loss=100 * min(1, loss),
        nats=_at_most(-logprob.differences, level) if len(logprob.ours) else math.nan,
    )
    return {
        **{metric: paired.change() for metric, paired in pairs.items()},
        "means": [float(each.mean()) if len(each) else math.nan for each in astuple(gain)],
        "worst_case": worst,
        "confirmed": worst.gain > 0 and worst.within(options),
    }


def _at_most(values: Numbers, level: float) -> float:
    """Student's one-sided bound on the mean. A bootstrap would run narrow on so few items."""
    if len(values) < 2:
        return math.inf
    return float(values.mean() + stats.t.isf(level, len(values) - 1) * stats.sem(values))


def _gains_less(scores: Mapping[str, Scores], name: str, best: str) -> bool:
    paired = scores[name].against(scores[best], criteria(scores[best].values)[0])
    return paired.difference < 0 and sign_flip_test(paired.differences) <= LEVEL


def pareto_front(points: Mapping[str, tuple[float, float]]) -> list[str]:
    """The names that no other beats on (gain, cost), cheapest first."""
    front: list[str] = []
    known = {name: point for name, point in points.items() if not math.isnan(sum(point))}
    for name in sorted(known, key=lambda name: (known[name][1], -known[name][0])):
        if not front or known[name][0] > known[front[-1]][0] or known[name] == known[front[-1]]:
            front.append(name)
    return front
