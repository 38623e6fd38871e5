"""Packed weights and fused layers give what plain float32 arithmetic gives."""

import copy
import functools
from contextlib import nullcontext

import pytest
import tiny
import torch
from torch.testing._internal.two_tensor import TwoTensor
from transformers import RwkvConfig, RwkvForCausalLM
from transformers.models.llama import modeling_llama

import unprior
from unprior.engine.cpu import product
from unprior.engine.cpu.fused_llama import fuse_layers
from unprior.engine.cpu.packed_linear import swap_layers
from unprior.engine.loading.load import load_network
from unprior.engine.runners.self_check import SelfCheck
from unprior.engine.runners.shared_copy import digest

PAIRS = [("The keeper of the lighthouse climbed the stairs, and", " a small boat"), ("A", " cat")]


def assert_scores_are_plain(built, model):
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["llama", "mistral", "qwen2", "qwen3", "gpt2", "mixtral", "t5"])
def test_a_half_precision_checkpoint_is_exact_in_float32(name):
    built = tiny.network(name)
    for parameter in built.parameters():
        parameter.data = parameter.data.bfloat16().float()
    model = unprior.Model(built, tiny.tokenizer())
    assert model.path == tiny.ARCHITECTURES[name][1]
    is_lean = model.backend().fused_network is not None
    assert is_lean == (name not in ("gpt2", "mixtral", "t5")), model.backend().declined
    assert_scores_are_plain(built, model)


@pytest.mark.parametrize("name", tiny.ARCHITECTURES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_half_precision_folder_loads_as_its_float32_self(name, dtype, tmp_path):
    tiny.network(name).to(dtype).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    built, *_ = load_network(tmp_path, "cpu", "float32")
    assert {parameter.dtype for parameter in built.parameters()} == {torch.float32}
    model = unprior.load(tmp_path, device="cpu")
    assert (model.dtype, model.path) == (torch.float32, tiny.ARCHITECTURES[name][1])
    assert (model.revision, model.parameter_count) == (digest(built), built.num_parameters())
    assert_scores_are_plain(built, model)
    model.pack()
    assert_scores_are_plain(built, model)


def test_a_float64_folder_loads_in_float32(tmp_path):
    tiny.network().double().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    assert_scores_are_plain(tiny.pair()[0], unprior.load(tmp_path, device="cpu"))


def test_layers_that_will_be_packed_are_not_converted_first(tmp_path):
    tiny.network().bfloat16().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    layer = load_network(tmp_path, "cpu", "float32", for_packing=True)[0].model.layers[0]
    assert layer.mlp.up_proj.weight.dtype == torch.bfloat16
    assert layer.input_layernorm.weight.dtype == torch.float32


@pytest.mark.parametrize("name", ["qwen2", "qwen3"])
def test_a_later_edit_of_any_weight_counts(name):
    built = tiny.network(name)
    model = unprior.Model(built, tiny.tokenizer())
    for parameter in built.model.layers[1].parameters():
        parameter.data.mul_(1.5).add_(0.01)
        assert_scores_are_plain(built, model)


def test_a_later_edit_of_a_norm_counts_under_patches():
    built, idle = tiny.network(), unprior.Patch("resid_pre", 1, scale=1)
    model = unprior.Model(built, tiny.tokenizer())
    before = unprior.score(model, PAIRS, patches=idle)
    built.model.layers[1].input_layernorm.weight.data.mul_(3)
    after = unprior.score(model, PAIRS, patches=idle)
    assert after == pytest.approx(unprior.score(model, PAIRS), abs=1e-4)
    assert after != pytest.approx(before, abs=1e-2)


def test_a_norm_s_weight_with_no_address_keeps_its_layers_unfused():
    norm = (built := tiny.network()).model.layers[1].input_layernorm
    norm.weight = torch.nn.Parameter(TwoTensor(norm.weight.data, norm.weight.data))
    assert swap_layers(built) and fuse_layers(built) is None


def test_a_global_hook_that_records_sees_each_layer_s_own_output():
    (built, model), seen = tiny.pair(), {}

    def record(module, _, output):
        if isinstance(module, modeling_llama.LlamaDecoderLayer):
            seen[module.self_attn.layer_idx] = output

    with torch.nn.modules.module.register_module_forward_hook(record):
        unprior.score(model, PAIRS[1:])
        found = dict(seen)
        tiny.plain_score(built, tiny.tokenizer(), *PAIRS[1])
    torch.testing.assert_close(found, seen, atol=1e-4, rtol=0)


def test_what_a_hook_on_the_final_norm_keeps_outlasts_later_steps():
    built, seen = tiny.network(), []
    built.model.norm.register_forward_pre_hook(lambda _, args: seen.append((args[0], args[0] + 0)))
    model = unprior.Model(built, tiny.tokenizer())
    unprior.generate(model, "The keeper", max_tokens=4, min_tokens=4, chat=False)
    assert model.backend().fused_network is not None
    assert all(kept.equal(then) for kept, then in seen)


@pytest.mark.parametrize("part", ["", "mlp", "mlp.act_fn", "input_layernorm", "self_attn.k_proj"])
def test_a_hook_inside_a_layer_still_runs(part):
    """It changes only long inputs, which the engine's own trial would not notice."""
    built = tiny.network()
    built.model.layers[1].get_submodule(part).register_forward_hook(
        lambda _, __, output: output * 2 if output.shape[1] > 60 else output
    )
    pair = tiny.CORPUS * 3 + "The", " cat"
    expected = tiny.plain_score(built, tiny.tokenizer(), *pair)
    model = unprior.Model(built, tiny.tokenizer())
    assert unprior.score(model, [pair]) == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize(
    ("holder", "name"),
    [(modeling_llama.LlamaMLP, "forward"), (modeling_llama, "rotate_half")],
)
def test_a_monkeypatch_that_changes_only_long_inputs_still_runs(holder, name, early, monkeypatch):
    built, original = tiny.network(), getattr(holder, name)

    @functools.wraps(original)
    def patched(*arguments):
        output = original(*arguments)
        return output * 2 if output.shape[-2] > 60 else output

    model = None if early else unprior.Model(built, tiny.tokenizer())
    monkeypatch.setattr(holder, name, patched)
    model = model or unprior.Model(built, tiny.tokenizer())
    pair = tiny.CORPUS * 3 + "The", " cat"
    expected = tiny.plain_score(built, tiny.tokenizer(), *pair)
    assert unprior.score(model, [pair]) == pytest.approx([expected], abs=1e-4)


def test_a_model_that_packing_would_change_runs_unpacked():
    def double(module, _, output):
        return output * 2 if isinstance(module, torch.nn.Linear) else output

    built = tiny.network()
    with torch.nn.modules.module.register_module_forward_hook(double):
        model = unprior.Model(built, tiny.tokenizer())
        assert_scores_are_plain(built, model)
    assert model.path == "tree"


@pytest.mark.filterwarnings("ignore:RwkvForCausalLM will generate slowly")
def test_rwkv_rescales_neither_its_owner_s_weights_nor_packed_ones(tmp_path, monkeypatch):
    torch.manual_seed(0)
    config = RwkvConfig(vocab_size=tiny.VOCAB, hidden_size=32, num_hidden_layers=3, rescale_every=1)
    built = RwkvForCausalLM(config).eval()
    built.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    before = copy.deepcopy(built.state_dict())
    scores = unprior.score(unprior.Model(built, tiny.tokenizer()), PAIRS)
    torch.testing.assert_close(built.state_dict(), before, rtol=0, atol=0)
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]
    assert scores == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(product, "LEAST_ROUNDED", 1)
    rounded = unprior.load(tmp_path, device="cpu", dtype="int8")
    assert unprior.score(rounded, PAIRS) == pytest.approx(expected, abs=0.1)


def test_an_int8_model_is_close_and_is_recorded_as_such(tmp_path, monkeypatch):
    monkeypatch.setattr(product, "LEAST_ROUNDED", 1)
    built = tiny.network()
    built.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    model = unprior.load(tmp_path, device="cpu", dtype="int8")
    assert (model.dtype, model.path, model.backend().declined) == (torch.int8, "tree", {})
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=0.1)
    assert unprior.score(model, PAIRS) != pytest.approx(expected, abs=1e-4)
    grid = unprior.patch(model, "The cat sat on the", "The cat sat on a", " mat", " table")
    assert grid.recovery[0, -1] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["llama", "qwen3", "gpt2"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_half_precision_model_runs_on_the_kernels_and_follows_edits(name, dtype):
    built = tiny.network(name).to(dtype)
    model = unprior.Model(built, tiny.tokenizer())
    assert (model.dtype, model.declined) == (dtype, {})
    for _ in range(2):
        model.pack()
        exact = copy.deepcopy(built).float()
        expected = [tiny.plain_score(exact, tiny.tokenizer(), *pair) for pair in PAIRS]
        assert unprior.score(model, PAIRS) == pytest.approx(expected, rel=0.02)
        built.lm_head.weight.data.neg_()


@pytest.mark.parametrize(
    ("dtype", "strays", "passes"),
    [(torch.bfloat16, 1, True), (torch.bfloat16, 2, False), (torch.float32, 1, False)],
)
def test_only_a_half_precision_reference_may_stray_at_one_position(dtype, strays, passes):
    """As SmolLM2-1.7B's does in bfloat16, where fused layers are the nearer to float32."""
    built = tiny.network().to(dtype)
    backend = unprior.Model(built, tiny.tokenizer()).backend()

    def stray(_, __, logits):
        logits[3, :strays] *= -20

    with torch.inference_mode():
        with built.lm_head.register_forward_hook(stray):
            self_check = SelfCheck(built)
        with nullcontext() if passes else pytest.raises(ArithmeticError):
            self_check.check(backend.fastest_runner())
