"""Plans one pass's attention for the CPU's kernel."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers.masking_utils import causal_mask_function

from unprior.engine.cpu.kernels import attention
from unprior.engine.cpu.kernels.program import Program, float_bits
from unprior.engine.tree.slot_table import Queries

MaskRule = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # batch, head, query, key -> visible
MOST_QUERIES = 192  # in a task: enough that fetching the keys costs little beside using them


class Heads(NamedTuple):
    """The shape of an attention layer."""

    key_heads: int
    sharing: int
    """Query heads to each of those."""
    key_size: int
    value_size: int


class AttentionPlan:
    """Where each token of a pass stands in the tree, as arrays that the kernel reads."""

    def __init__(self, queries: Queries, table: np.ndarray) -> None:
        self.tokens = len(queries.positions)
        self._table, self._rows = table, np.empty((4, self.tokens), dtype=np.int64)
        self._positions, offsets, shared, slots = self._rows
        self._positions[:], slots[:], shared[:] = (
            queries.positions,
            queries.slots,
            attention.SAME_PATH,
        )
        offsets[:] = queries.offsets.repeat(queries.counts)
        shared[queries.counts.cumsum() - queries.counts] = queries.shared
        self._addresses = table.ctypes.data, self._rows.ctypes.data
        self.slots = slots.ctypes.data
        """The address of the tokens' slots."""
        self._firsts: dict[MaskRule, Tensor | None] = {}

    def firsts(self, rule: MaskRule) -> Tensor | None:
        """The first key that each token sees, if it then sees all keys up to its own."""
        if rule not in self._firsts:
            positions = torch.from_numpy(self._positions)
            firsts: Tensor | None = torch.zeros_like(positions)
            if rule is not causal_mask_function:  # type: ignore[comparison-overlap]
                keys = torch.arange(int(positions.max()) + 1, device="cpu")
                earlier = keys <= positions[:, None]
                seen = rule(keys[0], keys[0], positions[:, None], keys) & earlier
                firsts = seen.byte().argmax(1)
                if not seen.equal(earlier & (keys >= firsts[:, None])):
                    firsts = None
            self._firsts[rule] = firsts
        return self._firsts[rule]

    def add_to(
        self,
        program: Program,
        query: int,
        target: int,
        stored: Tensor,
        heads: Heads,
        firsts: Tensor,
        scale: float,
    ) -> None:
        """Add attention as a step, from the queries at one address to the outputs at another.

        If `stored` is bfloat16, which takes `HAS_BFLOAT16`, so are all factors and the outputs.
        """
        # So many tiles share evenly among the threads.
        least_tiles = program.threads // math.gcd(program.threads, heads.key_heads)
        most = max(1, min(MOST_QUERIES // heads.sharing, 64, -(-self.tokens // least_tiles)))
        program.add(
            attention.attend,
            heads.key_heads * -(-self.tokens // most),
            *(query, target, stored.data_ptr(), *self._addresses, firsts.data_ptr()),
            *(self.tokens, most, *heads, float_bits(scale), stored.dtype == torch.bfloat16),
            scratch=attention.scratch_size(most * heads.sharing, heads.key_size, heads.value_size),
        )
