"""How `score` splits text, and `contrast` against transformers' guided generation."""

import pytest
import tiny
import torch

import unprior
from unprior import UsageError
from unprior.engine.contrasting import Contrast


def test_a_space_scores_the_same_on_either_side_of_the_join(smol):
    first, second = unprior.score(
        smol, [("The keys to the cabinet", " are"), ("The keys to the cabinet ", "are")]
    )
    assert first == second
    assert -3 < first < 0


def test_an_empty_prompt_is_conditioned_on_bos_or_refused():
    built, model = tiny.pair()
    expected = tiny.plain_score(built, tiny.tokenizer(), "", "The cat")
    assert unprior.score(model, [("", "The cat")]) == pytest.approx([expected], abs=1e-4)
    with pytest.raises(UsageError, match="no BOS"):
        unprior.score(unprior.Model(built, tiny.tokenizer(bos=False)), [("", "The cat")])


def test_bos_comes_once_and_only_from_a_tokenizer_that_adds_it():
    built, model = tiny.pair()
    bare = tiny.tokenizer(bos=False)
    expected = tiny.plain_score(built, bare, "The", " cat")
    assert unprior.score(unprior.Model(built, bare), [("The", " cat")]) == pytest.approx([expected])
    with_bos = unprior.score(model, [("The", " cat")])
    assert unprior.score(model, [("<s>The", " cat")], chat_formatted=True) == with_bos != [expected]


def test_one_text_s_nan_reaches_no_other():
    built, tokenizer = tiny.network(), tiny.tokenizer()
    built.lm_head.weight = torch.nn.Parameter(built.lm_head.weight.clone())
    built.get_input_embeddings().weight.data[tokenizer.encode("~")[-1]] = torch.nan
    pairs = [("The cat", " sat"), ("The cat~", " sat"), ("The keys", " are")]
    expected = [tiny.plain_score(built, tokenizer, *pair) for pair in pairs]
    assert torch.tensor(expected).isnan().tolist() == [False, True, False]
    scores = unprior.score(unprior.Model(built, tokenizer), pairs)
    assert scores == pytest.approx(expected, abs=1e-4, nan_ok=True)


def test_an_encoder_decoder_scores_replies_of_every_length_together():
    built, model = tiny.pair("t5")
    pairs = [(tiny.CORPUS[: 5 + size % 7], tiny.CORPUS[:size]) for size in range(1, 60)]
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in pairs]
    assert unprior.score(model, pairs) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["llama", "bloom"])
def test_many_pairs_keep_their_order_across_batches(name):
    built, model = tiny.pair(name)
    pairs = [(f"{number * 7919} boats", " came in with the tide") for number in range(400)]
    reports = []
    scores = unprior.score(model, pairs, progress=lambda *report: reports.append(report))
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in pairs[::20]]
    assert scores[::20] == pytest.approx(expected, abs=2e-4)
    assert len(reports) > 1
    assert reports[-1] == (400, 400)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("The", " cat"), ("The", "")], "pair 2 has no continuation"),
        (("ab", "cd"), "pairs of strings"),
        ([(tiny.CORPUS * 40, " the")], "context holds 1,024"),
    ],
)
def test_mistakes_are_named(pairs, message):
    with pytest.raises(UsageError, match=message):
        unprior.score(tiny.pair()[1], pairs)


@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt2", "bloom"])
@pytest.mark.parametrize("weight", [1.0, 0.5])
def test_contrast_equals_guided_generation(name, weight):
    built, model = tiny.pair(name)
    pairs = [
        ("The cat sat on the mat", "The cat sat on the table"),
        ("A boat", "The keeper climbed"),
    ]
    results = unprior.contrast(model, pairs, weight=weight, max_tokens=12, stop=[])
    for pair, result in zip(pairs, results, strict=True):
        positive, negative = (torch.tensor([tiny.tokenizer().encode(text)]) for text in pair)
        output = built.generate(
            positive, guidance_scale=1 + weight, negative_prompt_ids=negative, max_new_tokens=12
        )
        assert result.token_ids == [t for t in output[0, positive.shape[1] :].tolist() if t != 1]


def test_the_plausibility_cut_keeps_out_a_token_that_is_only_unlikely_on_the_other_side():
    logits = torch.tensor([[0.6, 0.39, 0.01], [0.6, 0.399999, 1e-6]]).log()
    assert Contrast(weight=1, plausibility=0)(logits).argmax() == 2
    assert Contrast(weight=1, plausibility=0.1)(logits).argmax() == 0
