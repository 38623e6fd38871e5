"""Adaptive-p, as llama.cpp defines it: draw tokens whose probability is near a moving target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from unprior.sampling.settings import Sampling

WIDTH, SHARPNESS = 0.3, 10.0


class Drawn(NamedTuple):
    """A drawn token, its place in the history, and the moving average that it led to."""

    place: int
    token: int
    average: float


@dataclass
class MovingAverage:
    """The mean probability of a sample's latest tokens, which starts at the target.

    It is kept for every token, so that one that is taken back or replaced no longer counts.
    """

    _drawn: list[Drawn] = field(default_factory=list)

    def target(self, history: Sequence[int], settings: Sampling) -> float:
        """Return the probability to aim for next, which makes up for the average's error."""
        return min(max(2 * settings.adaptive_target - self._latest(history, settings), 0), 1)

    def add(
        self, history: Sequence[int], token: int, probability: float, settings: Sampling
    ) -> None:
        """Count the token that is about to follow `history`."""
        decay = settings.adaptive_decay
        average = decay * self._latest(history, settings) + (1 - decay) * probability
        self._drawn.append(Drawn(len(history), token, average))

    def _latest(self, history: Sequence[int], settings: Sampling) -> float:
        while self._drawn:
            place, token, average = self._drawn[-1]
            if place < len(history) and history[place] == token:
                return average
            self._drawn.pop()
        return settings.adaptive_target


def adaptive_logits(probabilities: Tensor, targets: Tensor) -> Tensor:
    """Return logits [batch, vocab] that peak at each row's target. Removed tokens stay removed."""
    distance = (probabilities - targets[:, None]).abs_().div_(WIDTH)
    logits = distance.square().div_(distance.add_(1)).mul_(-SHARPNESS)
    return logits.masked_fill_(probabilities == 0, -torch.inf)
