"""A step's work on the device for steered requests. It never waits for the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unprior.engine.decoding.logprobs import Logprobs
from unprior.engine.decoding.steered import Rivals, SteeredRequest
from unprior.sampling.filters import apply_allowed
from unprior.sampling.transfer import indices, to_host

UNLIKELY = -1e4  # as good as -inf, which a mix that subtracts would turn into NaN
RIVALS = 256


class Steering:
    """Rules out what each request's grammar forbids, and the tokens that led it to a ban."""

    def __init__(self, requests: Mapping[int, SteeredRequest]) -> None:
        """The requests are given by their place in the step."""
        self._requests = requests
        masks = ((at, request.allowed()) for at, request in requests.items())
        self._masks = {at: bits for at, bits in masks if bits is not None}
        self._wanting = [at for at, request in requests.items() if request.wants_rivals]

    def before_mixing(self, logits: Tensor, firsts: Sequence[int]) -> None:
        """A mix may keep only the likeliest tokens, so it must see which of them are allowed."""
        rows = {
            firsts[at] + context: at
            for at, request in self._requests.items()
            if request.mix
            for context in range(len(request.contexts))
        }
        self._restrict(logits, rows, UNLIKELY)

    def restrict(self, logits: Tensor) -> None:
        self._restrict(logits, {at: at for at in self._requests}, -torch.inf)

    def fetch_rivals(self, logits: Tensor, logprobs: Logprobs) -> None:
        """Start to copy the likeliest tokens to the host, for the requests that want them."""
        if self._wanting:
            shares = logits[indices(self._wanting, logits.device)].softmax(1)
            shares, ids = shares.topk(min(RIVALS, logits.shape[1]))
            self._ids, self._shares = to_host(ids), to_host(shares)
            self._unmodified = logprobs.fetch_others(self._wanting, ids)

    def commit(self) -> None:
        """Give the requests their rivals. Call it after `wait_for` the device."""
        if self._wanting:
            unmodified: Any = [None] * len(self._wanting)
            if self._unmodified is not None:
                unmodified = self._unmodified.numpy()
            parts = self._ids.numpy(), self._shares.numpy(), unmodified
            for at, ids, shares, logprobs in zip(self._wanting, *parts, strict=True):
                self._requests[at].note_rivals(Rivals(ids, shares, logprobs))

    def _restrict(self, logits: Tensor, rows: Mapping[int, int], fill: float) -> None:
        if masks := {row: self._masks[at] for row, at in rows.items() if at in self._masks}:
            apply_allowed(logits, [*masks], np.stack([*masks.values()]), fill)
        if cells := [(row, one) for row, at in rows.items() for one in self._requests[at].blocked]:
            logits[tuple(indices(cells, logits.device).T)] = logits.new_full((), fill)
