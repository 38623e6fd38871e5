"""Float32 matrix products on a CPU, with the weights laid out beforehand.

The only place that calls private torch operators. Without them, models run as they are.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# A few times float32's own rounding. Only weights under 1e-5 of a bfloat16 checkpoint move at all.
NEGLIGIBLE = 2**-22
CHECKED_TOGETHER = 2**18  # values, so that they stay in the processor's cache


class Kernel(NamedTuple):
    multiply: Callable[[Tensor], Tensor]
    unpack: Callable[[], Tensor]


def kernel_for(weight: Tensor, bias: Tensor | None) -> Kernel:
    """Most checkpoints have 16-bit weights. Storing them so halves what each step must read."""
    narrow = _works(_fbgemm) and _fits_float16(weight)
    return (_fbgemm if narrow else _onednn)(weight, bias)


def available() -> bool:
    return _works(_onednn)


def _fbgemm(weight: Tensor, bias: Tensor | None) -> Kernel:
    """Widens float16 weights as it reads them. Inputs, sums and outputs are float32."""
    operators = torch.ops.quantized
    packed = operators.linear_prepack_fp16(weight, bias)
    product = operators.linear_dynamic_fp16._op  # past a slow search of the arguments, in Python

    def multiply(inputs: Tensor) -> Tensor:
        return product(inputs, packed) if inputs.ndim > 1 else product(inputs[None], packed)[0]

    return Kernel(multiply, lambda: operators.linear_unpack_fp16(packed)[0].float())


def _onednn(weight: Tensor, bias: Tensor | None) -> Kernel:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)
    multiply = torch.ops.mkldnn._linear_pointwise.default
    return Kernel(lambda inputs: multiply(inputs, packed, bias, "none", [], ""), packed.to_dense)


def _fits_float16(weight: Tensor) -> bool:
    size = error = 0.0
    for part in weight.flatten().split(CHECKED_TOGETHER):
        size += part.norm().item() ** 2
        error += part.half().float().sub_(part).norm().item() ** 2
    return error <= size * NEGLIGIBLE**2


@cache
def _works(kind: Callable[[Tensor, Tensor | None], Kernel]) -> bool:
    weight = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 3)
    inputs = torch.full_like(weight[:1], 1 + 2**-16)  # which 16-bit arithmetic would round off
    try:
        return torch.equal(kind(weight, None).multiply(inputs), inputs @ weight.T)
    except (AttributeError, RuntimeError):
        return False
