"""Chooses the fastest way to run a model that gives what its own forward pass gives."""

import copy
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import psutil
import torch
from transformers import PreTrainedModel

from unprior.engine import attention
from unprior.engine.lean import lean, may_stay_lean
from unprior.engine.limits import Limits
from unprior.engine.packer import Packer
from unprior.engine.plain_runner import PlainRunner
from unprior.engine.products import packable, swap_layers
from unprior.engine.runner import Runner, inference
from unprior.engine.shadow import shadow
from unprior.engine.split_runner import SplitRunner
from unprior.engine.tree_runner import TreeRunner
from unprior.engine.trial import Trial
from unprior.engine.unconverted import is_unconverted


@dataclass(eq=False)
class Backend:
    network: PreTrainedModel
    """With the model's own attention."""
    packer: Packer
    tree_network: PreTrainedModel | None = None
    lean_network: PreTrainedModel | None = None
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
            if self.lean_network and may_stay_lean(network):
                network = self.lean_network
            runner = TreeRunner(network, keep, limits)
        else:
            padding = self.path == "padded"
            runner = PlainRunner(self.network, limits, padding=padding, caching=caching)
        if self.rope_switch is None:
            return runner
        long = PlainRunner(self.network, limits, padding=False, caching=caching)
        return SplitRunner(runner, long, self.rope_switch)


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
    network = (original if owned else shadow(original)).eval()
    _rescale_rwkv(network.base_model)
    causal = not network.config.is_encoder_decoder
    packing = packing and fast and (owned or _room_for_packed_copy(network))
    # The trial's reference has the model's own layers, unless those are not the model to be run.
    must_swap = int8 or any(map(is_unconverted, network.parameters()))
    own_trial = None if must_swap else Trial(network)
    packer = Packer(swap_layers(network, fuse=causal) if packing or must_swap else [], int8=int8)
    if not pack_later:
        packer.finish()
    trial = own_trial or Trial(network, int8=int8)

    backend = Backend(network, packer, token_bytes=_token_bytes(network))
    if not (fast and causal):
        backend.declined["tree"] = "it is for causal models" if fast else "fast is off"
    elif attention.is_custom(network.config.get_text_config()._attn_implementation):
        backend.declined["tree"] = "the model has a custom attention function"
    else:
        backend.tree_network = shadow(network)
        backend.tree_network.config._attn_implementation = attention.NAME
    if getattr(network.config.get_text_config(), "attn_temperature_tuning", False):
        backend.declined["padded"] = "Llama 4 counts padding as positions, in long contexts"

    for backend.path in ("tree", "padded", "unpadded"):
        if backend.path not in backend.declined and _passes(backend, trial, backend.path):
            if backend.path == "tree" and backend.tree_network:
                backend.lean_network = lean(backend.tree_network)
                if backend.lean_network and not _passes(backend, trial, "lean"):
                    backend.lean_network = None
            return backend
    backend.path = "uncached"
    if packing and not owned and not _passes(backend, trial, "packing"):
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


def _passes(backend: Backend, trial: Trial, name: str) -> bool:
    try:
        trial.check(runner := backend.new_runner())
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
