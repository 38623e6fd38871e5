"""Choosing tokens never reads from the device, and never has it wait for an index."""

import numpy as np
import pytest
import tiny
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from unprior import Sampling
from unprior.engine import Batched, Contrast, EncodedPrompt, Request
from unprior.engine.decoding import logprobs
from unprior.engine.decoding import steering as steering_module
from unprior.engine.decoding.distinct import DistinctRequest, Siblings
from unprior.engine.decoding.mixing import mixed
from unprior.engine.decoding.steering import Steering
from unprior.engine.settings import Generation
from unprior.sampling import chain
from unprior.sampling.filters import apply_ban

EVERYTHING = Sampling(
    **{"xtc_probability": 0.5, "temperature": 0.8, "top_k": 50, "top_p": 0.9, "min_p": 0.01},
    **{"typical_p": 0.9, "eta_cutoff": 0.01, "repetition_penalty": 1.1, "logit_bias": {7: 1}},
    **{"frequency_penalty": 0.5, "dry_multiplier": 1.0, "dry_allowed_length": 1},
    **{"top_n_sigma": 2, "adaptive_target": 0.5},
)


class NoBlockingCopies(TorchFunctionMode):
    """The meta device refuses every read. This refuses what would copy to a GPU and wait."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name in ("__getitem__", "__setitem__") and args[0].is_meta:
            parts = args[1] if isinstance(args[1], tuple) else [args[1]]
            assert not any(isinstance(part, list | range) for part in parts)
            assert all(each.is_meta for each in tree_leaves(args) if isinstance(each, Tensor))
            assert name == "__getitem__" or isinstance(args[2], Tensor)
        result = function(*args, **kwargs)
        assert name not in ("tensor", "new_tensor") or not result.is_meta
        return result


@pytest.mark.parametrize("other", [EVERYTHING, Sampling(temperature=0)])
def test_a_whole_choice_runs_on_a_device_that_cannot_be_read(monkeypatch, other):
    for module in chain, logprobs, steering_module:
        monkeypatch.setattr(module, "to_host", lambda tensor: tensor)
    model, mix = tiny.pair()[1], Batched(Contrast(weight=1, plausibility=0.1))
    prompts, options = [EncodedPrompt([5, 6, 5, 6, 5], 4)] * 2, Generation(explain=True)
    requests = [
        Request(model, prompts, chain.Sampler(each, np.random.default_rng(0)), options, mix=mix)
        for each in (EVERYTHING, other, EVERYTHING)
    ]
    options = Generation(ban="1", json_schema={"type": "integer"})
    sampler = chain.Sampler(other, np.random.default_rng(0))
    siblings = Siblings(
        frozenset(), frozenset(), "choice", is_prose=False, is_category=True, size=2
    )
    steered = DistinctRequest(model, prompts, sampler, options, mix=mix, siblings=siblings)
    steered.advance(tiny.tokenizer().vocab["1"])
    assert steered.blocked
    logits = torch.empty(6, tiny.VOCAB, device="meta")
    with NoBlockingCopies():
        kept = logprobs.Logprobs(logits, [0, 2, 4], [2, None, 0])
        steering = Steering({0: steered})
        steering.before_mixing(logits, [0, 2, 4])
        logits = mixed(requests, logits, together=True)
        apply_ban(logits, [0, 2], [1])
        steering.restrict(logits)
        steering.fetch_rivals(logits, kept)
        choice = chain.Choice(logits, [each.sampler for each in requests], model.protection)
        kept.fetch(choice.tokens)
    assert (choice.tokens.shape, [each.error for each in requests]) == ((3,), [None] * 3)
