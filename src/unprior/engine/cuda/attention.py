"""Plugs the kernels into a model, through transformers' attention interface."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from unprior.engine.cuda.kernels import tree_attention
from unprior.engine.cuda.layers import AttentionLayer, LayerName
from unprior.engine.cuda.plan import Plan
from unprior.engine.tree.attention import current_pass

NAME = "unprior_kernels"


class KernelPass:
    """One forward pass's attention, by the kernels. There is a copy of the plan on each device."""

    def __init__(
        self, layers: Mapping[LayerName, AttentionLayer], plans: Mapping[torch.device, Plan]
    ) -> None:
        self._layers = {name: (layer, at) for at, (name, layer) in enumerate(layers.items())}
        self._plans = plans
        self._uses: Counter[int] = Counter()

    def attend(self, module_number: int, query: Tensor, *others: Any) -> Tensor:
        self._uses[module_number] += 1
        layer, number = self._layers[module_number, self._uses[module_number]]
        return tree_attention(layer, number, self._plans[layer.device], query, *others)


# An operator, so that torch.compile leaves it whole. One compiled layer then serves all layers.
@torch.library.custom_op("unprior::tree_attention", mutates_args=())
def _attend(
    module_number: Tensor, query: Tensor, key: Tensor, value: Tensor, sinks: Tensor | None
) -> Tensor:
    return current_pass.get().attend(module_number.tolist(), query, key, value, sinks)


@_attend.register_fake
def _(_: Tensor, query: Tensor, key: Tensor, value: Tensor, sinks: Tensor | None) -> Tensor:
    return query.new_empty(*query.shape[:2], value.shape[2])


def _kernel_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, **others: Any
) -> tuple[Tensor, None]:
    """The mask and the other arguments were read once, by `find_layers`."""
    states = (each[0].transpose(0, 1) for each in (query, key, value))
    return _attend(module.tree_number, *states, others.get("s_aux"))[None], None


AttentionInterface.register(NAME, _kernel_attention)
AttentionMaskInterface.register(NAME, lambda **_: None)
