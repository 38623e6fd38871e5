"""The tree's KV cache, and what the model is given in place of its own."""

import sys
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from transformers import Cache


class UnsupportedError(Exception):
    """The model does something that a fast path cannot reproduce."""


class KVCache:
    """For each attention layer, a tensor [slots, each head's key and then each head's value]."""

    def __init__(self, keep: int = 0) -> None:
        """It grows past `keep` slots only if more are in use."""
        self.layers: dict[Hashable, Tensor] = {}
        self.size = 0
        """The slots in use. A layer grows to hold them when it is next asked for."""
        self.workspace: Any = None
        """What fused layers keep from one pass for the next."""
        self._keep = keep

    @property
    def token_bytes(self) -> int:
        return sum(tensor[0].nbytes for tensor in self.layers.values())

    def layer(self, name: Hashable, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        tensor, size = self.layers.get(name), self.size
        if tensor is None or tensor.shape[0] < size:
            # Growing copies. On a CPU, room costs no memory until it is written.
            room = size + 1024 if device.type == "cpu" else size // 4 + 256
            capacity = min(size + room, self._keep if size <= self._keep else sys.maxsize)
            grown = torch.empty(capacity, width, dtype=dtype, device=device)
            if tensor is not None:
                grown[: len(tensor)] = tensor
            tensor = self.layers[name] = grown
        return tensor


class EmptyCache(Cache):
    """Keeps nothing, since the tree's attention does that.

    A model that keeps any other state in its cache, or takes positions from it, fails on this one.
    """

    def __init__(self) -> None:
        super().__init__(layers=[])

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> Any:
        return key_states, value_states

    def get_query_offset(self, layer_idx: int = 0) -> int:
        return 0

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return query_length, 0

    def get_seq_length(self, layer_idx: int = 0) -> int:
        raise UnsupportedError("it takes positions from the length of its cache")

    def get_conv_state(self, *_: Any, **__: Any) -> Any:
        raise UnsupportedError("it has recurrent or convolutional layers")

    get_recurrent_state = has_previous_state = update_conv_state = get_conv_state
