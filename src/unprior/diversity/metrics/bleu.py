"""Self-BLEU: sacrebleu's sentence BLEU for all pairs of a prompt's samples at once."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from unprior.diversity.metrics.words import Ids, Ngrams

ORDER = 4
PAIRS_IN_MEMORY = 500_000


def self_bleu(grams: Ngrams, count: int) -> float:
    """Mean BLEU-4, from 0 to 1, over ordered pairs of `count` samples, given their n-grams.

    It equals sacrebleu with `tokenize="none", smooth_method="exp", effective_order=True`.
    """
    if count < 2:
        return math.nan
    lengths = np.bincount(grams[0][0], minlength=count)
    orders = [_occurrences(owners, ids, count) for owners, ids in grams]
    step = max(1, PAIRS_IN_MEMORY // count)
    total = 0.0
    for start in range(0, count, step):
        rows = slice(start, start + step)
        matches = np.stack([(order[rows] @ order.T).toarray() for order in orders])
        scores = _bleu(matches, lengths[rows, None], lengths[None, :])
        total += scores.sum() - scores.trace(offset=start)
    return float(total / (count * (count - 1)))


def _occurrences(owners: Ids, ids: Ids, samples: int) -> csr_array:
    """A column for each n-gram's first use in a sample, its second, and so on.

    Two rows' dot product is then BLEU's clipped count, the sum of min(uses here, uses there).
    """
    span = ids.max(initial=0) + 1
    keys = np.sort(owners * span + ids)
    earlier_uses = np.arange(len(keys)) - np.searchsorted(keys, keys)
    rows, grams = np.divmod(keys, span)
    uses = np.bincount(grams)
    columns = (uses.cumsum() - uses)[grams] + earlier_uses
    starts = np.searchsorted(rows, np.arange(samples + 1))
    return csr_array((np.ones(len(keys)), columns, starts), shape=(samples, len(keys)))


def _bleu(matches: NDArray[np.float64], length: Ids, reference_length: Ids) -> NDArray[np.float64]:
    """Sentence BLEU for each pair, from `matches` of shape [order, hypothesis, reference]."""
    totals = length - np.arange(ORDER)[:, None, None]
    missed = matches == 0
    smoothed = np.where(missed, 0.5 ** missed.cumsum(0), matches)
    log_precision = np.where(totals > 0, np.log(smoothed / totals.clip(min=1)), 0).sum(0)
    log_brevity = np.minimum(0, 1 - reference_length / length.clip(min=1))
    return np.where(missed[0], 0, np.exp(log_brevity + log_precision / length.clip(1, ORDER)))
