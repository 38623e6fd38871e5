"""Copies between the host and a device that do not wait for the device's queued work.

Indexing a GPU tensor with a list, or reading one, waits for everything before it. A decoding step
uses these instead, and waits once.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def indices(values: Sequence[object] | np.ndarray, device: torch.device) -> Tensor:
    return to_device(np.asarray(values, dtype=np.int64), device)


def to_host(tensor: Tensor) -> Tensor:
    """Start a copy to the host. It may be read only after `wait_for` its device."""
    return tensor.to("cpu", non_blocking=tensor.is_cuda)


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
