"""Reads gpt-oss from a GGUF file. transformers cannot read llama.cpp's layout of it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import GptOssConfig, GptOssForCausalLM

from unprior.extras import require

ARCHITECTURE = "gpt-oss"
END_TOKENS = ("<|return|>", "<|call|>", "<|endoftext|>")  # <|end|> only closes a channel
NAMES = {  # llama.cpp's, and transformers'
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_gate_inp": "mlp.router",
}
SETTINGS = {
    "context_length": "max_position_embeddings",
    "block_count": "num_hidden_layers",
    "embedding_length": "hidden_size",
    "expert_feed_forward_length": "intermediate_size",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
}


def read_config(metadata: dict[str, Any]) -> Any:
    """All but the scaling of positions, which every architecture's file states alike."""
    settings = {name: metadata[f"{ARCHITECTURE}.{key}"] for key, name in SETTINGS.items()}
    config = GptOssConfig(vocab_size=metadata["tokenizer.ggml.tokens"], **settings)  # a count
    vars(config)["rope_parameters"]["rope_theta"] = metadata[f"{ARCHITECTURE}.rope.freq_base"]
    return config


def read_gpt_oss(file: Path, config: Any, *, dtype: torch.dtype, **placement: Any) -> Any:
    """The network and transformers' report on loading it."""
    gguf = require("gguf", "gguf")
    tensors = {
        each.name: torch.tensor(gguf.dequantize(each.data, each.tensor_type), dtype=dtype)
        for each in gguf.GGUFReader(file).tensors
    }
    weights: dict[str, Tensor] = {}
    for layer in range(config.num_hidden_layers):
        names = [name for name in tensors if name.startswith(f"blk.{layer}.")]
        block = _block({name.split(".", 2)[2]: tensors.pop(name) for name in names})
        weights |= {f"model.layers.{layer}.{name}": weight for name, weight in block.items()}
    return GptOssForCausalLM.from_pretrained(
        None,
        config=config,
        state_dict=weights | _renamed(tensors),
        dtype=dtype,
        output_loading_info=True,
        **placement,
    )


def _block(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """transformers interleaves the experts' gate and up projections, and transposes all three."""

    def gate_and_up(kind: str) -> Tensor:
        parts = [tensors[f"ffn_{part}_exps.{kind}"] for part in ("gate", "up")]
        return torch.stack(parts, 2).flatten(1, 2)

    return _renamed(tensors) | {
        "self_attn.sinks": tensors["attn_sinks.weight"],
        "mlp.experts.gate_up_proj": gate_and_up("weight").mT.contiguous(),
        "mlp.experts.gate_up_proj_bias": gate_and_up("bias"),
        "mlp.experts.down_proj": tensors["ffn_down_exps.weight"].mT.contiguous(),
        "mlp.experts.down_proj_bias": tensors["ffn_down_exps.bias"],
    }


def _renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    named = ((name.partition("."), tensor) for name, tensor in tensors.items())
    return {f"{NAMES[name]}.{kind}": tensor for (name, _, kind), tensor in named if name in NAMES}
