"""XTC against cases worked by hand, and its properties."""

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from unprior import Sampling, UsageError, apply_xtc
from unprior.sampling.chain import Sampler, choose, process_logits
from unprior.sampling.draw import NO_TOKEN
from unprior.sampling.protection import Protection
from unprior.sampling.vocabulary import Vocabulary


class Unprotected:
    vocabulary = Vocabulary(tiny.tokenizer())

    def mask(self, words, vocab, device):
        return torch.zeros(vocab, dtype=torch.bool)


def logits(*rows):
    return torch.tensor(rows).log()


def assert_distribution(result, *expected):
    torch.testing.assert_close(result.softmax(1), torch.tensor(expected).float(), atol=1e-3, rtol=0)


def samplers(count=1, **settings):
    sampling = Sampling(**{"xtc_probability": 1.0} | settings)
    return [Sampler(sampling, np.random.default_rng(row)) for row in range(count)]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0.09, [0, 0, 0, 1]),
        (0.1, [0, 0, 0, 1]),
        (0.19, [0, 0, 2 / 3, 1 / 3]),
        (0.29, [0, 1 / 2, 1 / 3, 1 / 6]),
        (0.39, [0.4, 0.3, 0.2, 0.1]),
        (1e-320, [0, 0, 0, 1]),
        (1.0, [0.4, 0.3, 0.2, 0.1]),
    ],
)
def test_thresholds(threshold, expected):
    assert_distribution(apply_xtc(logits([0.4, 0.3, 0.2, 0.1]), threshold), expected)


def test_rows_are_judged_apart():
    result = apply_xtc(logits([0.6, 0.25, 0.1, 0.05], [0.9, 0.05, 0.03, 0.02]), 0.2)
    assert_distribution(result, [0, 0.625, 0.25, 0.125], [0.9, 0.05, 0.03, 0.02])


def test_a_protected_token_that_would_go_spares_its_own_row_only():
    result = apply_xtc(logits([0.5, 0.3, 0.15, 0.05], [0.05, 0.5, 0.3, 0.15]), protected=[0])
    assert_distribution(result, [0.5, 0.3, 0.15, 0.05], [0.25, 0, 0, 0.75])


def test_a_protected_survivor_spares_nothing():
    result = apply_xtc(logits([0.5, 0.3, 0.15, 0.05]), protected=[2])
    assert_distribution(result, [0, 0, 0.75, 0.25])


def test_each_row_may_protect_other_tokens():
    mask = torch.tensor([[True, False], [False, False]])
    result = apply_xtc(logits([0.6, 0.4], [0.6, 0.4]), protected=mask)
    assert_distribution(result, [0.6, 0.4], [0, 1])


def test_of_equals_the_highest_id_stays():
    assert_distribution(apply_xtc(torch.zeros(1, 10)), [0] * 9 + [1])


@pytest.mark.parametrize(
    ("row", "settings", "expected"),
    [
        ([0.5, 0.3, 0.15, 0.05], {"top_k": 2}, [0, 1, 0, 0]),
        ([0.6, 0.3, 0.07, 0.03], {"temperature": 2}, [0, 0, 0.604, 0.396]),
        (
            [0.6, 0.3, 0.07, 0.03],
            {"temperature": 2, "temperature_last": True},
            [0, 0.556, 0.268, 0.176],
        ),
    ],
)
def test_order_of_the_chain(row, settings, expected):
    assert_distribution(
        process_logits(logits(row), samplers(**settings), Unprotected(), np.zeros(1))[0], expected
    )


def test_greedy_takes_the_best_survivor():
    assert choose(logits([0.5, 0.3, 0.2]), samplers(temperature=0), Unprotected()) == [2]


def test_acts_at_every_step():
    rows = samplers(2)
    steps = [choose(logits([0.6, 0.4], [0.6, 0.4]), rows, Unprotected()) for _ in range(20)]
    assert steps == [[1, 1]] * 20


def fired_in_apply_xtc():
    generator = torch.Generator().manual_seed(0)
    both = logits([0.6, 0.4], [0.6, 0.4])
    return torch.stack(
        [apply_xtc(both, 0.1, 0.5, generator=generator)[:, 0].isinf() for _ in range(1000)]
    )


def fired_in_the_chain():
    rows, both = samplers(2, xtc_probability=0.5, temperature=0), logits([0.6, 0.4], [0.6, 0.4])
    return torch.tensor([choose(both.clone(), rows, Unprotected()) for _ in range(1000)]) == 1


@pytest.mark.parametrize("run", [fired_in_apply_xtc, fired_in_the_chain])
def test_each_row_flips_its_own_repeatable_coin(run):
    fired = run()
    assert fired.float().mean(0).tolist() == pytest.approx([0.5, 0.5], abs=0.05)
    assert fired.all(1).float().mean().item() == pytest.approx(0.25, abs=0.05)
    assert torch.equal(fired, run())


def test_a_threshold_of_zero_is_refused_unless_xtc_is_off():
    with pytest.raises(UsageError, match="threshold of 0"):
        apply_xtc(logits([0.6, 0.4]), threshold=0, probability=0.5)
    with pytest.raises(UsageError, match="threshold of 0"):
        Sampling(xtc_threshold=0, xtc_probability=0.5)
    assert_distribution(apply_xtc(logits([0.6, 0.4]), threshold=0, probability=0), [0.6, 0.4])


@pytest.mark.parametrize(
    "arguments",
    [{"threshold": 1.5}, {"probability": -0.1}, {"threshold": np.nan}, {"protected": [2]}],
)
def test_values_out_of_range_are_refused(arguments):
    with pytest.raises(UsageError, match="should be from 0 to 1"):
        apply_xtc(logits([0.6, 0.4]), **arguments)


@pytest.mark.parametrize("row", [[0.0, torch.nan, 1.0], [-torch.inf] * 3, [0.0, torch.inf, 1.0]])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0},
        {"top_k": 1},
        {"top_p": 0.5},
        {"min_p": 0.1},
        {"typical_p": 0.5},
        {"eta_cutoff": 0.1},
    ],
)
def test_broken_logits_give_no_token(row, settings):
    rows = torch.tensor([[0.0, 1.0, 2.0], row])
    sound, broken = choose(rows, samplers(2, **settings), Unprotected())
    assert sound in (0, 1, 2) and broken == NO_TOKEN


def test_one_survivor_in_float16_is_always_drawn():
    row = torch.full((50_000,), -torch.inf, dtype=torch.float16)
    row[[7, 31_234]] = torch.tensor([1.0, 0.5], dtype=torch.float16)
    assert apply_xtc(row[None]).dtype == torch.float16
    assert choose(row.repeat(200, 1), samplers(200), Unprotected()) == [31_234] * 200


def test_never_reads_a_value_back_from_the_device():
    # A meta tensor has no values, so anything that would wait for a GPU raises on it.
    result = apply_xtc(torch.empty(4, 1000, device="meta"), 0.1, 0.5, protected=[1, 2])
    assert result.shape == (4, 1000)


weights = st.lists(st.integers(1, 1000), min_size=2, max_size=30)


@given(weights, st.floats(0.01, 0.5), st.sets(st.integers(0, 1)))
def test_equals_the_definition_and_leaves_its_input(weights, threshold, protected):
    p = np.array(weights) / sum(weights)
    eligible = [token for token in range(len(p)) if p[token] >= threshold * (1 - 1e-6)]
    removed = sorted(eligible, key=lambda token: (-p[token], token))[:-1]
    given_logits = logits(p.tolist())
    expected = given_logits.clone()
    if not protected.intersection(removed):
        expected[0, removed] = -torch.inf
    assert torch.equal(apply_xtc(given_logits, threshold, protected=protected), expected)
    assert torch.equal(given_logits, logits(p.tolist()))


@given(weights, st.floats(0.01, 0.5), st.integers(0, 2**32))
def test_is_the_kl_projection_onto_the_survivors(weights, threshold, seed):
    p = np.array(weights) / sum(weights)
    q = apply_xtc(torch.tensor(p).log()[None], threshold).softmax(1)[0].numpy()
    kept = q > 0

    def divergence(distribution):
        return (distribution * np.log(distribution / p[kept])).sum(-1)

    assert q[kept] == pytest.approx(p[kept] / p[kept].sum())
    assert divergence(q[kept]) == pytest.approx(-np.log(p[kept].sum()), abs=1e-9)
    rivals = np.random.default_rng(seed).dirichlet(q[kept] * 50 + 1, size=50)
    assert divergence(rivals).min() >= divergence(q[kept]) - 1e-9


def test_default_and_added_protection():
    tokens = tiny.tokenizer()
    protection = Protection(tokens, eos_ids=[100])
    usual = protection.mask((), tiny.VOCAB, torch.device("cpu"))
    line_breaks = {token for token in range(tiny.VOCAB) if "\n" in tokens.decode([token])}
    assert set(usual.nonzero()[:, 0].tolist()) == {0, 1, 2, 100} | line_breaks

    added = protection.mask(("the",), tiny.VOCAB, torch.device("cpu")) & ~usual
    assert {" the", "The"} <= {tokens.decode(token) for token in added.nonzero()}
    assert " " not in {tokens.decode(token) for token in added.nonzero()}
