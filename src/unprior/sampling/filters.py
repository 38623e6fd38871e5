"""Penalties and truncation. Each takes logits [batch, vocab] and changes them in place.

A filter may shift a row's logits by a constant, which leaves its distribution alone. Tokens that
tie with the last one kept are kept too, so no result depends on a sort's order.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from unprior.sampling.transfer import indices, to_device


def apply_repetition_penalty(logits: Tensor, seen: Sequence[Sequence[int]], penalty: float) -> None:
    rows = np.repeat(np.arange(len(seen)), [len(tokens) for tokens in seen])
    ids = np.concatenate(seen, dtype=np.int64, casting="unsafe")  # an empty row reads as floats
    cells = tuple(to_device(np.stack([rows, ids]), logits.device))
    scores = logits[cells]
    logits[cells] = torch.where(scores < 0, scores * penalty, scores / penalty)


def apply_penalties(logits: Tensor, penalties: Sequence[Mapping[int, float]]) -> None:
    """Take each row's penalties off the logits of their tokens."""
    rows = [row for row, each in enumerate(penalties) for _ in each]
    if rows:
        tokens = [token for each in penalties for token in each]
        sizes = [size for each in penalties for size in each.values()]
        cells = tuple(indices([rows, tokens], logits.device))
        logits[cells] -= to_device(np.array(sizes, dtype=np.float32), logits.device)


def apply_ban(logits: Tensor, rows: Sequence[int], tokens: Sequence[int]) -> None:
    """Rule all of `tokens` out, in each of `rows`."""
    cells = indices(rows, logits.device)[:, None], indices(tokens, logits.device)
    logits[cells] = logits.new_full((), -torch.inf)


def apply_allowed(logits: Tensor, rows: Sequence[int], bits: np.ndarray, fill: float) -> None:
    """In each of `rows`, `fill` the tokens whose bit is clear. `bits` has 8 tokens to a byte."""
    index, packed = indices(rows, logits.device), to_device(bits, logits.device)
    shifts = torch.arange(8, dtype=torch.uint8, device=logits.device)
    forbidden = (packed[:, :, None] >> shifts & 1).flatten(1)[:, : logits.shape[1]] == 0
    logits[index] = logits[index].masked_fill_(forbidden, fill)


def apply_temperature(logits: Tensor, temperature: float) -> None:
    logits.div_(max(temperature, 1e-20))  # any smaller would overflow float32


def apply_top_n_sigma(logits: Tensor, n: float) -> None:
    """Keep the logits within `n` population deviations of the best. Those at -inf do not count."""
    finite = logits.masked_fill(logits == -torch.inf, torch.nan)
    variance = finite.sub_(finite.nanmean(1, keepdim=True)).square_().nanmean(1, keepdim=True)
    _drop_below(logits, logits.amax(1, keepdim=True) - n * variance.sqrt())


def apply_top_k(logits: Tensor, k: int) -> None:
    if k < logits.shape[1]:
        floors = logits.topk(k, sorted=False).values.amin(1, keepdim=True)
        logits.masked_fill_(logits < floors, -torch.inf)


def apply_top_p(logits: Tensor, mass: float) -> None:
    _drop_below(logits, cutoffs(logits.softmax(1), merit=logits, mass=mass))


def apply_min_p(logits: Tensor, fraction: float) -> None:
    _drop_below(logits, logits.amax(1, keepdim=True) + math.log(fraction))


def apply_typical(logits: Tensor, mass: float) -> None:
    probabilities, log_probabilities, entropy = _distribution(logits)
    typicality = log_probabilities.add_(entropy).abs_().neg_()
    logits.masked_fill_(typicality < cutoffs(probabilities, typicality, mass), -torch.inf)


def apply_eta(logits: Tensor, cutoff: float) -> None:
    probabilities, _, entropy = _distribution(logits)
    floor = (cutoff**0.5 * torch.exp(-entropy)).clamp(max=cutoff)
    floor = floor.minimum(probabilities.amax(1, keepdim=True))
    logits.masked_fill_(probabilities < floor, -torch.inf)


def cutoffs(probabilities: Tensor, merit: Tensor, mass: float) -> Tensor:
    """Taking tokens in falling order of merit until they hold `mass`, each row's last merit."""
    if not merit.is_cpu:
        return cutoffs_by_sort(probabilities, merit, mass)
    rows = zip(probabilities.numpy(), merit.numpy(), strict=True)
    return merit.new_tensor([[_cutoff_in_head(*row, mass)] for row in rows])


def cutoffs_by_sort(probabilities: Tensor, merit: Tensor, mass: float) -> Tensor:
    ranked, order = merit.sort(descending=True)
    held = probabilities.gather(1, order).cumsum(1)
    last = (held < held[:, -1:].clamp(max=mass)).sum(1, keepdim=True)
    return ranked.gather(1, last)


def _cutoff_in_head(probabilities: np.ndarray, merit: np.ndarray, mass: float) -> float:
    """Sorting a vocabulary is slow on a CPU, so sort only a head that holds enough."""
    for floor in (1e-3, 3e-5, 1e-6, 1e-7, 0):
        likely = np.flatnonzero(probabilities > floor)
        if probabilities[likely].sum() >= mass:
            break
    if not len(likely):
        return math.nan
    head = np.flatnonzero(merit >= merit[likely].min())
    order = head[np.argsort(-merit[head])]
    held = probabilities[order].cumsum(dtype=np.float64)
    return merit[order[np.searchsorted(held, min(mass, held[-1]))]]


def _drop_below(logits: Tensor, floors: Tensor) -> None:
    """Faster on a CPU than a masked fill, for floors that are near the logits kept."""
    torch.threshold_(logits.sub_(floors), -1e-30, -torch.inf)


def _distribution(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    probabilities, log_probabilities = logits.softmax(1), logits.log_softmax(1)
    entropy = -(probabilities * log_probabilities).nansum(1, keepdim=True)
    return probabilities, log_probabilities, entropy
