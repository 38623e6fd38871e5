"""DRY and OpenAI's penalties, against published cases and a brute-force reference."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unprior import Sampling, UsageError
from unprior.sampling.chain import Sampler, process_logits

TEXTS = ["a", "b", "c", ":", "ab"]
PROTECTION = SimpleNamespace(vocabulary=SimpleNamespace(spell=lambda ids: [TEXTS[i] for i in ids]))


def sampler_after(prompt, **settings):
    sampler = Sampler(Sampling(**settings), np.random.default_rng(0))
    sampler.begin(prompt)
    return sampler


def shifts(sampler, vocab=5):
    return process_logits(torch.zeros(1, vocab), [sampler], PROTECTION, np.ones(1))[0][0]


@pytest.mark.parametrize(
    ("history", "multiplier", "allowed", "expected"),
    [
        ([0, 1], 1, 2, [0.25] * 4),
        ([0, 1, 2, 0, 1], 1, 2, [0.296923, 0.296923, 0.109232, 0.296923]),
        ([0, 1, 3, 4, 0, 1], 1, 2, [0.2] * 5),
        ([0, 1, 2, 0, 1], 2, 2, [0.241818, 0.241818, 0.032727, 0.241818, 0.241818]),
        ([0, 1, 2, 3, 4, 0, 1], 1, 4, [0.2] * 5),
    ],
)
def test_dry_gives_llama_cpp_s_test_values(history, multiplier, allowed, expected):
    dry = {"dry_multiplier": multiplier, "dry_base": 1.1, "dry_allowed_length": allowed}
    result = shifts(sampler_after(history, **dry), len(expected)).softmax(0)
    assert result.tolist() == pytest.approx(expected, abs=1e-5)


def brute_force(history, dry):
    def broken(run):
        """Whether a breaker ends inside the history's last `run` tokens."""
        before, whole = ("".join(TEXTS[t] for t in part) for part in (history[:-run], history))
        ends = range(len(before) + 1, len(whole) + 1)
        return any(whole[:end].endswith(dry.dry_sequence_breakers) for end in ends)

    window = history[-dry.dry_penalty_last_n :] if dry.dry_penalty_last_n > 0 else history
    penalties = [0.0] * len(TEXTS)
    for place, token in enumerate(window):
        for run in range(dry.dry_allowed_length, place + 1):
            free = broken(run) or any(each in TEXTS[token] for each in dry.dry_sequence_breakers)
            if window[place - run : place] == window[-run:] and not free:
                size = dry.dry_multiplier * dry.dry_base ** (run - dry.dry_allowed_length)
                penalties[token] = max(penalties[token], size)
    return penalties


phrases = st.sampled_from([[0], [1], [0, 1], [0, 1, 2], [0, 0, 0], [3], [4], [2, 0, 1, 2, 0]])
texts = st.lists(phrases, max_size=12).map(lambda parts: [token for p in parts for token in p])


@settings(max_examples=150)
@given(
    texts,
    texts,
    st.integers(1, 3),
    st.sampled_from([-1, 0, 3, 9]),
    st.sampled_from([(), (":",), ("bc", ":"), ("cab",)]),
)
def test_dry_equals_brute_force_at_every_step(prompt, reply, allowed, last_n, breakers):
    sampler = sampler_after(
        prompt,
        dry_multiplier=0.8,
        dry_base=1.1,
        dry_allowed_length=allowed,
        dry_penalty_last_n=last_n,
        dry_sequence_breakers=breakers,
    )
    for token in [*reply[:8], 0]:
        expected = brute_force(sampler.history, sampler.settings)
        assert (-shifts(sampler)).tolist() == pytest.approx(expected, rel=1e-5)
        sampler.history.append(token)


def test_dry_stays_finite_on_a_very_long_loop():
    sampler = sampler_after([0, 1] * 100_000, dry_multiplier=0.8)  # hours, were it quadratic
    result = shifts(sampler)
    assert -math.inf < result[0] < -1e6
    assert result[1:].tolist() == [0] * 4


def test_presence_and_frequency_count_the_sample_but_not_the_prompt():
    sampler = sampler_after([0, 1], presence_penalty=0.5, frequency_penalty=0.25)
    assert shifts(sampler).tolist() == [0] * 5
    sampler.history += [1, 2, 2, 2]
    assert shifts(sampler).tolist() == [0, -0.75, -1.25, 0, 0]


def test_logit_bias_comes_before_the_temperature_and_is_hashable():
    sampler = sampler_after([0], logit_bias={"1": 3, 4: -100}, temperature=2)
    assert shifts(sampler).tolist() == [0, 1.5, 0, 0, -50]
    assert {sampler.settings} == {Sampling(**sampler.settings.model_dump(mode="json"))}
    assert Sampling(logit_bias=["1", "3", "4", "-100"]).logit_bias == sampler.settings.logit_bias


@pytest.mark.parametrize(
    "bad", [{"logit_bias": {-1: 1}}, {"logit_bias": {1: 101}}, {"dry_base": 0.5}]
)
def test_bad_values_are_refused_by_name(bad):
    with pytest.raises(UsageError, match=next(iter(bad))):
        Sampling(**bad)
