"""What a server asks of the scheduler: prompts' log-probabilities, and fair shares."""

import pytest
import tiny
import torch

import unprior
from unprior.engine import Scheduler, requests_for
from unprior.engine.settings import Generation

GREEDY = unprior.Sampling(temperature=0)
LONG = "0123456789" * 90


def requests(model, prompt, steps=3, **options):
    options = Generation(max_tokens=steps, chat=False, seed=0, **{"min_tokens": steps} | options)
    return requests_for(model, prompt, GREEDY, options)


def steps_until_done(scheduler, *awaited):
    for count in range(1, 500):
        scheduler.step()
        if all(request.finished for request in awaited):
            return count
    raise AssertionError("they never finished")


def add_scored(scheduler, prompt, top=2):
    [request], entries = requests(scheduler.model, prompt, logprobs=top, min_tokens=0), []
    scheduler.add(request, prompt_logprobs=entries)
    return request, entries


def assert_plain(built, prompt, request, entries):
    first, *rest = tiny.tokenizer().encode(prompt)
    logprobs = tiny.plain_logits(built, [first], rest).log_softmax(1)[:-1]
    assert [entry.token_id for entry in entries] == rest
    expected = logprobs[range(len(rest)), rest].tolist()
    assert [entry.logprob for entry in entries] == pytest.approx(expected, abs=2e-4)
    best = logprobs.topk(request.options.logprobs).indices.tolist()
    assert [[token for token, _ in entry.top] for entry in entries] == best
    assert request.completion.token_ids == tiny.plain_greedy(built, [first, *rest], 3)


@pytest.mark.parametrize("name", ["llama", "gemma2", "phi3_longrope", "bloom", "mamba"])
def test_prompt_logprobs_equal_a_plain_pass_whatever_came_before(name):
    built, model = tiny.pair(name)
    scheduler = Scheduler(model, keep_prefixes=True)
    for wave in (
        {"The cat": 2, "The cat sat": 1},
        {"The cat": 2, "The cat sat on the mat. " + tiny.CORPUS: 2, "The cat sat": 3},
    ):
        scored = {prompt: add_scored(scheduler, prompt, top) for prompt, top in wave.items()}
        steps_until_done(scheduler, *(request for request, _ in scored.values()))
        for prompt, pair in scored.items():
            assert_plain(built, prompt, *pair)


def test_a_scored_prefix_is_not_computed_again(monkeypatch):
    built, model = tiny.pair()
    scheduler = Scheduler(model, keep_prefixes=True)
    steps_until_done(scheduler, add_scored(scheduler, tiny.CORPUS + "1")[0])
    run, reads = scheduler._batch.runner.run, []
    monkeypatch.setattr(
        scheduler._batch.runner,
        "run",
        lambda each, **how: reads.append(each[0].reads) or run(each, **how),
    )
    request, entries = add_scored(scheduler, tiny.CORPUS + "2")
    steps_until_done(scheduler, request)
    assert (reads, request.cached_tokens) == ([2, 1, 1], request.prompt_tokens - 1)
    assert_plain(built, tiny.CORPUS + "2", request, entries)


def test_decoding_goes_on_while_a_long_prompt_is_scored_or_cancelled():
    built, model = tiny.pair()
    scheduler, [running] = Scheduler(model, keep_prefixes=True), requests(model, "The cat", 6)
    scheduler.add(running)
    (request, entries), (cancelled, _) = (add_scored(scheduler, LONG + end) for end in "ab")
    assert [[each for each, _ in scheduler.step()] for _ in range(2)] == [[], [running]]
    scheduler.cancel(cancelled)
    steps_until_done(scheduler, running, request)
    assert_plain(built, LONG + "a", request, entries)
    assert (cancelled.finished, scheduler._batch.runner.held) == (False, 0)

    last, _ = add_scored(scheduler, "b" + LONG)
    assert scheduler.step() == []
    scheduler.cancel(last)
    assert scheduler._batch.runner.held == 0


def test_nan_in_one_scored_prompt_spares_the_others():
    built = tiny.network()
    with torch.no_grad():
        built.get_input_embeddings().weight[tiny.tokenizer().encode("#")[-1]] = torch.nan
    scheduler = Scheduler(unprior.Model(built, tiny.tokenizer()), keep_prefixes=True)
    (bad, _), good = add_scored(scheduler, "The cat # sat"), add_scored(scheduler, "The cat sat")
    steps_until_done(scheduler, bad, good[0])
    assert "NaN" in str(bad.error)
    assert_plain(built, "The cat sat", *good)


@pytest.mark.parametrize(
    ("name", "prompt", "n", "tokens"),
    [
        ("llama", "The cat", 16, 10**5),  # they fill the rows
        ("bloom", "The cat", 16, 10**5),
        ("llama", LONG[:400], 1, 2200),  # they fill the memory
        ("llama", LONG, 1, 10**5),  # their prompts take many passes
    ],
    ids=["rows", "padded rows", "memory", "long prompts"],
)
def test_large_groups_do_not_starve_a_small_one(name, prompt, n, tokens):
    built, roomy = tiny.pair(name)
    model = unprior.Model(built, tiny.tokenizer(), memory=tokens * roomy.backend().token_bytes)
    scheduler, steps = Scheduler(model, keep_prefixes=True), 12 if n > 1 else 110
    large = {f"{at}{prompt}": requests(model, f"{at}{prompt}", steps, n=n) for at in range(5)}
    for text, group in large.items():
        for request in group:
            scheduler.add(request, text)
    scheduler.step()
    scheduler.add(small := requests(model, "A boat")[0], "small")
    assert steps_until_done(scheduler, small) == 3

    steps_until_done(scheduler, *(request for group in large.values() for request in group))
    options = {"max_tokens": steps, "min_tokens": steps, "chat": False}
    alone = unprior.generate(roomy, list(large), GREEDY, **options)
    for group, [expected] in zip(large.values(), alone, strict=True):
        assert all(request.completion.token_ids == expected.token_ids for request in group)


def test_small_groups_do_not_starve_one_that_needs_all_the_memory():
    built, roomy = tiny.pair()
    model = unprior.Model(built, tiny.tokenizer(), memory=300 * roomy.backend().token_bytes)
    scheduler, [large] = Scheduler(model, keep_prefixes=True), requests(model, LONG)
    for step in range(20):
        scheduler.add(requests(model, f"{step} boats")[0], step)
        if step == 2:
            scheduler.add(large, "large")
        scheduler.step()
    assert large.completion
