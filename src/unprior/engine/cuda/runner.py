"""The tree's runner on the kernels: it turns each pass into a plan, and has that executed."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from unprior.engine.cuda import graphs
from unprior.engine.cuda.kernels import most_tile
from unprior.engine.cuda.layers import AttentionLayer, LayerName
from unprior.engine.cuda.plan import PlanShape, WorkItems, pack, plan_work, still_fits
from unprior.engine.runners.limits import Limits
from unprior.engine.tree.runner import TreeRunner
from unprior.engine.tree.slot_table import Queries
from unprior.sampling.transfer import to_device

Layers = Mapping[LayerName, AttentionLayer]


class Executor(Protocol):
    """Runs a network on packed plans."""

    @property
    def network(self) -> PreTrainedModel: ...

    @property
    def layers(self) -> Layers: ...

    def padded(self, shape: PlanShape) -> PlanShape:
        """The shape in which to pack a plan that needs `shape`."""

    def run(self, shape: PlanShape, packed: Mapping[torch.device, Tensor], kept: Tensor) -> Tensor:
        """The logits of the tokens `kept`. Each device of the layers has its own packed plan."""


def tile_for(layers: Layers, *, long_pass: bool) -> int:
    return min(most_tile(layer, long_pass=long_pass) for layer in set(layers.values()))


def fewest_heads(layers: Layers) -> int:
    return min(layer.heads for layer in layers.values())


class KernelRunner(TreeRunner):
    def __init__(self, executor: Executor, keep: int = 0, limits: Limits | None = None) -> None:
        super().__init__(executor.network, keep, limits)
        self._executor, self._layers = executor, executor.layers
        self._heads = fewest_heads(self._layers)
        self._tiles = [tile_for(self._layers, long_pass=long) for long in (False, True)]
        devices = {self._device, *(layer.device for layer in self._layers.values())}
        self._tables = {each: torch.empty(0, dtype=torch.long, device=each) for each in devices}
        """The slot table, on each device."""
        self._planned: tuple[Queries, WorkItems] | None = None

    def _forward(self, queries: Queries, kept: np.ndarray) -> Tensor:
        tokens = len(queries.tokens)
        tile = self._tiles[tokens > graphs.SIZES[-1]]
        if self._planned is None or not still_fits(self._planned[0], queries):
            self._planned = queries, plan_work(queries, tile, self._heads)
        work = self._planned[1]
        needed = PlanShape(
            len(self._layers), tokens, len(work.items), int(work.first_parts[-1]), tile
        )
        shape = self._executor.padded(needed)

        news = self._table.unreported(queries.offsets, queries.lengths)
        parts = pack(shape, self._addresses(), queries, work), kept, news, self._table.slots[news]
        message, plans, chosen = np.concatenate(parts), {}, {}
        for device, table in self._tables.items():
            sent = to_device(message, device).split([len(part) for part in parts])
            plans[device], chosen[device], places, slots = sent
            table.index_copy_(0, places, slots)
        return self._executor.run(shape, plans, chosen[self._device]).float()

    def _addresses(self) -> list[int]:
        """Of each layer's KV cache and slot table, which first grow if they must."""
        size = len(self._table.slots)
        for device, table in self._tables.items():
            if len(table) < size:
                self._tables[device] = torch.cat([table, table.new_zeros(size - len(table))])
        addresses: list[int] = []
        for name, layer in self._layers.items():
            cache = self._cache.layer(name, layer.width, layer.dtype, layer.device)
            addresses += cache.data_ptr(), self._tables[layer.device].data_ptr()
        return addresses
