"""Attention over the prefix tree, plugged into a model through transformers' own interfaces.

The model sees a pass as one row of tokens, with each token's depth as its position. It hands this
module its queries, keys and values, and the rule that it would have built its mask from. Applying
that rule to depths keeps sliding windows and chunks exact without knowing the architecture.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from unprior.engine.cpu.packed_linear import is_original
from unprior.engine.tree.kv_cache import EmptyCache, KVCache, UnsupportedError
from unprior.engine.tree.layout import AttentionCall
from unprior.engine.tree.slot_table import Queries

NAME = "unprior_tree"
# Arguments that leave the result alone. The window is already part of the mask rule.
HARMLESS = {"dropout", "sliding_window", "position_ids", "use_cache", "logits_to_keep"}

MaskRule = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # batch, head, query, key -> visible


class ScoreRule(NamedTuple):
    """How a layer turns the products of queries and keys into weights."""

    scale: float
    cap: float | None = None
    sinks: Tensor | None = None
    """For each query head, a score that takes its share of the softmax and has no value."""


def is_custom(implementation: str) -> bool:
    """Whether a user registered this attention or its mask. The tree would take their place."""
    interfaces = AttentionInterface(), AttentionMaskInterface()
    return not all(is_original(x[implementation]) for x in interfaces if implementation in x)


class RowIndex:
    """A choice of rows, which is a view where they happen to be adjacent."""

    def __init__(self, rows: np.ndarray) -> None:
        rows = rows.ravel()
        adjacent = bool((np.diff(rows) == 1).all())
        self._slice = slice(int(rows[0]), int(rows[-1]) + 1) if adjacent else None
        self._index = torch.from_numpy(rows)

    def take(self, tensor: Tensor) -> Tensor:
        if not self._slice:
            return tensor.index_select(0, self._beside(tensor))
        return tensor if self._slice == slice(0, tensor.shape[0]) else tensor[self._slice]

    def put(self, tensor: Tensor, values: Tensor) -> None:
        if self._slice:
            tensor[self._slice] = values
        else:
            tensor.index_copy_(0, self._beside(tensor), values)

    def _beside(self, tensor: Tensor) -> Tensor:
        if self._index.device != tensor.device:
            self._index = self._index.to(tensor.device)
        return self._index


current_pass: ContextVar[Any] = ContextVar("current_pass")
"""What serves the attention layers of the pass under way, such as a `TreePass`."""


def forward(
    network: PreTrainedModel,
    attending: object,
    tokens: Tensor,
    positions: Tensor,
    kept: Tensor | int,
) -> Tensor:
    """Run one row of tokens. Returns the logits of those `kept`, or of all for 0."""
    outer = current_pass.set(attending)
    try:
        inputs = {"input_ids": tokens[None], "position_ids": positions[None]}
        return network(**inputs, cache=EmptyCache(), use_cache=True, logits_to_keep=kept).logits[0]
    finally:
        current_pass.reset(outer)


class TreePass:
    """One forward pass's attention, by PyTorch's operators on gathered copies of the keys."""

    def __init__(self, cache: KVCache, queries: Queries, calls: Sequence[AttentionCall]) -> None:
        self._cache, self._slots, self._positions = (
            cache,
            RowIndex(queries.slots),
            queries.positions,
        )
        self._calls = [(call, RowIndex(call.queries), RowIndex(call.slots)) for call in calls]
        asking = np.concatenate([call.queries.ravel() for call in calls])
        real = np.flatnonzero(np.concatenate([call.real.ravel() for call in calls]))
        self._token_order = RowIndex(real[np.argsort(asking[real])])
        self._masks: dict[Hashable, list[Tensor | None]] = {}
        self._uses: Counter[int] = Counter()

    def attend(
        self,
        layer: nn.Module,
        query: Tensor,  # [tokens, query heads, head size]
        states: Tensor,  # [tokens, each head's key and then each head's value]
        heads: int,
        rule: MaskRule,
        scoring: ScoreRule,
    ) -> Tensor:
        """Keep the tokens' states, and return [tokens, each query head's output]."""
        self._uses[id(layer)] += 1  # some models call one module several times
        name = id(layer), self._uses[id(layer)]
        stored = self._cache.layer(name, states.shape[1], states.dtype, states.device)
        self._slots.put(stored, states)

        _, query_heads, size = query.shape
        sharing = query_heads // heads  # query heads to a key head, folded into the queries
        masks = self._masks_for(rule, sharing, query)
        outputs = []
        for (call, queries, slots), mask in zip(self._calls, masks, strict=True):
            groups, height, width = call.ancestry.shape
            keys, values = _by_head(slots.take(stored), groups, width, heads, size)
            asked = queries.take(query)
            if height > 1:
                asked = asked.reshape(groups, height, heads, sharing, size).transpose(1, 2)
            output = _attention(asked.reshape(groups, heads, -1, size), keys, values, mask, scoring)
            if height > 1:
                output = output.view(groups, heads, height, sharing, -1).transpose(1, 2)
            outputs.append(output.reshape(groups * height, -1))
        return self._token_order.take(torch.cat(outputs) if outputs[1:] else outputs[0])

    def _masks_for(self, rule: MaskRule, sharing: int, like: Tensor) -> list[Tensor | None]:
        key = rule, sharing, like.device, like.dtype
        if key not in self._masks:
            self._masks[key] = [self._mask(call, rule, sharing, like) for call, *_ in self._calls]
        return self._masks[key]

    def _mask(
        self, call: AttentionCall, rule: MaskRule, sharing: int, like: Tensor
    ) -> Tensor | None:
        ancestry, query_positions, key_positions = (
            torch.from_numpy(array).to(like.device)
            for array in (call.ancestry, self._positions[call.queries], call.key_positions)
        )
        zero = key_positions.new_zeros(())
        hidden = ~(ancestry & rule(zero, zero, query_positions[:, :, None], key_positions[:, None]))
        if not hidden.any():
            return None
        mask = like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)
        return mask.repeat_interleave(sharing, 1)[:, None]


def _by_head(states: Tensor, groups: int, width: int, heads: int, size: int) -> list[Tensor]:
    """Contiguous rows of the cache as views of keys and values: [groups, heads, width, size]."""
    row, start = states.shape[1], states.storage_offset()
    return [
        states.as_strided((groups, heads, width, each), (width * row, each, row, 1), start + offset)
        for each, offset in ((size, 0), (row // heads - size, heads * size))
    ]


def _attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scoring: ScoreRule
) -> Tensor:
    scale, cap, sinks = scoring
    if cap is None and sinks is None:
        return scaled_dot_product_attention(query, key, value, mask, scale=scale)
    scores = query @ key.mT * scale
    if cap is not None:
        scores = torch.tanh(scores / cap) * cap
    if mask is not None:
        scores += mask
    if sinks is not None:
        groups, heads, rows, _ = scores.shape
        sinks = sinks.to(scores).view(heads, -1).repeat(1, rows * heads // len(sinks))
        scores = torch.cat([scores, sinks[:, :, None].expand(groups, -1, -1, -1)], 3)
    weights = scores.softmax(3, dtype=torch.float32)[..., : key.shape[2]]
    return weights.to(value.dtype) @ value


def _tree_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: MaskRule,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    for name, setting in others.items():
        if name not in HARMLESS and setting is not None and setting is not False:
            raise UnsupportedError(f"its attention takes `{name}`")
    output = current_pass.get().attend(
        module,
        query[0].transpose(0, 1),
        torch.cat([each[0].transpose(0, 1).flatten(1) for each in (key, value)], 1),
        key.shape[1],
        attention_mask,
        ScoreRule(query.shape[-1] ** -0.5 if scaling is None else scaling, softcap, s_aux),
    )
    return output.view(1, query.shape[2], query.shape[1], -1), None


def _mask_rule(mask_function: MaskRule, use_vmap: bool = False, **_: Any) -> MaskRule:
    if use_vmap:
        raise UnsupportedError("its mask depends on more than positions")
    return mask_function


AttentionInterface.register(NAME, _tree_attention)
AttentionMaskInterface.register(NAME, _mask_rule)
