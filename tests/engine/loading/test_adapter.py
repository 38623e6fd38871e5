"""PEFT adapter folders, against the PEFT model that wrote them."""

import copy
import json
from pathlib import Path

import pytest
import tiny
import torch
from huggingface_hub.errors import EntryNotFoundError
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

import unprior
from unprior.engine import load_config, load_network
from unprior.engine.loading import tokenizer as tokenizer_files

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

PAIR = ("The keeper of the lighthouse", " sat on the mat")
NEW_PAIR = ("The <new> cat", " sat<new> on")


def saved_base(folder, name="llama", **changes):
    tiny.network(name, **changes).save_pretrained(folder / "base")
    tiny.tokenizer().save_pretrained(folder / "base")
    auto = AutoModelForSeq2SeqLM if name == "t5" else AutoModelForCausalLM
    return auto.from_pretrained(str(folder / "base"))


def trained(base, folder, config=None):
    tuned = peft.get_peft_model(base, config or lora()).eval()
    with torch.no_grad():
        for weight in tuned.parameters():
            if weight.requires_grad:
                weight.add_(torch.randn_like(weight) * 0.1)
    tuned.save_pretrained(folder / "adapter")
    return tuned


def lora(**settings):
    return peft.LoraConfig(**{"r": 4, "lora_alpha": 12, "target_modules": "all-linear"} | settings)


def edit(folder, **changes):
    file = folder / "adapter" / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def assert_same(model, tuned, tokenizer=None, pair=PAIR, tolerance=1e-4):
    expected = tiny.plain_score(tuned, tokenizer or tiny.tokenizer(), *pair)
    assert unprior.score(model, [pair]) == pytest.approx([expected], abs=tolerance)


@pytest.mark.parametrize(
    ("name", "tied", "config"),
    [
        ("llama", False, lora(task_type="CAUSAL_LM")),
        ("llama", False, lora(use_dora=True, use_rslora=True, modules_to_save=["lm_head", "norm"])),
        ("llama", True, lora(modules_to_save=["embed_tokens"])),
        ("llama", True, lora(target_modules=["lm_head"])),
        ("llama", True, lora(target_modules=["embed_tokens"])),
        ("llama", False, peft.IA3Config()),
        ("gpt2", True, lora(fan_in_fan_out=True)),
        ("t5", True, lora(task_type="SEQ_2_SEQ_LM")),
    ],
)
def test_an_adapter_folder_gives_its_peft_model_s_results(tmp_path, name, tied, config):
    tuned = trained(saved_base(tmp_path, name, tie_word_embeddings=tied), tmp_path, config)
    stored = (tmp_path / "base" / "model.safetensors").read_bytes()
    model = unprior.load(tmp_path / "adapter", device="cpu")
    assert_same(model, tuned)
    assert (model.name, model.path) == (str(tmp_path / "adapter"), tiny.ARCHITECTURES[name][1])
    assert (tmp_path / "base" / "model.safetensors").read_bytes() == stored


@pytest.mark.parametrize(
    ("tied", "padding", "settings"),
    [
        (False, 16, {"modules_to_save": ["embed_tokens", "lm_head"]}),
        (True, 16, {}),
        (True, 1, {"trainable_token_indices": [tiny.VOCAB]}),
    ],
)
def test_an_adapter_brings_its_own_tokenizer_and_added_tokens(tmp_path, tied, padding, settings):
    base, tokenizer = (
        saved_base(tmp_path, tie_word_embeddings=tied),
        copy.deepcopy(tiny.tokenizer()),
    )
    tokenizer.add_tokens(["<new>"])
    base.resize_token_embeddings(len(tokenizer), padding, mean_resizing=False)
    tuned = trained(base, tmp_path, lora(**settings))
    tokenizer.save_pretrained(tmp_path / "adapter")
    model = unprior.load(tmp_path / "adapter", device="cpu")
    assert model.vocab_size == base.config.vocab_size > tiny.VOCAB
    assert_same(model, tuned, tokenizer, NEW_PAIR)


def test_in_half_precision_a_small_adapter_is_not_rounded_into_the_weights(tmp_path):
    trained(saved_base(tmp_path), tmp_path)
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base", dtype=torch.bfloat16)
    tuned = peft.PeftModel.from_pretrained(base, tmp_path / "adapter")
    network, *_ = load_network(tmp_path / "adapter", "cpu", "bfloat16")
    assert torch.equal(*(tiny.plain_logits(each, [5, 9, 4], []) for each in (network, tuned)))
    model = unprior.load(tmp_path / "adapter", device="cpu", dtype="bfloat16")
    assert_same(model, tuned, tolerance=0.3)


def test_a_hub_id_may_name_an_adapter(tmp_path, monkeypatch):
    tuned = trained(saved_base(tmp_path), tmp_path)

    def download(repository, file, **_):
        assert repository == "owner/adapter"
        if not (path := tmp_path / "adapter" / file).exists():
            raise EntryNotFoundError(file)
        return str(path)

    for module in (tokenizer_files, peft.config, peft.utils.save_and_load):
        monkeypatch.setattr(module, "hf_hub_download", download)
    monkeypatch.setattr(peft.utils.save_and_load, "file_exists", lambda *_, **__: True)
    monkeypatch.setattr("unprior.engine.loading.gguf.list_repo_files", lambda _: [])
    assert_same(unprior.load("owner/adapter", device="cpu"), tuned)


def test_a_folder_may_hold_both_the_adapter_and_its_base(tmp_path):
    tuned = trained(saved_base(tmp_path), tmp_path, lora(task_type="CAUSAL_LM"))
    for file in Path(tmp_path, "base").iterdir():
        file.rename(tmp_path / "adapter" / file.name)
    assert_same(unprior.load(tmp_path / "adapter", device="cpu"), tuned)


def test_an_adapter_s_scaling_is_part_of_its_revision(tmp_path):
    trained(saved_base(tmp_path), tmp_path)
    before, again = (unprior.load(tmp_path / "adapter").revision for _ in range(2))
    edit(tmp_path, lora_alpha=3)
    assert before == again != unprior.load(tmp_path / "adapter").revision


def test_an_adapter_that_cannot_load_says_why(tmp_path):
    def refusal(call=unprior.load):
        with pytest.raises(unprior.UsageError) as caught:
            call(str(tmp_path / "adapter"))
        return str(caught.value)

    trained(saved_base(tmp_path), tmp_path)
    assert load_config(str(tmp_path / "adapter")).model_type == "llama"
    for changes in ({"hidden_size": 16}, {"num_hidden_layers": 2}):
        saved_base(tmp_path, **changes)
        assert "does not fit its base model" in refusal()
    edit(tmp_path, base_model_name_or_path=str(tmp_path / "moved"))
    assert "needs its base model" in refusal(load_config)
    edit(tmp_path, base_model_name_or_path=None)
    assert "names no base model" in refusal()

    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    tuned = trained(saved_base(tmp_path), tmp_path, config)
    assert "prompt tuning" in refusal()
    assert "prompt tuning" in refusal(lambda _: unprior.Model(tuned, tiny.tokenizer()))


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_float32_copy_keeps_the_adapter_and_the_options(tmp_path, wrapped):
    tiny.network().save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    config = peft.LoraConfig(r=4, init_lora_weights=False, target_modules="all-linear")
    tuned = peft.get_peft_model(
        AutoModelForCausalLM.from_pretrained(str(tmp_path / "base")), config
    )
    tuned.eval().save_pretrained(tmp_path / "adapter")
    options = {"memory": 2**20, "fast": False}
    if wrapped:
        half = unprior.Model(tuned.bfloat16(), tiny.tokenizer(), **options)
    else:
        half = unprior.load(tmp_path / "adapter", device="cpu", dtype="bfloat16", **options)
    full = half.to_float32()
    assert (half.dtype, full.dtype, full.to_float32()) == (torch.bfloat16, torch.float32, full)
    assert (full.path, full.token_budget()) == ("padded", half.token_budget() // 2)
    expected = tiny.plain_score(tuned.float(), tiny.tokenizer(), "The cat", " sat on")
    assert unprior.score(full, [("The cat", " sat on")]) == pytest.approx([expected], abs=1e-4)
    if not wrapped:
        tuned.save_pretrained(tmp_path / "adapter")
        with pytest.raises(unprior.UsageError, match="has changed since it was loaded"):
            half.to_float32()


def test_an_adapter_that_repeats_layers(tmp_path):
    saved_base(tmp_path)
    layers = {"target_modules": ["v_proj"], "layer_replication": [[0, 2], [1, 3]]}
    base = AutoModelForCausalLM.from_pretrained(str(tmp_path / "base"))
    tuned = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False, **layers)).eval()
    tuned.save_pretrained(tmp_path / "adapter")
    expected = tiny.plain_score(tuned, tiny.tokenizer(), *PAIR)
    model = unprior.load(tmp_path / "adapter", device="cpu")
    assert unprior.score(model, [PAIR]) == pytest.approx([expected], abs=1e-4)


def test_an_adaption_prompt_is_refused(tmp_path):
    saved_base(tmp_path)
    config = peft.AdaptionPromptConfig(base_model_name_or_path=str(tmp_path / "base"))
    config.save_pretrained(tmp_path / "adapter")
    with pytest.raises(unprior.UsageError, match="adaption prompts"):
        unprior.load(tmp_path / "adapter")
