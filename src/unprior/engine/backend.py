"""Chooses the fastest way to run a model that gives what its own forward pass gives."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import psutil
import torch
from transformers import PreTrainedModel

from unprior.engine import attention
from unprior.engine.packing import pack, packable
from unprior.engine.plain_runner import PlainRunner
from unprior.engine.runner import Runner
from unprior.engine.split_runner import SplitRunner
from unprior.engine.tree_runner import TreeRunner
from unprior.engine.trial import Trial


@dataclass(frozen=True)
class Backend:
    path: str
    network: PreTrainedModel
    new_runner: Callable[[], Runner]
    token_bytes: int
    """The memory that one cached token takes."""
    declined: dict[str, str]
    """Why each faster path was not taken."""


@torch.no_grad()
def choose_backend(network: PreTrainedModel, *, owned: bool, fast: bool) -> Backend:
    """Try each path on a small branching input. A network that is not `owned` stays as it is."""
    if not owned:
        network = shadow(network)
    trial = Trial(network.eval())
    if fast and (owned or _room_for_packed_copy(network)):
        pack(network, fuse=not network.config.is_encoder_decoder)

    config = network.config.get_text_config(decoder=True)
    candidates: dict[str, Callable[[], Runner]] = {}
    tree_network = network
    if fast and not network.config.is_encoder_decoder:
        tree_network = shadow(network)
        tree_network.config._attn_implementation = attention.NAME
        candidates["tree"] = partial(TreeRunner, tree_network)
    # Llama 4 counts padding as positions, which shows only far beyond the trial's length.
    if not getattr(config, "attn_temperature_tuning", False):
        candidates["padded"] = partial(PlainRunner, network, padding=True, caching=True)
    candidates["unpadded"] = partial(PlainRunner, network, padding=False, caching=True)
    uncached = partial(PlainRunner, network, padding=False, caching=False)

    token_bytes = 2 * config.num_hidden_layers * config.hidden_size * network.dtype.itemsize
    declined: dict[str, str] = {}
    for path, new_runner in candidates.items():
        try:
            runner = _split_for_long_rope(new_runner, network)
            trial.check(runner)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a model that cannot take a path may fail in any way
            declined[path] = f"{type(error).__name__}: {error}"
            continue
        if isinstance(runner, TreeRunner):
            token_bytes = runner.token_bytes
        chosen = tree_network if path == "tree" else network
        return Backend(
            path, chosen, partial(_split_for_long_rope, new_runner, network), token_bytes, declined
        )
    return Backend("uncached", network, uncached, token_bytes, declined)


def shadow(network: PreTrainedModel) -> PreTrainedModel:
    """A copy whose modules and configuration are its own, and whose tensors and hooks are shared."""
    shared = chain(network.parameters(), network.buffers(), _hooks(network))
    return copy.deepcopy(network, {id(thing): thing for thing in shared})


def fingerprint(network: PreTrainedModel) -> list[Any]:
    """Changes when the network does in a way that its shadow would miss."""
    tensors = chain(network.parameters(), network.buffers())
    packed = (p for parent, name in packable(network) for p in getattr(parent, name).parameters())
    return [
        *map(id, chain(network.modules(), _hooks(network))),
        *((id(tensor), tensor.device, tensor.dtype) for tensor in tensors),
        *(p.detach().view(torch.int32).sum(dtype=torch.int32).item() for p in packed),
    ]


def _hooks(network: PreTrainedModel) -> list[Any]:
    return [
        hook
        for module in network.modules()
        for hook in chain(module._forward_pre_hooks.values(), module._forward_hooks.values())
    ]


def _room_for_packed_copy(network: PreTrainedModel) -> bool:
    needed = sum(getattr(parent, name).weight.nbytes for parent, name in packable(network))
    return needed < psutil.virtual_memory().available / 4


def _split_for_long_rope(new_runner: Callable[[], Runner], network: PreTrainedModel) -> Runner:
    rope = getattr(network.config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return new_runner()
    long = PlainRunner(network, padding=False, caching=True)
    return SplitRunner(new_runner(), long, rope["original_max_position_embeddings"])
