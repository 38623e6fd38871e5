"""Models that cannot take the tree, or could not, still compute a common opening once."""

from dataclasses import replace

import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import unprior
from unprior.engine.runners.base import Context, read_all
from unprior.engine.runners.forking import catching_up, families
from unprior.engine.runners.limits import CPU

OPENING = tiny.CORPUS * 7
PROMPTS = [f"{OPENING}{number} {'boats ' * (number % 5)}came in" for number in range(16)]
GREEDY = unprior.Sampling(temperature=0)


@pytest.mark.parametrize("name", ["qwen3_5", "qwen3_next", "gpt_oss", "lfm2", "jamba", "bloom"])
def test_sixteen_texts_with_one_opening_cost_little_more_than_one(name):
    built, counts = tiny.network(name), []
    with built.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: counts.append(inputs[0].numel())
    ):
        model = unprior.Model(built, tiny.tokenizer())
        one = len(tiny.tokenizer().encode(PROMPTS[0]))
        counts.clear()
        scores = unprior.score(model, [(prompt, " with the") for prompt in PROMPTS])
        assert sum(counts) < 2 * one
        counts.clear()
        samples = unprior.generate(model, PROMPTS, GREEDY, n=2, max_tokens=3, chat=False)
        assert sum(counts) < 2 * one
    for at in (0, 4, 13):
        expected = tiny.plain_score(built, tiny.tokenizer(), PROMPTS[at], " with the")
        assert scores[at] == pytest.approx(expected, abs=2e-4)
        greedy = tiny.plain_greedy(built, tiny.tokenizer().encode(PROMPTS[at]), 3)
        assert [sample.token_ids for sample in samples[at]] == [greedy, greedy]


rows = st.lists(st.sampled_from([[3] * 11, [4, 5, 6], [7], [8, 9]]), min_size=1, max_size=4)


@pytest.mark.parametrize("name", ["qwen3_5", "lfm2", "mamba", "gpt_neo"])
@settings(max_examples=8)
@given(st.lists(st.tuples(rows, st.integers(1, 2)), min_size=2, max_size=6), st.booleans())
def test_any_forest_reads_like_plain_passes(name, forest, last):
    built, model = tiny.pair(name)
    runner = model.backend().new_runner(limits=replace(CPU, fork_saving=0))
    contexts = [Context([0, 2, *(t for part in row for t in part)], reads) for row, reads in forest]
    for context in contexts:
        runner.open(context)
    for _ in range(1 if last else 3):
        with torch.inference_mode():
            logits = read_all(runner, contexts, last)
        plain = [tiny.plain_logits(built, c.tokens[:1], c.tokens[1:])[-c.reads :] for c in contexts]
        torch.testing.assert_close(logits, torch.cat(plain), atol=1e-4, rtol=0)
        for number, context in enumerate(contexts):
            context.tokens, context.reads = [*context.tokens, 10 + number], 1


def test_two_documents_after_one_system_prompt_are_each_computed_once():
    texts = [
        [1] * 70 + [document] * 2000 + [question] for document in (2, 3) for question in (4, 5, 6)
    ]
    limits = [len(text) - 1 for text in texts]
    assert families(texts, limits, 200) == [(2070, range(3)), (2070, range(3, 6))]


@given(st.lists(st.integers(0, 200), min_size=1, max_size=20))
def test_rows_catch_up_in_few_passes(behind):
    passes = list(catching_up(behind))
    assert [sum(size for rows, size in passes if at in rows) for at in range(len(behind))] == behind
    assert len(passes) <= max(behind).bit_length()


def test_texts_that_each_continue_the_last_are_all_grouped():
    texts = [[1] * length for length in range(2, 1500)]
    found = families(texts, [len(text) - 1 for text in texts], 200)
    assert [row for _, span in found for row in span] == [*range(len(texts))]
    assert all(length < len(texts[span[0]]) for length, span in found)
