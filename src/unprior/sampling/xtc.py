"""Exclude Top Choices: of the tokens that pass a threshold, only the least likely stays."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from unprior.errors import UsageError
from unprior.sampling.settings import check_xtc

# A probability that equals the threshold must not miss it by float32 rounding.
ROUNDING = 1e-6


class TopChoices(NamedTuple):
    """Each row's likeliest tokens, best first, and XTC's verdict on them: [batch, k]."""

    ids: Tensor
    probabilities: Tensor
    excluded: Tensor
    could_act: Tensor
    """[batch]: whether something would be excluded, if the coin fell that way."""

    def remove_from(self, logits: Tensor) -> Tensor:
        kept = logits.gather(1, self.ids).masked_fill(self.excluded, -torch.inf)
        return logits.scatter(1, self.ids, kept)


def apply_xtc(
    logits: Tensor,
    threshold: float = 0.1,
    probability: float = 1.0,
    protected: int | Iterable[int] | Tensor | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Return a copy of `logits` [batch, vocab] with the excluded tokens at -inf.

    Each row flips its own coin. A row that would lose a protected token is left as it is.
    `protected` holds token ids, or is a boolean mask of shape [vocab] or [batch, vocab].
    """
    check_xtc(threshold, probability)
    if logits.ndim != 2:
        raise UsageError(f"logits should have the shape [batch, vocab], got {list(logits.shape)}")
    if probability == 0:
        return logits.clone()
    coin_device = logits.device if generator is None else generator.device
    coins = torch.rand(len(logits), generator=generator, device=coin_device)
    fires = (coins < probability).to(logits.device, non_blocking=logits.is_cuda)
    return xtc_mask(logits, threshold, fires, _as_mask(protected, logits)).remove_from(logits)


def xtc_mask(logits: Tensor, threshold: float, fires: Tensor, protected: Tensor) -> TopChoices:
    """Decide what to exclude, given each row's coin. Nothing here waits for the device."""
    floor = threshold * (1 - ROUNDING)
    most_eligible = int(min(1 / floor, logits.shape[1]))
    probabilities, ids = logits.softmax(1, dtype=torch.float32).topk(most_eligible)
    eligible = probabilities >= floor

    least = probabilities.masked_fill(~eligible, torch.inf).amin(1, keepdim=True)
    # Of several that are equally unlikely, the highest id stays.
    survivor = ids.masked_fill(probabilities != least, -1).amax(1, keepdim=True)
    excluded = eligible & (ids != survivor)

    spared = (excluded & protected.expand_as(logits).gather(1, ids)).any(1)
    could_act = excluded.any(1) & ~spared
    return TopChoices(ids, probabilities, excluded & (fires & could_act)[:, None], could_act)


def _as_mask(protected: int | Iterable[int] | Tensor | None, logits: Tensor) -> Tensor:
    vocab = logits.shape[1]
    if not isinstance(protected, Tensor):
        ids = (
            [protected]
            if isinstance(protected, int)
            else [*(() if protected is None else protected)]
        )
        if strays := [token for token in ids if token is None or not 0 <= token < vocab]:
            raise UsageError(f"protected ids should be from 0 to {vocab - 1}, got {strays[0]}")
        protected = torch.tensor(ids, dtype=torch.long)
    protected = protected.to(logits.device, non_blocking=logits.is_cuda)
    if protected.dtype == torch.bool:
        return protected
    return logits.new_zeros(vocab, dtype=torch.bool).index_fill_(0, protected.long(), True)
