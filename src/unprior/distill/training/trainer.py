"""The trainer. A step's loss and gradients are the same however processes and memory divide it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, distributed, nn
from transformers import PreTrainedModel, Trainer

from unprior.distill.training.batching import Collator, ExampleGroup
from unprior.distill.training.checkpoints import DivergedError
from unprior.distill.training.loss import loss, token_counts
from unprior.engine import too_large

Shard = Sequence[ExampleGroup]  # one process's part of a step


def shards(items: Sequence[ExampleGroup], step_items: int, processes: int) -> list[Shard]:
    """Divide each step among the processes. `Trainer` would repeat examples to fill the last."""
    steps = (items[start : start + step_items] for start in range(0, len(items), step_items))
    return [step[process::processes] for step in steps for process in range(processes)]


class ScottTrainer(Trainer):
    """A `Trainer` with SCOTT's loss. Its data sets hold shards, and it takes one for each step.

    Gradients are summed over processes only once each has all of its own, so that a process that
    runs out of memory can start again alone. `DistributedDataParallel` sums as it goes.
    """

    def __init__(
        self,
        *arguments: Any,
        network: PreTrainedModel,
        collator: Collator,
        batch_size: int,
        mixed: bool,
        **options: Any,
    ) -> None:
        options["data_collator"] = lambda batch: {"shard": batch[0]}
        super().__init__(*arguments, **options)
        self._network, self._collator, self._mixed = network, collator, mixed
        self._size = batch_size  # groups in a forward pass; at 0, each example goes alone

    def training_step(self, model: nn.Module, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        model.train()
        value = self._whole_loss(inputs["shard"], Tensor.backward)
        if self.args.world_size > 1:
            self._sum_gradients()
        return value

    @torch.no_grad()
    def prediction_step(self, model: nn.Module, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        return self._whole_loss(inputs["shard"], lambda _: None), None, None

    def _whole_loss(self, shard: Shard, use: Callable[[Tensor], None]) -> Tensor:
        """Return the loss over all processes' shards. `use` gets each forward pass's part of it."""
        counts = self.accelerator.reduce(token_counts(shard).to(self.args.device), "sum")
        value = self.accelerator.reduce(self._own_loss(shard, counts, use), "sum")
        if not value.isfinite():
            raise DivergedError
        return value

    def _own_loss(self, shard: Shard, counts: Tensor, use: Callable[[Tensor], None]) -> Tensor:
        while True:
            with suppress(torch.OutOfMemoryError):
                parts = (self._pass(batch, counts, use) for batch in self._batches(shard))
                return sum(parts, torch.zeros((), device=self.args.device))
            self._network.zero_grad()  # a backward pass that broke off has added to some of them
            if not self._size:
                longest = max(len(row.source) + len(row.target) for item in shard for row in item)
                raise too_large(longest, self.args.device)
            self._size = min(self._size, len(shard)) // 2

    def _pass(self, batch: Any, counts: Tensor, use: Callable[[Tensor], None]) -> Tensor:
        batch = {name: tensor.to(self.args.device) for name, tensor in batch.items()}
        with torch.autocast(self.args.device.type, torch.bfloat16, enabled=self._mixed):
            value = loss(self._network, batch, counts)
        use(value)
        return value.detach()

    def _batches(self, shard: Shard) -> list[dict[str, Tensor]]:
        if not self._size:
            return [self._collator([[row]]) for item in shard for row in item]
        starts = range(0, len(shard), self._size)
        return [self._collator(shard[start : start + self._size]) for start in starts]

    def _sum_gradients(self) -> None:
        pending = []
        for weight in self._network.parameters():
            if weight.requires_grad:
                if weight.grad is None:  # as when the last step has nothing for this process
                    weight.grad = torch.zeros_like(weight)
                pending.append(distributed.all_reduce(weight.grad, async_op=True))
        for work in pending:
            work.wait()
