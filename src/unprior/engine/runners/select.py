"""Chooses the fastest way to run a model that gives what its own forward pass gives."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import psutil
import torch
from transformers import PreTrainedModel

from unprior.engine.cpu.fused_llama import fuse_layers, may_stay_fused
from unprior.engine.cpu.lazy_upcast import awaits_upcast
from unprior.engine.cpu.packed_linear import packable, swap_layers
from unprior.engine.cpu.packer import Packer
from unprior.engine.runners.base import Runner, inference
from unprior.engine.runners.limits import Limits
from unprior.engine.runners.longrope import LongRopeRunner
from unprior.engine.runners.padded import PaddedRunner
from unprior.engine.runners.self_check import SelfCheck
from unprior.engine.runners.shared_copy import shared_copy
from unprior.engine.tree import attention
from unprior.engine.tree.runner import TreeRunner


@dataclass(eq=False)
class Backend:
    network: PreTrainedModel
    """With the model's own attention."""
    packer: Packer
    tree_network: PreTrainedModel | None = None
    fused_network: PreTrainedModel | None = None
    """The same in fewer operators, with no modules inside its layers to tap."""
    path: Literal["tree", "padded", "unpadded", "uncached"] = "uncached"
    token_bytes: int = 0
    """The memory that one cached token takes."""
    declined: dict[str, str] = field(default_factory=dict)
    """Why each faster path was not taken."""

    @property
    def rope_switch(self) -> int | None:
        """The length past which a LongRoPE model encodes positions differently."""
        rope = getattr(self.network.config.get_text_config(), "rope_parameters", None) or {}
        is_long_rope = rope.get("rope_type") == "longrope"
        return rope["original_max_position_embeddings"] if is_long_rope else None

    def maps_its_file(self) -> bool:
        """transformers copies only weights that it converts or moves. Others cannot be resized."""
        storages = (weight.untyped_storage() for weight in self.network.parameters())
        return not (self.packer.done and all(storage.resizable() for storage in storages))

    def new_runner(self, keep: int = 0, limits: Limits | None = None) -> Runner:
        """On the tree, closed contexts stay cached while all tokens number at most `keep`."""
        caching = self.path != "uncached"
        runner: Runner
        if self.path == "tree" and self.tree_network is not None:
            network = self.tree_network
            if self.fused_network and may_stay_fused(network):
                network = self.fused_network
            runner = TreeRunner(network, keep, limits)
        else:
            padding = self.path == "padded"
            runner = PaddedRunner(self.network, limits, padding=padding, caching=caching)
        if self.rope_switch is None:
            return runner
        long = PaddedRunner(self.network, limits, padding=False, caching=caching)
        return LongRopeRunner(runner, long, self.rope_switch)


@inference()
def choose_backend(
    original: PreTrainedModel,
    *,
    owned: bool,
    fast: bool,
    int8: bool = False,
    packing: bool = True,
    pack_later: bool = False,
) -> Backend:
    """Try each path on a small branching input. A network that is not `owned` stays as it is."""
    network = (original if owned else shared_copy(original)).eval()
    _rescale_rwkv(network.base_model)
    causal = not network.config.is_encoder_decoder
    packing = packing and fast and (owned or _room_for_packed_copy(network))
    # The check's reference has the model's own layers, unless those cannot run or are rounded.
    must_swap = int8 or any(map(awaits_upcast, network.parameters()))
    own_check = None if must_swap else SelfCheck(network)
    packer = Packer(swap_layers(network, fuse=causal) if packing or must_swap else [], int8=int8)
    if not pack_later:
        packer.finish()
    self_check = own_check or SelfCheck(network, int8=int8)

    backend = Backend(network, packer, token_bytes=_token_bytes(network))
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
                backend.fused_network = fuse_layers(backend.tree_network)
                if backend.fused_network and not _passes(backend, self_check, "fused"):
                    backend.fused_network = None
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


def _rescale_rwkv(stack: Any) -> None:
    """Its first pass divides weights in place, which must be neither its owner's nor packed."""
    if not getattr(stack, "layers_are_rescaled", True):
        for block in stack.blocks:
            for layer in (block.attention.output, block.feed_forward.value):
                layer.weight = copy.deepcopy(layer.weight)
        stack._rescale_layers()


def _passes(backend: Backend, self_check: SelfCheck, name: str) -> bool:
    try:
        self_check.check(runner := backend.new_runner())
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a model that cannot take a path may fail in any way
        backend.declined[name] = f"{type(error).__name__}: {error}"
        return False
    if isinstance(runner, TreeRunner):
        backend.token_bytes = runner.token_bytes
    return True


def _token_bytes(network: PreTrainedModel) -> int:
    """An upper estimate, for the paths that leave the cache to the model."""
    config = network.config.get_text_config(decoder=True)
    layers, width = getattr(config, "num_hidden_layers", 32), getattr(config, "hidden_size", 4096)
    return 2 * layers * width * network.dtype.itemsize


def _room_for_packed_copy(network: PreTrainedModel) -> bool:
    needed = sum(getattr(parent, name).weight.nbytes for parent, name in packable(network))
    return needed < psutil.virtual_memory().available / 4
