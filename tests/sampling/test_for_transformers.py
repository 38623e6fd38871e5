"""The chain through real `generate` and `pipeline` calls."""

import copy

import pytest
import tiny
import torch
import transformers
from scipy.stats import chisquare

import unprior
from unprior import Sampling, XTCLogitsProcessor, generate_kwargs

PROMPTS = ["The cat", "A small boat came in with the tide, and", "Run:\n```\nthe", "the the the"]
GREEDY_XTC = {"temperature": 0, "xtc_probability": 1, "xtc_threshold": 0.01}
CHECKPOINT = {
    "do_sample": True,
    "temperature": 0.3,
    "top_k": 3,
    "top_p": 0.5,
    "min_p": 0.4,
    "repetition_penalty": 1.9,
    "no_repeat_ngram_size": 1,
    "num_beams": 2,
    "suppress_tokens": list(range(100, 200)),
}


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.padding_side = "left"
    return tokenizer


@pytest.fixture(scope="module")
def network():
    network = tiny.network()
    network.generation_config.update(**CHECKPOINT)
    return network


def replies(network, tokenizer, **arguments):
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    rows = network.generate(**inputs, max_new_tokens=24, **arguments)
    rows = [[*row, 1] for row in rows[:, inputs.input_ids.shape[1] :].tolist()]
    return [row[: row.index(1)] for row in rows]


def own(sampling):
    results = unprior.generate(tiny.pair()[1], PROMPTS, sampling, max_tokens=24, chat=False)
    return [completion for [completion] in results]


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"xtc_pause_in_code": False},
        {"top_k": 4, "repetition_penalty": 1.3},
        {"xtc_probability": 0, "dry_multiplier": 2, "dry_allowed_length": 1},
        {"presence_penalty": -1.5, "logit_bias": {40: 1}},
    ],
)
def test_a_padded_batch_gives_the_engine_s_tokens_each_time(network, tokenizer, more):
    sampling = Sampling(**GREEDY_XTC | more)
    arguments = generate_kwargs(tokenizer, sampling)
    expected = [completion.token_ids for completion in own(sampling)]
    assert replies(network, tokenizer, **arguments) == expected
    assert replies(network, tokenizer, **arguments) == expected
    assert not more or expected != [each.token_ids for each in own(Sampling(**GREEDY_XTC))]


def test_adaptive_p_steers_by_the_tokens_that_transformers_kept(tokenizer):
    processor = XTCLogitsProcessor(tokenizer, Sampling(adaptive_target=0.45, min_p=0.1))
    scores = torch.full((1, tiny.VOCAB), -torch.inf)
    scores[0, 5:7] = torch.tensor([0.8, 0.2]).log()
    ids = torch.tensor([[9]])
    for _ in range(200):
        ids = torch.cat([ids, processor(ids, scores).argmax(1, keepdim=True)], 1)
    # With a fixed target, the likelier token would have 4% of the draws.
    assert 0.3 < (ids[0, 1:] == 5).float().mean() < 0.45


def test_a_batched_pipeline_gives_the_engine_s_text(network, tokenizer):
    sampling = Sampling(**GREEDY_XTC)
    pipe = transformers.pipeline("text-generation", network, tokenizer=tokenizer, device="cpu")
    options = {"batch_size": 2, "max_new_tokens": 24, "return_tensors": True}
    results = pipe(PROMPTS, **options, **generate_kwargs(tokenizer, sampling))
    for prompt, [result], completion in zip(PROMPTS, results, own(sampling), strict=True):
        text = tokenizer.decode(result["generated_token_ids"], skip_special_tokens=True)
        assert text == prompt + completion.text


def test_the_draw_is_from_the_paper_s_order_with_nothing_inherited(network, tokenizer):
    inputs = tokenizer(["A small boat"], return_tensors="pt")
    sampling = Sampling(temperature=0.5, xtc_probability=1, xtc_threshold=0.02)
    shown = {"max_new_tokens": 1, "return_dict_in_generate": True, "output_scores": True}
    [scores] = network.generate(**inputs, **shown, **generate_kwargs(tokenizer, sampling)).scores

    expected = (tiny.plain_logits(network, inputs.input_ids[0].tolist(), [])[0] / 0.5).softmax(0)
    eligible = expected[expected >= 0.02]
    assert len(eligible) > 1
    expected[expected > eligible.min()] = 0
    torch.testing.assert_close(scores[0].softmax(0), expected / expected.sum())


def test_generate_draws_by_its_scores(network, tokenizer):
    inputs = tokenizer(["A small boat"], return_tensors="pt")
    sampling = Sampling(top_k=12, xtc_probability=1, xtc_threshold=0.1)
    shown = {"max_new_tokens": 1, "return_dict_in_generate": True, "output_scores": True}
    transformers.set_seed(0)
    output = network.generate(
        **inputs, **shown, **generate_kwargs(tokenizer, sampling), num_return_sequences=3000
    )
    expected = output.scores[0][0].double().softmax(0) * 3000
    counts = output.sequences[:, -1].bincount(minlength=tiny.VOCAB)
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001


def test_set_seed_repeats_a_run_and_rows_flip_their_own_coins(network, tokenizer):
    arguments = generate_kwargs(tokenizer, Sampling(xtc_probability=0.5, xtc_threshold=0.01))
    runs = []
    for seed in (0, 0, 1):
        transformers.set_seed(seed)
        runs.append(replies(network, tokenizer, **arguments))
    assert runs[0] == runs[1] != runs[2]

    scores = torch.full((400, tiny.VOCAB), -torch.inf)
    scores[:, 40:42] = torch.tensor([0.6, 0.4]).log()
    processed = arguments["logits_processor"](torch.full((400, 1), 50), scores)
    assert 160 < processed[:, 40].isinf().sum() < 240
    assert scores[:, 40].isfinite().all()


def test_rows_that_swap_places_keep_their_own_history(tokenizer):
    processor = XTCLogitsProcessor(tokenizer, Sampling(frequency_penalty=1))
    for rows in ([[9], [9]], [[9, 5], [9, 6]], [[9, 6, 6], [9, 5, 7]]):
        processed = processor(torch.tensor(rows), torch.zeros(2, tiny.VOCAB))
    assert processed[:, [5, 6, 7, 9]].tolist() == [[0, -2, 0, 0], [-1, 0, -1, 0]]


@pytest.mark.parametrize("settings", [GREEDY_XTC, {"temperature": 0, "repetition_penalty": 1.5}])
def test_an_encoder_decoder_works_too(tokenizer, settings):
    built, model = tiny.pair("t5")
    sampling = Sampling(**settings, dry_multiplier=1)
    inputs = tokenizer(["The cat"], return_tensors="pt")
    [row] = built.generate(**inputs, max_new_tokens=8, **generate_kwargs(tokenizer, sampling))
    [[completion]] = unprior.generate(model, "The cat", sampling, max_tokens=8, chat=False)
    assert row[1:].tolist() == completion.token_ids


def test_nan_is_an_error_and_never_token_0(tokenizer):
    processor = XTCLogitsProcessor(tokenizer, Sampling(temperature=0))
    with pytest.raises(unprior.UsageError, match="NaN"):
        processor(torch.tensor([[5]]), torch.full((1, tiny.VOCAB), torch.nan))
