"""Which other items give their activations to each item's controls."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unprior.runs.folder import Record

SWAPS = 10
DERANGEMENTS = 50


class Donors(NamedTuple):
    """The ids of trials in the same style."""

    swap: list[str]
    mismatch: list[str]


def draw_donors(rows: Sequence[Record], seed: int) -> Mapping[str, Donors]:
    """By trial id. A swap never brings in either of the item's own answers."""
    rng = np.random.default_rng(seed)
    donors = {}
    for style in dict.fromkeys(row["style"] for row in rows):
        peers = [row for row in rows if row["style"] == style]
        orders = [derangement(len(peers), rng) for _ in range(DERANGEMENTS if peers[1:] else 0)]
        for index, row in enumerate(peers):
            own = (row["target"], row["distractor"])
            others = [peer["id"] for peer in peers if peer["target"] not in own]
            donors[row["id"]] = Donors(
                swap=rng.permutation(others)[:SWAPS].tolist(),
                mismatch=[peers[order[index]]["id"] for order in orders],
            )
    return donors


def derangement(size: int, rng: np.random.Generator) -> list[int]:
    """A permutation of two or more places that moves every one. All such are equally likely."""
    while True:
        order = rng.permutation(size)
        if (order != np.arange(size)).all():
            return order.tolist()
