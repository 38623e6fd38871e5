"""The other samplers against transformers' own, and the draw against its distribution."""

import numpy as np
import pytest
import tiny
import torch
import transformers
from scipy.stats import chisquare

from unprior import Sampling, UsageError
from unprior.sampling import filters
from unprior.sampling.chain import Sampler, choose, process_logits
from unprior.sampling.draw import draw, noise_width
from unprior.sampling.protection import Protection

HISTORY = [3, 5, 5, 900]
REFERENCES = {  # in the order of the chain
    "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
    "typical_p": transformers.TypicalLogitsWarper,
    "eta_cutoff": transformers.EtaLogitsWarper,
}


def random_logits():
    """From nearly flat to sharply peaked."""
    noise = torch.randn(12, 3000, generator=torch.Generator().manual_seed(0))
    return noise * torch.linspace(0.1, 8, 12)[:, None]


def samplers(settings):
    return [
        Sampler(each, np.random.default_rng(row), [*HISTORY]) for row, each in enumerate(settings)
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 1.3},
        {"temperature": 0.7},
        *({"top_k": k} for k in (1, 40, 5000)),
        *({"top_p": p} for p in (1e-6, 0.5, 0.95)),
        *({"min_p": p} for p in (0.02, 1.0)),
        *({"typical_p": p} for p in (0.2, 0.95)),
        *({"eta_cutoff": p} for p in (3e-4, 0.9)),
        dict(zip(REFERENCES, (1.1, 1.4, 500, 0.97, 0.001, 0.9, 0.002), strict=True)),
    ],
    ids=str,
)
def test_equals_transformers(settings):
    expected = random_logits()
    for name, value in settings.items():
        expected = REFERENCES[name](value)(torch.tensor([HISTORY] * 12), expected)
    rows = samplers([Sampling(**settings)] * 12)
    result, _ = process_logits(random_logits(), rows, Protection(tiny.tokenizer(), ()), np.ones(12))
    assert torch.equal(result.isinf(), expected.isinf())
    torch.testing.assert_close(result.softmax(1), expected.softmax(1))


@pytest.mark.parametrize("mass", [0.1, 0.9, 0.99])
def test_the_cpu_and_gpu_ways_to_a_cutoff_agree(mass):
    logits = random_logits()
    probabilities = logits.softmax(1)
    for merit in (logits, -logits.abs()):
        by_sort = filters.cutoffs_by_sort(probabilities, merit, mass)
        assert torch.equal(filters.cutoffs(probabilities, merit, mass), by_sort)


def test_rows_with_different_settings_draw_as_they_would_alone():
    settings = [Sampling(temperature=0), Sampling(top_p=0.5), Sampling(temperature=3)] * 4
    protection = Protection(tiny.tokenizer(), ())
    together = choose(random_logits(), samplers(settings), protection)
    rows = zip(random_logits(), samplers(settings), strict=True)
    assert together == [choose(row[None], [sampler], protection)[0] for row, sampler in rows]


def noise(rows, vocab):
    return torch.rand(rows, noise_width(vocab), generator=torch.Generator().manual_seed(0))


def test_the_draw_follows_the_distribution():
    p = torch.zeros(300)
    tokens = [0, 1, 127, 128, 200, 299]
    p[tokens] = torch.tensor([0.3, 0.05, 0.15, 0.02, 0.08, 0.4])
    counts = np.bincount(draw(p.log().expand(20_000, -1), noise(20_000, 300)), minlength=300)
    assert counts[tokens].sum() == 20_000
    assert chisquare(counts[tokens], [6000, 1000, 3000, 400, 1600, 8000]).pvalue > 0.01


@pytest.mark.parametrize("extreme", [0.0, 1 - 2**-24])
def test_extreme_noise_never_draws_an_excluded_token(extreme):
    logits = torch.full((1, 300), -torch.inf)
    logits[0, 170] = 0
    assert draw(logits, torch.full((1, noise_width(300)), extreme)).tolist() == [170]


def test_rounding_does_not_change_a_draw():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(500, 20_000, generator=generator) * 3
    rounded = logits + torch.randn(logits.shape, generator=generator) * 2e-5
    assert draw(logits, noise(500, 20_000)).equal(draw(rounded, noise(500, 20_000)))


def test_presets():
    assert [Sampling.preset(name).xtc_probability for name in ("light", "medium", "strong")] == [
        0.25,
        0.5,
        1,
    ]
    assert Sampling.preset("medium", min_p=0.02) == Sampling(
        xtc_probability=0.5, xtc_threshold=0.1, min_p=0.02
    )
    with pytest.raises(UsageError, match="choose from off, baseline, light"):
        Sampling.preset("mild")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top_p": 1.5}, "top_p should be less than or equal to 1, got 1.5"),
        ({"temperature": float("nan")}, "temperature should be a finite number"),
        ({"topk": 3}, "unknown option 'topk'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UsageError, match=message):
        Sampling(**settings)
