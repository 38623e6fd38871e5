"""Quantised checkpoints, against transformers' own pass. Each skips without its quantiser."""

import json
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import tiny
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig, TorchAoConfig

import unprior
from unprior.distill.training.finetuning import TrainableModel
from unprior.engine.loading import quantised
from unprior.engine.runners.shared_copy import digest, shared_copy

PAIRS = [(tiny.CORPUS + "The", " cat sat on"), ("A small", " boat")]
PATCHING = "The cat sat on the mat and the", "The mat sat on the cat and the", " cat", " keys"
SHAPE = {"hidden_size": 64, "intermediate_size": 64}


def saved(folder, dtype=torch.float32, **settings):
    tiny.network(**SHAPE).to(dtype).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    if settings:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return folder


def torchao(kind):
    return TorchAoConfig(getattr(pytest.importorskip("torchao.quantization"), kind)())


def bitsandbytes(**settings):
    pytest.importorskip("bitsandbytes")
    return BitsAndBytesConfig(**settings)


def by_transformers(settings):
    def write(source, folder):
        options = {"quantization_config": settings(), "device_map": "cpu"}
        AutoModelForCausalLM.from_pretrained(source, **options).save_pretrained(folder)

    return write


def compressed_tensors(source, folder):
    library = pytest.importorskip("compressed_tensors")
    built = AutoModelForCausalLM.from_pretrained(source)
    weights = {"num_bits": 4, "strategy": "group", "group_size": 32}
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    settings = library.quantization.QuantizationConfig(config_groups=groups, ignore=["lm_head"])
    library.quantization.apply_quantization_config(built, settings)
    for layer in built.modules():
        if hasattr(layer, "weight_scale"):
            layer.weight_scale.data = layer.weight.data.unflatten(1, (-1, 32)).abs().amax(2) / 7
    compressor = library.ModelCompressor.from_pretrained_model(built, "pack-quantized")
    compressor.compress_model(built)
    built.save_pretrained(folder)
    compressor.update_config(folder)


# How each is written, and how far the engine may be from a plain pass, in nats. Those that round
# their inputs turn a difference in the last bit into a whole step.
METHODS = {
    "torchao weights": (by_transformers(lambda: torchao("Int8WeightOnlyConfig")), 1e-3),
    "torchao inputs": (
        by_transformers(lambda: torchao("Int8DynamicActivationInt8WeightConfig")),
        0.2,
    ),
    "bitsandbytes 4": (by_transformers(lambda: bitsandbytes(load_in_4bit=True)), 0.2),
    "bitsandbytes 8": (by_transformers(lambda: bitsandbytes(load_in_8bit=True)), 0.2),
    "compressed-tensors": (compressed_tensors, 1e-3),
}


@pytest.mark.parametrize("method", METHODS)
def test_a_quantised_checkpoint_gives_its_own_pass_s_results(tmp_path, method):
    (write, tolerance), folder = METHODS[method], tmp_path / "quantised"
    write(saved(tmp_path / "plain", torch.bfloat16), folder)
    tiny.tokenizer().save_pretrained(folder)
    network = AutoModelForCausalLM.from_pretrained(folder, device_map="cpu", dtype=torch.float32)
    models = [unprior.load(folder, device="cpu"), unprior.Model(network, tiny.tokenizer())]
    assert models[0].revision != digest(tiny.network(**SHAPE))
    assert quantised.parameter_count(network) == tiny.network(**SHAPE).num_parameters()

    expected = [tiny.plain_score(network, tiny.tokenizer(), *pair) for pair in PAIRS]
    everywhere = range(len(tiny.tokenizer().encode(PATCHING[0])))
    for model in models:
        assert model.path == "tree", model.backend().declined
        assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=tolerance)
        [[sample]] = unprior.generate(model, "The cat", max_tokens=4, min_tokens=4)
        assert len(sample.token_ids) == 4
        grid = unprior.patch(model, *PATCHING, layers=0, positions=[everywhere])
        assert grid.margins.item() == pytest.approx(grid.clean, abs=tolerance)
        assert abs(grid.clean - grid.corrupted) > 0.2
    with pytest.raises(unprior.UsageError, match="cannot be trained"):
        TrainableModel(str(folder), "cpu")


def test_a_shadow_shares_weights_that_a_quantiser_wraps():
    built = tiny.network()
    built.lm_head.packed = SimpleNamespace(storage=[torch.ones(3)])
    assert shared_copy(built).lm_head.packed.storage[0] is built.lm_head.packed.storage[0]


@pytest.mark.skipif(torch.cuda.is_available(), reason="it stays packed beside a GPU")
def test_fp8_is_unpacked_on_a_cpu(tmp_path):
    saved(tmp_path, quant_method="fp8", weight_block_size=[32, 32])
    weights, built = load_file(tmp_path / "model.safetensors"), tiny.network(**SHAPE)
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        weights[name] = (weights[name] * 64).to(torch.float8_e4m3fn)
        weights[name + "_scale_inv"] = torch.full(
            [size // 32 for size in weights[name].shape], 1 / 64
        )
        built.get_parameter(name).data = weights[name].float() / 64
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]
    assert unprior.score(unprior.load(tmp_path), PAIRS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"quant_method": "gptq", "bits": 4}, "gptq: pip install optimum gptqmodel$"),
        ({"load_in_8bit": True}, "bitsandbytes: pip install bitsandbytes$"),
        ({"quant_method": "exl2"}, "exl2, which transformers cannot read"),
        ({"group_size": 64, "bits": 4}, "cannot read"),
    ],
)
def test_a_missing_quantiser_is_named(tmp_path, monkeypatch, settings, advice):
    monkeypatch.setattr(quantised, "find_spec", lambda _: None)
    with pytest.raises(unprior.UsageError, match=advice):
        unprior.load(saved(tmp_path, **settings))


@pytest.mark.skipif(find_spec("optimum") is not None, reason="optimum is installed")
def test_a_rarer_quantiser_is_named_by_transformers(tmp_path):
    with pytest.raises(unprior.UsageError, match="pip install optimum-quanto"):
        unprior.load(saved(tmp_path, quant_method="quanto"))


@pytest.mark.skipif(find_spec("triton") is not None, reason="it stays packed with triton")
def test_mxfp4_is_unpacked_without_triton(tmp_path):
    shape = tiny.COMMON | tiny.GEMMA | SHAPE | {"num_local_experts": 4, "num_experts_per_tok": 2}
    torch.manual_seed(0)
    built = AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt_oss", **shape)).eval()
    weights = built.state_dict()
    halves = torch.tensor([0, 1, 2, 3, 4, 6, 8, 12])  # what three bits mean; the fourth is a sign
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = weights.pop(name).shape
        codes = torch.randint(16, (experts, outputs, inputs // 32, 32))
        weights[name + "_blocks"] = (codes[..., ::2] + 16 * codes[..., 1::2]).byte()
        weights[name + "_scales"] = torch.full(codes.shape[:-1], 127 - 5, dtype=torch.uint8)
        values = torch.cat([halves, -halves])[codes] / 2 / 2**5
        built.get_parameter(name).data = values.flatten(2).mT.contiguous()
    config = built.config.to_dict() | {"quantization_config": {"quant_method": "mxfp4"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    tiny.tokenizer().save_pretrained(tmp_path)
    expected = [tiny.plain_score(built, tiny.tokenizer(), *pair) for pair in PAIRS]
    model = unprior.load(tmp_path, device="cpu")
    assert model.path == "padded"
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=1e-4)
