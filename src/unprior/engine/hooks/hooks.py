"""Hooks that read and write a network's activations at named hook points, such as `resid_pre`.

They go on a weight-sharing copy of the network, so the caller's model never carries one.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import PreTrainedModel

from unprior.engine.cpu.packed_linear import PackedLinear
from unprior.engine.hooks.sites import HookPoints
from unprior.engine.runners.shared_copy import shared_copy
from unprior.sampling.transfer import indices


class Extent(NamedTuple):
    """How much of a forward pass is wanted."""

    first_layer: int = 0
    """The layers below are skipped, so the listener must fill this one's `resid_pre`."""
    last_layer: int = sys.maxsize
    """The layers above are skipped, but for the next one's `resid_pre`. The logits mean nothing."""
    vocabulary: Sequence[int] | None = None
    """The tokens to give logits for, in this order."""
    first_point: str = "resid_pre"
    """The listener fills this too. `head` skips the first layer's attention, `resid_post` all."""


@dataclass(frozen=True)
class Listener:
    """What the hooks call during one forward pass."""

    visit: Callable[[str, int, Tensor], None]
    """Gets a hook point, a layer and activations [batch, tokens, width], to change in place."""
    extent: Extent = field(default_factory=Extent)
    needed: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For some of the `last_modules`, in a pass of one row, the only tokens that they must run."""


_listener: ContextVar[Listener] = ContextVar("listener")


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    outer = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(outer)


def hooked(network: PreTrainedModel, points: HookPoints) -> PreTrainedModel:
    """A weight-sharing copy of the network that calls the current listener at each hook point."""
    network = shared_copy(network)
    blocks = list(network.get_submodule(points.blocks).children())
    for number, (block, layer) in enumerate(zip(blocks, points.layers, strict=True)):
        block.forward = partial(_through_block, block.forward, number, layer.extras)
        for point, module in layer.inputs.items():
            hook = partial(_before, point, number)
            block.get_submodule(module).register_forward_pre_hook(hook, with_kwargs=True)
        for point, module in layer.outputs.items():
            block.get_submodule(module).register_forward_hook(partial(_after, point, number))
        if points.skips_attention and (name := layer.inputs.get("head")):
            attention = block.get_submodule(name.rpartition(".")[0])
            heads = block.get_submodule(name), layer.widths["head"]
            attention.forward = partial(_through_attention, attention.forward, number, *heads)
    for site, name in points.last_modules.items():
        last = blocks[-1].get_submodule(name)
        last.forward = partial(_where_needed, last.forward, site)
    if points.narrows:
        output = network.get_output_embeddings()
        output.forward = partial(_narrowed, output.forward, output)
    return network


def _through_block(forward: Any, layer: int, extras: int | None, *args: Any, **kwargs: Any) -> Any:
    current, stream = _listener.get(), first_tensor(args, kwargs)
    first, last, _, point = current.extent
    if first <= layer <= last + 1:
        current.visit("resid_pre", layer, stream)
    if first + (point == "resid_post") <= layer <= last:
        output = forward(*args, **kwargs)
    else:
        output = stream if extras is None else (stream, *[None] * extras)
    if first <= layer <= last:
        current.visit("resid_post", layer, first_tensor(output))
    return output


def _through_attention(
    forward: Any, layer: int, projection: Any, width: int, *args: Any, **kwargs: Any
) -> Any:
    extent, states = _listener.get().extent, first_tensor(args, kwargs)
    if (extent.first_point, extent.first_layer) != ("head", layer):
        return forward(*args, **kwargs)
    return projection(states.new_empty(*states.shape[:-1], width)), None


def _before(point: str, layer: int, _: nn.Module, args: Any, kwargs: Any) -> None:
    # In place, because the layer holds this same tensor as its residual.
    _listener.get().visit(point, layer, first_tensor(args, kwargs))


def _after(point: str, layer: int, _: nn.Module, __: Any, output: Any) -> None:
    _listener.get().visit(point, layer, first_tensor(output))


def _where_needed(forward: Any, site: str, states: Tensor) -> Tensor:
    """Of the last layer, only keys and values matter at the tokens whose logits are not read."""
    tokens = _listener.get().needed.get(site, ())
    if not 0 < len(tokens) < states.shape[1]:
        return forward(states)
    output = forward(states[:, indices(tokens, states.device)])
    whole = output.new_zeros(*states.shape[:2], output.shape[2])
    return whole.index_copy_(1, indices(tokens, output.device), output)


def _narrowed(forward: Any, layer: Any, states: Tensor) -> Tensor:
    """The output layer for a few tokens. In a small model, all of it costs as much as 5 layers."""
    if (vocabulary := _listener.get().extent.vocabulary) is None:
        return forward(states)
    tokens, packed = list(vocabulary), isinstance(layer, PackedLinear)
    weight = layer.product.weights_of(tokens) if packed else layer.weight[tokens]
    bias = None if layer.bias is None else layer.bias[tokens].float()
    return linear(states.float(), weight.float(), bias).to(states.dtype)


def first_tensor(values: Any, named: Any = None) -> Any:
    """The hidden states among a module's arguments or outputs."""
    if isinstance(values, Tensor):
        return values
    return values[0] if values else named.get("hidden_states")
