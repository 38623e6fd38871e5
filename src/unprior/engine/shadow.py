"""A copy of a network that the engine may rewire, at no cost in weights."""

import copy
import hashlib
from itertools import chain
from typing import Any

import torch
from transformers import PreTrainedModel

from unprior.engine.packing import packable


def shadow(network: PreTrainedModel) -> PreTrainedModel:
    """Its modules and configuration are its own; its tensors and hooks are the original's."""
    shared = chain(network.parameters(), network.buffers(), _hooks(network))
    return copy.deepcopy(network, {id(thing): thing for thing in shared})


def fingerprint(network: PreTrainedModel) -> list[Any]:
    """Changes when the network does in a way that its shadow would miss."""
    tensors = chain(network.parameters(), network.buffers())
    packed = (p for parent, name in packable(network) for p in getattr(parent, name).parameters())
    return [
        *map(id, chain(network.modules(), _hooks(network))),
        *map(_plain_attributes, chain(network.modules(), [network.config])),
        *((id(tensor), tensor.device, tensor.dtype) for tensor in tensors),
        *(p.detach().view(torch.int32).sum(dtype=torch.int32).item() for p in packed),
    ]


def digest(network: PreTrainedModel) -> str:
    """Tells checkpoints apart by a sample of each parameter's values."""
    hashed = hashlib.sha256()
    for parameter in network.parameters():
        if not parameter.is_meta:
            values = parameter.detach().flatten()
            hashed.update(values[:: len(values) // 61 + 1].float().cpu().numpy().tobytes())
    return f"weights-{hashed.hexdigest()[:16]}"


def _plain_attributes(holder: object) -> list[Any]:
    """Such as whether an adapter is on. A shadow is never in training mode."""
    return [
        list(value) if isinstance(value, list) else value
        for name, value in vars(holder).items()
        if name != "training" and _is_plain(value)
    ]


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float | str) or (
        isinstance(value, list) and all(isinstance(each, str) for each in value)
    )


def _hooks(network: PreTrainedModel) -> list[Any]:
    return [
        hook
        for module in network.modules()
        for hook in chain(module._forward_pre_hooks.values(), module._forward_hooks.values())
    ]
