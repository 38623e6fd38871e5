"""Recovery: the share of the gap between corrupted and clean margins that a patch closes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unprior.runs.folder import Record
from unprior.runs.statistics import Estimate, mean_interval, ratio_interval
from unprior.stroop.mechanism.sites import GROUPS

WITHIN_NOISE = "is within rounding noise"
HOLDS_ZERO = "has an interval that holds zero"


@dataclass(frozen=True)
class Sample:
    """Some rows of the sweep. All their recoveries share one denominator, the mean gap."""

    rows: Sequence[Record]
    noise: float

    def where(self, keep: Callable[[Record], object]) -> "Sample":
        return Sample([row for row in self.rows if keep(row)], self.noise)

    def split_by(self, name: str) -> dict[str, "Sample"]:
        """In order of first appearance, which is the order of the user's file."""
        parts: dict[str, list[Record]] = {}
        for row in self.rows:
            parts.setdefault(row[name], []).append(row)
        return {value: Sample(rows, self.noise) for value, rows in parts.items()}

    def column(self, name: str) -> NDArray[np.float64]:
        return np.array([row[name] for row in self.rows])

    @cached_property
    def items(self) -> list[str]:
        return [row["item"] for row in self.rows]

    @cached_property
    def gaps(self) -> NDArray[np.float64]:
        return self.column("clean") - self.column("corrupted")

    @cached_property
    def gains(self) -> dict[str, NDArray[np.float64]]:
        """By group, what its patches add to the corrupted margin: [point, row]."""
        patched = {group: [row["patched"][group] for row in self.rows] for group in GROUPS}
        return {group: np.transpose(patched[group]) - self.column("corrupted") for group in GROUPS}

    @cached_property
    def gap(self) -> Estimate:
        return self.mean(self.gaps)

    @property
    def flag(self) -> str | None:
        """What is wrong with the mean gap as a denominator, if anything."""
        if abs(self.gap.mean) <= self.noise:
            return WITHIN_NOISE
        return HOLDS_ZERO if self.gap.low <= 0 <= self.gap.high else None

    def mean(self, values: ArrayLike) -> Estimate:
        return mean_interval(values, self.items)

    def recovery(self, gains: ArrayLike) -> Estimate:
        """A ratio of means. It is unbounded if the gap may be zero, and undefined if it is."""
        if self.flag:
            return Estimate(float(self.ratio(gains)), math.nan, math.nan)
        return ratio_interval(gains, self.gaps, self.items)

    def ratio(self, gains: ArrayLike) -> NDArray[np.float64]:
        """Recoveries with no intervals, for gains [..., row]."""
        gap = self.gaps.mean()
        return np.asarray(gains).mean(-1) / (gap if abs(gap) > self.noise else math.nan)

    def describe(self) -> Record:
        counts = {"items": len(set(self.items)), "rows": len(self.rows)}
        return counts | {"gap": self.gap, "flag": self.flag}
