"""Choosing the site on one half of the items, so that it can be reported on the other."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from unprior.errors import UsageError
from unprior.runs.folder import Record
from unprior.stroop.mechanism.recovery import Sample
from unprior.stroop.mechanism.settings import DEFAULT_FROM_LAYER
from unprior.stroop.mechanism.sites import PAIRS, TRIPLET, Point

TIE = 1e-4  # nats
SPLITS = 200


class Choice(NamedTuple):
    at: int
    """The index of the point where the triplet recovers most."""
    pair: str
    """The pair that recovers most there."""


def halves(sample: Sample, rng: np.random.Generator) -> tuple[Sample, Sample]:
    """The half to choose on, and the half to report. Both divide each family's items evenly."""
    family_of = {row["item"]: row["family"] for row in sample.rows}
    shuffled = rng.permutation(sorted(family_of)).tolist()
    held_out = set(sorted(shuffled, key=family_of.__getitem__)[::2])
    return (
        sample.where(lambda row: row["item"] not in held_out),
        sample.where(lambda row: row["item"] in held_out),
    )


class Chooser:
    """Chooses among the `points` from a layer on."""

    def __init__(self, points: Iterable[Point], from_layer: int | None = None) -> None:
        self.points = list(points)
        last = self.points[-1].layer
        self.from_layer = min(DEFAULT_FROM_LAYER, last) if from_layer is None else from_layer
        if self.from_layer > last:
            raise UsageError(f"there is no layer {from_layer}: give --from-layer 0 to {last}")

    def choose(self, sample: Sample) -> Choice:
        # Recoveries rank as their gains do, or in reverse if the gap that divides them is negative.
        sign = -1 if sample.gaps.mean() < 0 else 1
        merit = {group: sign * gains.mean(1) for group, gains in sample.gains.items()}
        candidates = [at for at, point in enumerate(self.points) if point.layer >= self.from_layer]
        triplet = merit[TRIPLET][candidates]
        # Of points that differ by rounding alone the first is taken, on any device.
        at = candidates[np.argmax(triplet >= triplet.max() - TIE)]
        return Choice(at, max(PAIRS, key=lambda pair: merit[pair][at]))

    def over_splits(self, sample: Sample, seed: int) -> Record | None:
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
