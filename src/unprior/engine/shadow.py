"""A copy of a network that the engine may rewire, at no cost in weights."""

import copy
import hashlib
from functools import cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unprior.engine.packing import packable
from unprior.engine.runner import inference


def shadow(network: PreTrainedModel) -> PreTrainedModel:
    """Its modules and configuration are its own; its tensors and hooks are the original's."""
    shared = chain(_tensors(network), _hooks(network))
    return copy.deepcopy(network, {id(thing): thing for thing in shared})


@inference()
def fingerprint(network: PreTrainedModel) -> list[Any]:
    """Changes when the network does in a way that its shadow would miss."""
    packed = (p for parent, name in packable(network) for p in getattr(parent, name).parameters())
    return [
        *map(id, chain(network.modules(), _hooks(network))),
        *map(_plain_attributes, chain(network.modules(), [network.config])),
        *((id(tensor), tensor.device, tensor.dtype) for tensor in _tensors(network)),
        *((p.detach() @ _probe(p.shape[-1])).numpy().tobytes() for p in packed),
    ]


def digest(network: PreTrainedModel) -> str:
    """Tells checkpoints apart on any machine: a sample catches broad edits, a sum narrow ones."""
    hashed = hashlib.sha256()
    for parameter in network.parameters():
        if not parameter.is_meta:
            values = parameter.detach().flatten()
            hashed.update(values[:: len(values) // 61 + 1].float().cpu().numpy().tobytes())
            bits = {2: torch.int16, 4: torch.int32}.get(values.itemsize, torch.uint8)
            hashed.update(b"%d" % values.view(bits).sum(dtype=bits).item())
    return f"weights-{hashed.hexdigest()[:16]}"


@cache
def _probe(width: int) -> Tensor:
    """A product with this notices edits that a sum would miss, such as a swap or a doubling."""
    return torch.randn(width, generator=torch.Generator().manual_seed(0), dtype=torch.float32)


def _plain_attributes(holder: object) -> list[str]:
    """Such as an adapter's strength. A shadow is never in training mode."""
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
