"""Text-and-image checkpoints as text models, against the whole model's forward pass."""

import copy
import json
import re

import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

import unprior

PAIRS = [("The keeper of the lighthouse climbed the", " stairs. The cat"), ("A small", " boat")]
TEXT = tiny.COMMON | tiny.LLAMA | {"head_dim": 8}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
QWEN_VISION |= {"out_hidden_size": 32}
MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
WINDOWS = {"sliding_window": tiny.WINDOW, "layer_types": [*tiny.MIXED[:2], "full_attention"]}
PER_LAYER = {"vocab_size_per_layer_input": tiny.VOCAB, "hidden_size_per_layer_input": 4}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "head_dim": 32,
}
LLAMA4_VISION = {"vision_output_dim": 16, "projector_input_dim": 16, "projector_output_dim": 16}
FAMILIES = {  # model type -> the settings of its text and its vision
    "mistral3": ({"model_type": "mistral"}, VISION | {"model_type": "pixtral", "head_dim": 8}),
    "gemma3": (WINDOWS, VISION),
    "gemma4": (
        WINDOWS | PER_LAYER | {"global_head_dim": 8},
        VISION | {"head_dim": 8, "position_embedding_size": 4},
    ),
    "qwen3_5": (HYBRID | MROPE, QWEN_VISION),
    "qwen2_5_vl": (MROPE, QWEN_VISION),
    "qwen3_vl": (MROPE, QWEN_VISION | {"deepstack_visual_indexes": [0]}),
    "llava": ({"model_type": "llama"}, VISION | {"model_type": "clip_vision_model"}),
    "llama4": (
        {"intermediate_size_mlp": 48, "num_local_experts": 2, "no_rope_layer_interval": 2},
        VISION | LLAMA4_VISION,
    ),
    "smolvlm": ({"model_type": "llama"}, VISION),
}
TEXT_LAYER = r"(language|text)_model(\.model)?\.layers\.1$"
PARTS_ONLY = (
    "{% for m in messages %}<turn>{{ m.role }}\n{% for part in m.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}</s>{% endfor %}"
)


def saved(folder, family, tokenizer=None):
    text, vision = copy.deepcopy(FAMILIES[family])
    config = AutoConfig.for_model(family, text_config=TEXT | text, vision_config=vision)
    torch.manual_seed(0)
    built = AutoModelForImageTextToText.from_config(config).eval()
    with torch.no_grad():
        for weight in built.parameters():  # values that the checkpoint's bfloat16 holds exactly
            weight.copy_((weight + torch.randn_like(weight) * 0.15).bfloat16())
    copy.deepcopy(built).bfloat16().save_pretrained(folder)
    (tokenizer or tiny.tokenizer()).save_pretrained(folder)
    return built


def plain_scores(built):
    return pytest.approx([tiny.plain_score(built, tiny.tokenizer(), *x) for x in PAIRS], abs=2e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_checkpoint_scores_generates_and_patches_as_the_whole_model(tmp_path, family):
    built = saved(tmp_path, family)
    model = unprior.load(tmp_path, device="cpu")
    assert model.path == "tree" or family in ("qwen3_5", "llama4")
    assert unprior.score(model, PAIRS) == plain_scores(built)

    prompts, greedy = [prompt for prompt, _ in PAIRS], unprior.Sampling(temperature=0)
    made = unprior.generate(model, prompts, greedy, max_tokens=6, chat=False)
    assert [list(sample.token_ids) for [sample] in made] == [
        tiny.plain_greedy(built, tiny.tokenizer().encode(prompt), 6) for prompt in prompts
    ]

    grid = unprior.patch(model, "The cat", "The mat", " on", " the", layers=[1], positions=[-1])
    clean, corrupted, [target, distractor] = (
        tiny.tokenizer().encode(text, add_special_tokens=text[0] != " ")
        for text in ("The cat", "The mat", " on the")
    )
    layer = next(x for name, x in built.named_modules() if re.search(TEXT_LAYER, name))
    seen = []
    with layer.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, -1].clone())):
        tiny.plain_logits(built, clean, [])

    def donate(_, args):
        args[0][0, -1] = seen[0]

    with layer.register_forward_pre_hook(donate):
        [logits] = tiny.plain_logits(built, corrupted, [])
    margin = (logits[target] - logits[distractor]).item()
    assert grid.margins.item() == pytest.approx(margin, abs=2e-4)


@pytest.mark.parametrize("family", ["mistral3", "qwen3_5"])
def test_an_adapter_that_was_trained_on_the_whole_model_loads(tmp_path, family):
    peft = pytest.importorskip("peft")
    saved(tmp_path, family)
    base = AutoModelForImageTextToText.from_pretrained(str(tmp_path), dtype=torch.float32)
    lora = peft.LoraConfig(target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    (tuned := peft.get_peft_model(base, lora).eval()).save_pretrained(tmp_path / "adapter")
    model = unprior.load(tmp_path / "adapter", device="cpu")
    assert unprior.score(model, PAIRS) == plain_scores(tuned)


def test_a_processor_s_template_that_wants_a_list_of_parts_gets_the_text(tmp_path):
    built = saved(tmp_path, "smolvlm", tiny.tokenizer(chat=False))
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": PARTS_ONLY}))
    own = copy.deepcopy(tiny.tokenizer())
    own.chat_template = PARTS_ONLY
    for model in (unprior.load(tmp_path, device="cpu"), unprior.Model(built, own)):
        assert model.render_chat([{"role": "user", "content": "Hi"}]) == "<turn>user\nHi</s>"
    assert own.chat_template == PARTS_ONLY
