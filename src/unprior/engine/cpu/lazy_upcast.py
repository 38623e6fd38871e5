"""Loads a float32 network with its largest layers left as the checkpoint has them, for packing.

Converting them first would take longer than the rest of loading, and twice their memory.
"""

import threading
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

PLAN = {"_proj.weight": None}  # a pattern of names, and no dtype to convert them to
MARK = "_awaits_packing"

_one_at_a_time = threading.Lock()


def awaits_upcast(weight: Tensor) -> bool:
    """Whether a weight was left in 16 bits. Its network cannot run until its layer is swapped."""
    return hasattr(weight, MARK)


def read_without_upcast(read: Callable[..., Any], **options: Any) -> Any:
    """Call `read`, which loads a float32 network, and keep its projections from being upcast.

    This patches a private method of transformers, since no public option gives a dtype for only
    some weights. Loading in the checkpoint's dtype would also round buffers, such as Gemma's scale.
    """
    reader = threading.current_thread()

    def plan(network: PreTrainedModel, dtype: torch.dtype) -> dict[str, Any]:
        return usual(network, dtype) | (PLAN if threading.current_thread() is reader else {})

    with _one_at_a_time:
        usual: Any = getattr(PreTrainedModel, "_get_dtype_plan", None)  # without it, all is upcast
        with patch.object(PreTrainedModel, "_get_dtype_plan", plan, create=True):
            network, report = read(**options)
    for module in network.modules():
        for name, weight in module.named_parameters(recurse=False):
            if weight.is_floating_point() and (type(module), name) != (nn.Linear, "weight"):
                weight.data = weight.data.float()
    for weight in network.parameters():
        if weight.is_floating_point() and weight.dtype != torch.float32:
            setattr(weight, MARK, True)
    return network, report
