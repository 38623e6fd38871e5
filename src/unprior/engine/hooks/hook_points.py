"""Finds a network's hook points by running it, so that no architecture needs code of its own."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.hooks.hooks import HookPoints, Listener, first_tensor, hooked, listening
from unprior.engine.runners.base import inference
from unprior.engine.runners.shared_copy import shared_copy
from unprior.errors import UsageError

ATTENTION_OUTPUTS = ("o_proj", "c_proj", "out_proj", "dense")
OTHER_TOWER = re.compile("vision|visual|audio")
TOKENS = [[5, 9, 4], [11, 6, 13]]


@dataclass
class Call:
    """A record of one layer's call on `TOKENS`: each child's input and output, and its own."""

    args: Any = ()
    kwargs: Any = None
    extras: int | None = None
    inputs: dict[str, Tensor] = field(default_factory=dict)  # the layer itself is named ""
    outputs: dict[str, Tensor] = field(default_factory=dict)


@inference()
def find_hook_points(network: PreTrainedModel) -> HookPoints:
    depth = getattr(network.config.get_text_config(), "num_hidden_layers", None)
    lists = [
        name
        for name, module in network.named_modules()
        if isinstance(module, nn.ModuleList)
        and len(module) == depth
        and not OTHER_TOWER.search(name)
    ]
    if network.config.is_encoder_decoder or not lists:
        raise UsageError(
            f"{network.config.model_type} has no one stack of layers to patch: use a causal model"
        )
    stack = lists[0]
    copy = shared_copy(network)
    blocks = list(copy.get_submodule(stack).children())
    calls, logits = _trace(copy, blocks)
    if any(call.inputs.get("", logits[0]).shape[:-1] != logits.shape[:-1] for call in calls):
        raise UsageError(f"{network.config.model_type} has no single residual stream to patch")

    inputs, outputs = [], []
    for block, call in zip(blocks, calls, strict=True):
        found = {"resid_mid": _resid_mid_module(block, call), "head": _head_module(block)}
        inputs.append({point: module for point, module in found.items() if module})
        outputs.append({} if found["resid_mid"] else _parallel_modules(call))
    points = HookPoints(stack, inputs, outputs, [call.extras for call in calls])
    return replace(points, resumable=_resumes(network, points, calls[-1], logits))


def _logits(network: PreTrainedModel) -> Tensor:
    return network(input_ids=torch.tensor(TOKENS, device=network.device), use_cache=False).logits


def _trace(network: PreTrainedModel, blocks: list[nn.Module]) -> tuple[list[Call], Tensor]:
    def note(call: Call, name: str, _: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        given, made = first_tensor(args, kwargs), first_tensor(output, {})
        if isinstance(given, Tensor) and isinstance(made, Tensor):
            # On one device, as a spread model's layer may get its input from another.
            call.inputs[name] = given.to(network.device, copy=True)
            call.outputs[name] = made.to(network.device, copy=True)
        if not name:
            call.args, call.kwargs = args, kwargs
            call.extras = None if isinstance(output, Tensor) else len(output) - 1

    calls = [Call() for _ in blocks]
    hooks = [
        module.register_forward_hook(partial(note, call, name), with_kwargs=True)
        for block, call in zip(blocks, calls, strict=True)
        for name, module in [("", block), *block.named_children()]
    ]
    logits = _logits(network)
    for hook in hooks:
        hook.remove()
    return calls, logits


def _resid_mid_module(block: nn.Module, call: Call) -> str | None:
    """The child whose input is the whole stream: swap its rows, and the layer's output swaps."""

    def swap(_: nn.Module, args: Any, kwargs: Any) -> None:
        stream = first_tensor(args, kwargs)
        stream.copy_(stream.flip(0))

    before, after = call.inputs[""], call.outputs[""]
    for name, given in call.inputs.items():
        if given.shape == before.shape and not torch.equal(given, before):
            with block.get_submodule(name).register_forward_pre_hook(swap, with_kwargs=True):
                if _close(first_tensor(block(*call.args, **call.kwargs)), after.flip(0), after):
                    return name
    return None


def _parallel_modules(call: Call) -> dict[str, str]:
    """The attention and the MLP of a layer that runs them side by side, as GPT-NeoX does."""
    before, after = call.inputs[""], call.outputs[""]
    attention = next(filter(_is_attention, call.outputs), None)
    if not attention or "mlp" not in call.outputs or call.outputs["mlp"].shape != after.shape:
        return {}
    adds_up = _close(before + call.outputs[attention] + call.outputs["mlp"], after, before)
    return {"attn_out": attention, "mlp_out": "mlp"} if adds_up else {}


def _head_module(block: nn.Module) -> str | None:
    """The attention's output projection, whose input is the heads side by side."""
    for name, _ in block.named_modules():
        parent, _, child = name.rpartition(".")
        if _is_attention(parent) and child in ATTENTION_OUTPUTS and "linear" not in parent:
            return name
    return None


def _is_attention(name: str) -> bool:
    return name.endswith(("attn", "attention"))


def _resumes(network: PreTrainedModel, points: HookPoints, last: Call, logits: Tensor) -> bool:
    """Whether a pass that starts at the last layer, from its input alone, gives these logits."""

    def fill(point: str, _: int, stream: Tensor) -> None:
        if point == "resid_pre":
            stream.copy_(last.inputs[""])

    try:
        with listening(Listener(fill, first_layer=len(points.extras) - 1)):
            return _close(_logits(hooked(network, points)), logits, logits.flip(0))
    except (KeyError, TypeError, AttributeError, ValueError):  # it missed a skipped layer's state
        return False


def _close(result: Tensor, expected: Tensor, other: Tensor) -> bool:
    """Whether `result` is `expected` but for rounding, on the scale of the gap to `other`."""
    share = 1e-3 if result.dtype == torch.float32 else 0.05
    result = result.to(expected.device)
    return bool((result - expected).float().norm() <= share * (other - expected).float().norm())
