"""Packed weights and fused layers give what plain float32 arithmetic gives."""

import copy
import functools

import pytest
import tiny
import torch
from transformers import RwkvConfig, RwkvForCausalLM
from transformers.models.llama import modeling_llama

import unprior
from unprior.engine.cpu import kernels
from unprior.engine.loading.load import load_network
from unprior.engine.runners.shared_copy import digest

pytestmark = pytest.mark.skipif(not kernels.available(), reason="torch has no oneDNN here")
PAIRS = [("The keeper of the lighthouse climbed the stairs, and", " a small boat"), ("A", " cat")]


def weights(kind):
    full = torch.randn(40, 24, generator=torch.Generator().manual_seed(0))
    rounded = full.bfloat16().float()
    return {
        "float32": full,
        "bfloat16": rounded,
        "float16": full.half().float(),
        "too large for float16": rounded * 2**20,
        "too small for float16": rounded * 2**-20,
        "one fine weight": rounded.index_put((torch.tensor(0), torch.tensor(0)), full[0, 0]),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "float32",
        "bfloat16",
        "float16",
        "too large for float16",
        "too small for float16",
        "one fine weight",
    ],
)
@pytest.mark.parametrize("shape", [(24,), (0, 24), (1, 0, 24), (1, 24), (3, 50, 24)])
def test_a_product_loses_nothing_beyond_float32_rounding(kind, shape):
    weight = weights(kind)
    bias, inputs = weight[:, 0].clone(), torch.randn(shape[::-1]).permute(*range(len(shape))[::-1])
    kernel = kernels.kernel_for(weight, bias)
    expected = (inputs.double() @ weight.double().T + bias).float()
    rounding = {"rtol": 0, "atol": 2e-6 * weight.abs().max().item()}
    torch.testing.assert_close(kernel.multiply(inputs), expected, **rounding)
    torch.testing.assert_close(kernel.unpack(), weight, **rounding)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(24,), (0, 24), (1, 0, 24), (1, 24), (3, 50, 24)])
def test_an_unpacked_product_takes_weights_in_any_layout(dtype, shape, monkeypatch):
    monkeypatch.setattr(kernels, "UPCAST_TOGETHER", 7 * 24)
    weight = weights("float32").to(dtype)
    parts = [weight[:9], weight[9:30].T.contiguous().T, weight[30:].repeat(1, 2)[:, :24]]
    bias, inputs = torch.randn(40), torch.randn(shape[::-1]).permute(*range(len(shape))[::-1])
    kernel = kernels.unpacked(parts, bias)
    expected = (inputs.double() @ weight.double().T + bias).float()
    torch.testing.assert_close(kernel.multiply(inputs), expected, rtol=0, atol=1e-5)
    assert kernel.unpack().equal(weight.float())


@pytest.mark.parametrize("huge", [-(2.0**15), -1e30])
def test_a_huge_weight_neither_excuses_rounding_nor_is_altered(huge):
    weight = weights("float32") / 50
    weight[0] = huge
    before, inputs = weight.clone(), torch.rand(3, 24)
    product = kernels.kernel_for(weight, None).multiply(inputs)
    assert weight.equal(before)
    torch.testing.assert_close(product, inputs @ weight.T, rtol=1e-6, atol=1e-6)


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
    model.packer.finish()
    assert_scores_are_plain(built, model)


def test_layers_that_will_be_packed_are_not_converted_first(tmp_path):
    tiny.network().bfloat16().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    layer = load_network(tmp_path, "cpu", "float32", for_packing=True)[0].model.layers[0]
    assert layer.mlp.up_proj.weight.dtype == torch.bfloat16
    assert layer.input_layernorm.weight.dtype == torch.float32


def test_a_later_edit_of_any_weight_counts():
    built = tiny.network("qwen3")
    model = unprior.Model(built, tiny.tokenizer())
    for parameter in built.model.layers[1].parameters():
        parameter.data.mul_(1.5)
        assert_scores_are_plain(built, model)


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
    if kernels.int8_available():
        monkeypatch.setattr(kernels, "LEAST_ROUNDED", 1)
        rounded = unprior.load(tmp_path, device="cpu", dtype="int8")
        assert unprior.score(rounded, PAIRS) == pytest.approx(expected, abs=0.1)


@pytest.mark.skipif(not kernels.int8_available(), reason="torch has no 8-bit product here")
@pytest.mark.parametrize("shape", [(2048,), (1, 0, 2048), (1, 2048), (2, 5, 2048)])
def test_int8_rounds_the_weights_and_spares_inputs_beside_an_outlier(shape):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(1024, 2048), torch.randn(1024), torch.randn(shape)
    inputs[..., 7] = 200  # one digit would leave the others with two or three levels
    step = weight.abs().amax(1, keepdim=True) / 127
    rounded = (weight / step).round() * step
    kernel = kernels.kernel_for(weight, bias, int8=True)
    torch.testing.assert_close(kernel.unpack(), rounded)
    torch.testing.assert_close(kernel.multiply(inputs), inputs @ rounded.T + bias, rtol=0, atol=2)


@pytest.mark.skipif(not kernels.int8_available(), reason="torch has no 8-bit product here")
def test_an_int8_model_is_close_and_is_recorded_as_such(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "LEAST_ROUNDED", 1)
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
    assert grid.noise > 0.01  # its layers round their inputs
