"""Which devices a model goes on, and what the engine needs of one that is spread over several."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from unprior.errors import UsageError

ALL = "all"
WEIGHT_SHARE = 0.9  # of a GPU's free memory; the rest is for keys, values and activations


def choose_device(name: str | torch.device | None) -> torch.device:
    """Return the device that a name stands for. For `all`, that is the first GPU."""
    if not isinstance(name, str | int | torch.device | None):
        raise UsageError(f"device should be a name such as 'cpu' or 'cuda', got {name!r:.60}")
    if name == ALL and not torch.cuda.is_available():
        raise UsageError(
            "the device `all` spreads a model over CUDA GPUs, and none is visible: "
            "check CUDA_VISIBLE_DEVICES, or name no device"
        )
    if name in (None, "auto", ALL):
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(
            f"the device {str(name)!r} is not available: name cpu, or a cuda or mps device that "
            "this machine has"
        ) from error


def placements(
    name: str | torch.device | None, least_bytes: Callable[[], int]
) -> Iterator[dict[str, Any]]:
    """Arguments for `from_pretrained`, to try in turn. There are none if the weights cannot fit."""
    device = choose_device(name)
    if name not in (None, "auto", ALL) or device.type != "cuda" or torch.cuda.device_count() < 2:
        yield {"device_map": device}
        return
    needed = least_bytes()
    if name != ALL and needed <= _room(torch.cuda.current_device()):
        yield {"device_map": device}
    # Only now, since asking a GPU opens it, and the others may be someone else's.
    room = {gpu: _room(gpu) for gpu in range(torch.cuda.device_count())}
    if needed <= sum(room.values()):
        yield {"device_map": "balanced", "max_memory": room}


def _room(gpu: int) -> int:
    return int(WEIGHT_SHARE * free_bytes(torch.device("cuda", gpu)))


def free_bytes(gpu: torch.device) -> int:
    reusable = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + reusable


def is_offloaded(network: PreTrainedModel) -> bool:
    return any(parameter.is_meta for parameter in network.parameters())


def gpus_of(network: PreTrainedModel) -> list[torch.device]:
    """The GPUs that accelerate has spread a network over, if it has."""
    places = set(getattr(network, "hf_device_map", {}).values()) - {"disk"}
    gpus = (torch.device("cuda", x) if isinstance(x, int) else torch.device(x) for x in places)
    return [gpu for gpu in gpus if gpu.type == "cuda"]


def gather_outputs(network: PreTrainedModel) -> None:
    """Send a spread model's final states to its first device, which holds the indices to them."""
    if hasattr(network, "_hf_hook") and not hasattr(network, "_gathers_outputs"):
        encoders = [network.get_encoder()] if network.config.is_encoder_decoder else []
        for stack in [*encoders, network.get_decoder()]:
            stack.register_forward_hook(partial(_send_states, network.device))
        vars(network)["_gathers_outputs"] = True


def _send_states(device: torch.device, _: nn.Module, __: Any, output: Any) -> None:
    if (states := getattr(output, "last_hidden_state", None)) is not None:
        output.last_hidden_state = states.to(device)
