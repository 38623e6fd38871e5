"""Finds a network's hook points by running it, so that no architecture needs code of its own."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.cpu.fused_llama import may_stay_fused
from unprior.engine.cpu.packed_linear import PackedLinear, is_untouched
from unprior.engine.hooks.hooks import Extent, Listener, first_tensor, hooked, listening
from unprior.engine.hooks.sites import (
    ALL,
    BETWEEN,
    HEAD_INPUTS,
    SITES,
    Channels,
    HookPoints,
    LayerPoints,
)
from unprior.engine.hooks.user_hooks import hooks_suspended
from unprior.engine.runners.backend import Backend
from unprior.engine.runners.base import inference
from unprior.engine.runners.shared_copy import shared_copy
from unprior.errors import UsageError

ATTENTION_OUTPUTS = ("o_proj", "c_proj", "out_proj", "dense")
SEPARATE_INPUTS = ("q_proj", "k_proj", "v_proj")
JOINED_INPUTS = ("c_attn", "qkv_proj", "Wqkv")  # all queries, then all keys, then all values
GROUPED_INPUTS = ("query_key_value",)  # for each key head: its queries, its key, its value
MLPS = ("mlp", "feed_forward")
MLP_OUTPUTS = ("down_proj", "c_proj", "dense_4h_to_h", "fc_out", "fc2", "w2")
PROJECTIONS = {*ATTENTION_OUTPUTS, *SEPARATE_INPUTS, *JOINED_INPUTS, *GROUPED_INPUTS, *MLP_OUTPUTS}
OTHER_TOWER = re.compile("vision|visual|audio")
TOKENS = [[5, 9, 4], [11, 6, 13]]

_hooked: WeakKeyDictionary[Backend, tuple[HookPoints, Backend]] = WeakKeyDictionary()
_fused: WeakKeyDictionary[Backend, Backend] = WeakKeyDictionary()


@inference()
def with_hook_points(backend: Backend, sites: Iterable[str] = SITES) -> tuple[HookPoints, Backend]:
    """The model's hook points, and a backend whose networks have our hooks at those of `sites`."""
    if backend not in _hooked:
        with hooks_suspended():
            points = find_hook_points(backend.network)
        _hooked[backend] = points, backend.rewired(lambda network: hooked(network, points))
    points, rewired = _hooked[backend]
    fused, tree = backend.fused_network, backend.tree_network
    between_layers = {"resid_pre", "resid_post"}.issuperset(sites)
    if not (between_layers and fused and tree and may_stay_fused(tree)):
        return points, rewired
    if fused.dtype != torch.float32:  # which is what fused layers hand on to each other
        return points, rewired
    if backend not in _fused:
        bare = [LayerPoints(layer.extras) for layer in points.layers]
        fused = hooked(fused, replace(points, layers=bare, last_modules={}))
        for layer in fused.get_submodule(points.blocks).children():
            layer.is_last = True  # type: ignore[assignment]  # so that it leaves no step for later
        _fused[backend] = replace(rewired, tree_network=fused)
    return points, _fused[backend]


@dataclass
class Call:
    """A record of one layer's call on `TOKENS`: each child's input and output, and its own."""

    args: Any = ()
    kwargs: Any = None
    extras: int | None = None
    inputs: dict[str, Tensor] = field(default_factory=dict)  # the layer itself is named ""
    outputs: dict[str, Tensor] = field(default_factory=dict)
    simple: set[str] = field(default_factory=set)  # the children that take one tensor and give one
    widths: dict[str, tuple[int, int]] = field(default_factory=dict)  # of projections, in and out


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

    heads = getattr(network.config.get_text_config(), "num_attention_heads", 0)
    layers = [_layer_points(*each, heads) for each in zip(blocks, calls, strict=True)]
    last = _last_modules(layers[-1], calls[-1])
    output = network.get_output_embeddings()
    narrows = type(output) in (nn.Linear, PackedLinear) and is_untouched(output)
    points = HookPoints(
        network.config.model_type, stack, layers, last, skips_attention=True, narrows=narrows
    )

    trial = hooked(network, points)
    if not _values_reach_their_heads(trial, layers):
        for layer in layers:
            for site in HEAD_INPUTS:
                layer.outputs.pop(site, None)
                layer.widths.pop(site, None)
    return replace(
        points,
        resumable=_holds(partial(_resumes, trial, calls, logits)),
        skips_attention=_holds(partial(_skips_attention, trial, layers)),
        narrows=narrows and _holds(partial(_narrows, trial, logits)),
    )


def _last_modules(layer: LayerPoints, call: Call) -> dict[str, str]:
    names = {
        "query": layer.outputs["query"] if layer.channels.get("query") is ALL else "",
        "attn_out": layer.inputs.get("head", ""),
        "neuron": next((name for name in MLPS if name in call.simple), ""),
    }
    return {site: name for site, name in names.items() if name and name in call.simple}


def _layer_points(block: nn.Module, call: Call, heads: int) -> LayerPoints:
    modules = {
        "resid_mid": _resid_mid_module(block, call),
        "head": next(filter(_takes_heads, call.widths), None) if heads else None,
        "neuron": next(filter(_takes_neurons, call.widths), None),
    }
    layer = LayerPoints(call.extras, {point: name for point, name in modules.items() if name})
    layer.outputs = {} if modules["resid_mid"] else _parallel_modules(call)
    sublayers = BETWEEN if modules["resid_mid"] or layer.outputs else ()
    layer.widths = dict.fromkeys(["resid_pre", "resid_post", *sublayers], call.widths[""][0])
    layer.widths |= {point: call.widths[name][0] for point, name in layer.inputs.items()}
    if head := modules["head"]:
        layer.head_size = layer.widths["head"] // heads
        found = _head_inputs(head.rpartition(".")[0], call, heads, layer.head_size)
        for site, (name, channels) in found.items():
            layer.outputs[site], layer.channels[site] = name, channels
            layer.widths[site] = len(torch.arange(call.widths[name][1])[channels])
    return layer


def _head_inputs(
    attention: str, call: Call, heads: int, size: int
) -> dict[str, tuple[str, Channels]]:
    """For the queries, the keys and the values, the projection and its channels that hold them."""
    widths = {
        child: call.widths[name][1]
        for child in PROJECTIONS
        if (name := f"{attention}.{child}") in call.widths
    }
    if all(child in widths for child in SEPARATE_INPUTS):
        found = {
            x: (f"{attention}.{y}", ALL) for x, y in zip(HEAD_INPUTS, SEPARATE_INPUTS, strict=True)
        }
        expected = heads * size, widths["v_proj"], widths["v_proj"]  # a query may carry a gate
        fitting = zip(HEAD_INPUTS, SEPARATE_INPUTS, expected, strict=True)
        return {site: found[site] for site, child, width in fitting if widths[child] == width}
    child = next((each for each in (*JOINED_INPUTS, *GROUPED_INPUTS) if each in widths), "")
    key_heads, rest = divmod(widths.get(child, 0) - heads * size, 2 * size)
    if rest or key_heads < 1 or heads % key_heads:
        return {}
    parts: list[Channels]
    if child in JOINED_INPUTS:
        parts = [
            *starmap(
                slice, pairwise([0, *range(heads * size, widths[child] + 1, key_heads * size)])
            )
        ]
    else:
        grouped = torch.arange(widths[child]).view(key_heads, -1, size)
        parts = [part.flatten().tolist() for part in grouped.tensor_split([-2, -1], 1)]
    return {
        site: (f"{attention}.{child}", part) for site, part in zip(HEAD_INPUTS, parts, strict=True)
    }


def _logits(network: PreTrainedModel) -> Tensor:
    return network(input_ids=torch.tensor(TOKENS, device=network.device), use_cache=False).logits


def _trace(network: PreTrainedModel, blocks: list[nn.Module]) -> tuple[list[Call], Tensor]:
    def note(call: Call, name: str, _: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        given, made = first_tensor(args, kwargs), first_tensor(output, {})
        if not (isinstance(given, Tensor) and isinstance(made, Tensor)):
            return
        call.widths[name] = given.shape[-1], made.shape[-1]
        if len(args) == 1 and not kwargs and made is output and made.ndim == given.ndim == 3:
            call.simple.add(name)
        if "." not in name:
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
        for name, module in block.named_modules()
        if "." not in name or name.rpartition(".")[2] in PROJECTIONS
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


def _takes_heads(name: str) -> bool:
    """Whether it is the attention's output projection, whose input is the heads side by side."""
    parent, _, child = name.rpartition(".")
    return _is_attention(parent) and child in ATTENTION_OUTPUTS and "linear" not in parent


def _takes_neurons(name: str) -> bool:
    """Whether it is the output projection of the layer's one MLP, and not an expert's."""
    parent, _, child = name.rpartition(".")
    return name == "fc2" or (parent in MLPS and child in MLP_OUTPUTS)


def _is_attention(name: str) -> bool:
    return name.endswith(("attn", "attention"))


def _values_reach_their_heads(network: PreTrainedModel, layers: list[LayerPoints]) -> bool:
    """Whether zeroing what we take for the first value head zeroes the first head's output."""
    silent = []

    def visit(point: str, number: int, states: Tensor) -> None:
        layer = layers[number]
        if point == "value":
            states[
                ..., torch.arange(states.shape[-1])[layer.channels[point]][: layer.head_size]
            ] = 0
        elif point == "head" and "value" in layer.outputs:
            silent.append(not states[..., : layer.head_size].any())

    with listening(Listener(visit)):
        _logits(network)
    return all(silent)


def _resumes(network: PreTrainedModel, calls: list[Call], logits: Tensor) -> bool:
    """Whether a pass that starts at the last layer, from its input alone, gives these logits."""

    def fill(point: str, _: int, stream: Tensor) -> None:
        if point == "resid_pre":
            stream.copy_(calls[-1].inputs[""])

    with listening(Listener(fill, Extent(first_layer=len(calls) - 1))):
        return _close(_logits(network), logits, logits.flip(0))


def _skips_attention(network: PreTrainedModel, layers: list[LayerPoints]) -> bool:
    """Whether a pass that starts at the first attention layer's heads gives the same logits."""
    first = next(number for number, layer in enumerate(layers) if "head" in layer.inputs)
    kept: dict[str, Tensor] = {}

    def replay(point: str, layer: int, states: Tensor) -> None:
        if layer == first and point in ("resid_pre", "head"):
            states.copy_(kept.setdefault(point, states.clone()))

    with listening(Listener(replay)):
        expected = _logits(network)
    with listening(Listener(replay, Extent(first, first_point="head"))):
        return torch.equal(_logits(network), expected)


def _narrows(network: PreTrainedModel, logits: Tensor) -> bool:
    """Whether a few rows of the output layer give those tokens' logits, scaled as usual."""
    with listening(Listener(lambda *_: None, Extent(vocabulary=TOKENS[0]))):
        found, expected = _logits(network), logits[..., TOKENS[0]]
    return found.shape == expected.shape and _close(found, expected, expected.flip(0))


def _holds(trial: Callable[[], bool]) -> bool:
    try:
        return trial()
    except torch.OutOfMemoryError:
        raise
    except Exception:  # a model that cannot take a shortcut may fail in any way
        return False


def _close(result: Tensor, expected: Tensor, other: Tensor) -> bool:
    """Whether `result` is `expected` but for rounding, on the scale of the gap to `other`."""
    share = 1e-3 if result.dtype == torch.float32 else 0.05
    result = result.to(expected.device)
    return bool((result - expected).float().norm() <= share * (other - expected).float().norm())
