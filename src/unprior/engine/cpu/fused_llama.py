"""The Llama family's decoder layer in a third of the operators, for packed weights on the tree.

With few rows, a step's time goes to calling small operators rather than to their arithmetic. This
is the only copy of a model's own code, and like every path it must pass the self-check.
"""

import sys
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.cpu.packed_linear import PackedLinear, is_original, is_untouched
from unprior.engine.runners.shared_copy import shared_copy
from unprior.engine.tree.attention import MaskRule, ScoreRule, current_pass

FAMILY = {
    f"transformers.models.{name}.modeling_{name}" for name in ("llama", "mistral", "qwen2", "qwen3")
}
COMMON_PARTS = {PackedLinear.__module__, "transformers.activations", "torch.nn.modules.activation"}
HELPERS = ("apply_rotary_pos_emb", "rotate_half")  # functions that a fused layer stands in for


def fuse_layers(network: PreTrainedModel) -> PreTrainedModel | None:
    """A weight-sharing copy of a tree network with its layers fused, if all of them can be."""
    layers = getattr(network.base_model, "layers", None)
    if not (isinstance(layers, nn.ModuleList) and layers and all(map(_is_usual, layers))):
        return None
    network = shared_copy(network)
    copies = network.base_model.get_submodule("layers").children()
    network.base_model.layers = nn.ModuleList(map(FusedLayer, copies))
    return network


def may_stay_fused(network: PreTrainedModel) -> bool:
    """Whether the layers' classes are still transformers' own: they can be patched at any time."""
    return _is_usual(network.base_model.get_submodule("layers.0"))


class FusedLayer(nn.Module):
    """One decoder layer, which uses the packed weights of the layer that it replaces."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention, mlp = layer.self_attn, layer.mlp
        self._scoring, self._size = ScoreRule(attention.scaling), attention.head_dim
        self._heads = attention.q_proj.out_features // self._size
        self._key_heads = attention.k_proj.out_features // self._size
        self._activate = mlp.act_fn.forward
        self._before_attention = Norm(layer.input_layernorm)
        self._before_mlp = Norm(layer.post_attention_layernorm)
        self._head_norms = [Norm(each) for each in attention.children() if _is_norm(each)]
        self._qkv_proj, self._o_proj, self._gate_up_proj, self._down_proj = (
            linear.product.multiply
            for linear in (attention.q_proj, attention.o_proj, mlp.gate_proj, mlp.down_proj)
        )

    def forward(
        self,
        stream: Tensor,  # [1, tokens, width]
        attention_mask: MaskRule,
        position_embeddings: tuple[Tensor, Tensor],
        **_: Any,
    ) -> Tensor:
        heads, key_heads, size = self._heads, self._key_heads, self._size
        mixed = self._qkv_proj(self._before_attention(stream)).view(-1, heads + 2 * key_heads, size)
        turned = mixed[:, : heads + key_heads]  # queries and keys; the values follow
        if self._head_norms:
            for norm, part in zip(
                self._head_norms, turned.split([heads, key_heads], 1), strict=True
            ):
                part.copy_(norm(part))
        cos, sin = _rotation(*position_embeddings)
        swapped = turned.roll(size // 2, 2)
        turned.mul_(cos).addcmul_(swapped, sin)

        query, states = mixed.split_with_sizes((heads, 2 * key_heads), 1)
        attended = current_pass.get().attend(
            self, query, states.flatten(1), key_heads, attention_mask, self._scoring
        )
        stream = self._o_proj(attended[None]).add_(stream)
        gate, up = self._gate_up_proj(self._before_mlp(stream)).chunk(2, 2)
        return self._down_proj(self._activate(gate).mul_(up)).add_(stream)


class Norm:
    """RMS norm in fewer operators: √(mean x² + ε) is hypot(‖x‖, √(nε)) / √n."""

    def __init__(self, norm: Any) -> None:
        self._weight = norm.weight  # no copy, since its owner may change it
        self._root = norm.weight.new_tensor(len(norm.weight) ** 0.5)
        self._floor = self._root * norm.variance_epsilon**0.5

    def __call__(self, states: Tensor) -> Tensor:
        size = torch.linalg.vector_norm(states, 2, -1, True).hypot_(self._floor).div_(self._root)
        return (states / size).mul_(self._weight)


@lru_cache(maxsize=1)  # every layer of a pass gets the same two tensors
def _rotation(cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    first, second = sin.chunk(2, 2)
    return cos.transpose(0, 1), torch.cat([-first, second], 2).transpose(0, 1)


def _is_norm(module: nn.Module) -> bool:
    return hasattr(module, "variance_epsilon")


def _is_usual(layer: Any) -> bool:
    """Whether a layer is as transformers built it, with nothing swapped, hooked or unpacked."""
    if (home := type(layer).__module__) not in FAMILY:
        return False
    if not all(is_original(getattr(sys.modules[home], name, None)) for name in HELPERS):
        return False
    known = {home, *COMMON_PARTS}
    if not all(type(part).__module__ in known and is_untouched(part) for part in layer.modules()):
        return False
    fused = {layer.self_attn.q_proj: 3, layer.mlp.gate_proj: 2}
    return all(
        isinstance(linear, PackedLinear) and len(linear.product.sizes) == parts
        for linear, parts in fused.items()
    )
