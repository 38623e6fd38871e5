"""`contrast`: decoding that favours what one prompt makes likelier than another."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from unprior.engine.decoding.mixing import Batched
from unprior.engine.decoding.request import Completion, EncodedPrompt, Request
from unprior.engine.generation import completions
from unprior.engine.model import Model, checked_model
from unprior.engine.settings import Generation
from unprior.engine.tokenization import checked_pairs
from unprior.options import Options
from unprior.sampling.chain import Sampler
from unprior.sampling.settings import GREEDY

LEAST_LOG_PROBABILITY = -1e4  # keeps the difference finite where a model rules a token out


class Contrast(Options):
    """Mixes the logits of a positive and a negative context."""

    weight: float
    plausibility: float = Field(ge=0, le=1)

    def __call__(self, logits: Tensor) -> Tensor:
        positive, negative = logits.log_softmax(-1).clamp(min=LEAST_LOG_PROBABILITY)
        scores = positive + self.weight * (positive - negative)
        if self.plausibility:
            floor = positive.amax(-1, keepdim=True) + math.log(self.plausibility)
            scores.masked_fill_(positive < floor, -torch.inf)
        return scores


def contrast(
    model: Model,
    pairs: Iterable[tuple[str, str]],
    weight: float = 1.0,
    plausibility: float = 0.0,
    max_tokens: int = 128,
    stop: Sequence[str] | None = ("\n",),
) -> list[Completion]:
    """Return a completion for each pair of a positive and a negative prompt.

    Decoding is greedy on log p+ + weight * (log p+ - log p-).
    Only tokens with p+ of at least `plausibility` times the best p+ can be chosen.
    """
    checked_model(model)
    mix = Batched(Contrast(weight=weight, plausibility=plausibility))
    options = Generation(max_tokens=max_tokens, stop=cast(Any, stop))
    encoded = [
        [
            EncodedPrompt.checked(model, tokens, options, f"a prompt of pair {number}")
            for tokens in model.encode_prompts(pair)
        ]
        for number, pair in enumerate(checked_pairs(pairs, "(positive, negative)"), 1)
    ]
    requests = (
        Request(model, prompts, Sampler(GREEDY, np.random.default_rng(0)), options, mix=mix)
        for prompts in encoded
    )
    return list(completions(model, requests))
