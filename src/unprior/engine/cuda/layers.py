"""Finds out what each attention layer of a network computes, by watching one forward pass."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.cpu.attention import MaskRule
from unprior.engine.tree.attention import forward
from unprior.engine.tree.gathered import ScoreRule
from unprior.engine.tree.kv_cache import UnsupportedError

UNLIMITED = 2**30  # a window or a chunk that no context fills
FARTHEST = 2**20  # a window or a chunk is looked for up to this position


class AttentionLayer(NamedTuple):
    """All that the kernels need to know of one call of an attention module."""

    heads: int
    """Of keys and values."""
    group: int
    """Query heads to each of those."""
    key_size: int
    value_size: int
    dtype: torch.dtype
    device: torch.device
    scale: float
    cap: float
    """0 for no soft cap."""
    has_sinks: bool
    window: int
    chunk: int

    @property
    def width(self) -> int:
        """Of a slot in the KV cache."""
        return self.heads * (self.key_size + self.value_size)


LayerName = tuple[int, int]  # a module's number, and which of its calls in a pass


def find_layers(network: PreTrainedModel) -> dict[LayerName, AttentionLayer]:
    """Describe a tree network's layers, and give each attention module its `tree_number`."""
    probe, tokens = _Probe(), torch.zeros(2, dtype=torch.long, device=network.device)
    forward(network, probe, tokens, torch.arange(2, device=network.device), 1)
    return probe.layers


class _Probe:
    def __init__(self) -> None:
        self.layers: dict[LayerName, AttentionLayer] = {}
        self._uses: Counter[nn.Module] = Counter()
        self._reaches: dict[MaskRule, tuple[int, int]] = {}

    def attend(
        self,
        module: nn.Module,
        query: Tensor,
        states: Tensor,
        heads: int,
        rule: MaskRule,
        scoring: ScoreRule,
    ) -> Tensor:
        if states.dtype != query.dtype:
            raise UnsupportedError("its queries and keys differ in precision")
        if rule not in self._reaches:
            self._reaches[rule] = window_and_chunk(rule, query.device)
        self._uses[module] += 1
        number = list(self._uses).index(module)
        # A tensor, because torch.compile would compile a layer anew for each integer.
        vars(module)["tree_number"] = torch.tensor(number, device="cpu")
        tokens, query_heads, key_size = query.shape
        value_size = states.shape[1] // heads - key_size
        self.layers[number, self._uses[module]] = AttentionLayer(
            *(heads, query_heads // heads, key_size, value_size, query.dtype, query.device),
            *(float(scoring.scale), float(scoring.cap or 0), scoring.sinks is not None),
            *self._reaches[rule],
        )
        return query.new_zeros(tokens, query_heads * value_size)


def window_and_chunk(rule: MaskRule, device: torch.device) -> tuple[int, int]:
    """The sliding window and the chunk size that give a model's own mask rule."""
    positions = torch.arange(FARTHEST, device=device)
    zero = positions[0]
    size = int(rule(zero, zero, positions, zero).sum())  # the queries that see the first key
    edges = [size * times + step for times in (1, 2, 3, 7) for step in range(-2, 3)]
    powers = [2**power + step for power in range(5, 20) for step in (-1, 0)]
    keys = positions.new_tensor([at for at in [*range(32), *edges, *powers] if 0 <= at < FARTHEST])
    queries = keys[:, None]
    seen = rule(zero, zero, queries, keys) & (keys <= queries)
    for window, chunk in (UNLIMITED, UNLIMITED), (size, UNLIMITED), (UNLIMITED, max(size, 1)):
        if seen.equal(visible(queries, keys, window, chunk)):
            return window, chunk
    raise UnsupportedError("its mask is not causal, a sliding window or chunks")


def visible(queries: Tensor, keys: Tensor, window: int, chunk: int) -> Tensor:
    """The kernels' mask, by position."""
    return (keys <= queries) & (queries - keys < window) & (keys // chunk == queries // chunk)
