"""What a request reports, guides, and a long-lived scheduler."""

import pytest
import tiny
import torch

import unprior
from unprior import Sampling
from unprior.engine.contrasting import Contrast
from unprior.engine.decoding.mixing import Batched, mixed
from unprior.engine.decoding.scheduler import Scheduler
from unprior.engine.generation import requests_for
from unprior.engine.settings import Generation

GREEDY = Sampling(temperature=0)
PLAIN = {"chat": False, "seed": 3}


class Against:
    """Weighs a prompt against the same one with a preamble."""

    def contexts(self, prompt, encode):
        return [encode(prompt), encode("The keeper. " + prompt)]

    def mix(self):
        return lambda logits: logits[0].mul_(2).sub_(logits[1])


class Fixed:
    """Replaces the model's logits."""

    def __init__(self, mix):
        self.mix = lambda: mix

    def contexts(self, prompt, encode):
        return [encode(prompt)]


def request(model, prompt, steps=6, guide=None):
    options = Generation(max_tokens=steps, min_tokens=steps, **PLAIN)
    return requests_for(model, prompt, GREEDY, options, guide=guide)[0]


def finish(scheduler, *requests):
    for each in requests:
        scheduler.add(each)
    ended = []
    while not all(each.finished for each in requests):
        ended += [each for each, _ in scheduler.step() if each.finished]
    assert sorted(map(id, ended)) == sorted(map(id, requests))
    return [each.completion and each.completion.token_ids for each in requests]


def alone(model, prompt, steps=6):
    return finish(Scheduler(model), request(model, prompt, steps))[0]


@pytest.mark.parametrize("guide", [None, Against()])
def test_logprobs_are_those_of_the_unmodified_model(guide):
    built, model = tiny.pair()
    sampling = Sampling(temperature=1.5, top_k=9, repetition_penalty=2, logit_bias={1: 3})
    prompts = ["The cat", "A boat"]
    options = {"max_tokens": 12, "min_tokens": 6, "logprobs": 3, "guide": guide, **PLAIN}
    results = unprior.generate(model, prompts, sampling, **options)
    for prompt, [completion] in zip(prompts, results, strict=True):
        ids = completion.token_ids
        expected = tiny.plain_logits(built, tiny.tokenizer().encode(prompt), ids).log_softmax(1)
        assert [each.token_id for each in completion.logprobs] == ids
        for each, row in zip(completion.logprobs, expected, strict=False):
            assert each.logprob == pytest.approx(row[each.token_id].item(), abs=1e-4)
            top = row.topk(3)
            assert [token for token, _ in each.top] == top.indices.tolist()
            assert [value for _, value in each.top] == pytest.approx(top.values.tolist(), abs=1e-4)


def test_each_request_gets_the_logprobs_that_it_asked_for_as_it_goes():
    model = tiny.pair()[1]
    scheduler = Scheduler(model)
    wanted = [Generation(logprobs=count, min_tokens=2, **PLAIN) for count in (None, 0, 2)]
    requests = [requests_for(model, "The cat", GREEDY, options)[0] for options in wanted]
    for each in requests:
        scheduler.add(each)
    scheduler.step()
    assert [[len(step.top) for step in each.logprobs] for each in requests] == [[], [0], [2]]


@pytest.mark.parametrize(
    ("prompt", "probability", "likeliest", "expected"),
    [
        ("a", 1, "x", (5, 5, 5, 2.5)),
        ("a", 0, "x", (5, 5, 0, 0)),
        ("```\n", 1, "x", (5, 5, 0, 0)),
        ("a", 1, "\n", (5, 0, 0, 0)),
    ],
)
def test_xtc_counts(prompt, probability, likeliest, expected):
    logits = torch.full((tiny.VOCAB,), -torch.inf)
    ids = [tiny.tokenizer().encode(text)[-1] for text in (likeliest, "y", "z")]
    logits[ids] = torch.tensor([0.5, 0.45, 0.05]).log()
    options = {"max_tokens": 5, "explain": True, "guide": Fixed(lambda _: logits), **PLAIN}
    sampling = Sampling(xtc_probability=probability)
    [[completion]] = unprior.generate(tiny.pair()[1], prompt, sampling, **options)
    xtc = completion.xtc
    assert (xtc.steps, xtc.could_act, xtc.acted, xtc.mass_removed) == pytest.approx(expected)


def test_a_guide_s_mix_goes_through_the_chain():
    built, model = tiny.pair()
    sampling = Sampling(temperature=0, logit_bias=dict.fromkeys(range(160), -100))
    [[completion]] = unprior.generate(
        model, "The cat", sampling, guide=Against(), max_tokens=8, **PLAIN
    )
    one, other = (
        tiny.plain_logits(built, tiny.tokenizer().encode(text), completion.token_ids[:-1])
        for text in ("The cat", "The keeper. The cat")
    )
    assert completion.token_ids == ((2 * one - other)[:, 160:].argmax(1) + 160).tolist()


def test_mixing_requests_together_gives_what_one_at_a_time_gives():
    model, shapes = tiny.pair()[1], []
    contrast = Contrast(weight=2, plausibility=0.3)
    batched = Batched(lambda logits: shapes.append(logits.shape[:-1]) or contrast(logits))
    requests = [request(model, "The cat", guide=each) for each in (Against(), None, Against())]
    requests[0].mix = requests[2].mix = batched
    logits = torch.randn(5, tiny.VOCAB)
    expected = torch.stack([contrast(logits[:2]), logits[2], contrast(logits[3:])])
    for together in (True, False):
        assert torch.equal(mixed(requests, logits, together=together), expected)
    assert shapes == [(2, 2), (2,), (2,)]


def test_requests_for_gives_what_generate_gives():
    model, sampling = tiny.pair()[1], Sampling.preset("medium")
    options = {"n": 3, "max_tokens": 8, **PLAIN}
    requests = requests_for(model, "The cat", sampling, Generation(**options))
    _, expected = unprior.generate(model, ["A boat", "The cat"], sampling, **options)
    assert finish(Scheduler(model), *requests) == [each.token_ids for each in expected]


def test_a_bias_on_an_unknown_id_is_refused_before_any_text():
    with pytest.raises(unprior.UsageError, match="from 0 to 319"):
        unprior.stream(tiny.pair()[1], "The cat", Sampling(logit_bias={tiny.VOCAB: 1}))


@pytest.mark.parametrize(
    ("mix", "error"),
    [
        (lambda logits: logits[0] * torch.nan, unprior.UsageError),
        (lambda logits: logits[0] - torch.inf, unprior.UsageError),
        (lambda logits: logits[7], IndexError),
    ],
)
def test_a_bad_row_fails_only_its_own_request(mix, error):
    model = tiny.pair()[1]
    scheduler, bad = Scheduler(model), request(model, "The cat", guide=Fixed(mix))
    assert finish(scheduler, bad, request(model, "The cat")) == [None, alone(model, "The cat")]
    assert isinstance(bad.error, error)
    assert scheduler._batch.runner.held == 0
    with pytest.raises(error):
        unprior.generate(model, "The cat", guide=Fixed(mix))


def test_nan_inside_the_model_does_not_reach_a_request_with_the_same_opening():
    built = tiny.network()
    with torch.no_grad():
        built.get_input_embeddings().weight[tiny.tokenizer().encode("#")[-1]] = torch.nan
    model = unprior.Model(built, tiny.tokenizer())
    assert model.path == "tree"
    scheduler, good = Scheduler(model, keep_prefixes=True), tiny.CORPUS + "The"
    bad, expected = request(model, tiny.CORPUS + "#"), alone(model, good)
    assert finish(scheduler, bad, request(model, good)) == [None, expected]
    assert "NaN" in str(bad.error)
    assert finish(scheduler, request(model, good)) == [expected]


def test_idle_prefixes_stay_cached_and_memory_stops_at_the_budget():
    built, roomy = tiny.pair()
    model = unprior.Model(built, tiny.tokenizer(), memory=400 * roomy.backend().token_bytes)
    scheduler = Scheduler(model, keep_prefixes=True)
    first, second = request(model, tiny.CORPUS + "The"), request(model, tiny.CORPUS + "The cat")
    finish(scheduler, first)
    finish(scheduler, request(model, "Another chat, in between: " + tiny.CORPUS))
    assert finish(scheduler, second) == [alone(model, tiny.CORPUS + "The cat")]
    assert (first.cached_tokens, second.cached_tokens) == (0, first.prompt_tokens)

    for number in range(20):
        prompt = f"{number} {tiny.CORPUS}"
        assert finish(scheduler, request(model, prompt, 2)) == [alone(model, prompt, 2)]
    assert {len(states) for states in scheduler._batch.runner._cache.layers.values()} == {400}


@pytest.mark.parametrize(("name", "waits"), [("llama", True), ("bloom", False)])
def test_running_rows_go_on_while_a_long_prompt_is_read(name, waits):
    model, long = tiny.pair(name)[1], "0123456789" * 90
    scheduler = Scheduler(model, keep_prefixes=True)
    running, newcomer = request(model, "The cat"), request(model, long)
    scheduler.add(running)
    scheduler.step()
    scheduler.add(newcomer)
    assert [each for each, _ in scheduler.step()] == ([running] if waits else [running, newcomer])
    assert [each for each, _ in scheduler.step()] == [running, newcomer]
    while scheduler.step():
        pass
    assert running.completion.token_ids == alone(model, "The cat")
    assert newcomer.completion.token_ids == alone(model, long)
