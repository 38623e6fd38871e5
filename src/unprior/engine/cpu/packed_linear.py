"""Swaps a network's linear layers for ones that run on the CPU's kernels."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from unprior.engine.cpu.kernels import elementwise
from unprior.engine.cpu.kernels.program import Program
from unprior.engine.cpu.lazy_upcast import awaits_upcast
from unprior.engine.cpu.product import KERNELS, Product, is_addressable

LIBRARIES = {"torch", "transformers", "kernels", "unprior"}  # `kernels` wraps some of transformers
DTYPES = {dtype for dtype in KERNELS if dtype.is_floating_point}
if torch.cpu.get_capabilities().get("amx_bf16"):  # which PyTorch's own product uses
    DTYPES.remove(torch.bfloat16)


class PackedLinear(nn.Module):
    """Stands in for a linear layer. It has a gradient for its input, and none for its weight."""

    def __init__(self, layer: Any, *, int8: bool = False) -> None:
        super().__init__()
        weight, self.bias, self._transposed = layer.weight, layer.bias, type(layer) is Conv1D
        self._dtype = torch.float32 if awaits_upcast(weight) else weight.dtype
        weight, halved = weight.T if self._transposed else weight, self._dtype == torch.bfloat16
        self.product = Product(weight, self.bias, int8=int8, bfloat16=halved)
        self.out_features, self.in_features = self.product.outputs, self.product.inputs

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad and torch.is_grad_enabled():
            return _Differentiable.apply(inputs, self.product)
        return self.product.multiply(inputs)

    @cached_property
    @torch.inference_mode(False)  # or it could take no part in a later backward pass
    def weight(self) -> Tensor:
        """The weight, unpacked on demand for the few models that read it directly."""
        weight = self.product.unpack().to(self._dtype)
        return weight.T if self._transposed else weight


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, product: Product) -> Tensor:
        context.product = product
        return product.multiply(inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.product.multiply_transposed(gradients[0]), None


class Gelu(nn.Module):
    """Stands in for GPT-2's activation, which takes eight operators."""

    def forward(self, inputs: Tensor) -> Tensor:
        plain = inputs.dtype == torch.float32 and is_addressable(inputs) and inputs.is_contiguous()
        if inputs.requires_grad or not (plain and inputs.numel()):
            return nn.functional.gelu(inputs, approximate="tanh")
        outputs, program, width = torch.empty_like(inputs), Program(), inputs.shape[-1]
        places = inputs.data_ptr(), outputs.data_ptr()
        program.add(elementwise.gelu, inputs.numel() // width, *places, width)
        program.run()
        return outputs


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
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if (
                type(layer) in (nn.Linear, Conv1D)
                and type(weight := getattr(layer, "weight", None)) is nn.Parameter
                and all(is_addressable(x) for x in (weight, layer.bias) if isinstance(x, Tensor))
                and weight.numel()
                and (weight.dtype in DTYPES or awaits_upcast(weight))
                and is_untouched(layer)
            ):
                yield parent, name


def swap_layers(network: nn.Module, *, int8: bool = False) -> list[Product]:
    """Replace layers in place, and return their products."""
    # Once glibc has freed a block this large, it reuses the memory of each step's logits.
    # Until then it maps them afresh, which makes sampling twice as slow.
    torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")
    products = []
    for parent, name in list(packable(network)):
        setattr(parent, name, swapped := PackedLinear(getattr(parent, name), int8=int8))
        products.append(swapped.product)
        for sibling, child in parent.named_children():
            if type(child) is NewGELUActivation and is_untouched(child):
                setattr(parent, sibling, Gelu())
    return products
