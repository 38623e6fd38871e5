"""Random models that are built in memory, with a tokenizer of their own, and need no network."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.workloads import ANSWERS, PROMPTS, ROOT, TEMPLATE, WORDS, stroop_pairs
from unprior.stroop.stimuli import BUNDLED


def _sizes(layers, width, inner, heads, shared_heads, vocab):
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner}
    attention = {"num_attention_heads": heads, "num_key_value_heads": shared_heads}
    return sizes | attention | {"head_dim": width // heads, "vocab_size": vocab}


SMALL = _sizes(8, 512, 1536, 8, 2, 8192)
DELTA_NET = {"linear_num_key_heads": 4, "linear_num_value_heads": 8}
DELTA_NET |= {"linear_key_head_dim": 64, "linear_value_head_dim": 64}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
OFFLINE = {
    "random-8B": ("llama", _sizes(32, 4096, 14336, 32, 8, 128_256)),  # Llama 3 8B's sizes
    "random-Qwen3.5": ("qwen3_5_text", SMALL | DELTA_NET),
    "random-Qwen3-Next": ("qwen3_next", SMALL | DELTA_NET | EXPERTS),
    "random-gpt-oss": ("gpt_oss", SMALL | {"intermediate_size": 512, "num_local_experts": 8}),
    "tiny-8B": ("llama", _sizes(4, 32, 64, 2, 1, 8192)),
}


def offline_config(name: str):
    kind, sizes = OFFLINE[name]
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    usual = {"max_position_embeddings": 131_072, "tie_word_embeddings": False, "dtype": "bfloat16"}
    return transformers.AutoConfig.for_model(kind, **sizes, **ids, **usual)


def offline_network(name: str, device: str):
    """In bfloat16 on a GPU, and float32 on a CPU."""
    torch.manual_seed(0)
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(offline_config(name), dtype=dtype)
    return network.eval().requires_grad_(False)


def offline_tokenizer(name: str):
    """It has a token for each word of the workloads, as a large vocabulary has."""
    texts = [(BUNDLED / "filler.txt").read_text(), *PROMPTS, *map("".join, stroop_pairs(10))]
    texts += (file.read_text() for file in sorted(ROOT.glob("src/unprior/distill/data/*.csv")))
    texts += [TEMPLATE.format(word) + answer for word in WORDS for answer in ANSWERS]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": ["<end>"], "initial_alphabet": alphabet, "show_progress": False}
    backend.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=8192, **options))
    filled = Tokenizer.from_str(with_vocabulary(backend.to_str(), OFFLINE[name][1]["vocab_size"]))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=filled, eos_token="<end>")


def with_vocabulary(tokenizer_json: str, size: int) -> str:
    """Fill a tokenizer out with made-up words."""
    tokenizer = json.loads(tokenizer_json)
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"Ġw{token}": token for token in range(len(vocabulary), size)}
    return json.dumps(tokenizer)
