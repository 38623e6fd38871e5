"""Chooses the fastest way to run a model that gives what its own forward pass gives."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import psutil
import torch
from transformers import PreTrainedModel

from unprior.engine.cpu.fused_llama import fuse_layers
from unprior.engine.cpu.lazy_upcast import awaits_upcast
from unprior.engine.cpu.packed_linear import packable, swap_layers
from unprior.engine.hooks.user_hooks import HookGuard, hooks_suspended
from unprior.engine.runners.backend import Backend
from unprior.engine.runners.base import inference
from unprior.engine.runners.forking import Forking
from unprior.engine.runners.limits import limits_for
from unprior.engine.runners.padded import PaddedRunner
from unprior.engine.runners.self_check import SelfCheck, reason
from unprior.engine.runners.shared_copy import shared_copy
from unprior.engine.tree import attention
from unprior.engine.tree.runner import TreeRunner

KERNEL_DEVICES = {"cuda"}
FORKED_OPENING = 16  # tokens: enough that a state which is lost shows in half precision


@inference()
def choose_backend(
    original: PreTrainedModel,
    *,
    owned: bool,
    fast: bool,
    int8: bool = False,
    packing: bool = True,
) -> Backend:
    """Try each path on a small branching input. A network that is not `owned` stays as it is."""
    network = (original if owned else shared_copy(original)).eval()
    _rescale_rwkv(network.base_model)
    guard = HookGuard(network)
    if guard.positional:
        with hooks_suspended():
            SelfCheck(network)  # for the models that it refuses
        return Backend(network, [], guard, token_bytes=_token_bytes(network))

    causal = not network.config.is_encoder_decoder
    packing = packing and fast and (owned or _room_for_packed_copy(network))
    # The check's reference has the model's own layers, unless those cannot run or are rounded.
    must_swap = int8 or any(map(awaits_upcast, network.parameters()))
    own_check = None if must_swap else SelfCheck(network)
    products = swap_layers(network, int8=int8) if packing or must_swap else []
    self_check = own_check or SelfCheck(network, int8=int8)

    backend = Backend(network, products, guard, token_bytes=_token_bytes(network))
    if not (fast and causal):
        backend.declined["tree"] = "it is for causal models" if fast else "fast is off"
    elif attention.is_custom(network.config.get_text_config()._attn_implementation):
        backend.declined["tree"] = "the model has a custom attention function"
    else:
        backend.tree_network = shared_copy(network)
        backend.tree_network.config._attn_implementation = attention.NAME
    if getattr(network.config.get_text_config(), "attn_temperature_tuning", False):
        backend.declined["padded"] = "Llama 4 counts padding as positions, in long contexts"

    for backend.path in ("tree", "padded", "unpadded"):
        if backend.path not in backend.declined and _passes(backend, self_check, backend.path):
            if backend.path == "tree" and backend.tree_network:
                _speed_up_tree(backend, backend.tree_network, self_check)
            elif backend.path == "padded" and fast and causal:
                _try_forking(backend)
            return backend
    backend.path = "uncached"
    if packing and not owned and not _passes(backend, self_check, "packing"):
        return choose_backend(original, owned=False, fast=fast, packing=False)
    warnings.warn(
        f"{type(network).__name__} will generate slowly, with a whole forward pass for each token, "
        f"because it cannot run with a cache ({backend.declined['unpadded']})",
        stacklevel=1,
    )
    return backend


def _speed_up_tree(backend: Backend, network: PreTrainedModel, self_check: SelfCheck) -> None:
    if network.device.type in KERNEL_DEVICES:
        try:
            from unprior.engine.cuda.executors import CudaPath  # it needs Triton

            backend.cuda = CudaPath.checked(network, backend.network, backend.declined)
        except Exception as error:  # running out of memory too: the plainer way has fitted
            backend.declined["kernels"] = reason(error)
    else:
        backend.fused_network = fuse_layers(network)
        if backend.fused_network and not _passes(backend, self_check, "fused"):
            backend.fused_network = None


def _try_forking(backend: Backend) -> None:
    network = backend.network
    limits = replace(limits_for(network.device), fork_saving=0)
    self_check = SelfCheck(network, opening=FORKED_OPENING)
    for forks in Forking(stepwise=False), Forking(stepwise=True):
        new_runner = partial(PaddedRunner, network, limits, padding=True, caching=True, forks=forks)
        with _declining(backend, "forking"):
            self_check.check(new_runner(), last=True)
            self_check.check(runner := new_runner())
            token_bytes, state_bytes = runner.cache_bytes()
            backend.token_bytes = token_bytes or backend.token_bytes
            backend.forks = forks._replace(state_tokens=state_bytes // backend.token_bytes)
            backend.declined.pop("forking", None)
            return


def _rescale_rwkv(stack: Any) -> None:
    """Its first pass divides weights in place, which must be neither its owner's nor packed."""
    if not getattr(stack, "layers_are_rescaled", True):
        for block in stack.blocks:
            for layer in (block.attention.output, block.feed_forward.value):
                layer.weight = copy.deepcopy(layer.weight)
        stack._rescale_layers()


def _passes(backend: Backend, self_check: SelfCheck, name: str) -> bool:
    with _declining(backend, name):
        self_check.check(runner := backend.fastest_runner())
        if isinstance(runner, TreeRunner):
            backend.token_bytes = runner.token_bytes
    return name not in backend.declined


@contextmanager
def _declining(backend: Backend, name: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a model that cannot take a path may fail in any way
        backend.declined[name] = reason(error)


def _token_bytes(network: PreTrainedModel) -> int:
    """An upper estimate, for the paths that leave the cache to the model."""
    config = network.config.get_text_config(decoder=True)
    layers, width = getattr(config, "num_hidden_layers", 32), getattr(config, "hidden_size", 4096)
    return 2 * layers * width * network.dtype.itemsize


def _room_for_packed_copy(network: PreTrainedModel) -> bool:
    needed = sum(getattr(parent, name).weight.nbytes for parent, name in packable(network))
    return needed < psutil.virtual_memory().available / 4
