"""SCOTT's loss: the mean of the factual tokens' mean and the counterfactual tokens' mean."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers.modeling_outputs import BaseModelOutput

from unprior.distill.template import KINDS
from unprior.distill.training.batching import IGNORED, ExampleGroup

Tensors = Mapping[str, Tensor]


def token_counts(items: Sequence[ExampleGroup]) -> Tensor:
    """Count the supervised tokens of each kind."""
    rows = [row for item in items for row in item]
    return torch.tensor([sum(row.supervised for row in rows if row.kind == kind) for kind in KINDS])


def loss(network: Any, batch: Tensors, counts: Tensor) -> Tensor:
    """Return this batch's part of the loss over a step that has `counts` supervised tokens."""
    supervised = batch["targets"] != IGNORED
    logits = _logits(network, batch, supervised)
    losses = cross_entropy(logits.float(), batch["targets"][supervised], reduction="none")
    kinds = batch["kinds"][:, None].expand_as(supervised)[supervised]
    return (losses / counts[kinds]).sum() / counts.count_nonzero()


def _logits(network: Any, batch: Tensors, wanted: Tensor) -> Tensor:
    """Return logits [wanted tokens, vocab]. A hook picks them, so the model still scales them."""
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
        return network(**inputs, use_cache=False).logits[0]
