"""PEFT adapters, such as LoRA, which are saved apart from the base model that they change."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.loading.quantised import is_quantised
from unprior.engine.loading.tokenizer import model_file
from unprior.errors import UsageError
from unprior.extras import require

ADAPTER_CONFIG = "adapter_config.json"
SAVED_TWICE = re.compile(r"\.(modules_to_save|token_adapter)\.")  # PEFT loads their other copy


@dataclass(frozen=True)
class Adapter:
    name: str
    settings: dict[str, Any]
    """Its `adapter_config.json`."""

    @property
    def base(self) -> str:
        if self._holds_base():
            return self.name
        if not (base := self.settings.get("base_model_name_or_path")):
            raise UsageError(
                f"the adapter {self.name!r} names no base model: "
                f"set base_model_name_or_path in its {ADAPTER_CONFIG}"
            )
        return base

    @property
    def base_revision(self) -> str | None:
        return self.settings.get("revision")

    @property
    def has_tokenizer(self) -> bool:
        return model_file(self.name, "tokenizer_config.json") is not None

    @property
    def needs_multimodal_base(self) -> bool:
        """Whether it was trained on a whole text-and-image model, whose layers have other names."""
        return any(".language_model." in name for name in self._weights)

    def check(self) -> None:
        """Refuse, before the base model loads, a kind that acts on the input and not the layers."""
        config = require("peft", "peft").PeftConfig.from_pretrained(self.name)
        check_kind(config)

    def apply(self, network: PreTrainedModel, tokenizer: Any) -> PreTrainedModel:
        """In float32 it is merged into the weights. Fewer bits would round much of it away."""
        self._add_tokens(network, len(tokenizer))
        peft, options = (
            require("peft", "peft"),
            {"torch_device": "cpu", "strict_adapter_check": "ignore"},
        )
        try:
            tuned = peft.PeftModel.from_pretrained(network, self.name, **options)
            report = tuned.load_adapter(self.name, "default", **options)  # only this call reports
        except RuntimeError as error:
            raise self._misfit(str(error).strip().splitlines()[-1].strip()) from error
        unused = [key for key in report.unexpected_keys if not SAVED_TWICE.search(key)]
        if unmatched := report.missing_keys + unused:
            raise self._misfit(f"only one of them has {unmatched[0]}")
        shares_weights = self.settings.get("layer_replication")  # a merge would reach every copy
        if network.dtype != torch.float32 or is_quantised(network) or shares_weights:
            return tuned.get_base_model()
        _untie(network)
        return tuned.merge_and_unload().requires_grad_()

    def _misfit(self, cause: str) -> UsageError:
        return UsageError(
            f"the adapter {self.name!r} does not fit its base model {self.base!r}: {cause}"
        )

    @cached_property
    def _weights(self) -> dict[str, Tensor]:
        return require("peft", "peft").load_peft_weights(self.name, device="cpu")

    def _holds_base(self) -> bool:
        folder = Path(self.name)
        return any(any(folder.glob(files)) for files in ("model*.safetensors", "pytorch_model*"))

    def _add_tokens(self, network: PreTrainedModel, tokenizer_size: int) -> None:
        """Give the embeddings as many rows as they had in training, for the adapter to fill."""
        layers: list[Any] = [network.get_input_embeddings(), network.get_output_embeddings()]
        paths = tuple(f".{path}." for path, layer in network.named_modules() if layer in layers)
        rows = size = len(layers[0].weight)
        if self.settings.get("trainable_token_indices"):
            rows = max(size, tokenizer_size)
        for name, weight in self._weights.items():
            if name.replace(".base_layer", "").removesuffix("weight").endswith(paths):
                rows = len(weight)
        if rows != size:
            with torch.random.fork_rng():  # any row that it does not fill is the same at every load
                torch.manual_seed(0)
                network.resize_token_embeddings(rows, mean_resizing=False)


def find_adapter(name: str) -> Adapter | None:
    """The adapter in a folder or hub repository, if that is what it holds."""
    with suppress(ValueError):  # the cache remembers a repository that has none
        if not isinstance(try_to_load_from_cache(name, ADAPTER_CONFIG), str | None):
            return None
    file = None
    with suppress(OSError, ValueError):  # why the name gives no model is reported instead
        file = model_file(name, ADAPTER_CONFIG)
    return Adapter(name, json.loads(file.read_bytes())) if file else None


def check_kind(config: Any) -> None:
    learns_prompt = config.is_prompt_learning or config.is_adaption_prompt
    if learns_prompt or getattr(config, "alora_invocation_tokens", None):
        raise UsageError(
            "prompt tuning, prefix tuning, adaption prompts and activated LoRA are not supported: "
            "use an adapter that changes the model's layers at every position, such as LoRA"
        )


def _untie(network: PreTrainedModel) -> None:
    """Merging into embeddings that the output layer shares would change both."""
    layers: list[Any] = [network.get_input_embeddings(), network.get_output_embeddings()]
    if any(type(layer).__module__.startswith("peft.") for layer in layers):
        for part in layers[1].modules():
            for name, weight in list(part.named_parameters(recurse=False)):
                setattr(part, name, nn.Parameter(weight.detach().clone()))
        network.config.tie_word_embeddings = False
