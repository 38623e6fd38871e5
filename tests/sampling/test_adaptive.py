"""Adaptive-p and top-n-sigma, against their definitions worked one number at a time."""

import math
from statistics import pstdev

import numpy as np
import pytest
import tiny
import torch
from scipy.stats import chisquare

from unprior import Sampling, UsageError
from unprior.sampling.chain import Sampler, choose, process_logits

SHARES = [0.55, 0.3, 0.1, 0.049, 0.001]
KEPT = [share / 0.999 for share in SHARES[:4]]  # by min-p
ADAPTIVE = Sampling(adaptive_target=0.3, adaptive_decay=0.5, min_p=0.01)


def step(samplers):
    logits = torch.full((len(samplers), tiny.VOCAB), -torch.inf)
    logits[:, :5] = torch.tensor(SHARES).log()
    return choose(logits, samplers, tiny.pair()[1].protection)


def target_after(tokens):
    total, weight = 0.3 / (1 - 0.5), 1 / (1 - 0.5)
    for token in tokens:
        total, weight = KEPT[token] + 0.5 * total, 1 + 0.5 * weight
    return min(max(2 * 0.3 - total / weight, 0), 1)


def test_draws_follow_the_target_that_earlier_tokens_set():
    samplers = [Sampler(ADAPTIVE, np.random.default_rng(row)) for row in range(1500)]
    pairs = np.array([step(samplers), step(samplers)]).T
    for before, drawn in (([], pairs[:, 0]), ([2], pairs[pairs[:, 0] == 2, 1])):
        distances = [abs(share - target_after(before)) / 0.3 for share in KEPT]
        weights = np.array([math.exp(5 - 10 * x * x / (1 + x)) for x in distances])
        counts = np.bincount(drawn, minlength=4)
        assert chisquare(counts, weights / weights.sum() * len(drawn)).pvalue > 0.001


def test_a_token_that_is_taken_back_or_replaced_does_not_count():
    sampler = Sampler(ADAPTIVE, np.random.default_rng(0))
    tokens = [step([sampler])[0] for _ in range(12)]
    for history, counted in ((tokens, 12), (tokens[:7], 7), ([*tokens[:4], 99], 4)):
        sampler.begin([])
        sampler.history += history
        found = sampler.average.target(sampler.history, ADAPTIVE)
        assert found == pytest.approx(target_after(tokens[:counted]), abs=1e-6)


def test_adaptive_p_needs_a_truncation_and_leaves_greedy_text_alone():
    with pytest.raises(UsageError, match="add min_p"):
        Sampling(adaptive_target=0.5)
    greedy = Sampling(adaptive_target=0.1, temperature=0)
    assert step([Sampler(greedy, np.random.default_rng(0))]) == [0]


@pytest.mark.parametrize(("n", "temperature"), [(0.5, 1), (1, 1), (1, 3), (2.5, 0.5)])
def test_top_n_sigma_keeps_the_logits_near_the_best(n, temperature):
    logits = torch.randn(3, 40, generator=torch.Generator().manual_seed(0)) * 4 + 7
    logits[1, ::2] = logits[2, 1:] = -torch.inf
    samplers = [Sampler(Sampling(top_n_sigma=n, temperature=temperature), None)] * 3
    found, _ = process_logits(logits.clone(), samplers, tiny.pair()[1].protection, np.ones(3))
    for row, kept in zip(logits.tolist(), found.isfinite().tolist(), strict=True):
        floor = max(row) - n * pstdev(filter(math.isfinite, row))
        assert kept == [logit >= floor for logit in row]
