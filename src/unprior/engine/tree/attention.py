"""Attention over the prefix tree, plugged into a model through transformers' own interfaces.

The model sees a pass as one row of tokens, with each token's depth as its position. It hands this
module its queries, keys and values, and the rule that it would have built its mask from. Applying
that rule to depths keeps sliding windows and chunks exact without knowing the architecture.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, Cache

from unprior.engine.cpu.packed_linear import is_original
from unprior.engine.tree.layout import Block

NAME = "unprior_tree"
# Arguments that leave the result alone. The window is already part of the mask rule.
HARMLESS = {"dropout", "sliding_window", "position_ids", "use_cache", "logits_to_keep"}

MaskRule = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # batch, head, query, key -> visible
Store = dict[Hashable, Tensor]  # by layer: [slots, each head's key and then each head's value]


class UnsupportedError(Exception):
    """The model does something that a tree cannot reproduce."""


def is_custom(implementation: str) -> bool:
    """Whether a user registered this attention or its mask. The tree would take their place."""
    interfaces = AttentionInterface(), AttentionMaskInterface()
    return not all(is_original(x[implementation]) for x in interfaces if implementation in x)


class Rows:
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


class TreePass(Cache):
    """One forward pass over some of a tree's tokens.

    It also stands in as the model's cache, to catch a model that keeps any other state there or
    that takes positions from the cache's length.
    """

    def __init__(
        self,
        store: Store,
        size: int,
        capacity: int,
        slots: np.ndarray,
        positions: np.ndarray,
        blocks: Sequence[Block],
    ) -> None:
        """A store with fewer than `size` slots grows to `capacity`."""
        super().__init__(layers=[])
        self._store, self._size, self._capacity = store, size, capacity
        self._slots, self._positions = Rows(slots), positions
        self._blocks = [(block, Rows(block.queries), Rows(block.slots)) for block in blocks]
        queries = np.concatenate([block.queries.ravel() for block in blocks])
        real = np.flatnonzero(np.concatenate([block.real.ravel() for block in blocks]))
        self._token_order = Rows(real[np.argsort(queries[real])])
        self._masks: dict[Hashable, list[Tensor | None]] = {}
        self._calls: Counter[int] = Counter()

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> Any:
        return key_states, value_states

    def get_query_offset(self, layer_idx: int = 0) -> int:
        return 0

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return query_length, 0

    def get_seq_length(self, layer_idx: int = 0) -> int:
        raise UnsupportedError("it takes positions from the length of its cache")

    def attend(
        self,
        layer: nn.Module,
        query: Tensor,  # [tokens, query heads, head size]
        states: Tensor,  # [tokens, each head's key and then each head's value]
        heads: int,
        rule: MaskRule,
        scale: float,
        cap: float | None = None,
    ) -> Tensor:
        """Keep the tokens' states, and give [tokens, each query head's output]."""
        self._calls[id(layer)] += 1  # some models call one module several times
        stored = self._write((id(layer), self._calls[id(layer)]), states)

        _, query_heads, size = query.shape
        sharing = query_heads // heads  # query heads to a key head, folded into the queries
        masks = self._masks_for(rule, sharing, query)
        outputs = []
        for (block, queries, slots), mask in zip(self._blocks, masks, strict=True):
            groups, height, width = block.ancestry.shape
            keys, values = _by_head(slots.take(stored), groups, width, heads, size)
            asked = queries.take(query)
            if height > 1:
                asked = asked.reshape(groups, height, heads, sharing, size).transpose(1, 2)
            output = _attention(
                asked.reshape(groups, heads, -1, size), keys, values, mask, scale, cap
            )
            if height > 1:
                output = output.view(groups, heads, height, sharing, -1).transpose(1, 2)
            outputs.append(output.reshape(groups * height, -1))
        return self._token_order.take(torch.cat(outputs) if outputs[1:] else outputs[0])

    def _write(self, name: Hashable, states: Tensor) -> Tensor:
        if name not in self._store:
            self._store[name] = states.new_empty(0, *states.shape[1:])
        tensor = self._store[name]
        if tensor.shape[0] < self._size:
            grown = states.new_empty(self._capacity, *states.shape[1:])
            grown[: len(tensor)] = tensor
            tensor = self._store[name] = grown
        self._slots.put(tensor, states)
        return tensor

    def _masks_for(self, rule: MaskRule, sharing: int, like: Tensor) -> list[Tensor | None]:
        key = rule, sharing, like.device, like.dtype
        if key not in self._masks:
            self._masks[key] = [
                self._mask(block, rule, sharing, like) for block, *_ in self._blocks
            ]
        return self._masks[key]

    def _mask(self, block: Block, rule: MaskRule, sharing: int, like: Tensor) -> Tensor | None:
        ancestry, query_positions, key_positions = (
            torch.from_numpy(array).to(like.device)
            for array in (block.ancestry, self._positions[block.queries], block.key_positions)
        )
        zero = key_positions.new_zeros(())
        hidden = ~(ancestry & rule(zero, zero, query_positions[:, :, None], key_positions[:, None]))
        if not hidden.any():
            return None
        mask = like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)
        return mask.repeat_interleave(sharing, 1)[:, None]


current_pass: ContextVar[TreePass] = ContextVar("current_pass")


def _by_head(states: Tensor, groups: int, width: int, heads: int, size: int) -> list[Tensor]:
    """Contiguous rows of the store as views of keys and values: [groups, heads, width, size]."""
    row, start = states.shape[1], states.storage_offset()
    return [
        states.as_strided((groups, heads, width, each), (width * row, each, row, 1), start + offset)
        for each, offset in ((size, 0), (row // heads - size, heads * size))
    ]


def _attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, cap: float | None
) -> Tensor:
    if cap is None:
        return scaled_dot_product_attention(query, key, value, mask, scale=scale)
    scores = torch.tanh(query @ key.mT * (scale / cap)) * cap
    if mask is not None:
        scores += mask
    return scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value


def _tree_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: MaskRule,
    scaling: float | None = None,
    softcap: float | None = None,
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
        scale=query.shape[-1] ** -0.5 if scaling is None else scaling,
        cap=softcap,
    )
    return output.view(1, query.shape[2], query.shape[1], -1), None


def _mask_rule(mask_function: MaskRule, use_vmap: bool = False, **_: Any) -> MaskRule:
    if use_vmap:
        raise UnsupportedError("its mask depends on more than positions")
    return mask_function


AttentionInterface.register(NAME, _tree_attention)
AttentionMaskInterface.register(NAME, _mask_rule)
