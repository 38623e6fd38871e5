"""Penalties and truncation. Each takes logits [batch, vocab] and changes them in place.

Tokens that tie with the last one kept are kept too, so no result depends on a sort's order.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def apply_repetition_penalty(logits: Tensor, seen: Sequence[Sequence[int]], penalty: float) -> None:
    rows = np.repeat(np.arange(len(seen)), [len(tokens) for tokens in seen])
    cells = tuple(torch.from_numpy(np.stack([rows, np.concatenate(seen)])).to(logits.device))
    scores = logits[cells]
    logits[cells] = torch.where(scores < 0, scores * penalty, scores / penalty)


def apply_temperature(logits: Tensor, temperature: float) -> None:
    logits.div_(max(temperature, 1e-20))  # any smaller would overflow float32


def apply_top_k(logits: Tensor, k: int) -> None:
    if k < logits.shape[1]:
        _drop(logits, logits < logits.topk(k, sorted=False).values.amin(1, keepdim=True))


def apply_top_p(logits: Tensor, mass: float) -> None:
    _keep_mass(logits, logits.softmax(1), merit=logits, mass=mass)


def apply_min_p(logits: Tensor, fraction: float) -> None:
    _drop(logits, logits < logits.amax(1, keepdim=True) + float(np.log(fraction)))


def apply_typical(logits: Tensor, mass: float) -> None:
    probabilities, log_probabilities, entropy = _distribution(logits)
    _keep_mass(
        logits, probabilities, merit=log_probabilities.add_(entropy).abs_().neg_(), mass=mass
    )


def apply_eta(logits: Tensor, cutoff: float) -> None:
    probabilities, _, entropy = _distribution(logits)
    floor = (cutoff**0.5 * torch.exp(-entropy)).clamp(max=cutoff)
    _drop(logits, probabilities < floor.minimum(probabilities.amax(1, keepdim=True)))


def _drop(logits: Tensor, dropped: Tensor) -> None:
    logits.masked_fill_(dropped, -torch.inf)


def _distribution(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    probabilities, log_probabilities = logits.softmax(1), logits.log_softmax(1)
    entropy = -(probabilities * log_probabilities).nansum(1, keepdim=True)
    return probabilities, log_probabilities, entropy


def _keep_mass(logits: Tensor, probabilities: Tensor, merit: Tensor, mass: float) -> None:
    """Keep tokens in falling order of merit until they hold `mass`."""
    if logits.is_cpu:
        rows = zip(probabilities.numpy(), merit.numpy(), strict=True)
        cutoffs = logits.new_tensor([[_cutoff_in_head(*row, mass)] for row in rows])
    else:
        cutoffs = _cutoffs_by_sort(probabilities, merit, mass)
    _drop(logits, merit < cutoffs)


def _cutoffs_by_sort(probabilities: Tensor, merit: Tensor, mass: float) -> Tensor:
    ranked, order = merit.sort(descending=True)
    last = (probabilities.gather(1, order).cumsum(1) < mass).sum(1, keepdim=True)
    return ranked.gather(1, last.clamp(max=merit.shape[1] - 1))


def _cutoff_in_head(probabilities: np.ndarray, merit: np.ndarray, mass: float) -> float:
    """One row's cutoff. Sorting a vocabulary is slow on a CPU, so sort only as much as it takes."""
    for floor in (1e-3, 1e-5, 1e-7, 0):
        likely = merit[probabilities > floor]
        if not len(likely):
            continue
        head = np.flatnonzero(merit >= likely.min())
        order = head[np.argsort(-merit[head])]
        last = np.searchsorted(probabilities[order].cumsum(dtype=np.float64), mass)
        if last < len(order):
            return merit[order[last]]
    return -np.inf
