"""Whole forward passes as CUDA graphs, so that a step costs the host one launch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import PreTrainedModel

from unprior.engine.cuda.plan import PROGRAMS, SHARING_LEVELS, Plan, PlanShape
from unprior.engine.tree.kv_cache import UnsupportedError

SIZES = (2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512)  # a pass is padded to the next

ForwardPass = Callable[[Plan], Tensor]  # gives the logits of all of a plan's tokens

_one_recording, _one_recorder = threading.Lock(), threading.Lock()
_recorders: dict[torch.device, "Recorder"] = {}


class Graphs:
    """A network's graphs, one for each size, recorded on first use. All runners share them."""

    def __init__(self, network: PreTrainedModel, like: PlanShape, heads: int) -> None:
        """All shapes have the layers and the tile of `like`. `heads` are the key heads."""
        self._device = network.device
        pieces = PROGRAMS // heads + 1  # what cutting up long stretches can add
        self._shapes = [
            like._replace(
                tokens=size,
                items=2 * size + pieces,
                parts=(1 + SHARING_LEVELS) * size + pieces * min(like.tile, size),
            )
            for size in SIZES
        ]
        largest = sum(self._shapes[-1].sections)
        self._plan = torch.zeros(largest, dtype=torch.long, device=self._device)
        self._logits: Tensor | None = None
        self._replays: dict[PlanShape, Callable[[], object]] = {}
        self._recorder = recorder_for(self._device)
        self._tensors = list(chain(network.parameters(), network.buffers()))
        self._classes = list({type(module) for module in network.modules()})
        self._recorded_with = self._baked_in()

    def shape_for(self, needed: PlanShape) -> PlanShape | None:
        """The smallest graph's shape that has room for a plan, if any has."""
        fitting = (
            shape
            for shape in self._shapes
            if all(room >= size for room, size in zip(shape, needed, strict=True))
        )
        return next(fitting, None)

    def replay(self, run: ForwardPass, shape: PlanShape, packed: Tensor, kept: Tensor) -> Tensor:
        """Run a packed plan of one of our shapes, and return the logits of the tokens `kept`."""
        with self._recorder.in_turn():
            if (now := self._baked_in()) != self._recorded_with:
                self._replays, self._recorded_with = {}, now
            self._plan[: len(packed)].copy_(packed)
            if shape not in self._replays:
                self._replays[shape] = self._record(run, Plan(self._plan, shape))
            self._replays[shape]()
            assert self._logits is not None
            return self._logits[kept]

    def _baked_in(self) -> list[object]:
        """What a graph holds fixed, and a model's owner can change unnoticed by the engine."""
        return [*map(Tensor.data_ptr, self._tensors), *(each.forward for each in self._classes)]

    def _record(self, run: ForwardPass, plan: Plan) -> Callable[[], object]:
        def whole_pass() -> None:
            logits = run(plan)
            if self._logits is None:  # one for all graphs, since a vocabulary is large
                self._logits = logits.new_empty(SIZES[-1], logits.shape[1])
            self._logits[: len(logits)] = logits

        return self._recorder.record(whole_pass)


class Recorder:
    """All that needs a real card. There is one for each, with one pool of memory for all graphs.

    A graph holds the address of cuBLAS's workspace, which PyTorch frees when any other graph of
    the same stream goes. That does no harm while the workspace lies in a pool that stays, and
    whose graphs take turns. So nothing runs on this stream but recordings.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock = device, threading.Lock()
        self._stream = torch.cuda.Stream(device, priority=-1)  # others seldom take from this set
        self._last_use, self._pool = torch.cuda.Event(), torch.cuda.graph_pool_handle()
        with self.in_turn():  # a pool ends with its last graph
            self._keeping_the_pool = self.record(lambda: torch.zeros(1, device=device))

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """Graphs share their memory, and their callers may be on other threads and streams."""
        with self._lock, torch.cuda.device(self._device):
            stream = torch.cuda.current_stream()
            stream.wait_event(self._last_use)
            try:
                yield
            finally:
                self._last_use.record(stream)

    def record(self, run: Callable[[], object]) -> Callable[[], object]:
        run()  # builds kernels and makes buffers, which a recording must not
        graph = torch.cuda.CUDAGraph()
        with _one_recording:
            torch.cuda.current_stream().synchronize()
            torch.cuda.empty_cache()  # while it records, the allocator cannot free its spare blocks
            with torch.cuda.stream(self._stream):
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    run()
                finally:
                    graph.capture_end()
        return graph.replay


def recorder_for(device: torch.device) -> Recorder:
    with _one_recorder:
        if device not in _recorders:
            _recorders[device] = Recorder(device)
        return _recorders[device]


class RefusingWaits(TorchDispatchMode):
    """Raises where a pass would make the host wait for a value, which no graph can record.

    A recording would fail there too, but a failed one can leave PyTorch's allocator in disorder.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:  # an operator that is made of others is judged by those
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        result = func(*args, **kwargs)
        tensors = [each for each in (*args, result) if isinstance(each, Tensor)]
        if _waits(func, args, tensors) and any(x.device == self._device for x in tensors):
            raise UnsupportedError(f"its pass waits for the device, at {func}")
        return result


def _waits(func: Any, args: Any, tensors: list[Tensor]) -> bool:
    aten = torch.ops.aten
    if func.overloadpacket in (aten.index, aten.index_put_):
        indices = [index for index in args[1] if index is not None]
        return any(each.dtype == torch.bool or each.device != args[0].device for each in indices)
    if func.overloadpacket in (aten._to_copy, aten.copy_):
        return len({each.device for each in tensors}) > 1
    if func.overloadpacket == aten._grouped_mm:  # elsewhere it loops over the experts, on the host
        result = tensors[-1]
        card = torch.cuda.get_device_capability(result.device)[0] if result.is_cuda else 0
        return result.dtype != torch.bfloat16 or card not in (9, 10)
    return not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(
        func.tags
    )
