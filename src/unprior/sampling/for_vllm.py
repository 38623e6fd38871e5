"""A logits processor that runs our sampler chain in vLLM.

vLLM applies temperature and truncation after a processor, and they cannot be turned off from here.
So this one takes them over, makes the draw, and leaves vLLM a single token to choose from.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor
from vllm.tokenizers import cached_tokenizer_from_config  # type: ignore[import-not-found]
from vllm.v1.worker.gpu.sample.logits_processor import (  # type: ignore[import-not-found]
    LogitsProcessor,
)

from unprior.errors import UsageError
from unprior.sampling.chain import Sampler, choose
from unprior.sampling.draw import NO_TOKEN, leave_only
from unprior.sampling.protection import Protection
from unprior.sampling.settings import PLUGIN_OPTIONS, Sampling


@dataclass
class Slot:
    """The sampling state of one vLLM request."""

    sampler: Sampler
    seed: int


class XTCLogitsProcessor(LogitsProcessor):  # type: ignore[misc]
    """Acts on the requests that name one of its settings in `extra_args`, and on no others."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        if not hasattr(tokenizer, "added_tokens_decoder"):
            raise UsageError("XTC needs a Hugging Face tokenizer: give vLLM --tokenizer-mode hf")
        eos = vllm_config.model_config.try_get_generation_config().get("eos_token_id")
        self._protection = Protection(tokenizer, [eos] if isinstance(eos, int) else eos or [])
        self._protection.mask((), req_states.vocab_size, req_states.device)  # now, not mid-request
        self._states = req_states
        self._slots: dict[int, Slot] = {}

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        _settings(sampling_params)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._slots.pop(req_idx, None)
        if (settings := _settings(sampling_params)) is None:
            return False
        seed = sampling_params.seed
        if seed is None:  # vLLM seeds this generator alike in all workers, and they must agree
            seed = np.random.randint(2**63, dtype=np.int64)
        self._slots[req_idx] = Slot(Sampler(settings, np.random.default_rng(0)), int(seed) % 2**64)
        return True

    def apply(self, logits: Tensor, ctx: Any) -> Tensor:
        if self._slots.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        samplers = self._samplers(ctx)
        tokens = choose(logits[list(samplers)], list(samplers.values()), self._protection)
        for sampler in samplers.values():
            sampler.history.pop()  # vLLM may yet drop the token, as it does in mid-prompt
        # An error here would stop the engine, so a row with nothing to draw is left to vLLM.
        drawn = {row: t for row, t in zip(samplers, tokens, strict=True) if t != NO_TOKEN}
        leave_only(logits, list(drawn), list(drawn.values()))
        return logits

    def _samplers(self, ctx: Any) -> dict[int, Sampler]:
        """Each row's sampler. In speculative decoding, each drafted token has a further row."""
        fed, positions = ctx.input_ids.tolist(), ctx.pos.tolist()
        places = zip(
            ctx.expanded_idx_mapping.tolist(), ctx.expanded_local_pos.tolist(), strict=True
        )
        samplers = {}
        for row, (index, drafted) in enumerate(places):
            if (slot := self._slots.get(index)) is None:
                continue
            sampler = slot.sampler
            if drafted:
                history = sampler.history + fed[row - drafted + 1 : row + 1]
                pause, repeats = copy(sampler.pause), copy(sampler.repeats)
                sampler = replace(sampler, history=history, pause=pause, repeats=repeats)
            elif len(sampler.history) == positions[row]:
                sampler.history.append(fed[row])
            else:
                unread = slice(len(sampler.history), positions[row] + 1)
                sampler.history += self._states.all_token_ids.gpu[index, unread].tolist()
            # By position, so that chunking, drafting and preemption change no draw.
            sampler.random = np.random.default_rng([positions[row], slot.seed])
            samplers[row] = sampler
        return samplers


def _settings(params: Any) -> Sampling | None:
    """A request's settings, if it names any of ours. vLLM applies penalties and bias itself."""
    if (params.extra_args or {}).get("adaptive_target") not in (None, 0, -1):
        # Drafted tokens are drawn side by side, and each would need the one before it.
        raise UsageError("the vLLM plug-in has no adaptive-p: leave adaptive_target out")
    ours = {
        name: value
        for name, value in (params.extra_args or {}).items()
        if name.startswith(PLUGIN_OPTIONS)
    }
    if not ours:
        return None
    return Sampling(
        temperature=params.temperature,
        top_k=max(params.top_k, 0),
        top_p=params.top_p,
        min_p=params.min_p,
        **ours,
    )
