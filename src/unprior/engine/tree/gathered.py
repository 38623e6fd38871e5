"""The tree's attention by PyTorch's operators, for any device, precision and way of scoring."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from unprior.engine.cpu.attention import MaskRule
from unprior.engine.tree.layout import AttentionCall
from unprior.engine.tree.slot_table import Queries


class ScoreRule(NamedTuple):
    """How a layer turns the products of queries and keys into weights."""

    scale: float
    cap: float | None = None
    sinks: Tensor | None = None
    """For each query head, a score that takes its share of the softmax and has no value."""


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


class GatheredAttention:
    """Attention by PyTorch's operators, on gathered copies of the keys."""

    def __init__(self, queries: Queries, calls: list[AttentionCall]) -> None:
        self._positions = queries.positions
        self._calls = [(call, RowIndex(call.queries), RowIndex(call.slots)) for call in calls]
        asking = np.concatenate([call.queries.ravel() for call in calls])
        real = np.flatnonzero(np.concatenate([call.real.ravel() for call in calls]))
        self._token_order = RowIndex(real[np.argsort(asking[real])])
        self._masks: dict[Hashable, list[Tensor | None]] = {}

    def attend(
        self, query: Tensor, stored: Tensor, heads: int, rule: MaskRule, scoring: ScoreRule
    ) -> Tensor:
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
