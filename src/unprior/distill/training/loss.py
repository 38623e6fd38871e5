"""The loss: a weighted mean of the token means of factual, counterfactual and bare rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers.modeling_outputs import BaseModelOutput

from unprior.distill.template import KINDS
from unprior.distill.training.batching import IGNORED, ExampleGroup

# By kind, where there are bare rows. With a factual weight of 1, rationales become "The answer
# is ...". With a bare weight of 1, the student confuses classes that are alike.
WEIGHTS = (3.0, 1.0, 3.0)
Tensors = Mapping[str, Tensor]


def token_counts(items: Sequence[ExampleGroup]) -> Tensor:
    """Count the supervised tokens of each kind."""
    rows = [row for item in items for row in item]
    return torch.tensor([sum(row.supervised for row in rows if row.kind == kind) for kind in KINDS])


def loss(network: Any, batch: Tensors, counts: Tensor) -> Tensor:
    """Return this batch's part of the loss over a step that has `counts` supervised tokens."""
    encoded = None
    if "decoder_input_ids" in batch:  # without tags, a question's rows share their source
        source = {name: batch[name] for name in ("input_ids", "attention_mask")}
        encoded = network.get_encoder()(**source).last_hidden_state
    bare = batch["kinds"] == KINDS.index("none")  # short, so they are not padded to the others
    weights = (counts > 0) * torch.where(counts[-1] > 0, torch.tensor(WEIGHTS).to(counts.device), 1)
    shares = weights / weights.sum() / counts.clamp(min=1)
    parts = (_summed(network, batch, rows, encoded, shares) for rows in (~bare, bare) if rows.any())
    return sum(parts, shares.new_zeros(()))


def _summed(
    network: Any, batch: Tensors, rows: Tensor, encoded: Tensor | None, shares: Tensor
) -> Tensor:
    """Sum these rows' token losses, each times the share of a token of its kind."""
    width = int((batch["targets"][rows] != IGNORED).any(0).nonzero().max()) + 1
    targets = batch["targets"][rows, :width]
    wanted = targets != IGNORED
    if encoded is None:
        inputs: dict[str, Any] = {"input_ids": batch["input_ids"][rows, :width]}
    else:
        sources = batch["source_rows"][rows]
        inputs = {
            "encoder_outputs": BaseModelOutput(encoded.index_select(0, sources)),
            "attention_mask": batch["attention_mask"][sources],
            "decoder_input_ids": batch["decoder_input_ids"][rows, :width],
        }
    # A hook picks the wanted positions, so that the model still scales their logits.
    head: nn.Module = network.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, states: states[0][wanted][None]):
        logits = network(**inputs, use_cache=False).logits[0]
    losses = cross_entropy(logits.float(), targets[wanted], reduction="none")
    return (losses * shares[batch["kinds"][rows, None].expand_as(wanted)[wanted]]).sum()
