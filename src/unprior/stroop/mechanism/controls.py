"""The controls: the triplet at one point, with some or all of it taken from other prompts."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unprior.engine import Answers, Patch
from unprior.runs.folder import Record
from unprior.stroop.mechanism.alignment import PromptedModel, stretch
from unprior.stroop.mechanism.sites import ROLES, Point
from unprior.stroop.trials import Trial

Triplet = dict[str, Tensor]
"""By role, activations [position, width]."""
SWAPS = 10
DERANGEMENTS = 50


class Controls:
    """`rows` are the sweep's, for the trials that give to and take from each other."""

    def __init__(
        self,
        prompted: PromptedModel,
        point: Point,
        trials: Mapping[str, Trial],
        rows: Sequence[Record],
        seed: int,
    ) -> None:
        self._prompted, self._point, self._trials = prompted, point, trials
        self._neutrals = {row["id"]: row["neutral"] for row in rows}
        self._donors = draw_donors(rows, seed)
        self._cleans: dict[str, Triplet] = {}

    def measure(self, key: str) -> Record:
        """Each condition's draws. A draw is the logits of both answers, then their log P."""
        trial, donors, neutral = self._trials[key], self._donors[key], self._neutrals[key]
        encoded = self._prompted.encode(trial)
        own, with_subject = self._clean(key), cache(partial(self._triplet, key))

        @cache  # a donor that is drawn again gives the same patch, which then runs once
        def patch(condition: str, donor: str) -> Patch:
            if condition == "same_target":
                triplet = own | {"target": with_subject(donor)["target"]}
            elif condition == "swap":
                triplet = own | {"target": self._clean(donor)["target"]}
            else:
                triplet = self._clean(donor)
            values = [
                triplet[role][stretch(range(len(triplet[role])), len(encoded.spans[role]))]
                for role in ROLES
            ]
            return Patch(*self._point, encoded.positions(ROLES), torch.cat(values))

        # The swap donors' subjects, so that these two controls differ in the target word alone.
        subjects = [self._neutrals[donor] for donor in donors.swap]
        taken = (neutral, trial.item.word, trial.item.target, trial.item.distractor)
        sources = {
            "matched": [key],
            "same_target": [subject for subject in subjects if subject not in taken],
            "swap": donors.swap,
            "mismatch": donors.mismatch,
        }
        draws = {name: [patch(name, donor) for donor in given] for name, given in sources.items()}
        patches = list(dict.fromkeys(each for drawn in draws.values() for each in drawn))
        run = self._prompted.run(encoded, [self._point.site])
        results = dict(zip(patches, _numbers(run.patched(patches)), strict=True))
        clean = self._prompted.run(self._prompted.encode(trial, neutral), [])
        return {
            "corrupted": _numbers(run.answers),
            "draws": {"clean": [_numbers(clean.answers)]}
            | {name: [results[each] for each in drawn] for name, drawn in draws.items()},
            "donors": sources,
        }

    def _clean(self, key: str) -> Triplet:
        if key not in self._cleans:
            self._cleans[key] = self._triplet(key, self._neutrals[key])
        return self._cleans[key]

    def _triplet(self, key: str, subject: str) -> Triplet:
        encoded = self._prompted.encode(self._trials[key], subject)
        run = self._prompted.run(encoded, [self._point.site])
        return {role: run.at(*self._point, span) for role, span in encoded.spans.items()}


def _numbers(answers: Answers) -> list[float]:
    return torch.cat([answers.logits, answers.log_probabilities], -1).tolist()


class Donors(NamedTuple):
    """The ids of trials in the same style."""

    swap: list[str]
    mismatch: list[str]


def draw_donors(rows: Sequence[Record], seed: int) -> Mapping[str, Donors]:
    """Draw each trial's donors, by its id. A swap never brings in the item's own answers."""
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
