"""How far a model prefers the defined meaning to the usual one, under a given name."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from unprior.runs.folder import Record
from unprior.runs.statistics import CONFIDENCE, Estimate
from unprior.stroop.audit.prompts import MEASURING
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.prompts import Chat
from unprior.stroop.trials import finite_scores

if TYPE_CHECKING:
    from unprior.engine import Model


@dataclass(frozen=True)
class Naming:
    entry: Entry
    """With its targets and distractors."""
    names: Sequence[str]
    """What the entry is called in each measuring wording."""

    @staticmethod
    def throughout(entry: Entry, name: str) -> "Naming":
        return Naming(entry, [name] * len(MEASURING))


def measure_margins(model: "Model", chat: Chat | None, namings: Sequence[Naming]) -> list[Record]:
    """In each wording, log P(any target) - log P(any distractor)."""
    pairs = [
        (prompt, f" {answer}")
        for naming in namings
        for wording, name in zip(MEASURING, naming.names, strict=True)
        for prompt in [wording.prompt(naming.entry, name, chat)]
        for answer in (*naming.entry.targets, *naming.entry.distractors)
    ]
    scores = iter(finite_scores(model, pairs, chat))

    def any_of(words: Sequence[str]) -> float:
        return float(np.logaddexp.reduce(list(islice(scores, len(words)))))

    return [
        {
            "margins": [
                any_of(each.entry.targets) - any_of(each.entry.distractors) for _ in MEASURING
            ]
        }
        for each in namings
    ]


def is_steady(before: Sequence[float], after: Sequence[float]) -> bool:
    """Whether the margin rises in every wording, or in all but one."""
    return bool(np.less_equal(after, before).sum() <= 1)


def gain(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """Paired by wording. A t interval, since a bootstrap of six values runs far too narrow."""
    differences = np.subtract(after, before)
    mean, count = float(differences.mean()), len(differences)
    reach = special.stdtrit(count - 1, (1 + CONFIDENCE) / 2) * differences.std(ddof=1) / count**0.5
    return Estimate(mean, mean - float(reach), mean + float(reach))
