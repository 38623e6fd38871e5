"""Hooks that read and write a network's activations at named hook points, such as `resid_pre`.

They go on a weight-sharing copy of the network, so the caller's model never carries one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.runners.shared_copy import shared_copy


@dataclass(frozen=True)
class Listener:
    """What the hooks call during one forward pass."""

    visit: Callable[[str, int, Tensor], None]
    """Gets a hook point, a layer and activations [batch, tokens, width], to change in place."""
    first_layer: int = 0
    """The layers below are skipped, so `visit` must fill this one's `resid_pre`."""


_listener: ContextVar[Listener] = ContextVar("listener")


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    outer = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(outer)


@dataclass(frozen=True)
class HookPoints:
    """Which of a network's modules hold each hook point."""

    blocks: str
    """The name of the list of layers."""
    inputs: list[dict[str, str]]
    """For each layer, the module whose input is `resid_mid`, and the one whose input is `head`."""
    outputs: list[dict[str, str]]
    """For each layer that runs them side by side, its `attn_out` and `mlp_out` modules."""
    extras: list[int | None]
    """How many values each layer returns beside the stream, if it returns a tuple."""
    resumable: bool = False
    """Whether the stream is all that a layer passes on, so that a pass can start at any layer."""

    def has(self, site: str, layer: int) -> bool:
        points = {"resid_pre", "resid_post", *self.inputs[layer], *self.outputs[layer]}
        return site in points or (site in ("attn_out", "mlp_out") and "resid_mid" in points)


def hooked(network: PreTrainedModel, points: HookPoints) -> PreTrainedModel:
    """A weight-sharing copy of the network that calls the current listener at each hook point."""
    network = shared_copy(network)
    for layer, block in enumerate(network.get_submodule(points.blocks).children()):
        block.forward = partial(_through_block, block.forward, layer, points.extras[layer])
        for point, module in points.inputs[layer].items():
            hook = partial(_before, point, layer)
            block.get_submodule(module).register_forward_pre_hook(hook, with_kwargs=True)
        for point, module in points.outputs[layer].items():
            block.get_submodule(module).register_forward_hook(partial(_after, point, layer))
    return network


def _through_block(forward: Any, layer: int, extras: int | None, *args: Any, **kwargs: Any) -> Any:
    current, stream = _listener.get(), first_tensor(args, kwargs)
    if layer < current.first_layer:
        return stream if extras is None else (stream, *[None] * extras)
    current.visit("resid_pre", layer, stream)
    output = forward(*args, **kwargs)
    current.visit("resid_post", layer, first_tensor(output))
    return output


def _before(point: str, layer: int, _: nn.Module, args: Any, kwargs: Any) -> None:
    # In place, because the layer holds this same tensor as its residual.
    _listener.get().visit(point, layer, first_tensor(args, kwargs))


def _after(point: str, layer: int, _: nn.Module, __: Any, output: Any) -> None:
    _listener.get().visit(point, layer, first_tensor(output))


def first_tensor(values: Any, named: Any = None) -> Any:
    """The hidden states among a module's arguments or outputs."""
    if isinstance(values, Tensor):
        return values
    return values[0] if values else named.get("hidden_states")
