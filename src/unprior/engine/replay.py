"""Small passes as CUDA graphs, since launching their kernels takes longer than running them.

A pass is recorded in pieces, from one attention call to the next. Attention runs between them as
usual, so a recording depends on the number of tokens alone, and serves every tree.
"""

import gc
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unprior.engine.attention import MaskRule, Pass
from unprior.engine.shadow import hooks, tensors

# A pass is padded to the next size. Beyond the last, the kernels take longer than their launches.
SIZES = (1, 2, 4, 8, 16, 32, *range(64, 513, 64))

Buffers = dict[Hashable, Tensor]  # all that crosses a graph's edge, shared by layers and sizes

_one_at_a_time = threading.Lock()


class Gap(NamedTuple):
    """An attention call between two graphs."""

    layer: nn.Module
    inputs: list[Tensor]
    rule: MaskRule
    how: dict[str, Any]
    output: Tensor


class Recording(Pass):
    def __init__(self, buffers: Buffers, pool: Any = None) -> None:
        """Without a memory `pool` it is a rehearsal, which runs the pass and records nothing."""
        super().__init__()
        self._buffers, self.pool = buffers, pool
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._gaps: list[Gap] = []

    def record(self, network: PreTrainedModel, inputs: Tensor) -> None:
        self._inputs = inputs
        self._begin()
        try:
            logits = self.through(network, inputs, kept=0)
            self._logits = self._buffer("logits", logits).copy_(logits)
        finally:
            self._end()

    def attend(
        self,
        layer: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        rule: MaskRule,
        **how: Any,
    ) -> Tensor:
        named = {"query": query, "key": key, "value": value}
        inputs = [self._buffer(name, states).copy_(states) for name, states in named.items()]
        output = self._buffer("output", value[:, :1].expand(-1, query.shape[1], -1))
        self._gaps.append(Gap(layer, inputs, rule, how, output))
        self._end()
        self._begin()
        return output.clone()

    def replay(self, inputs: Tensor, tree_pass: Pass) -> Tensor:
        """Logits at every token, which last until the next replay."""
        count = inputs.shape[1]
        self._inputs[:, :count] = inputs
        for graph, gap in zip(self._graphs, self._gaps, strict=False):
            graph.replay()
            query, key, value = (states[:count] for states in gap.inputs)
            gap.output[:count] = tree_pass.attend(gap.layer, query, key, value, gap.rule, **gap.how)
        self._graphs[-1].replay()
        return self._logits

    def _buffer(self, name: str, like: Tensor) -> Tensor:
        key = name, like.shape[1:], like.dtype
        if key not in self._buffers:
            self._buffers[key] = like.new_zeros(SIZES[-1], *like.shape[1:])
        return self._buffers[key][: len(like)]

    def _begin(self) -> None:
        if self.pool:
            self._graphs.append(torch.cuda.CUDAGraph())
            self._graphs[-1].capture_begin(self.pool, capture_error_mode="thread_local")

    def _end(self) -> None:
        if self.pool:
            self._graphs[-1].capture_end()


class Replays:
    """A network's recordings, each made when its size is first needed."""

    def __init__(self, network: PreTrainedModel) -> None:
        self._network, self._device = network, network.device
        self._tensors = tensors(network)
        self._addresses: list[int] = []
        self._buffers: Buffers = {}
        self.recordings: dict[int, Recording | None] = {}

    def logits(self, inputs: Tensor, kept: Tensor, tree_pass: Pass) -> Tensor | None:
        """As `tree_pass.through`, in float32, or None for a pass that has to run as usual."""
        size = next((size for size in SIZES if size >= inputs.shape[1]), None)
        if size is None:
            return None
        with _one_at_a_time, torch.cuda.device(self._device):
            # A graph holds addresses, and the model's owner may have moved its weights.
            if (addresses := [each.data_ptr() for each in self._tensors]) != self._addresses:
                self._addresses, self.recordings = addresses, {}
            if size not in self.recordings:
                self.recordings[size] = self._record(size)
            recording = self.recordings[size]
            if recording is None:
                return None
            return recording.replay(inputs, tree_pass).index_select(0, kept).float()

    def _record(self, size: int) -> Recording | None:
        """None if the model waits for the GPU, as some experts do, or there is no room."""
        pools = (each.pool for each in self.recordings.values() if each is not None)
        recording = Recording(self._buffers, next(pools, None) or torch.cuda.graph_pool_handle())
        inputs = torch.zeros(2, size, dtype=torch.long, device=self._device)
        try:
            with _aside(self._device):
                with _noting_waits() as noted:
                    Recording(self._buffers).record(self._network, inputs)
                if any("called a synchronizing" in str(each.message) for each in noted):
                    return None
                recording.record(self._network, inputs)
        except torch.OutOfMemoryError:
            return None
        return recording


def replayable(network: PreTrainedModel) -> bool:
    """A replay runs no Python, so it would skip a hook or anyone's own module."""
    return (
        network.device.type == "cuda"
        and all(parameter.device == network.device for parameter in network.parameters())
        and not hooks(network)
        and all(
            type(module).__module__.startswith(("torch.nn.", "transformers."))
            and "forward" not in vars(module)
            for module in network.modules()
        )
    )


@contextmanager
def _aside(device: torch.device) -> Iterator[None]:
    """Recording takes a stream of its own, and fails if the collector frees an old graph."""
    usual, side, collecting = torch.cuda.current_stream(), _side_stream(device), gc.isenabled()
    side.wait_stream(usual)
    gc.disable()
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        usual.wait_stream(side)
        if collecting:
            gc.enable()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _noting_waits() -> Iterator[list[warnings.WarningMessage]]:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as noted:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield noted
        finally:
            torch.cuda.set_sync_debug_mode(mode)
