"""The metrics of one prompt's samples. One that the samples leave undefined is NaN."""

import math
import zlib
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from unprior.client.requests import SampledText
from unprior.diversity.metrics.bleu import ORDER, self_bleu
from unprior.diversity.metrics.words import Ids, ngrams, words_of

Metrics = dict[str, float]


def text_metrics(texts: Sequence[str]) -> Metrics:
    samples = [words_of(text) for text in texts]
    orders = ngrams(samples, ORDER)
    raw = "\n".join(texts).encode(errors="replace")
    return {
        **{f"distinct_{n}": _distinct(ids) for n, (_, ids) in enumerate(orders[:3], start=1)},
        "repeat_trigram_rate": _repeat_rate(*orders[2]),
        "self_bleu_4": self_bleu(orders, len(samples)),
        "compression_ratio": len(raw) / len(zlib.compress(raw, 9)) if any(texts) else math.nan,
        "words": fmean(map(len, samples)),
    }


def sample_metrics(samples: Sequence[SampledText]) -> Metrics:
    """Return the metrics that only generation can give, such as likelihood and what XTC did."""
    counts = [sample.xtc for sample in samples if sample.xtc]

    def per(name: str, unit: str) -> float:
        units = sum(count[unit] for count in counts)
        return sum(count[name] for count in counts) / units if units else math.nan

    # With some likelihoods missing, the rest are no fair part of the whole.
    complete = all(sample.logprob is not None for sample in samples if sample.text)
    return {
        "tokens": _mean(sample.tokens for sample in samples),
        "cut_off": fmean(sample.finish_reason == "length" for sample in samples),
        "unanswered": fmean(sample.unanswered for sample in samples),
        "logprob": _mean(sample.logprob for sample in samples) if complete else math.nan,
        "xtc_could_act": per("could_act", "steps"),
        "xtc_acted": per("acted", "steps"),
        "xtc_mass_removed": per("mass_removed", "acted"),
    }


def distinct_2_at_equal_length(texts: Sequence[str], others: Sequence[str]) -> tuple[float, float]:
    """Distinct-2 of both sets, cut to the same number of samples and the same lengths.

    Samples are paired by rank of length and cut to the shorter, so brevity earns nothing.
    """
    count = min(len(texts), len(others))
    ranked = [sorted(map(words_of, each[:count]), key=len) for each in (texts, others)]
    lengths = [min(map(len, pair)) for pair in zip(*ranked, strict=True)]
    cut = [[words[:n] for words, n in zip(each, lengths, strict=True)] for each in ranked]
    first, second = (_distinct(ngrams(each, 2)[1][1]) for each in cut)
    return first, second


def _distinct(ids: Ids) -> float:
    return int(np.count_nonzero(np.bincount(ids))) / len(ids) if len(ids) else math.nan


def _repeat_rate(owners: Ids, ids: Ids) -> float:
    span = ids.max(initial=0) + 1
    firsts = np.diff(np.sort(owners * span + ids), prepend=-1) > 0  # `owners` is sorted too
    distinct, every = np.bincount(owners[firsts]), np.bincount(owners)
    return _mean(1 - distinct[every > 0] / every[every > 0])


def _mean(values: Iterable[float | None]) -> float:
    known = [value for value in values if value is not None]
    return fmean(known) if known else math.nan
