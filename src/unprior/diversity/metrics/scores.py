"""A condition's scores on each prompt, and how they differ from another condition's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from numpy.typing import NDArray

from unprior.diversity.metrics.lexical import distinct_2_at_equal_length, text_metrics
from unprior.runs.folder import Record
from unprior.runs.statistics import (
    CONFIDENCE,
    Estimate,
    bootstrap,
    mean_interval,
    sign_flip_test,
    with_width,
)

MEANINGS = "distinct_meanings"
GAIN = "distinct_2_equal_length"
PADDED = "padded_logprob"
PADDED_TOKENS = 16
LEVEL = 1 - CONFIDENCE
SHARES = ("accuracy", "cut_off", "unanswered", "replies_")  # how the names of shares begin
Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Paired:
    """One metric under two conditions, on the prompts where both define it."""

    ours: Numbers
    theirs: Numbers

    @property
    def differences(self) -> Numbers:
        return self.ours - self.theirs

    @property
    def difference(self) -> float:
        return float(self.differences.mean()) if len(self.ours) else math.nan

    def change(self) -> Record:
        return {
            "difference": mean_interval(self.differences),
            "relative": bootstrap(lambda ours, theirs: ours / theirs - 1, self.ours, self.theirs),
            "p": sign_flip_test(self.differences),
        }


@dataclass
class Scores:
    """One condition's texts by prompt, and `values[metric][prompt]` where that is defined."""

    texts: Mapping[str, Sequence[str]]
    values: dict[str, dict[str, float]] = field(default_factory=dict)

    @staticmethod
    def of_texts(texts: Mapping[str, Sequence[str]]) -> "Scores":
        scores = Scores(texts)
        for prompt, several in texts.items():
            scores.add(prompt, text_metrics(several))
        return scores

    def add(self, prompt: str, metrics: Mapping[str, float | None]) -> None:
        for metric, value in metrics.items():
            known = self.values.setdefault(metric, {})
            if value is not None and not math.isnan(value):
                known[prompt] = value

    def mean(self, metric: str) -> float:
        values = list(self.values.get(metric, {}).values())
        return float(np.mean(values)) if values else math.nan

    def estimates(self) -> dict[str, Estimate]:
        found = {name: mean_interval(list(each.values())) for name, each in self.values.items()}
        return {
            name: with_width(each, len(self.values[name])) if name.startswith(SHARES) else each
            for name, each in found.items()
        }

    def against(self, other: "Scores", metric: str) -> Paired:
        if metric == GAIN:
            return _paired(self.equal_length(other).values())
        ours, theirs = self.values.get(metric, {}), other.values.get(metric, {})
        return _paired((ours[prompt], theirs[prompt]) for prompt in ours if prompt in theirs)

    def equal_length(self, other: "Scores") -> dict[str, tuple[float, float]]:
        pairs = {
            prompt: distinct_2_at_equal_length(texts, other.texts[prompt])
            for prompt, texts in self.texts.items()
            if prompt in other.texts
        }
        return {prompt: pair for prompt, pair in pairs.items() if not math.isnan(pair[0])}


def summarise(conditions: Mapping[str, Scores], baseline: str) -> dict[str, Record]:
    """Each condition's estimates and, under `change`, its paired comparison with the baseline."""
    summary: dict[str, Record] = {}
    changes: dict[str, list[Record]] = {}
    for name, scores in conditions.items():
        summary[name] = {**scores.estimates(), "change": {}}
        for metric in [GAIN, *scores.values] if name != baseline else []:
            paired = scores.against(conditions[baseline], metric)
            if len(paired.ours):
                summary[name]["change"][metric] = change = paired.change()
                changes.setdefault(metric, []).append(change)
    for family in changes.values():
        for change, adjusted in zip(family, holm([each["p"] for each in family]), strict=True):
            change["p_holm"] = adjusted
    return summary


def prompt_rows(conditions: Mapping[str, Scores]) -> list[Record]:
    """A row for each condition and prompt."""
    rows: dict[tuple[str, str], Record] = {}
    for name, scores in conditions.items():
        for metric, values in scores.values.items():
            for prompt, value in values.items():
                rows.setdefault((name, prompt), {"condition": name, "prompt": prompt})
                rows[name, prompt][metric] = value
    return list(rows.values())


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm-adjusted p-values. A test that was not possible is NaN, and does not count."""
    adjusted, largest = list(p_values), 0.0
    made = sorted((p, at) for at, p in enumerate(p_values) if not math.isnan(p))
    for rank, (p, at) in enumerate(made):
        largest = adjusted[at] = min(1.0, max(largest, (len(made) - rank) * p))
    return adjusted


def add_p_holm(results: Iterable[Record], names: Iterable[str]) -> None:
    """Beside `p_value[name]` put `p_holm[name]`, adjusted over all these results and names."""
    tests = list(product((each for each in results if "p_value" in each), names))
    adjusted = holm([result["p_value"][name] for result, name in tests])
    for (result, name), p in zip(tests, adjusted, strict=True):
        result.setdefault("p_holm", {})[name] = p


def _paired(pairs: Iterable[tuple[float, float]]) -> Paired:
    return Paired(*np.array(list(pairs), dtype=np.float64).reshape(-1, 2).T)
