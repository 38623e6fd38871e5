"""What decides a model's results beside its weights, in a form that a run folder can store.

It leaves out what changes no result, such as paths and library versions, so that a run still
resumes after its model has moved or transformers has been upgraded.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

# Bookkeeping, or recorded elsewhere: the dtype with the weights, and token ids with the tokenizer.
IGNORED_SETTINGS = re.compile(
    r"_.*|.*_(version|path)|(torch_)?dtype|(bos|eos|pad)_token_id|architectures|auto_map|use_cache"
    r"|output_(attentions|hidden_states)|return_dict|initializer_range|id2label|label2id"
    r"|task_specific_params|transformers\.js_config"
)
PROBE = "  It's 12345.6 o'clock,\n\n\tCafé e\u0301 ＡＢ 灯台 🌊 fooBar_baz() "  # noqa: RUF001
PROBED_TOKENS = 2000


def identity_of(network: PreTrainedModel, tokenizer: Any, eos_ids: Iterable[int]) -> dict[str, Any]:
    """Plain JSON values. Each key is how an error names that fact to a user."""
    facts = {
        "configuration": dict(_settings(network.config)),
        "end tokens": sorted(eos_ids),
        "tokenizer": _digest(_tokenizer_facts(tokenizer)),
        "chat template": _digest(tokenizer.chat_template or None),
        "response template": _digest(getattr(tokenizer, "response_template", None)),
        "adapter settings": _digest(list(_adapter_settings(network))),
    }
    if network.config.is_encoder_decoder:
        names = "decoder_start_token_id", "bos_token_id"
        facts["start tokens"] = [getattr(network.generation_config, name) for name in names]
    return json.loads(json.dumps(facts, default=str))


def _settings(config: PreTrainedConfig, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Those that are not at their default, since each release of transformers adds defaults."""
    for name, value in config.to_dict().items():
        if IGNORED_SETTINGS.fullmatch(name):
            continue
        if isinstance(part := getattr(config, name, None), PreTrainedConfig):
            yield from _settings(part, f"{prefix}{name}.")
        elif value != getattr(type(config), name, None):
            yield prefix + name, value


def _tokenizer_facts(tokenizer: Any) -> list[Any]:
    """Its vocabulary and what it does to a sample of text. Its files vary with their writer."""
    vocabulary = sorted(tokenizer.get_vocab().items())
    sample = [token for _, token in vocabulary[:: len(vocabulary) // PROBED_TOKENS + 1]]
    text = PROBE + tokenizer.decode(sample, clean_up_tokenization_spaces=False)
    special = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
    return [
        vocabulary,
        sorted(special.union(tokenizer.all_special_ids)),
        [tokenizer.bos_token, tokenizer.eos_token],
        text,
        tokenizer.encode(text, verbose=False),
    ]


def _adapter_settings(network: PreTrainedModel) -> Iterator[tuple[str, str, float]]:
    """The numbers, such as LoRA's scaling, that each PEFT layer has for its active adapters."""
    for path, layer in network.named_modules():
        if hasattr(layer, "adapter_layer_names") and not layer.disable_adapters:
            for name, by_adapter in sorted(vars(layer).items()):
                for adapter in layer.active_adapters if isinstance(by_adapter, dict) else []:
                    if type(value := by_adapter.get(adapter)) in (int, float):
                        yield path, name, float(value)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
