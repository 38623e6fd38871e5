"""Batching: what is computed, and requests that come and go."""

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import unprior
from unprior.engine.decoding import admission
from unprior.engine.decoding.request import EncodedPrompt, Request
from unprior.engine.decoding.scheduler import Scheduler
from unprior.engine.generation import decode
from unprior.engine.runners.base import Context, read_all
from unprior.engine.settings import Generation
from unprior.sampling.chain import Sampler

GREEDY = unprior.Sampling(temperature=0)


def counted(**options):
    """A model, and the tokens and logits of each of its forward passes."""
    built, passes = tiny.network(), []
    built.register_forward_hook(
        lambda _, __, inputs, output: passes.append(
            (inputs["input_ids"].numel(), output.logits.shape[1])
        ),
        with_kwargs=True,
    )
    model = unprior.Model(built, tiny.tokenizer(), **options)
    passes.clear()
    return model, passes


def request(model, tokens, steps):
    sampler = Sampler(GREEDY, np.random.default_rng(0))
    return Request(model, [EncodedPrompt(tokens, steps)], sampler, Generation())


def test_a_common_prefix_is_computed_once_and_logits_only_where_read():
    model, passes = counted()
    pairs = [(tiny.CORPUS + "The", " cat sat on"), (tiny.CORPUS + "The", " cat came in")]
    unprior.score(model, pairs)
    wholes = [tiny.tokenizer().encode("".join(pair))[:-1] for pair in pairs]
    prefixes = {tuple(whole[: end + 1]) for whole in wholes for end in range(len(whole))}
    prompt = len(tiny.tokenizer().encode(pairs[0][0]))
    assert passes == [(len(prefixes), len(prefixes) - prompt + 1)]

    passes.clear()
    unprior.generate(model, pairs[0][0], n=8, max_tokens=1, chat=False)
    assert passes == [(prompt, 1)]


def test_a_decoder_remembers_a_conversation_s_earlier_turns():
    model, passes = counted()
    scheduler, options = Scheduler(model), Generation(max_tokens=1, chat=False)
    for text in (tiny.CORPUS + "The", tiny.CORPUS + "The cat sat"):
        list(decode(model, text, GREEDY, options, scheduler=scheduler))
    assert passes[1][0] == len(tiny.tokenizer().encode(" cat sat", add_special_tokens=False))


def test_finished_rows_make_way_for_waiting_ones():
    model, passes = counted()
    lengths = [2 + index % 9 for index in range(200)]
    requests = [request(model, [0, 3 + index], steps) for index, steps in enumerate(lengths)]
    assert sum(bool(ended) for *_, ended in Scheduler(model).run(requests)) == 200
    assert [logits for _, logits in passes[:10]] == [64] * 10


@pytest.mark.parametrize("name", ["mistral", "bloom", "jamba", "t5"])
def test_requests_join_and_leave_mid_flight(name):
    built, model = tiny.pair(name)
    prompts = [[0, 5, 6, 7], [0, 5, 6, 7], [0, 5, 9], [0, 5, 6, 7, 8, 200]]
    first, cancelled, second, third = (request(model, prompt, 12) for prompt in prompts)
    scheduler = Scheduler(model)
    script = {0: [first, cancelled], 2: [second], 7: [third]}
    for step in range(30):
        for newcomer in script.get(step, []):
            scheduler.add(newcomer)
        if step == 4:
            scheduler.cancel(cancelled)
        scheduler.step()
    assert cancelled.completion is None
    for done, prompt in ((first, prompts[0]), (second, prompts[2]), (third, prompts[3])):
        assert done.completion.token_ids == tiny.plain_greedy(built, prompt, 12)


def test_a_small_budget_is_kept_and_changes_no_sample(monkeypatch):
    built, roomy = tiny.pair()
    monkeypatch.setattr(admission, "HEADROOM", 2)  # so that rows outgrow what they were admitted on
    tight = unprior.Model(built, tiny.tokenizer(), memory=60 * roomy.backend().token_bytes)
    options = {"n": 6, "max_tokens": 30, "min_tokens": 30, "seed": 1, "chat": False}
    scheduler = Scheduler(tight)
    updates = list(decode(tight, "The cat", None, Generation(**options), scheduler=scheduler))
    completions = [u.completion for u in sorted(updates, key=lambda u: u.sample) if u.completion]
    assert [completions] == unprior.generate(roomy, "The cat", **options)
    assert scheduler._batch.runner._tree.size <= 60


words = st.lists(st.integers(3, 5), min_size=1, max_size=14)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.lists(words, min_size=1, max_size=5), st.integers(1, 3)), max_size=4))
def test_any_forest_reads_like_plain_passes_while_slots_are_reused(rounds):
    built, model = tiny.pair("gemma2")
    runner, kept = model.backend().new_runner(), []
    for sequences, reads in rounds:
        fresh = [Context(list(tokens), min(reads, len(tokens))) for tokens in sequences]
        for context in fresh:
            runner.open(context)
        contexts = kept + fresh
        with torch.inference_mode():
            logits = read_all(runner, contexts)
        expected = [
            tiny.plain_logits(built, c.tokens[:1], c.tokens[1:])[-c.reads :] for c in contexts
        ]
        torch.testing.assert_close(logits, torch.cat(expected), atol=1e-4, rtol=0)
        kept = contexts[::2]
        for context in contexts[1::2]:
            runner.close(context)
        for context in kept:
            context.tokens.append(4)


def test_samples_of_a_prompt_that_fills_the_budget_still_run_together():
    model, passes = counted(memory=300 * tiny.pair()[1].backend().token_bytes)
    unprior.generate(model, tiny.CORPUS * 7, n=8, max_tokens=16, min_tokens=16, chat=False, seed=0)
    assert passes[0][0] > 300
    assert len(passes) == 16
