"""Swaps a network's float32 linear layers for ones that can be packed, for speed on a CPU."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from unprior.engine.cpu import kernels
from unprior.engine.cpu.lazy_upcast import awaits_upcast

# Siblings that read the same input, and so can be one matrix product.
FUSIBLE = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))
LIBRARIES = {"torch", "transformers", "kernels", "unprior"}  # `kernels` wraps some of transformers


class MergedLinear:
    """The matrix product of one or more linear layers with a common input."""

    def __init__(self, layers: list[Any]) -> None:
        self._weights = [
            (layer.weight.T if type(layer) is Conv1D else layer.weight).detach() for layer in layers
        ]
        self.sizes = [len(weight) for weight in self._weights]
        self.weight_count = sum(weight.numel() for weight in self._weights)
        self._bias = None
        if layers[0].bias is not None:
            self._bias = torch.cat([layer.bias.detach() for layer in layers])
        self.kernel = kernels.unpacked(self._weights, self._bias)
        self._pending: tuple[Tensor | None, dict[int, Tensor]] = None, {}

    def pack(self, scratch: Tensor, *, int8: bool) -> None:
        """Pack the layers' weights and let go of them. `scratch` is float32, and is overwritten."""
        if not self._weights:
            return
        weight, *others = self._weights
        if others or weight.dtype != scratch.dtype or not weight.is_contiguous():
            weight = torch.cat(self._weights, out=scratch.resize_(0))
        self.kernel, self._weights = kernels.kernel_for(weight, self._bias, int8=int8), []

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def multiply(self, inputs: Tensor) -> Tensor:
        return self.kernel.multiply(inputs)

    def output(self, part: int, inputs: Tensor) -> Tensor:
        if len(self.sizes) == 1:
            return self.multiply(inputs)
        source, outputs = self._pending
        if source is not inputs or part not in outputs:
            whole = self.multiply(inputs)
            outputs = dict(enumerate(whole.split_with_sizes(self.sizes, -1)))
        output = outputs.pop(part)
        self._pending = inputs if outputs else None, outputs
        return output.contiguous()


class PackedLinear(nn.Module):
    """Stands in for a linear layer, as one part of a `MergedLinear`."""

    def __init__(self, layer: Any, product: MergedLinear, part: int) -> None:
        super().__init__()
        self.bias = layer.bias
        self.product, self._part, self._transposed = product, part, type(layer) is Conv1D
        self.out_features = product.sizes[part]
        self.in_features = layer.weight.shape[0 if self._transposed else 1]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product.output(self._part, inputs)

    @cached_property
    def weight(self) -> Tensor:
        """The weight, unpacked on demand for the few models that read it directly."""
        weight = self.product.kernel.unpack().split(self.product.sizes)[self._part]
        return weight.T if self._transposed else weight


def is_untouched(module: nn.Module) -> bool:
    """Whether calling it runs its class's own code, and nothing else."""
    diverted = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return not diverted and is_original(type(module).forward)


def is_original(function: Any) -> bool:
    """Whether a function is a library's own. `__module__` would not tell: `wraps` copies it."""
    home = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
    inner = getattr(function, "__wrapped__", None)
    return home.partition(".")[0] in LIBRARIES and (inner is None or is_original(inner))


def packable(network: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """Each layer that `swap_layers` would replace, as its parent and its name there."""
    for parent in list(network.modules()) if kernels.available() else []:
        for name, layer in parent.named_children():
            if (
                type(layer) in (nn.Linear, Conv1D)
                and type(weight := getattr(layer, "weight", None)) is nn.Parameter
                and weight.is_cpu
                and (weight.dtype == torch.float32 or awaits_upcast(weight))
                and is_untouched(layer)
            ):
                yield parent, name


def swap_layers(network: nn.Module, *, fuse: bool) -> list[MergedLinear]:
    """Replace layers in place. Their products run at once, and faster when packed."""
    families: dict[tuple[nn.Module, Any], list[str]] = {}
    for parent, name in packable(network):
        layer: Any = getattr(parent, name)
        family = next((names for names in FUSIBLE if fuse and name in names), name)
        families.setdefault(
            (parent, (family, layer.weight.shape[1], layer.bias is None)), []
        ).append(name)

    products = []
    for (parent, _), names in families.items():
        products.append(MergedLinear([getattr(parent, name) for name in names]))
        for part, name in enumerate(names):
            setattr(parent, name, PackedLinear(getattr(parent, name), products[-1], part))
    for parent, _ in families:
        for name, child in parent.named_children():
            if type(child) is NewGELUActivation and is_untouched(child):
                setattr(parent, name, nn.GELU(approximate="tanh"))  # one operator for eight
    return products
