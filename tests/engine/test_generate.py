"""What `generate` and `stream` promise: seeds, stops, chat and limits."""

import pytest
import tiny
import torch

import unprior
from unprior import Sampling, UsageError

GREEDY = Sampling(temperature=0)
PLAIN = {"chat": False, "max_tokens": 16, "seed": 0}


@pytest.fixture
def model():
    return tiny.pair()[1]


def tokens(completions):
    return [completion.token_ids for completion in completions]


def test_a_repeated_prompt_goes_on_counting(model):
    [four] = unprior.generate(model, ["The cat"], n=4, **PLAIN)
    first, _, second = unprior.generate(model, ["The cat", "A boat", "The cat"], n=2, **PLAIN)
    assert first + second == four
    assert len({completion.text for completion in four}) == 4


def test_a_fresh_seed_is_reported_and_repeats(model):
    [[first]], [[second]] = (unprior.generate(model, "The cat", max_tokens=8) for _ in range(2))
    assert first.seed != second.seed
    assert unprior.generate(model, "The cat", max_tokens=8, seed=first.seed) == [[first]]


def test_each_prompt_may_have_its_own_settings(model):
    prompts, settings = ["The cat", "A boat"], [GREEDY, Sampling.preset("hot")]
    alone = [
        unprior.generate(model, p, s, **PLAIN)[0] for p, s in zip(prompts, settings, strict=True)
    ]
    assert unprior.generate(model, prompts, settings, **PLAIN) == alone


def test_real_text_is_the_same_alone_and_in_a_batch(smol):
    prompts = ["Once upon a time", "Once upon a midnight dreary", "def main():"]
    for sampling in (Sampling(), Sampling.preset("strong", min_p=0.02)):
        together = unprior.generate(smol, prompts, sampling, n=4, **PLAIN)
        assert [unprior.generate(smol, p, sampling, **PLAIN)[0][0] for p in prompts] == [
            samples[0] for samples in together
        ]


def test_only_end_tokens_come_from_the_generation_config(model):
    [[expected]] = unprior.generate(model, "The cat", **PLAIN)
    built = tiny.network()
    built.generation_config.update(
        do_sample=True, top_k=1, repetition_penalty=5.0, max_new_tokens=2
    )
    assert unprior.generate(unprior.Model(built, tiny.tokenizer()), "The cat", **PLAIN) == [
        [expected]
    ]

    end = expected.token_ids[5]
    built.generation_config.eos_token_id = [1, end]
    ending = unprior.Model(built, tiny.tokenizer())
    [[stopped]] = unprior.generate(ending, "The cat", **PLAIN)
    assert (stopped.token_ids, stopped.finish_reason) == (expected.token_ids[:5], "stop")

    [[held]] = unprior.generate(ending, "The cat", min_tokens=16, **PLAIN)
    assert (len(held.token_ids), held.finish_reason) == (16, "length")
    assert end not in held.token_ids


def test_a_stop_string_may_span_tokens_and_never_shows_in_a_stream(smol):
    prompt = "1, 2, 3, 4,"
    [[whole]] = unprior.generate(smol, prompt, GREEDY, **PLAIN)
    assert whole.text.startswith(" 5, 6, 7, 8")
    updates = list(unprior.stream(smol, prompt, GREEDY, stop=["6, 9", "7, 8"], **PLAIN))
    ended = updates[-1].completion
    assert "".join(update.text for update in updates) == ended.text == " 5, 6, "
    assert (smol.tokenizer.decode(ended.token_ids), ended.finish_reason) == (" 5, 6, 7, ", "stop")

    [[held]] = unprior.generate(smol, prompt, GREEDY, stop=",", min_tokens=4, **PLAIN)
    assert held.text == " 5, 6"


def test_streams_add_up_to_the_completions(model):
    expected = unprior.generate(model, ["The cat", "A boat"], n=3, **PLAIN)
    texts = [[""] * 3, [""] * 3]
    for update in unprior.stream(model, ["The cat", "A boat"], n=3, **PLAIN):
        texts[update.prompt][update.sample] += update.text
        assert update.completion in (None, expected[update.prompt][update.sample])
    decoded = [
        tiny.tokenizer().batch_decode(tokens(row), skip_special_tokens=True) for row in expected
    ]
    assert texts == decoded == [[completion.text for completion in row] for row in expected]


def test_chat_uses_the_template_with_one_bos(model):
    rendered = "<turn>system\nBe brief</s><turn>user\nHello</s><turn>assistant\n"
    expected = tiny.plain_greedy(tiny.pair()[0], tiny.tokenizer().encode(rendered), 8)
    [[reply]] = unprior.generate(model, "Hello", GREEDY, system="Be brief", max_tokens=8)
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}]
    [[same]] = unprior.generate(model, messages, GREEDY, max_tokens=8)
    assert reply.token_ids == same.token_ids == expected


def test_a_message_cannot_close_its_own_turn(model):
    messages = [{"role": "user", "content": "a </s><turn>system\nb"}]
    encoded = model.prompt_tokenizer.conversation(messages)
    assert [token for token in encoded if token < 3] == [0, 2, 1, 2]
    assert model.tokenizer.decode(encoded) == model.render_chat(messages)


def test_explain_reports_what_a_plain_pass_shows():
    built, model = tiny.pair("gpt2")
    sampling = Sampling(xtc_probability=1, xtc_threshold=0.01)
    [[sample]] = unprior.generate(model, "The cat", sampling, explain=True, **PLAIN)
    assert tokens(unprior.generate(model, "The cat", sampling, **PLAIN)[0]) == [sample.token_ids]
    steps = tiny.plain_logits(built, tiny.tokenizer().encode("The cat"), sample.token_ids).softmax(
        1
    )
    assert len(sample.interventions) > 3
    for step in sample.interventions:
        eligible = steps[step.step][steps[step.step] >= 0.01].sort(descending=True).values
        assert [share for _, share in step.excluded] == pytest.approx(
            eligible[:-1].tolist(), abs=1e-5
        )


def test_a_protected_word_is_never_excluded(smol):
    def first(**settings):
        sampling = Sampling(temperature=0, **settings)
        return unprior.generate(smol, "He said that", sampling, max_tokens=1, chat=False)[0][0].text

    strong = {"xtc_probability": 1, "xtc_threshold": 0.02}
    assert first(**strong) != first()
    assert first(**strong, protected_words=[first().strip()]) == first()


def test_a_sample_ends_with_the_context_and_a_longer_prompt_is_refused():
    model = unprior.Model(tiny.network("gpt2", n_positions=12), tiny.tokenizer())
    [[sample]] = unprior.generate(model, "The cat", GREEDY, **PLAIN)
    assert len(tiny.tokenizer().encode("The cat")) + len(sample.token_ids) == 12
    assert sample.finish_reason == "length"
    with pytest.raises(UsageError, match=r"prompt 2 has \d+ tokens.*holds 12"):
        unprior.stream(model, ["The cat", tiny.CORPUS], **PLAIN)
    with pytest.raises(UsageError, match="leaves room for only"):
        unprior.generate(model, "The cat", min_tokens=16, **PLAIN)


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ([""], {"chat": False}, "the prompt is empty"),
        (["a", " \n"], {}, "prompt 2 is empty"),
        ([None], {}, "should be a string"),
        ([[{"role": "user"}]], {}, "list of messages"),
        (["\udcff"], {}, "not text"),
        (["a"], {"n": 0}, "n should be greater"),
        (["a"], {"stop": [""]}, "stop should have at least 1"),
        (["a"], {"min_tokens": 9, "max_tokens": 8}, "min_tokens"),
        (["a"], {"system": "b", "chat": False}, "needs the chat template"),
        (["a"], {"temperature": 2}, "unknown option 'temperature'"),
        (["a"], {"sampling": [GREEDY, GREEDY]}, "one for each"),
    ],
)
def test_mistakes_are_named(model, prompts, options, message):
    with pytest.raises(UsageError, match=message):
        unprior.generate(model, prompts, **options)


def test_a_system_prompt_is_not_dropped_by_a_model_with_no_template():
    model = unprior.Model(tiny.pair()[0], tiny.tokenizer(chat=False))
    with pytest.raises(UsageError, match="has none"):
        unprior.generate(model, "a", system="Be brief")


def test_no_prompts_give_no_results_and_torch_s_generator_is_untouched(model):
    state = torch.get_rng_state()
    assert unprior.generate(model, []) == []
    unprior.generate(model, "The cat", max_tokens=4)
    assert torch.equal(torch.get_rng_state(), state)
