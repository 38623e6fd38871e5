"""The models by their short names, and those among them that have random weights."""

from pathlib import Path

import torch
import transformers

from benchmarks.offline_models import with_vocabulary
from benchmarks.workloads import MODEL

PUBLISHED = {
    "135M": MODEL,
    "360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "1.7B": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "GPT-2": "openai-community/gpt2",
    "flan-t5-small": "google/flan-t5-small",
}


def _llama(layers, width, inner, heads, shared_heads, **more):
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner}
    attention = {"num_attention_heads": heads, "num_key_value_heads": shared_heads}
    return MODEL, sizes | attention | {"head_dim": width // heads} | more


# Whose configuration and tokenizer each takes, and what it changes.
RANDOM = {
    "random-150k": _llama(24, 896, 4864, 14, 2, vocab_size=151_936),  # Qwen2.5-0.5B's sizes
    "tiny": _llama(4, 32, 64, 2, 1),
    "tiny-150k": _llama(2, 32, 64, 2, 1, vocab_size=151_936),
    "tiny-GPT-2": (PUBLISHED["GPT-2"], {"n_layer": 2, "n_embd": 32, "n_head": 2}),
    "tiny-t5": (
        PUBLISHED["flan-t5-small"],
        {"num_layers": 1, "num_decoder_layers": 1, "d_model": 32, "d_ff": 64, "num_heads": 2},
    ),
}
TOYS = {
    "random-8B": "tiny-8B",
    "random-150k": "tiny-150k",
    "GPT-2": "tiny-GPT-2",
    "flan-t5-small": "tiny-t5",
}


def auto_class(config):
    seq2seq = config.is_encoder_decoder
    return transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM


def write_random(name: str, device: str, folder: Path) -> None:
    """The weights are saved in bfloat16, as published checkpoints are."""
    transformers.logging.disable_progress_bar()
    source, changes = RANDOM[name]
    config = transformers.AutoConfig.from_pretrained(source, **changes)
    torch.manual_seed(0)
    with torch.device(device):
        auto_class(config).from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    if "vocab_size" in changes:
        file = folder / "tokenizer.json"
        file.write_text(with_vocabulary(file.read_text("utf-8"), config.vocab_size), "utf-8")
