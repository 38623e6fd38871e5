"""Patching against plain hooks, and one plain forward pass for each cell."""

import copy
import json
from pathlib import Path

import plain_hooks
import pytest
import tiny
import torch
from plain_hooks import ANSWERS, CLEAN, CORRUPTED, MODULES, plain_margin, reference

import unprior
from unprior import UsageError
from unprior.engine.intervention import SITES, Patch, Run
from unprior.engine.patching import encode_question, margin, rounding_noise

IOI = Path(__file__).parents[3] / "shared" / "data" / "stroop" / "ioi_patching.json"


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("name", MODULES)
def test_equals_one_hook_for_each_cell(name, site):
    built, model = tiny.pair(name)
    if site in plain_hooks.LACKING.get(name, ()):
        with pytest.raises(UsageError, match=f"{name} model has no {site}"):
            unprior.patch(model, CLEAN, CORRUPTED, *ANSWERS, site)
        return
    layers = [1] if name == "lfm2" else [0, 1, 2] if site.startswith("resid") else [1, 2]
    units = {"neurons": [5, -1]} if site == "neuron" else {}
    units |= {"heads": [0, -1]} if site in ("query", "key", "value", "head") else {}
    positions = [2, 9, -1, [8, 11, 13]]
    grid = unprior.patch(
        model, CLEAN, CORRUPTED, *ANSWERS, site, layers=layers, positions=positions, **units
    )
    columns = list(zip(grid.positions, *units.values() or [[None] * 4], strict=True))
    expected = [[reference(built, name, site, layer, *x) for x in columns] for layer in layers]
    torch.testing.assert_close(grid.margins, torch.tensor(expected), atol=1e-4, rtol=0)
    if (name, site) != ("lfm2", "query"):  # whose convolutions do not reach the last token
        assert (grid.margins - grid.corrupted).abs().max() > 5e-4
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
        ("llama", {"positions": torch.arange(9) > 7}, "got a mask"),
        ("llama", {"layers": [3]}, "no layer 3"),
        ("llama", {"positions": [99]}, "no position 99"),
        ("lfm2", {"site": "head"}, "layer 0 of this lfm2 model has no head"),
        (
            "phi3_longrope",
            {"clean": "The" + " cat" * 14, "corrupted": "The" + " mat" * 14, "target": " cat sat"},
            "crosses",
        ),
        ("llama", {"clean": [CLEAN] * 2, "target": [" cat"] * 3}, "2 for clean, 3 for target"),
        ("llama", {"clean": [CLEAN, "The"]}, "pair 2: the clean prompt has"),
        ("llama", {"clean": []}, "one or more pairs"),
        ("llama", {"target": None}, "should each be text"),
        ("llama", {"heads": [0]}, "resid_pre has no heads"),
        ("llama", {"site": "key", "heads": [2]}, "no head 2"),
        ("llama", {"direction": "up"}, "direction should be 'denoising' or 'noising'"),
        ("llama", {"metric": lambda logits: logits.mean()}, "should give a tensor"),
        ("llama", {"confirm": 3}, "confirm checks estimates"),
        ("llama", {"method": "attribution", "metric": "kl", "direction": "noising"}, "no gradient"),
        ("llama", {"method": "attribution", "receivers": "logits"}, "path patching is exact"),
        ("llama", {"receivers": [("query",)]}, "a receiver should be"),
        ("llama", {"receivers": "query"}, "a receiver should be"),
        ("llama", {"receivers": ("query", 1, 0), "layers": 2}, "no receiver comes after"),
        ("deepseek_v3", {"site": "key"}, "deepseek_v3 model has no key"),
        ("qwen3_5", {"site": "query", "layers": 1}, "has no query"),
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
    original = copy.deepcopy(built)
    exact, rounded = (
        unprior.patch(unprior.Model(built.to(each), tiny.tokenizer()), CLEAN, CORRUPTED, *ANSWERS)
        for each in (torch.float32, dtype)
    )
    errors = rounded.margins - exact.margins
    widest = (errors.max() - errors.min()).item()
    assert 32 * torch.finfo(dtype).eps < widest <= rounded.noise < 10 * widest
    wide, narrow = (
        tiny.plain_logits(each, tiny.tokenizer().encode(CLEAN), []).float().log_softmax(1)
        for each in (original, built)
    )
    kl = unprior.patch(unprior.Model(built, tiny.tokenizer()), CLEAN, CORRUPTED, metric="kl")
    assert (wide.exp() * (wide - narrow)).sum() < kl.noise < rounded.noise / 10
    assert rounding_noise(unprior.Model(built, tiny.tokenizer())) > 32 * torch.finfo(dtype).eps


@pytest.mark.skipif(not IOI.exists(), reason="needs the published grid in ../shared/data/stroop")
def test_matches_the_published_gpt2_grid():
    published, model = json.loads(IOI.read_text()), unprior.load("openai-community/gpt2")
    prompts = ["<|endoftext|>" + prompt for prompt in published["prompts"]]
    others = [prompts[index ^ 1] for index in range(len(prompts))]
    answers = zip(*published["answers_correct_wrong"], strict=True)
    recovery = unprior.patch(model, prompts, others, *answers).recovery
    expected = torch.tensor(published["resid_pre_layer_by_pos"])
    torch.testing.assert_close(recovery, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("site", "layer", "position", "head", "message"),
    [
        ("head", 0, 1, 99, "no head 99"),
        ("head", 9, 1, 0, "no layer 9"),
        ("head", 0, 99, 0, "no position 99"),
        ("mlp_out", 0, 1, 0, "mlp_out has no heads"),
    ],
)
def test_a_patch_outside_the_run_is_refused(site, layer, position, head, message):
    model = tiny.pair()[1]
    run = Run(model, *encode_question(model, CLEAN, ANSWERS), ["head"])
    with pytest.raises(UsageError, match=message):
        run.patched([Patch(site, layer, [position], torch.zeros(1, 32), head)])
    with pytest.raises(UsageError, match="did not keep mlp_out"):
        run.at("mlp_out", 0)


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
    patches += [[patches[0], patches[5]], [patches[4], Patch("resid_pre", 0, [7], values[1])]]
    scaling = Patch("resid_pre", 1, slice(3, None), scale=2)
    adding = Patch("resid_pre", 1, slice(5, None), add=values[0])
    patches += [[scaling, adding], [adding, scaling]]
    alone = [Run(model, *question, ["mlp_out"]).patched([each]).logits for each in patches]
    run = Run(model, *question, ["mlp_out"])
    for _ in range(2):  # the second time, the branches are cached
        together = run.patched(patches * 2).logits
        torch.testing.assert_close(together, torch.cat(alone * 2), atol=1e-4, rtol=0)
