"""Patching against one hook and one plain forward pass for each cell."""

import json
from pathlib import Path

import pytest
import tiny
import torch

import unprior
from unprior import UsageError
from unprior.engine.intervention import SITES, Patch, Run
from unprior.engine.patching import encode_question, margin, rounding_noise

CLEAN = "The keeper sat on the mat and the cat sat on the stairs, with the"
CORRUPTED = "The keeper sat on the tide and the mat sat on the stairs, with the"
ANSWERS = (" cat", " keys to go")
IOI = Path(__file__).parents[3] / "shared" / "data" / "stroop" / "ioi_patching.json"

# The layers, the two modules whose outputs join the stream, and the one that takes the heads.
LLAMA = ("model.layers", "self_attn.o_proj", "mlp", "self_attn.o_proj")
NORMED = (
    "model.layers",
    "post_attention_layernorm",
    "post_feedforward_layernorm",
    "self_attn.o_proj",
)
MODULES = {
    **dict.fromkeys(["llama", "qwen2", "qwen3", "mistral", "mixtral", "phi3_longrope"], LLAMA),
    **dict.fromkeys(["gemma2", "gemma3", "olmo2"], NORMED),
    "gpt2": ("transformer.h", "attn.c_proj", "mlp", "attn.c_proj"),
    "gpt_neox": ("gpt_neox.layers", "attention.dense", "mlp", "attention.dense"),
    "gpt_neo": ("transformer.h", "attn.attention.out_proj", "mlp", "attn.attention.out_proj"),
    "bloom": ("transformer.h", "self_attention.dense", "mlp.dense_4h_to_h", "self_attention.dense"),
    "lfm2": ("model.layers", "self_attn.out_proj", "feed_forward", "self_attn.out_proj"),
}


def hooked(built, name, site, layer, edit):
    """Passes the activations at a site through `edit`, until the handle is closed."""
    stack, attention, mlp, heads = MODULES[name]
    block = built.get_submodule(stack)[layer]
    if site in ("resid_pre", "head"):
        module = block if site == "resid_pre" else block.get_submodule(heads)
        return module.register_forward_pre_hook(lambda _, args: (edit(args[0]), *args[1:]))
    module = block.get_submodule({"resid_post": "", "attn_out": attention, "mlp_out": mlp}[site])
    return module.register_forward_hook(
        lambda _, __, out: edit(out) if torch.is_tensor(out) else (edit(out[0]), *out[1:])
    )


def recorded(built, name, site, layer, text):
    seen = []
    with hooked(built, name, site, layer, lambda states: seen.append(states.clone()) or states):
        tiny.plain_logits(built, tiny.tokenizer().encode(text), [])
    return seen[0][0]


def plain_margin(built, text):
    target, distractor = (tiny.plain_score(built, tiny.tokenizer(), text, a) for a in ANSWERS)
    return target - distractor


def reference(built, name, site, layer, positions, head=None):
    if site == "resid_mid":  # the attention output that brings the stream to the clean run's value
        site = "attn_out"
        values = (
            recorded(built, name, "attn_out", layer, CLEAN)
            + recorded(built, name, "resid_pre", layer, CLEAN)
            - recorded(built, name, "resid_pre", layer, CORRUPTED)
        )
    else:
        values = recorded(built, name, site, layer, CLEAN)
    columns = slice(None) if head is None else torch.arange(values.shape[1]).chunk(4)[head]

    def edit(states):
        states = states.clone()
        for position in positions:
            states[0, position, columns] = values[position, columns]
        return states

    with hooked(built, name, site, layer, edit):
        return plain_margin(built, CORRUPTED)


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("name", MODULES)
def test_equals_one_hook_for_each_cell(name, site):
    built, model = tiny.pair(name)
    if (name, site) == ("gpt_neox", "resid_mid"):
        with pytest.raises(UsageError, match="gpt_neox model has no resid_mid"):
            unprior.patch(model, CLEAN, CORRUPTED, *ANSWERS, site)
        return
    layers = [1] if name == "lfm2" else [0, 1, 2]
    positions = [2, 8, 9, 11, -2, -1, [8, 11, 13]]
    grid = unprior.patch(
        model, CLEAN, CORRUPTED, *ANSWERS, site, layers=layers, positions=positions
    )
    expected = [
        [
            reference(built, name, site, layer, column, index if site == "head" else None)
            for index, column in enumerate(grid.positions)
        ]
        for layer in layers
    ]
    torch.testing.assert_close(grid.margins, torch.tensor(expected), atol=2e-4, rtol=0)
    assert (grid.margins - grid.corrupted).abs().max() > 2e-3
    assert grid.clean == pytest.approx(plain_margin(built, CLEAN), abs=2e-4)
    assert grid.corrupted == pytest.approx(plain_margin(built, CORRUPTED), abs=2e-4)


@pytest.mark.parametrize("name", ["llama", "granite", "jamba"])
def test_identities(name):
    model = tiny.pair(name)[1]
    before, after = (
        unprior.patch(model, CLEAN, CORRUPTED, *ANSWERS, s) for s in ("resid_pre", "resid_post")
    )
    torch.testing.assert_close(after.margins[:-1], before.margins[1:], atol=1e-4, rtol=0)
    assert (before.margins[:, :8] == before.corrupted).all()
    assert (after.margins[-1, :-1] == after.corrupted).all()

    both = unprior.patch(model, CLEAN, CORRUPTED, *ANSWERS, layers=[0], positions=[[8, 11]])
    assert both.recovery.item() == pytest.approx(1, abs=1e-3)

    itself = unprior.patch(model, CLEAN, CLEAN, *ANSWERS)
    assert (itself.margins == itself.corrupted).all()
    assert itself.degenerate
    assert itself.recovery.isnan().all()


def test_a_patch_may_mix_donors_and_move_positions():
    built, model = tiny.pair()
    prompt, answers = encode_question(model, CORRUPTED, ANSWERS)
    run = Run(model, prompt, answers, [])
    donors = [
        Run(model, *encode_question(model, text, ANSWERS), []) for text in ("The cat", "The tide")
    ]
    values = torch.stack([donor.at("resid_pre", 0)[-1] for donor in donors])
    patched = run.patched([Patch("resid_pre", 0, [11, 8], values)])
    swapped = "The keeper sat on the tide and the cat sat on the stairs, with the"
    assert margin(patched).item() == pytest.approx(plain_margin(built, swapped), abs=2e-4)
    logits = tiny.plain_logits(built, tiny.tokenizer().encode(swapped), [])
    assert patched.logits[0, 0].item() == pytest.approx(logits[0, answers[0][0]].item(), abs=2e-4)


def test_a_long_prompt_spans_passes_and_batches():
    built, model = tiny.pair("gemma2")
    tail = " and the" + " keeper sat on the stairs," * 100 + " with the"
    grid = unprior.patch(
        model, "The cat" + tail, "The mat" + tail, *ANSWERS, positions=[[1, 2, 3]] * 6
    )
    assert grid.margins[0].tolist() == pytest.approx(
        [plain_margin(built, "The cat" + tail)] * 6, abs=2e-4
    )


def test_the_caller_s_hooks_count_and_ours_never_stay():
    built, failing = tiny.network(), []

    def steer(_, __, output):
        if failing:
            raise ZeroDivisionError
        return output * 2

    handle = built.model.layers[1].mlp.register_forward_hook(steer)
    model = unprior.Model(built, tiny.tokenizer())
    grid = unprior.patch(model, CLEAN, CORRUPTED, *ANSWERS, layers=[1], positions=[11])
    assert grid.margins.item() == pytest.approx(
        reference(built, "llama", "resid_pre", 1, [11]), abs=2e-4
    )
    failing.append(True)
    with pytest.raises(ZeroDivisionError):
        unprior.patch(model, CLEAN, CORRUPTED, *ANSWERS)
    hooks = [
        key
        for module in built.modules()
        for key in (*module._forward_hooks, *module._forward_pre_hooks)
    ]
    assert hooks == [handle.id]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("llama", {"clean": "The"}, "tokens and the corrupted one"),
        ("llama", {"site": "resid"}, "unknown site 'resid'"),
        ("llama", {"site": ["head"]}, "site should be a string"),
        ("llama", {"clean": None}, "clean should be a string"),
        ("llama", {"target": 7}, "target should be a string"),
        ("llama", {"layers": "all"}, "a layer should be a whole number, got 'all'"),
        ("llama", {"layers": slice(2)}, "a layer should be a whole number"),
        ("llama", {"positions": [[1.5]]}, "a position should be a whole number"),
        ("llama", {"layers": [3]}, "no layer 3"),
        ("llama", {"positions": [99]}, "no position 99"),
        ("lfm2", {"site": "head"}, "layer 0 of this lfm2 model has no head"),
        (
            "phi3_longrope",
            {"clean": "The" + " cat" * 14, "corrupted": "The" + " mat" * 14, "target": " cat sat"},
            "crosses",
        ),
        ("t5", {}, "use a causal model"),
    ],
)
def test_mistakes_are_named(name, changes, message):
    arguments = {"clean": CLEAN, "corrupted": CORRUPTED, "target": " cat", "distractor": " mat"}
    with pytest.raises(UsageError, match=message):
        unprior.patch(tiny.pair(name)[1], **arguments | changes)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("cause", ["large logits", "sharp attention"])
def test_noise_covers_what_half_precision_does_to_the_margins(cause, dtype):
    built = tiny.network("gpt2", tie_word_embeddings=False).requires_grad_(False)
    if cause == "large logits":  # as GPT-2's, which all lie near -100
        built.transformer.ln_f.bias[0] = 10
        built.lm_head.weight[:, 0] = -10
    else:
        built.lm_head.weight *= 4
        for block in built.transformer.h:
            block.attn.c_attn.weight *= 4
    exact, rounded = (
        unprior.patch(unprior.Model(built.to(each), tiny.tokenizer()), CLEAN, CORRUPTED, *ANSWERS)
        for each in (torch.float32, dtype)
    )
    errors = rounded.margins - exact.margins
    widest = (errors.max() - errors.min()).item()
    assert 32 * torch.finfo(dtype).eps < widest <= rounded.noise < 10 * widest
    assert rounding_noise(unprior.Model(built, tiny.tokenizer())) > 32 * torch.finfo(dtype).eps


@pytest.mark.skipif(not IOI.exists(), reason="needs the published grid in ../shared/data/stroop")
def test_matches_the_published_gpt2_grid():
    published, model = json.loads(IOI.read_text()), unprior.load("openai-community/gpt2")
    prompts = ["<|endoftext|>" + prompt for prompt in published["prompts"]]
    grids = [
        unprior.patch(model, prompt, prompts[index ^ 1], *published["answers_correct_wrong"][index])
        for index, prompt in enumerate(prompts)
    ]
    gap = sum(grid.clean - grid.corrupted for grid in grids)
    recovery = sum(grid.margins - grid.corrupted for grid in grids) / gap
    expected = torch.tensor(published["resid_pre_layer_by_pos"])
    torch.testing.assert_close(recovery, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("site", "layer", "position", "head", "message"),
    [
        ("head", 0, 1, 99, "no head 99"),
        ("head", 9, 1, 0, "no layer 9"),
        ("head", 0, 99, 0, "no position 99"),
        ("mlp_out", 0, 1, None, "did not keep mlp_out"),
    ],
)
def test_a_patch_outside_the_run_is_refused(site, layer, position, head, message):
    model = tiny.pair()[1]
    run = Run(model, *encode_question(model, CLEAN, ANSWERS), ["head"])
    with pytest.raises(UsageError, match=message):
        run.patched([Patch(site, layer, [position], torch.zeros(1, 32), head)])


@pytest.mark.parametrize("name", ["llama", "lfm2"])
def test_patches_that_begin_alike_give_what_each_gives_alone(name):
    model = tiny.pair(name)[1]
    question = encode_question(model, CORRUPTED, ANSWERS)
    values = torch.randn(4, 32, generator=torch.Generator().manual_seed(0))
    patches = [
        Patch(site, layer, positions, values[rows])
        for site in ("resid_pre", "mlp_out")
        for layer in (0, 1)
        for positions, rows in [([3], [0]), ([3, 7], [0, 1]), ([7, 3], [2, 0]), ([3, 7], [3, 1])]
    ]
    alone = [Run(model, *question, SITES[:5]).patched([each]).logits for each in patches]
    run = Run(model, *question, SITES[:5])
    for _ in range(2):  # the second time, the branches are cached
        together = run.patched(patches * 2).logits
        torch.testing.assert_close(together, torch.cat(alone * 2), atol=1e-4, rtol=0)
