"""Recovery, the share of the gap that a patch closes, and the choice of the best site by it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unprior.errors import UsageError
from unprior.runs.folder import Record
from unprior.runs.statistics import Estimate, mean_interval, ratio_interval
from unprior.stroop.mechanism.settings import DEFAULT_FROM_LAYER
from unprior.stroop.mechanism.sites import GROUPS, PAIRS, TRIPLET, Point

WITHIN_NOISE = "is within rounding noise"
HOLDS_ZERO = "has an interval that holds zero"
TIE = 1e-4  # nats
SPLITS = 200


@dataclass(frozen=True)
class SweepSample:
    """Some rows of the sweep. All their recoveries share one denominator, the mean gap."""

    rows: Sequence[Record]
    noise: float

    def where(self, keep: Callable[[Record], object]) -> "SweepSample":
        return SweepSample([row for row in self.rows if keep(row)], self.noise)

    def split_by(self, name: str) -> dict[str, "SweepSample"]:
        """Split the sample by a field of its rows, in the order of the user's file."""
        parts: dict[str, list[Record]] = {}
        for row in self.rows:
            parts.setdefault(row[name], []).append(row)
        return {value: SweepSample(rows, self.noise) for value, rows in parts.items()}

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
        """Return the mean gain over the mean gap.

        It is unbounded if the gap may be zero, and undefined if it is.
        """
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


class SiteChoice(NamedTuple):
    at: int
    """The index of the point where the triplet recovers most."""
    pair: str
    """The pair that recovers most there."""


def halves(sample: SweepSample, rng: np.random.Generator) -> tuple[SweepSample, SweepSample]:
    """The half to choose on, and the half to report. Both divide each family's items evenly."""
    family_of = {row["item"]: row["family"] for row in sample.rows}
    shuffled = rng.permutation(sorted(family_of)).tolist()
    held_out = set(sorted(shuffled, key=family_of.__getitem__)[::2])
    return (
        sample.where(lambda row: row["item"] not in held_out),
        sample.where(lambda row: row["item"] in held_out),
    )


class SiteChooser:
    """Chooses among the `points` from a layer on."""

    def __init__(self, points: Iterable[Point], from_layer: int | None = None) -> None:
        self.points = list(points)
        last = self.points[-1].layer
        self.from_layer = min(DEFAULT_FROM_LAYER, last) if from_layer is None else from_layer
        if self.from_layer > last:
            raise UsageError(f"there is no layer {from_layer}: give --from-layer 0 to {last}")

    def choose(self, sample: SweepSample) -> SiteChoice:
        # Recoveries rank as their gains do, or in reverse if the gap that divides them is negative.
        sign = -1 if sample.gaps.mean() < 0 else 1
        merit = {group: sign * gains.mean(1) for group, gains in sample.gains.items()}
        candidates = [at for at, point in enumerate(self.points) if point.layer >= self.from_layer]
        triplet = merit[TRIPLET][candidates]
        # Of points that differ by rounding alone the first is taken, on any device.
        at = candidates[np.argmax(triplet >= triplet.max() - TIE)]
        return SiteChoice(at, max(PAIRS, key=lambda pair: merit[pair][at]))

    def over_splits(self, sample: SweepSample, seed: int) -> Record | None:
        """How much the choice, and its result on the other half, depend on the split."""
        if len(set(sample.items)) < 2:
            return None
        rng = np.random.default_rng(seed)
        outcomes = []
        for _ in range(SPLITS):
            discovery, held_out = halves(sample, rng)
            at, pair = self.choose(discovery)
            triplet, rival = (held_out.ratio(held_out.gains[each][at]) for each in (TRIPLET, pair))
            outcomes.append((self.points[at].layer, triplet, triplet - rival))
        layers, triplets, leads = np.array(outcomes).T
        return {
            "splits": SPLITS,
            "layer": _spread(layers),
            "triplet": _spread(triplets),
            "lead": _spread(leads),
            "lead_positive": float(np.mean(leads > 0)),
        }


def _spread(values: np.ndarray) -> dict[str, float]:
    """The median and the middle 95%, in values that occurred."""
    low, median, high = np.quantile(values, [0.025, 0.5, 0.975], method="nearest").tolist()
    return {"low": low, "median": median, "high": high}
