"""The ways to run a plan, each faster than the last, and the fallback from one to another."""

import threading
from collections.abc import Callable, Mapping
from typing import Self

import torch
from torch import Tensor
from transformers import GradientCheckpointingLayer, PreTrainedModel

from unprior.engine.cuda import attention, graphs
from unprior.engine.cuda.check import check_kernels
from unprior.engine.cuda.layers import find_layers
from unprior.engine.cuda.plan import WORTH_SHARING, Plan, PlanShape
from unprior.engine.cuda.runner import Executor, KernelRunner, Layers, fewest_heads, tile_for
from unprior.engine.hooks.user_hooks import global_hooks, is_hooked
from unprior.engine.runners.base import inference
from unprior.engine.runners.limits import Limits
from unprior.engine.runners.self_check import SelfCheck, reason
from unprior.engine.runners.shared_copy import shared_copy
from unprior.engine.tree.attention import forward
from unprior.engine.tree.kv_cache import UnsupportedError

# Compiling takes tens of seconds and saves milliseconds a pass. Passes are counted and not timed,
# so that a program gives the same digits on every run.
COMPILE_AFTER = 8192


class Eager:
    """Launches every operator from Python, so hooks run."""

    def __init__(self, network: PreTrainedModel, layers: Layers) -> None:
        self.network, self.layers = network, layers

    def padded(self, shape: PlanShape) -> PlanShape:
        return shape

    def run(self, shape: PlanShape, packed: Mapping[torch.device, Tensor], kept: Tensor) -> Tensor:
        return self._logits({device: Plan(each, shape) for device, each in packed.items()}, kept)

    def _logits(self, plans: Mapping[torch.device, Plan], kept: Tensor | int) -> Tensor:
        plan, attending = plans[self.network.device], attention.KernelPass(self.layers, plans)
        return forward(self.network, attending, plan.tokens, plan.positions, kept)


class Graphed(Eager):
    """Replays a graph for each pass that fits one."""

    def __init__(self, network: PreTrainedModel, layers: Layers) -> None:
        super().__init__(network, layers)
        like = PlanShape(len(layers), 0, 0, 0, tile_for(layers, long_pass=False))
        self._device = network.device
        self.graphs = graphs.Graphs(network, like, fewest_heads(layers))

    def padded(self, shape: PlanShape) -> PlanShape:
        return self.graphs.shape_for(shape) or shape

    def run(self, shape: PlanShape, packed: Mapping[torch.device, Tensor], kept: Tensor) -> Tensor:
        if self.graphs.shape_for(shape) != shape or global_hooks():
            return super().run(shape, packed, kept)
        return self.graphs.replay(self._all_logits, shape, packed[self._device], kept)

    def _all_logits(self, plan: Plan) -> Tensor:
        return self._logits({self._device: plan}, 0)


class _Watched(Eager):
    def run(self, shape: PlanShape, packed: Mapping[torch.device, Tensor], kept: Tensor) -> Tensor:
        with graphs.RefusingWaits(self.network.device):
            return super().run(shape, packed, kept)


class CudaPath:
    """The fastest executor that has passed the self-check. One that fails later gives way."""

    def __init__(self, eager: Eager, reference: PreTrainedModel, declined: dict[str, str]) -> None:
        """`reference` has the model's own attention. `declined` is told what is given up."""
        self.network, self.layers = eager.network, eager.layers
        self._reference, self._declined = reference, declined
        self._executors: dict[str, Executor] = {"kernels": eager}  # slowest first
        self._passes, self._may_compile, self._lock = 0, False, threading.Lock()

    @classmethod
    def checked(
        cls, tree_network: PreTrainedModel, reference: PreTrainedModel, declined: dict[str, str]
    ) -> Self:
        """Raises unless the kernels work. Graphs are added if they work too."""
        network = shared_copy(tree_network)
        layers = find_layers(network)
        cards = {layer.device for layer in layers.values() if layer.device.type == "cuda"}
        if any(torch.cuda.get_device_capability(card) < (8, 0) for card in cards):
            raise UnsupportedError("they are for cards of compute capability 8.0 and up")
        network.config._attn_implementation = attention.NAME
        for layer in set(layers.values()):
            check_kernels(layer, {tile_for(layers, long_pass=long) for long in (False, True)})
        self_check, eager = _self_check(reference), Eager(network, layers)
        self_check.check(KernelRunner(eager))

        def graphed() -> Executor:
            if is_hooked(network):
                raise UnsupportedError("it has hooks, which a graph would skip")
            recordable = _recordable(network)
            self_check.check(KernelRunner(_Watched(recordable, layers)))
            return Graphed(recordable, layers)

        path = cls(eager, reference, declined)
        path._may_compile = path._add("graphs", graphed, self_check)
        return path

    def new_runner(self, keep: int, limits: Limits | None) -> KernelRunner:
        return KernelRunner(self, keep, limits)

    def rewired(self, change: Callable[[PreTrainedModel], PreTrainedModel]) -> "CudaPath":
        """The kernels alone, in a changed copy of the network."""
        return CudaPath(Eager(change(self.network), self.layers), self._reference, {})

    @inference()
    def compile(self) -> None:
        """Compile the decoder layers, at most once. Layers that are alike share their code."""
        with self._lock:
            wanted, self._may_compile = self._may_compile, False
        if wanted:
            self._add("compile", self._compiled)

    def padded(self, shape: PlanShape) -> PlanShape:
        self._passes += 1
        if self._passes >= COMPILE_AFTER and self._may_compile:
            self.compile()
        return [*self._executors.values()][-1].padded(shape)

    def run(self, shape: PlanShape, packed: Mapping[torch.device, Tensor], kept: Tensor) -> Tensor:
        (_, eager), *faster = self._executors.items()
        for name, executor in reversed(faster):
            try:
                return executor.run(shape, packed, kept)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # a new size may fail to compile or record in any way
                self._declined[name] = reason(error)
                self._executors = {n: each for n, each in self._executors.items() if n != name}
        return eager.run(shape, packed, kept)  # a pass that is repeated writes the same slots

    def _compiled(self) -> Executor:
        network = _recordable(self.network)
        for block in network.modules():
            if isinstance(block, GradientCheckpointingLayer):  # the base of every decoder layer
                block.forward = torch.compile(block.forward, dynamic=True, fullgraph=True)
        return Graphed(network, self.layers)

    def _add(
        self, name: str, make: Callable[[], Executor], self_check: SelfCheck | None = None
    ) -> bool:
        try:
            executor, self_check = make(), self_check or _self_check(self._reference)
            first, second = KernelRunner(executor), KernelRunner(executor)
            self_check.check(first)
            self_check.check(second, reverse=True)  # the same graphs, on other addresses
        except Exception as error:  # running out of memory too: the slower way may fit
            self._declined[name] = reason(error)
            return False
        self._executors = self._executors | {name: executor}
        return True


def _recordable(network: PreTrainedModel) -> PreTrainedModel:
    """A copy without the choices that transformers makes anew at each pass."""
    network = shared_copy(network)
    if network.config._experts_implementation == "auto":  # it weighs launches, which are free here
        network.config._experts_implementation = "grouped_mm"
    for module in network.modules():
        if isinstance(module, PreTrainedModel):  # it reads the tokens back, only to warn
            vars(module)["warn_if_padding_and_no_attention_mask"] = lambda *_: None
    return network


def _self_check(reference: PreTrainedModel) -> SelfCheck:
    return SelfCheck(reference, opening=WORTH_SHARING)
