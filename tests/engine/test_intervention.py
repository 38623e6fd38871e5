"""`Patch` in `score` and `generate`, `activations` and the logit lens, against plain hooks."""

from dataclasses import replace

import pytest
import tiny
import torch
from plain_hooks import ANSWERS, CLEAN, CORRUPTED, MODULES, all_hooked, channels, recorded, setting

import unprior
from unprior import Patch, UsageError
from unprior.engine.hooks.editing import HookedContext
from unprior.engine.patching import encode_question
from unprior.engine.runners import limits
from unprior.engine.tracing import tracer

PROMPTS = [CLEAN, CORRUPTED, CLEAN + " cat", "The cat sat on the"]
VECTOR, ROWS = torch.randn(3, 32, generator=torch.Generator().manual_seed(0)).split([1, 2])
GREEDY = unprior.Sampling(temperature=0)
PATCHES = [
    Patch("head", 1, head=[0, 3], scale=0),
    Patch("resid_post", 0, slice(-2, None), add=VECTOR[0]),
    Patch("attn_out", 1, [-1, 1], ROWS),
    Patch("attn_out", 1, -1, scale=2, add=0.5),
    Patch("value", 1, 3, VECTOR[0, :8], head=1),
    Patch("mlp_out", [0, -1], 7, scale=-3),
]


def plain_edits(name, length):
    """`PATCHES` as hooks, for a prompt of this length."""

    def knock_out(states):
        for head in (0, 3):
            states[:, channels(name, "head", head)] = 0

    def replace_rows(states):
        states[[length - 1, 1]] = ROWS
        states[length - 1] = states[length - 1] * 2 + 0.5

    return [
        ("head", 1, knock_out),
        ("resid_post", 0, lambda states: states[length - 2 :].add_(VECTOR)),
        ("attn_out", 1, replace_rows),
        ("value", 1, lambda states: states[3, channels(name, "value", 1)].copy_(VECTOR[0, :8])),
        *(("mlp_out", layer, lambda states: states[7:8].mul_(-3)) for layer in (0, 2)),
    ]


@pytest.mark.parametrize("name", [name for name in MODULES if name != "qwen3"])
def test_patches_apply_together_in_score_and_generate(name, monkeypatch):
    monkeypatch.setattr(limits, "CPU", replace(limits.CPU, fork_saving=0))
    built, model = tiny.pair(name)
    pairs = [(prompt, answer) for prompt in PROMPTS for answer in ANSWERS]
    scores = unprior.score(model, pairs, patches=PATCHES)
    options = {"n": 2, "max_tokens": 4, "chat": False}
    samples = unprior.generate(model, PROMPTS, GREEDY, patches=PATCHES, **options)
    for number, prompt in enumerate(PROMPTS):
        tokens = tiny.tokenizer().encode(prompt)
        with all_hooked(built, name, plain_edits(name, len(tokens))):
            expected = [tiny.plain_score(built, tiny.tokenizer(), prompt, x) for x in ANSWERS]
            greedy = tiny.plain_greedy(built, tokens, 4)
        assert scores[2 * number : 2 * number + 2] == pytest.approx(expected, abs=2e-4)
        assert [sample.token_ids for sample in samples[number]] == [greedy] * 2
    plain = tiny.plain_score(built, tiny.tokenizer(), *pairs[0])
    assert unprior.score(model, pairs[:1]) == pytest.approx([plain], abs=2e-4)
    assert abs(scores[0] - plain) > 2e-3


@pytest.mark.parametrize("name", ["llama", "lfm2"])
@pytest.mark.parametrize("positions", [None, -1])
def test_a_common_opening_is_computed_once(name, positions, monkeypatch):
    counts, during = [], HookedContext.during
    monkeypatch.setattr(
        HookedContext, "during", lambda x, y: counts.append(len(y.owners)) or during(x, y)
    )
    prompts = [tiny.CORPUS * 4 + prompt for prompt in PROMPTS]
    patch = Patch("resid_pre", 1, positions, add=VECTOR)
    unprior.generate(tiny.pair(name)[1], prompts, patches=patch, n=2, max_tokens=2, chat=False)
    assert 1 < sum(counts) / len(tiny.tokenizer().encode(prompts[0])) < 1.7


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_steering_between_fused_layers(name):
    (built, model), tokens = tiny.pair(name), tiny.tokenizer().encode(CLEAN)
    options = {"patches": PATCHES[1], "max_tokens": 6, "chat": False}
    [[sample]] = unprior.generate(model, CLEAN, GREEDY, **options)
    with all_hooked(built, name, plain_edits(name, len(tokens))[1:2]):
        assert sample.token_ids == tiny.plain_greedy(built, tokens, 6)
    assert sample.token_ids != tiny.plain_greedy(built, tokens, 6)


def test_a_rewound_sample_keeps_its_patches():
    model, options = tiny.pair()[1], {"max_tokens": 8, "chat": False, "patches": PATCHES}
    [[free]] = unprior.generate(model, CLEAN, GREEDY, **options)
    [[steered]] = unprior.generate(model, CLEAN, GREEDY, ban="regex:\\d{9}", **options)
    assert steered.token_ids == free.token_ids


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (lambda: Patch("head", 0), "needs values, scale or add"),
        (lambda: Patch("heads", 0, scale=0), "unknown site 'heads'"),
        (lambda: Patch("head", 0, scale=float("nan")), "finite number"),
        (lambda: Patch("head", 3, scale=0), "no layer 3"),
        (lambda: Patch("head", 0, head=[0, 4], scale=0), "no head 4"),
        (lambda: Patch("head", 0, neuron=1, scale=0), "head has no neurons"),
        (lambda: Patch("head", 0, -99, scale=0), "no position -99"),
        (lambda: Patch("head", 0, 999, scale=0), "no position 999"),
        (lambda: Patch("head", 0, slice(0, 4, 2), scale=0), "takes no step"),
        (lambda: Patch("head", 0, head=1, add=torch.ones(5)), "width 32 or 8"),
        (lambda: Patch("head", 0, [1, 2, 3], ROWS), r"or the shape \[1, 3, 32\]"),
        (lambda: Patch("head", 0, values="mean"), "a tensor or a number"),
        (lambda: [("head", 0)], "a list of unprior.Patch"),
    ],
)
def test_mistakes_are_named(patch, message):
    with pytest.raises(UsageError, match=message):
        unprior.score(tiny.pair()[1], [(CLEAN, " cat")], patches=patch())
    with pytest.raises(UsageError, match=message):
        unprior.stream(tiny.pair()[1], CLEAN, patches=patch())


@pytest.mark.parametrize("name", MODULES)
def test_activations_equal_plain_hooks(name):
    built, model = tiny.pair(name)
    for site, layers in (("resid_pre", [2, 0]), ("key", [1]), ("mlp_out", [2])):
        found = unprior.activations(model, PROMPTS, site, layers=layers)
        ends = unprior.activations(model, PROMPTS, site, layers=layers, positions=[-1, -3])
        for prompt, whole, end in zip(PROMPTS, found, ends, strict=True):
            expected = torch.stack([recorded(built, name, site, n, prompt) for n in layers])
            torch.testing.assert_close(whole, expected, atol=1e-4, rtol=0)
            torch.testing.assert_close(end, expected[:, [-1, -3]], atol=1e-4, rtol=0)
    assert not found[0].is_inference()  # or no probe could be trained on it


def test_activations_stream_in_chunks_and_follow_patches(monkeypatch):
    built, model = tiny.pair()
    monkeypatch.setattr(tracer, "RECORDED_BYTES", 1)
    stream = unprior.stream_activations(model, PROMPTS[:3], "neuron", layers=-1, patches=PATCHES)
    for prompt, [found] in zip(PROMPTS[:3], stream, strict=True):
        with all_hooked(built, "llama", plain_edits("llama", len(found))):
            expected = recorded(built, "llama", "neuron", 2, prompt)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_activations_that_would_not_fit_are_refused(monkeypatch):
    model = tiny.pair()[1]
    monkeypatch.setattr(type(limits.psutil.virtual_memory()), "available", 50_000)
    with pytest.raises(UsageError, match="stream_activations"):
        unprior.activations(model, PROMPTS * 9)


@pytest.mark.parametrize("name", ["llama", "gemma2", "granite", "mamba"])
def test_the_lens_equals_the_model_cut_short(name):
    model = tiny.pair(name)[1]
    [lens] = unprior.logit_lens(model, CLEAN, positions=[3, -1], top=2, answers=" cat")
    tokens, [[cat]] = encode_question(model, CLEAN, [" cat"])
    for layer in range(3):
        cut = tiny.network(name)
        del cut.base_model.layers[layer + 1 :]
        expected = tiny.plain_logits(cut, tokens[:1], tokens[1:])[[3, -1]].log_softmax(1)
        assert torch.equal(lens.token_ids[layer], expected.topk(2).indices)
        torch.testing.assert_close(lens.probabilities[layer], expected.topk(2).values.exp())
        torch.testing.assert_close(lens.answers[" cat"][layer], expected[:, cat], atol=1e-4, rtol=0)
    assert lens.table["prediction"].iloc[-2] == model.tokenizer.decode(expected[1].argmax())
    assert name != "llama" or lens._repr_html_().startswith("<svg")


def test_a_patch_takes_activations_as_they_come_and_a_table_s_numbers():
    built, model = tiny.pair()
    [states] = unprior.activations(model, CLEAN, "head", layers=[2, 0], positions=[11, -1])
    patch = Patch("head", [2.0, 0.0], [11, -1], states, head=1.0)
    [score] = unprior.score(model, [(CORRUPTED, " cat")], patches=patch)
    positions, head = [11, len(tiny.tokenizer().encode(CLEAN)) - 1], channels("llama", "head", 1)
    edits = [
        ("head", n, setting(recorded(built, "llama", "head", n, CLEAN), positions, head))
        for n in (0, 2)
    ]
    with all_hooked(built, "llama", edits):
        expected = tiny.plain_score(built, tiny.tokenizer(), CORRUPTED, " cat")
    assert score == pytest.approx(expected, abs=1e-4)
    assert score != pytest.approx(unprior.score(model, [(CORRUPTED, " cat")])[0], abs=1e-3)
