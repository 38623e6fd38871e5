"""A step's work on the device for steered requests. It changes no request, and never waits."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from unprior.engine.decoding.steered import SteeredRequest
from unprior.sampling.filters import apply_allowed
from unprior.sampling.transfer import indices

UNLIKELY = -1e4  # as good as -inf, which a mix that subtracts would turn into NaN


class Steering:
    """Rules out what each request's grammar forbids, and the tokens that led it to a ban."""

    def __init__(self, requests: Mapping[int, SteeredRequest]) -> None:
        """The requests are given by their place in the step."""
        self._requests = requests
        masks = ((at, request.allowed()) for at, request in requests.items())
        self._masks = {at: bits for at, bits in masks if bits is not None}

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

    def _restrict(self, logits: Tensor, rows: Mapping[int, int], fill: float) -> None:
        if masks := {row: self._masks[at] for row, at in rows.items() if at in self._masks}:
            apply_allowed(logits, [*masks], np.stack([*masks.values()]), fill)
        if cells := [(row, one) for row, at in rows.items() for one in self._requests[at].blocked]:
            logits[tuple(indices(cells, logits.device).T)] = logits.new_full((), fill)
