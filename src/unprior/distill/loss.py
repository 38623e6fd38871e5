"""SCOTT's loss: the mean of the factual tokens' mean and the counterfactual tokens' mean."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers.modeling_outputs import BaseModelOutput

from unprior.distill.examples import IGNORED
from unprior.distill.wording import KINDS

Batch = Mapping[str, Tensor]


def token_counts(batch: Batch) -> Tensor:
    """The supervised tokens of each kind."""
    return torch.bincount(_kind_of_tokens(batch), minlength=len(KINDS))


def loss(runner: nn.Module, network: Any, batch: Batch, counts: Tensor) -> Tensor:
    """This batch's part of the loss over a step that has `counts` supervised tokens in all.

    `runner` is `network`, or what wraps it to train it in several processes.
    """
    supervised = batch["targets"] != IGNORED
    logits = _logits(runner, network, batch, supervised)
    losses = cross_entropy(logits.float(), batch["targets"][supervised], reduction="none")
    return (losses / counts[_kind_of_tokens(batch)]).sum() / counts.count_nonzero()


def _kind_of_tokens(batch: Batch) -> Tensor:
    return batch["kinds"][:, None].expand_as(batch["targets"])[batch["targets"] != IGNORED]


def _logits(runner: nn.Module, network: Any, batch: Batch, wanted: Tensor) -> Tensor:
    """[wanted tokens, vocab]. The model still applies its own scaling or capping to them."""
    inputs: dict[str, Any] = {"input_ids": batch["input_ids"]}
    if "decoder_input_ids" in batch:
        # Without tags, a question's two rows have one source, which is encoded once.
        rows, mask = batch["source_rows"], batch["attention_mask"]
        encoded = network.get_encoder()(**inputs, attention_mask=mask).last_hidden_state
        inputs = {
            "encoder_outputs": BaseModelOutput(encoded.index_select(0, rows)),
            "attention_mask": mask[rows],
            "decoder_input_ids": batch["decoder_input_ids"],
        }
    head: nn.Module = network.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, states: states[0][wanted][None]):
        return runner(**inputs, use_cache=False).logits[0]


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
