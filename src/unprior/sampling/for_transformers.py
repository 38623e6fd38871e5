"""A logits processor that runs our sampler chain in transformers' `generate` and pipelines."""

from functools import lru_cache
from itertools import dropwhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from unprior.errors import UsageError
from unprior.sampling.chain import UNDRAWABLE, Sampler, choose, process_logits
from unprior.sampling.draw import NO_TOKEN, best, leave_only
from unprior.sampling.protection import Protection
from unprior.sampling.settings import Sampling

# Each way in which a checkpoint, a pipeline or transformers' defaults could change the choice.
NEUTRAL = {
    "do_sample": True,
    "num_beams": 1,
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": None,
    "min_p": None,
    "top_h": None,
    "guidance_scale": None,
    "sequence_bias": None,
    "bad_words_ids": None,
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "exponential_decay_length_penalty": None,
    "watermarking_config": None,
}


def generate_kwargs(tokenizer: Any, sampling: Sampling) -> dict[str, Any]:
    """Arguments that make `model.generate` or a pipeline sample by `sampling` and nothing else."""
    processors = LogitsProcessorList([XTCLogitsProcessor(tokenizer, sampling)])
    return {**NEUTRAL, "logits_processor": processors}


class XTCLogitsProcessor(LogitsProcessor):
    """Applies every step of `sampling` but the draw. `transformers.set_seed` repeats its coins.

    transformers applies its own samplers around it, top-k 50 by default, unless they are turned
    off, as `generate_kwargs` does. For one `generate` call at a time.
    """

    supports_continuous_batching = False

    def __init__(self, tokenizer: Any, sampling: Sampling) -> None:
        if not isinstance(sampling, Sampling):
            raise UsageError(
                f"expected a tokenizer and an unprior.Sampling, got {type(sampling).__name__}: "
                'for example, unprior.Sampling.preset("medium")'
            )
        self._sampling, self._pad = sampling, tokenizer.pad_token_id
        self._protection = _protection(tokenizer, len(tokenizer))
        self._samplers: list[Sampler] = []
        self._seen = torch.empty(0, 0, dtype=torch.long)
        self._prompt_width = 0

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self._sampling.check_ids(scores.shape[1])
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        self._follow(input_ids.cpu(), random)
        logits, coins = scores.to(torch.float32, copy=True), random.random(len(scores), np.float32)
        if self._sampling.adaptive_target:
            return self._drawn(logits)
        logits, _ = process_logits(logits, self._samplers, self._protection, coins)
        if not logits.amax(1).isfinite().all():
            raise UsageError(UNDRAWABLE)
        if self._sampling.temperature == 0:
            leave_only(logits, range(len(logits)), best(logits).tolist())
        return logits

    def _drawn(self, logits: Tensor) -> Tensor:
        """Make the draw too, since adaptive-p must know each drawn token's probability."""
        tokens = choose(logits, self._samplers, self._protection)
        for sampler in self._samplers:
            sampler.history.pop()  # `_follow` adds the token that transformers keeps
        if NO_TOKEN in tokens:
            raise UsageError(UNDRAWABLE)
        leave_only(logits, range(len(logits)), tokens)
        return logits

    def _follow(self, ids: Tensor, random: np.random.Generator) -> None:
        """Bring the samplers' histories in line with `ids`.

        transformers does not tell a processor that a call has begun, or that rows have moved.
        """
        seen, width = self._seen, self._prompt_width
        same_call = width < ids.shape[1] <= seen.shape[1] + 1 and ids[:, :width].equal(
            seen[:, :width]
        )
        if same_call and ids[:, :-1].equal(seen):
            for sampler, token in zip(self._samplers, ids[:, -1].tolist(), strict=True):
                sampler.history.append(token)
        else:
            self._prompt_width = width if same_call else ids.shape[1]
            self._samplers = [self._sampler(row, random) for row in ids.tolist()]
        self._seen = ids.clone()

    def _sampler(self, row: list[int], random: np.random.Generator) -> Sampler:
        sampler = Sampler(self._sampling, random)
        sampler.begin([*dropwhile(lambda token: token == self._pad, row[: self._prompt_width])])
        sampler.history += row[self._prompt_width :]
        return sampler


@lru_cache(maxsize=4)
def _protection(tokenizer: Any, size: int) -> Protection:
    """A tokenizer's protected tokens, cached. `size` notices that it has gained tokens."""
    return Protection(tokenizer, eos_ids=())
