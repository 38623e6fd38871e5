"""gpt-oss in a GGUF file that is laid out as llama.cpp's converter does it."""

import json

import pytest
import tiny
import torch
from transformers import GptOssConfig, GptOssForCausalLM

import unprior

gguf = pytest.importorskip("gguf")

CONTROL = ["<|endoftext|>", "<|return|>", "<|call|>", "<|end|>", "<|start|>", "<|message|>"]
TEMPLATE = (  # as in Harmony, only the last reply ends with <|return|>
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last and m.role == 'assistant' else '<|end|>' }}{% endfor %}"
)
YARN = {"rope_type": "yarn", "rope_theta": 1.5e5, "factor": 32.0, "truncate": False}
PAIR = (tiny.CORPUS + "The", " cat sat on")
MXFP4 = gguf.GGMLQuantizationType.MXFP4


def network():
    settings = tiny.COMMON | {"vocab_size": tiny.VOCAB + len(CONTROL), "intermediate_size": 64}
    config = GptOssConfig(
        **settings,
        num_key_value_heads=2,
        head_dim=16,
        sliding_window=tiny.WINDOW,
        num_local_experts=4,
        num_experts_per_tok=2,
        max_position_embeddings=4096,
        rope_parameters=YARN | {"original_max_position_embeddings": 128},
    )
    torch.manual_seed(0)
    built = GptOssForCausalLM(config).eval().requires_grad_(False)
    for name, weight in built.named_parameters():
        weight.add_(torch.randn_like(weight) * 0.15)
        if name.endswith("_proj"):  # the experts, at values that their four bits hold exactly
            packed = gguf.quantize(weight.mT.contiguous().numpy(), MXFP4)
            weight.copy_(torch.tensor(gguf.dequantize(packed, MXFP4)).mT)
    return built


def tensors(built):
    for name, weight in built.state_dict().items():
        stem, _, last = name.rpartition(".")
        if not stem.endswith("experts"):
            yield name.replace("sinks", "sinks.weight"), weight
            continue
        kind, rows = ("bias", weight) if last.endswith("bias") else ("weight", weight.mT)
        parts = {"down": rows} if "down" in last else {"gate": rows[:, ::2], "up": rows[:, 1::2]}
        yield from ((f"{stem}.{part}_proj.{kind}", values) for part, values in parts.items())


def write(path, built):
    config, writer = built.config, gguf.GGUFWriter(path, "gpt-oss")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_expert_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_sliding_window(config.sliding_window)
    writer.add_expert_count(config.num_local_experts)
    writer.add_expert_used_count(config.num_experts_per_tok)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(YARN["rope_theta"])
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_rope_scaling_factor(YARN["factor"])
    writer.add_rope_scaling_orig_ctx_len(128)

    bpe = json.loads(tiny.tokenizer().backend_tokenizer.to_str())["model"]
    normal, control = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([*sorted(bpe["vocab"], key=bpe["vocab"].get), *CONTROL])
    writer.add_token_types([normal] * tiny.VOCAB + [control] * len(CONTROL))
    writer.add_token_merges([" ".join(merge) for merge in bpe["merges"]])
    writer.add_eos_token_id(tiny.VOCAB + 1)
    writer.add_chat_template(TEMPLATE)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT_OSS, config.num_hidden_layers)
    for name, weight in tensors(built):
        kind = MXFP4 if weight.ndim == 3 else gguf.GGMLQuantizationType.F32
        values = gguf.quantize(weight.contiguous().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_it_gives_its_network_s_results_and_writes_on_after_its_analysis(tmp_path):
    built = network()
    model = unprior.load(write(tmp_path / "tiny.gguf", built), device="cpu")
    expected = tiny.plain_score(built, tiny.tokenizer(bos=False), *PAIR)
    assert unprior.score(model, [PAIR]) == pytest.approx([expected], abs=1e-4)
    ends = model.tokenizer.convert_ids_to_tokens(sorted(model.eos_ids))
    assert ends == ["<|endoftext|>", "<|return|>", "<|call|>"]
