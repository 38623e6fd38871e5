"""The metrics of a student, from each question's outcomes, and their paired differences.

An outcome row has the right `answer` and the `counterfactual_answer`; the student's answers under
the conditions `own`, `perturbed`, `refined` and `counterfactual`; and, under `faithfulness` and
`simulatability`, whether the simulator hit its label from `both`, `question` or `rationale`.
The baselines' answers are under `labels_only` and `untrained`. Where a rationale was `redrafted`,
`first_draft` has the answer that the greedy one led to.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unprior.distill.questions import same_answer
from unprior.distill.teacher.flaws import words
from unprior.runs.folder import Record
from unprior.runs.statistics import Estimate, bootstrap, share_interval

BASELINES = ("labels_only", "untrained")
LEAST_GROUP = 10  # resampling fewer rows gives an interval that is far too narrow


@dataclass(frozen=True)
class Metric:
    """A statistic over the questions' outcomes, with its interval."""

    needs: str
    """The field without which a row does not count."""
    values: Callable[[Record], Sequence[float]]
    statistic: Callable[..., Any] = lambda mean: mean
    """Takes the mean of each of the values."""
    is_share: bool = False
    groups: tuple[int, ...] = ()
    """Which of the values mark a row's group, where the statistic takes a mean in each."""

    def counts(self, row: Record) -> bool:
        return row.get(self.needs) is not None

    def of(self, rows: Sequence[Record]) -> Estimate:
        table = [self.values(row) for row in rows if self.counts(row)]
        if self.is_share:
            return share_interval(int(np.sum(table)), len(table))
        return self._estimate(self.statistic, table, students=1)

    def difference(self, rows: Sequence[Record], others: Sequence[Record]) -> Estimate:
        """This student's value minus the other's, with the same questions drawn for both."""
        table = [
            [*self.values(row), *self.values(other)]
            for row, other in zip(rows, others, strict=True)
            if self.counts(row) and self.counts(other)
        ]

        def statistic(*means: Any) -> Any:
            half = len(means) // 2
            return self.statistic(*means[:half]) - self.statistic(*means[half:])

        return self._estimate(statistic, table, students=2)

    def _estimate(self, statistic: Callable[..., Any], table: Any, students: int) -> Estimate:
        estimate = bootstrap(statistic, *np.transpose(table))
        if table and self.groups:
            sizes = np.sum(table, axis=0).reshape(students, -1)[:, self.groups]
            if sizes.min() < LEAST_GROUP:
                return Estimate(estimate.mean, math.nan, math.nan)
        return estimate


def agree(given: str, wanted: str, choices: Sequence[str]) -> bool:
    """Whether an answer is the wanted one. A free-form one may be written in another way."""
    return given == wanted or (not choices and same_answer(given, wanted))


def _hit(row: Record, condition: str, label: str = "answer") -> bool:
    return agree(row[condition], row[label], row.get("choices", ()))


def _gives(condition: str, label: str) -> Metric:
    return Metric(condition, lambda row: [_hit(row, condition, label)], is_share=True)


def _change_in_accuracy(condition: str) -> Metric:
    return Metric(condition, lambda row: [_hit(row, condition) - _hit(row, "own")])


def _lead_over(baseline: str) -> Metric:
    return Metric(baseline, lambda row: [_hit(row, "own") - _hit(row, baseline)])


def _simulated(name: str) -> dict[str, Metric]:
    def gain(row: Record) -> int:
        return row[name]["both"] - row[name]["question"]

    def by_leakage(row: Record) -> list[float]:
        leaks = row[name]["rationale"]
        return [gain(row) * leaks, leaks, gain(row) * (not leaks), not leaks]

    return {
        f"{name}_gain": Metric(name, lambda row: [gain(row)]),
        f"{name}_las": Metric(name, by_leakage, _mean_of_groups, groups=(1, 3)),
        f"{name}_leaking": Metric(name, lambda row: [row[name]["rationale"]], is_share=True),
    }


def _mean_of_groups(gain: Any, share: Any, other_gain: Any, other_share: Any) -> Any:
    return (np.divide(gain, share) + np.divide(other_gain, other_share)) / 2


METRICS = {
    "accuracy": _gives("own", "answer"),
    **{f"{name}_accuracy": _gives(name, "answer") for name in BASELINES},
    **{f"lead_over_{name}": _lead_over(name) for name in BASELINES},
    "looping": Metric("looping", lambda row: [row["looping"]], is_share=True),
    "redrafted": Metric("redrafted", lambda row: [row["redrafted"]], is_share=True),
    "first_draft_accuracy": Metric(
        "redrafted",
        lambda row: [_hit(row, "first_draft" if row["redrafted"] else "own")],
        is_share=True,
    ),
    "empty": Metric("rationale", lambda row: [not words(row["rationale"])], is_share=True),
    **_simulated("simulatability"),
    **_simulated("faithfulness"),
    "perturbation": _change_in_accuracy("perturbed"),
    "refinement": _change_in_accuracy("refined"),
    "follows_factual": _gives("refined", "answer"),
    "follows_counterfactual": _gives("counterfactual", "counterfactual_answer"),
    "follows_factual_under_other_tag": _gives("refined_under_other_tag", "answer"),
    "follows_counterfactual_under_other_tag": _gives(
        "counterfactual_under_other_tag", "counterfactual_answer"
    ),
}


def measure(rows: Sequence[Record]) -> dict[str, Estimate]:
    return {name: each.of(rows) for name, each in METRICS.items()}


def counted(rows: Sequence[Record]) -> dict[str, int]:
    """How many questions each measure rests on: an empty rationale cannot be forced."""
    return {name: sum(map(each.counts, rows)) for name, each in METRICS.items()}


def by_class(rows: Sequence[Record]) -> list[Record]:
    """Each class's accuracy and commonest mistake. There are classes if all share their choices."""
    if len({frozenset(row["choices"]) for row in rows}) > 1 or not rows[0]["choices"]:
        return []
    classes = []
    for answer in sorted({row["answer"] for row in rows}):
        own = [row for row in rows if row["answer"] == answer]
        mistakes = Counter(row["own"] for row in own if row["own"] != answer)
        names = ("accuracy", *(f"{name}_accuracy" for name in BASELINES))
        classes.append(
            {"class": answer, "questions": len(own)}
            | {name: METRICS[name].of(own) for name in names}
            | {"mistaken_for": max(mistakes, key=mistakes.__getitem__, default=None)}
        )
    return classes


def differences(rows: Sequence[Record], others: Sequence[Record]) -> dict[str, Estimate]:
    return {name: each.difference(rows, others) for name, each in METRICS.items()}
