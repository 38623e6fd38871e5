"""A contrast whose weight follows, at each step, how far the two contexts disagree."""

import math

import torch
from pydantic import Field
from torch import Tensor

from unprior.engine import LEAST_LOG_PROBABILITY, Contrast
from unprior.options import Options


class AdaptiveContrast(Options):
    """AdaCAD (arXiv 2409.07394), with a gain: the weight is `strength` times the divergence."""

    strength: float = Field(ge=0)
    plausibility: float = Field(ge=0, le=1)

    def __call__(self, logits: Tensor) -> Tensor:
        weights = self.strength * divergence(logits)[..., None]
        # Unchecked, since there is a weight for each request.
        return Contrast.model_construct(weight=weights, plausibility=self.plausibility)(logits)


def divergence(logits: Tensor) -> Tensor:
    """Jensen-Shannon, in bits: 0 where the two rows agree, and 1 where they share nothing."""
    both = logits.log_softmax(-1).clamp(min=LEAST_LOG_PROBABILITY)  # [2, ..., vocab]
    middle = torch.logaddexp(both[0], both[1]) - math.log(2)
    return (both.exp() * (both - middle)).sum((0, -1)) / (2 * math.log(2))
