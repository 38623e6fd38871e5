"""A weight-sharing copy of a network for the engine to rewire, and checks for later changes."""

import copy
import hashlib
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

import torch
from accelerate.utils import align_module_device  # type: ignore[import-untyped]
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from unprior.engine.cpu.lazy_upcast import awaits_upcast
from unprior.engine.cpu.packed_linear import packable
from unprior.engine.cpu.product import Product
from unprior.engine.loading.placement import gather_outputs
from unprior.engine.loading.quantised import is_quantised
from unprior.engine.runners.base import inference

# Where accelerate keeps offloaded weights, and where bitsandbytes moves its own on first use.
WEIGHT_HOLDERS = ("_hf_hook", "hf_quantizer", "state")


def shared_copy(network: PreTrainedModel) -> PreTrainedModel:
    """Copy a network's modules and configuration, and share its tensors and hooks."""
    shared = chain(_tensors(network), _hooks(network), _weight_holders(network))
    with _SharingTensors():
        copied = copy.deepcopy(network, {id(thing): thing for thing in shared})
    gather_outputs(copied)
    return copied


class _SharingTensors(TorchFunctionMode):
    """Stops `deepcopy` from copying tensors inside other objects, such as a quantiser's."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is Tensor.__deepcopy__ else func(*args, **kwargs or {})


@inference()
def fingerprint(network: PreTrainedModel) -> list[Any]:
    """A value that changes whenever the network does in a way that its copy would miss."""
    packed = (p for parent, name in packable(network) for p in getattr(parent, name).parameters())
    return [
        *map(_code, network.modules()),
        *map(id, _hooks(network)),
        *map(_plain_attributes, chain(network.modules(), [network.config])),
        *(
            (id(tensor), tensor.device, tensor.dtype)
            for tensor in _tensors(network)
            if not tensor.is_meta
        ),
        *(_probed(weight.detach()).numpy().tobytes() for weight in packed),
    ]


def digest(network: PreTrainedModel) -> str:
    """Hash the weights, alike on any machine. A sample catches broad edits, a sum narrow ones."""
    hashed = hashlib.sha256()
    for weight in _weights(network):
        for values in _stored(weight.detach()):
            # A copy, since numpy would leave the weight's own memory looking mapped.
            sample = values[:: len(values) // 61 + 1].to("cpu", torch.float32, copy=True)
            hashed.update(sample.numpy().tobytes())
            parts = map(Tensor.float, values.split(2**18)) if awaits_upcast(weight) else [values]
            hashed.update(b"%d" % _sum_of_bits(torch.stack([*map(_sum_of_bits, parts)])).item())
    for layer in network.modules():
        if hasattr(layer, "adapter_layer_names"):  # PEFT can switch weights off
            active: object = [] if layer.disable_adapters else layer.active_adapters
            hashed.update(b"" if active == ["default"] else repr(active).encode())
    return f"weights-{hashed.hexdigest()[:16]}"


def _sum_of_bits(values: Tensor) -> Tensor:
    bits = {2: torch.int16, 4: torch.int32}.get(values.itemsize, torch.uint8)
    return values.view(bits).sum(dtype=bits)


def _weights(network: PreTrainedModel) -> Iterator[Tensor]:
    """Every weight, with offloaded ones and those that a quantiser keeps as buffers."""
    buffers = network.named_buffers() if is_quantised(network) else []
    for name, weight in [*network.named_parameters(), *buffers]:
        if weight.is_meta:
            owner, _, attribute = name.rpartition(".")
            with align_module_device(module := network.get_submodule(owner), "cpu"):
                weight = getattr(module, attribute)
        if not weight.is_meta:
            yield weight


def _stored(weight: Any) -> Iterator[Tensor]:
    """The plain, flat tensors in a weight: torchao's weights are subclasses that wrap several."""
    if hasattr(weight, "__tensor_flatten__"):
        for name in weight.__tensor_flatten__()[0]:
            yield from _stored(getattr(weight, name))
    else:
        yield weight.flatten()


def _probed(weight: Tensor) -> Tensor:
    """A product with a fixed random vector notices edits that a sum misses, such as a swap."""
    probe = _probe(weight.shape[-1])
    if weight.dtype == probe.dtype:
        return weight @ probe
    return Product(torch.atleast_2d(weight), None).multiply(probe)  # 16-bit sums would hide some


@cache
def _probe(width: int) -> Tensor:
    return torch.randn(width, generator=torch.Generator().manual_seed(0), dtype=torch.float32)


def _code(module: nn.Module) -> tuple[object, ...]:
    """Identify a module's code. Holds the objects themselves, because ids are reused."""
    return module, type(module), *filter(callable, vars(module).values())


def _plain_attributes(holder: object) -> list[str]:
    """A module's settings, such as an adapter's strength. The copy is never in training mode."""
    values = (value for name, value in vars(holder).items() if name != "training")
    return [repr(value) for value in values if _is_plain(value)]


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return bool(value) and all(
            map(_is_plain, value.values() if isinstance(value, dict) else value)
        )
    return value is None or isinstance(value, int | float | str)


def _tensors(network: PreTrainedModel) -> list[Tensor]:
    loose = (
        v for module in network.modules() for v in vars(module).values() if isinstance(v, Tensor)
    )
    return [*network.parameters(), *network.buffers(), *loose]


def _hooks(network: PreTrainedModel) -> list[Any]:
    return [
        hook
        for module in network.modules()
        for hook in chain(module._forward_pre_hooks.values(), module._forward_hooks.values())
    ]


def _weight_holders(network: PreTrainedModel) -> list[Any]:
    attributes = map(vars, network.modules())
    return [each[name] for each in attributes for name in WEIGHT_HOLDERS if name in each]
