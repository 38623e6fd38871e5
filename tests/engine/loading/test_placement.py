"""Models that accelerate has dispatched, and the choice of GPUs. `cuda/` has real ones."""

import pytest
import tiny
import torch
from devices import LATER_LAYERS, PAIRS, Pretence, check_same, places_of, results, spread
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

import unprior
from unprior.engine.loading import load as loading
from unprior.engine.loading import placement
from unprior.engine.runners import limits
from unprior.engine.runners.shared_copy import digest, shared_copy

OFFLOADED = {
    "llama": ["model.layers.1", "model.layers.2", "lm_head"],
    "gemma2": ["model.layers.0", "model.layers.2"],
    "bloom": ["transformer.h.1"],
    "t5": ["encoder.block.1", "decoder.block.0"],
}


def saved(folder, name="llama", **changes):
    tiny.network(name, **changes).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder


def dispatched(folder, name, offloaded=None):
    """It has the hooks that a model on several GPUs has."""
    auto = AutoModelForSeq2SeqLM if name == "t5" else AutoModelForCausalLM
    places = places_of(
        tiny.pair(name)[0], dict.fromkeys(offloaded or OFFLOADED[name], "disk"), "cpu"
    )
    network = auto.from_pretrained(saved(folder, name), device_map=places)
    assert hasattr(network, "_hf_hook") and placement.is_offloaded(network)
    return network


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("name", OFFLOADED)
def test_a_dispatched_model_gives_a_plain_pass_s_results(tmp_path, name, fast):
    whole = tiny.pair(name)[1]
    network = dispatched(tmp_path, name)
    model = unprior.Model(network, tiny.tokenizer(), fast=fast)
    assert model.path == (whole.path if fast else "padded")
    assert (model.revision, model.parameter_count) == (whole.revision, whole.parameter_count)

    backend = model.backend()
    expected = [tiny.plain_score(tiny.pair(name)[0], tiny.tokenizer(), *pair) for pair in PAIRS]
    assert unprior.score(model, PAIRS) == pytest.approx(expected, abs=1e-4)
    check_same(results(model), results(whole))

    assert tiny.plain_score(network, tiny.tokenizer(), *PAIRS[0]) == pytest.approx(expected[0])
    assert model.backend() is backend
    assert not any(module._forward_hooks for module in network.modules())


@pytest.mark.parametrize(
    ("name", "fast"), [*((name, True) for name in LATER_LAYERS), ("llama", False)]
)
def test_no_tensor_is_on_the_wrong_one_of_two_devices(name, fast):
    built = tiny.network(name)
    expected = results(tiny.pair(name)[1])
    with Pretence():
        model = unprior.Model(spread(built, name, "cpu:1", "cpu:2"), tiny.tokenizer(), fast=fast)
        assert len({weight.device for weight in built.parameters()}) == 2
        assert model.path == (tiny.ARCHITECTURES[name][1] if fast else "padded"), (
            model.backend().declined
        )
        check_same(results(model), expected)


def test_a_shadow_runs_its_own_modules_and_copies_no_offloaded_weights(tmp_path):
    network, calls = dispatched(tmp_path, "llama"), []
    copied = shared_copy(network)
    layers = [each.model.layers[1].mlp.up_proj for each in (network, copied)]
    assert layers[0]._hf_hook.weights_map is layers[1]._hf_hook.weights_map
    layers[1].register_forward_hook(lambda *_: calls.append("shared_copy"))
    for each in (network, copied):
        tiny.plain_logits(each, [5, 6], [])
    assert calls == ["shared_copy"]


def test_offloaded_embeddings_are_refused(tmp_path):
    network = dispatched(tmp_path, "llama", ["model.embed_tokens"])
    assert digest(network) == tiny.pair()[1].revision
    with pytest.raises(unprior.UsageError, match="give its embeddings"):
        unprior.Model(network, tiny.tokenizer())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_all_needs_a_gpu(tmp_path):
    with pytest.raises(unprior.UsageError, match="none is visible"):
        unprior.load(tmp_path, device="all")


@pytest.fixture
def two_gpus(monkeypatch):
    """Each has 1,000 bytes free."""
    for name, value in {"is_available": True, "device_count": 2, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(placement, "free_bytes", lambda _: 1000)


ONE = {"device_map": torch.device("cuda")}
BOTH = {"device_map": "balanced", "max_memory": {0: 900, 1: 900}}


@pytest.mark.parametrize(
    ("device", "size", "expected"),
    [
        (None, 900, [ONE, BOTH]),
        (None, 901, [BOTH]),
        (None, 1801, []),
        ("all", 1, [BOTH]),
        ("cpu", 901, [{"device_map": torch.device("cpu")}]),
    ],
)
def test_a_model_is_spread_when_asked_or_too_large(two_gpus, device, size, expected):
    assert list(placement.placements(device, lambda: size)) == expected


def test_a_model_that_fits_on_one_gpu_opens_no_other(two_gpus, monkeypatch):
    monkeypatch.setattr(placement, "free_bytes", lambda gpu: {0: 1000}[gpu.index])
    assert next(placement.placements(None, lambda: 900)) == ONE


def test_the_size_is_known_from_the_configuration():
    built = tiny.pair()[0]
    size = sum(weight.nbytes for weight in built.parameters())
    assert loading._least_bytes(built.config, torch.float16) == size // 2


def test_what_spills_onto_the_disk_is_refused_and_the_next_place_is_tried(tmp_path, monkeypatch):
    cramped = {"device_map": "balanced", "max_memory": {"cpu": 120_000}}
    monkeypatch.setattr(loading, "placements", lambda *_: [cramped])
    with pytest.raises(unprior.UsageError, match="does not fit"):
        unprior.load(saved(tmp_path), device="cpu")
    monkeypatch.setattr(loading, "placements", lambda *_: [cramped, {"device_map": "cpu"}])
    assert unprior.load(tmp_path, device="cpu").revision == tiny.pair()[1].revision


def test_the_budget_is_set_by_the_fullest_gpu(monkeypatch):
    monkeypatch.setattr(limits, "free_bytes", lambda gpu: [1000, 600, 10][gpu.index])
    network = tiny.network()
    network.hf_device_map = {"model.layers.0": 0, "model.layers.1": "cuda:1", "lm_head": "disk"}
    first = torch.device("cuda", 0)
    assert limits.memory_budget(first, 0) == 500
    assert limits.memory_budget(first, 0, placement.gpus_of(network)) == 600
