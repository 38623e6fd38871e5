"""Float32 matrix products on a CPU, with the weights as they lie or packed beforehand.

The only place that calls private torch operators. Without them, models run as they are.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# A few times float32's own rounding. Only weights under 1e-5 of a bfloat16 checkpoint move at all.
NEGLIGIBLE = 2**-22
SUBNORMAL_ERROR = 2**-25  # the most that those move
CHECKED_TOGETHER = 2**18  # values, so that they stay in the processor's cache
UPCAST_TOGETHER = 2**21  # likewise
# A layer with fewer weights gains less from 8 bits than rounding its inputs costs.
LEAST_ROUNDED = 2**21


class Kernel(NamedTuple):
    """A linear layer's matrix product, and a way to get its weight back."""

    multiply: Callable[[Tensor], Tensor]
    unpack: Callable[[], Tensor]


def kernel_for(weight: Tensor, bias: Tensor | None, *, int8: bool = False) -> Kernel:
    """Pack a weight, in 16 bits if that loses nothing, which halves what each step must read.

    `int8` halves it again for a large layer, and is the one choice that changes results.
    """
    if int8 and weight.numel() >= LEAST_ROUNDED:
        return _int8(weight, bias)
    narrow = _works(_fbgemm) and _fits_float16(weight)
    return (_fbgemm if narrow else _onednn)(weight, bias)


def unpacked(weights: Sequence[Tensor], bias: Tensor | None) -> Kernel:
    """A kernel that needs no packing. It upcasts 16-bit weights at every call, a tile at a time."""
    product = torch.ops.mkldnn._linear_pointwise.default
    tiles = [tile for weight in weights for tile in _tiles(weight)]

    def multiply(inputs: Tensor) -> Tensor:
        outputs = [product(inputs, tile.float(), None, "none", [], "") for tile in tiles]
        return _joined(outputs, -1) if bias is None else _joined(outputs, -1).add_(bias)

    return Kernel(multiply, lambda: _joined(weights, 0).float())


def available() -> bool:
    return _works(_onednn)


def int8_available() -> bool:
    return available() and _works(_int8, tolerance=1e-3)


def _tiles(weight: Tensor) -> Sequence[Tensor]:
    """Cut a weight into dense tiles: oneDNN is over 100 times slower on any other layout."""
    if weight.dtype == torch.float32:
        return [weight if weight.T.is_contiguous() else weight.contiguous()]
    return weight.contiguous().split(max(1, UPCAST_TOGETHER // weight.shape[1]))


def _joined(parts: Sequence[Tensor], dimension: int) -> Tensor:
    return torch.cat([*parts], dimension) if parts[1:] else parts[0]


def _fbgemm(weight: Tensor, bias: Tensor | None) -> Kernel:
    """A kernel that stores float16 weights. Inputs, sums and outputs are float32."""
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


def _int8(weight: Tensor, bias: Tensor | None) -> Kernel:
    """A kernel that stores 8-bit weights, and splits each input into two digits of 7 bits.

    In one digit, a token's few huge values would drown the rest. A digit of 8 bits could overflow
    the sums of processors without VNNI.
    """
    steps = _largest(weight) / 127
    packed = torch.ops.onednn.qlinear_prepack((weight / steps).round_().to(torch.int8), None)
    layer = packed, steps.flatten(), torch.zeros(len(weight), dtype=torch.long)
    product = torch.ops.onednn.qlinear_pointwise.default
    shifts = torch.tensor([[[7]], [[0]]]).short()
    width, outputs = weight.shape[1], len(weight)

    def multiply(inputs: Tensor) -> Tensor:
        if not inputs.numel():
            return inputs.new_empty(*inputs.shape[:-1], outputs)
        rows = inputs.reshape(-1, width)
        unit = _largest(rows).div_(63 * 128)
        numbers = (rows / unit).add_(64 * 128 + 64.5).short()  # each digit's zero is 64
        digits = (numbers >> shifts).bitwise_and_(127).byte()
        high, low = product(digits, 1.0, 64, *layer, None, 1.0, 0, torch.float32, "none", [], "")
        result = low.add(high, alpha=128).mul_(unit).view(*inputs.shape[:-1], outputs)
        return result if bias is None else result.add_(bias)

    return Kernel(multiply, lambda: packed.to_dense().T * steps)


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(1, keepdim=True).clamp_(min=1e-30)


def _fits_float16(weight: Tensor) -> bool:
    size = error = 0.0
    for part in weight.flatten().split(CHECKED_TOGETHER):
        size += part.norm().item() ** 2
        error += part.half().float().sub_(part).norm().item() ** 2
    # The second bound is for a few huge weights, beside which any error would look small.
    return error <= min(size * NEGLIGIBLE**2, weight.numel() * SUBNORMAL_ERROR**2)


@cache
def _works(kind: Callable[[Tensor, Tensor | None], Kernel], tolerance: float = 1e-6) -> bool:
    weight = torch.tensor([[127, 127, 3], [0, -5, 127]], dtype=torch.float32, device="cpu")
    inputs = torch.full_like(weight[:1], 1 + 2**-16)  # which 16-bit arithmetic would round off
    try:
        return kind(weight, None).multiply(inputs).allclose(inputs @ weight.T, rtol=tolerance)
    except (AttributeError, RuntimeError):
        return False
