"""Puts tiny models on the CUDA path: on a card if there is one, or else on Triton's interpreter."""

from contextlib import nullcontext

import pytest
import torch

triton = pytest.importorskip("triton")

from unprior.engine.cuda import executors, graphs, plan  # noqa: E402
from unprior.engine.runners import select  # noqa: E402


class Unrecorded:
    """Replays by running again, on the padded plan and the buffers that a graph would use."""

    in_turn = nullcontext

    def __init__(self, device):
        pass

    def record(self, run):
        return run


@pytest.fixture
def device(monkeypatch):
    for module in plan, executors:  # so that short texts are shared and cut up
        monkeypatch.setattr(module, "WORTH_SHARING", 4)
    monkeypatch.setattr(plan, "LEAST_PIECE", 16)
    if torch.cuda.is_available():
        return "cuda"
    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 9):
        pytest.skip("Triton's interpreter runs these kernels from version 3.9")
    monkeypatch.setattr(select, "KERNEL_DEVICES", {"cpu"})
    monkeypatch.setattr(graphs, "Recorder", Unrecorded)
    monkeypatch.setattr(graphs, "_recorders", {})
    for module in plan, graphs:  # the interpreter takes its time over every program
        monkeypatch.setattr(module, "PROGRAMS", 8)
    return "cpu"
