"""Attention over the prefix tree, plugged into a model through transformers' own interfaces.

The model sees a pass as one row of tokens, with each token's depth as its position. It hands this
module its queries, keys and values, and the rule that it would have built its mask from. Applying
that rule to depths keeps sliding windows and chunks exact without knowing the architecture.
"""

from collections import Counter
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from unprior.engine.cpu.attention import AttentionPlan, Heads, MaskRule
from unprior.engine.cpu.kernels.program import Program
from unprior.engine.cpu.packed_linear import is_original
from unprior.engine.cpu.product import is_addressable
from unprior.engine.runners.limits import Limits
from unprior.engine.tree.gathered import GatheredAttention, RowIndex, ScoreRule
from unprior.engine.tree.kv_cache import EmptyCache, KVCache, UnsupportedError
from unprior.engine.tree.layout import lay_out
from unprior.engine.tree.slot_table import Queries

NAME = "unprior_tree"
# Arguments that leave the result alone. The window is already part of the mask rule.
HARMLESS = {"dropout", "sliding_window", "position_ids", "use_cache", "logits_to_keep"}


def is_custom(implementation: str) -> bool:
    """Whether a user registered this attention or its mask. The tree would take their place."""
    interfaces = AttentionInterface(), AttentionMaskInterface()
    return not all(is_original(x[implementation]) for x in interfaces if implementation in x)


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
    """One forward pass's attention: by the CPU's kernel where that serves, or else by PyTorch."""

    def __init__(self, cache: KVCache, queries: Queries, table: np.ndarray, limits: Limits) -> None:
        self.cache, self._queries, self._table, self._limits = cache, queries, table, limits
        self._slots = RowIndex(queries.slots)
        self._uses: Counter[int] = Counter()
        self.workspace: Any = None
        """What fused layers hand on to each other."""

    @cached_property
    def plan(self) -> AttentionPlan:
        return AttentionPlan(self._queries, self._table)

    @cached_property
    def _gathered(self) -> GatheredAttention:
        return GatheredAttention(self._queries, lay_out(self._queries, self._table, self._limits))

    def stored(
        self, layer: nn.Module, width: int, dtype: torch.dtype, device: torch.device
    ) -> Tensor:
        """The part of the cache for a layer's next call."""
        self._uses[id(layer)] += 1  # some models call one module several times
        return self.cache.layer((id(layer), self._uses[id(layer)]), width, dtype, device)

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
        stored = self.stored(layer, states.shape[1], states.dtype, states.device)
        self._slots.put(stored, states)
        plain = scoring.cap is None and scoring.sinks is None
        fits = all(
            is_addressable(x) and x.dtype == torch.float32 and not x.requires_grad
            for x in (query, stored)
        )
        if not (plain and fits) or (firsts := self.plan.firsts(rule)) is None:
            return self._gathered.attend(query, stored, heads, rule, scoring)
        tokens, query_heads, size = query.shape
        if tokens != self.plan.tokens or query_heads % heads:
            raise UnsupportedError("its queries do not match its tokens and keys")
        shape = Heads(heads, query_heads // heads, size, states.shape[1] // heads - size)
        query, output = query.contiguous(), query.new_empty(tokens, query_heads * shape.value_size)
        program, places = Program(), (query.data_ptr(), output.data_ptr())
        self.plan.add_to(program, *places, stored, shape, firsts, float(scoring.scale))
        program.run()
        return output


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
