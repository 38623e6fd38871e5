"""Tiny random models of many architectures, and plain references to hold the engine against."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

import unprior

CORPUS = (
    "The keeper of the lighthouse climbed the stairs. The cat sat on the mat.\n"
    "A small boat came in with the tide, and the keys to the cabinet are on the table.\n\n"
)
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
VOCAB = 320
WINDOW = 9  # shorter than the tests' prompts, and longer than the engine's own trial

COMMON = {
    "vocab_size": VOCAB,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": 1,
}
LLAMA = {"intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 1024}
MIXED = ["sliding_attention", "full_attention", "sliding_attention"]
GEMMA = LLAMA | {"head_dim": 8, "sliding_window": WINDOW, "layer_types": MIXED}
DELTA_NET = LLAMA | {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
}
PLAIN_ROPE = {"rope_type": "default", "rope_theta": 10000.0}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "original_max_position_embeddings": 16,
    "short_factor": [1.0] * 4,
    "long_factor": [3.0] * 4,
}

# name -> (model type, the path that it should take, its configuration)
ARCHITECTURES = {
    "llama": ("llama", "tree", LLAMA),
    "qwen2": ("qwen2", "tree", GEMMA | {"use_sliding_window": True}),
    "qwen3": ("qwen3", "tree", LLAMA | {"head_dim": 16}),
    "mistral": ("mistral", "tree", LLAMA | {"sliding_window": WINDOW}),
    "gemma2": (
        "gemma2",
        "tree",
        GEMMA | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0},
    ),
    "gemma3": ("gemma3_text", "tree", GEMMA),
    "olmo2": ("olmo2", "tree", LLAMA),
    "granite": ("granite", "tree", LLAMA | {"logits_scaling": 2.0, "residual_multiplier": 0.5}),
    "gpt2": ("gpt2", "tree", {}),
    "gpt_neox": ("gpt_neox", "tree", {"intermediate_size": 48}),
    "mixtral": ("mixtral", "tree", LLAMA | {"num_local_experts": 4}),
    "phi3_longrope": (
        "phi3",
        "tree",
        LLAMA | {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 16},
    ),
    "gpt_oss": (
        "gpt_oss",
        "tree",
        GEMMA | {"num_local_experts": 4, "num_experts_per_tok": 2, "rope_parameters": PLAIN_ROPE},
    ),
    "llama4": (
        "llama4_text",
        "tree",
        LLAMA
        | {
            "head_dim": 8,
            "intermediate_size_mlp": 48,
            "moe_layers": [],
            "no_rope_layer_interval": 2,
        }
        | {"attention_chunk_size": WINDOW, "attn_temperature_tuning": False},
    ),
    "deepseek_v3": (
        "deepseek_v3",
        "tree",
        LLAMA
        | {"num_key_value_heads": 4, "first_k_dense_replace": 3, "kv_lora_rank": 16}
        | {"q_lora_rank": 16, "qk_rope_head_dim": 8, "qk_nope_head_dim": 12, "v_head_dim": 6},
    ),
    "bloom": ("bloom", "padded", {}),
    "gpt_neo": (
        "gpt_neo",
        "padded",
        {"attention_types": [[["global", "local", "global"], 1]], "window_size": WINDOW},
    ),
    "lfm2": ("lfm2", "padded", LLAMA | {"layer_types": ["conv", "full_attention", "conv"]}),
    "jamba": (
        "jamba",
        "padded",
        LLAMA
        | {
            "attn_layer_period": 2,
            "attn_layer_offset": 1,
            "num_experts": 1,
            "use_mamba_kernels": False,
        },
    ),
    "qwen3_5": ("qwen3_5_text", "padded", DELTA_NET),
    "qwen3_next": ("qwen3_next", "padded", DELTA_NET | EXPERTS),
    "mamba": ("mamba", "padded", {}),
    "t5": (
        "t5",
        "padded",
        {"d_kv": 8, "d_ff": 48, "num_decoder_layers": 2, "decoder_start_token_id": 1},
    ),
}


@cache
def tokenizer(bos=True, chat=True):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB,
        special_tokens=["<s>", "</s>", "<turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([CORPUS], trainer)
    if bos:
        backend.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 0)]
        )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>" if bos else None,
        eos_token="</s>",
        pad_token="</s>",
        chat_template=CHAT_TEMPLATE if chat else None,
    )


def network(name="llama", **changes):
    """Weights are large enough that a wrong mask or position changes the output plainly."""
    kind, _, settings = ARCHITECTURES[name]
    config = AutoConfig.for_model(kind, **COMMON | settings | changes)
    auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    torch.manual_seed(0)
    built = auto.from_config(config).eval()
    with torch.no_grad():
        for parameter in built.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.15)
    return built


@cache
def pair(name="llama"):
    """A shared network and its `Model`. A test that changes either builds its own."""
    built = network(name)
    return built, unprior.Model(built, tokenizer())


@torch.no_grad()
def plain_logits(built, prompt, continuation):
    """Logits [len(continuation) + 1, vocab] from one forward pass with no cache or batch."""
    if built.config.is_encoder_decoder:
        decoder = torch.tensor([[built.config.decoder_start_token_id, *continuation]])
        return built(input_ids=torch.tensor([prompt]), decoder_input_ids=decoder).logits[0]
    tokens = torch.tensor([[*prompt, *continuation]], device=built.device)
    return built(input_ids=tokens, use_cache=False).logits[0, len(prompt) - 1 :]


def plain_score(built, tokens, prompt, continuation):
    head = tokens.encode(prompt)
    if built.config.is_encoder_decoder:
        tail = tokens.encode(continuation, add_special_tokens=False)
    else:
        tail = tokens.encode(prompt + continuation)[len(head) :]
    log_probabilities = plain_logits(built, head, tail[:-1]).log_softmax(-1)
    return log_probabilities[range(len(tail)), tail].sum().item()


def plain_greedy(built, prompt, steps, eos=1):
    chosen = []
    while len(chosen) < steps:
        token = plain_logits(built, prompt, chosen)[-1].argmax().item()
        if token == eos:
            break
        chosen.append(token)
    return chosen
