"""The plain path: ordinary batches with the model's own attention and cache."""

import inspect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unprior.engine.runners.base import Context, Readout, Watch
from unprior.engine.runners.limits import Limits, limits_for

ROW_OVERHEAD = 64  # in tokens: padding, and the state of recurrent layers


@dataclass(eq=False)
class Batch:
    """Contexts that started together, and what the model keeps for them."""

    lengths: dict[Context, int]  # in row order
    cache: Any
    mask: Tensor  # [rows, columns], 0 at padding
    encoded: Any = None  # an encoder's output
    source_mask: Tensor | None = None


class PaddedRunner:
    def __init__(
        self,
        network: PreTrainedModel,
        limits: Limits | None = None,
        *,
        padding: bool,
        caching: bool,
    ) -> None:
        """Without `padding` only contexts of one length share a batch."""
        self._network, self._padding, self._caching = network, padding, caching
        self._device = network.device
        self._limits = limits or limits_for(self._device)
        self._vocab = network.config.get_text_config(decoder=True).vocab_size
        self._accepts = inspect.signature(network.forward).parameters
        self._batch_of: dict[Context, Batch | None] = {}

    @property
    def held(self) -> int:
        return sum(map(self.cost, self._batch_of))

    def cost(self, context: Context, last: bool = False) -> int:
        return len(context.source) + len(context.tokens) + ROW_OVERHEAD

    def open(self, context: Context) -> None:
        self._batch_of[context] = None

    def close(self, context: Context) -> None:
        del self._batch_of[context]

    def cached(self, context: Context) -> int:
        return 0

    def prepare(self, context: Context, most_tokens: int) -> int | None:
        return 0

    def welcomes(self, spare_share: float) -> bool:
        return spare_share >= 0.75  # newcomers form a batch of their own, so let them gather

    def run(
        self, contexts: Sequence[Context], *, last: bool = False, watch: Watch | None = None
    ) -> Iterator[Readout]:
        reads: dict[Context, range] = {}
        batches: dict[Batch | None, list[Context]] = defaultdict(list)
        total = 0
        for context in contexts:
            reads[context] = range(total, total + context.reads)
            total += context.reads
            batch = self._batch_of[context]
            grew_by_one = batch and len(context.tokens) == batch.lengths[context] + 1
            batches[batch if grew_by_one and context.reads == 1 else None].append(context)

        for members in self._split(batches.pop(None, []), last):
            logits, rows = self._start(members, self._caching and not last, watch)
            yield Readout(logits, [read for member in members for read in reads[member]], rows)
        for batch, members in batches.items():
            assert batch is not None
            logits = self._continue(batch, members)
            yield Readout(logits, [reads[member][0] for member in members], [*range(len(members))])

    def _split(self, contexts: list[Context], last: bool) -> Iterator[list[Context]]:
        """Batches of similar length, within the limits on one pass."""
        most_tokens = self._limits.pass_tokens * (2 if last else 8)
        batch: list[Context] = []
        reads = 0
        shape = partial(self._shape, last=last)
        for context in sorted(contexts, key=shape):
            chosen = "logits_to_keep" in self._accepts and not context.source
            wanted = context.reads if chosen else len(context.tokens)
            rows, reads = len(batch) + 1, max(reads, wanted)
            if batch and (
                shape(context)[0] != shape(batch[0])[0]
                or rows * (len(context.source) + len(context.tokens)) > most_tokens
                or rows * reads * self._vocab > 4 * self._limits.logit_values
            ):
                yield batch
                batch, reads = [], wanted
            batch.append(context)
        if batch:
            yield batch

    def _shape(self, context: Context, last: bool) -> tuple[tuple[int, ...], int]:
        """What contexts in one batch must have in common, and what padding evens out."""
        if not self._padding:
            return (len(context.tokens), len(context.source)), 0
        if context.source:  # a decoder takes no positions: it can be padded only if it stops here
            length = len(context.tokens)
            return (length.bit_length() if last else length,), len(context.source)
        return (), len(context.tokens)

    def _start(
        self, members: list[Context], keep: bool, watch: Watch | None
    ) -> tuple[Tensor, list[int]]:
        """Compute each distinct context once; its copies then fork the cache."""
        row_of: dict[Hashable, int] = {}
        keys = ((tuple(each.source), tuple(each.tokens), each.branch) for each in members)
        rows = [row_of.setdefault(key, len(row_of)) for key in keys]
        distinct = [*dict(zip(rows, members, strict=True)).values()]
        side = "right" if members[0].source else "left"
        tokens, mask = self._pad([each.tokens for each in distinct], side)
        if watch:  # padding has negative positions
            columns = range(-tokens.shape[1], 0)
            watch([(each, len(each.tokens) + column) for each in distinct for column in columns])
        batch = Batch({}, None, mask)
        if members[0].source:
            batch.encoded, batch.source_mask = self._encode([each.source for each in distinct])

        after = [tokens.shape[1] - len(each.tokens) if each.source else 0 for each in members]
        width = max(member.reads + padding for member, padding in zip(members, after, strict=True))
        logits = self._forward(batch, tokens, width, keep)
        if keep:
            self._select(batch, members, rows)
        return logits.flatten(0, 1), [
            (row + 1) * width - padding - back
            for member, row, padding in zip(members, rows, after, strict=True)
            for back in range(member.reads, 0, -1)
        ]

    def _encode(self, sources: list[Sequence[int]]) -> tuple[Any, Tensor]:
        """Each distinct source goes through the encoder once."""
        row_of: dict[tuple[int, ...], int] = {}
        rows = [row_of.setdefault(tuple(source), len(row_of)) for source in sources]
        tokens, mask = self._pad([*row_of], "right")
        encoded = self._network.get_encoder()(tokens, attention_mask=mask)
        encoded.last_hidden_state = encoded.last_hidden_state[rows]
        return encoded, mask[rows]

    def _continue(self, batch: Batch, members: list[Context]) -> Tensor:
        row_of = {context: row for row, context in enumerate(batch.lengths)}
        self._select(batch, members, [row_of[member] for member in members])
        batch.mask = torch.nn.functional.pad(batch.mask, (0, 1), value=1)
        tokens = torch.tensor([member.tokens[-1:] for member in members], device=self._device)
        return self._forward(batch, tokens, width=1, keep=True)[:, 0]

    def _select(self, batch: Batch, members: list[Context], rows: list[int]) -> None:
        """Fork and drop rows, so that the batch holds `members` and nothing else."""
        if rows != [*range(len(batch.mask))]:
            index = torch.tensor(rows, device=self._device)
            batch.cache.reorder_cache(index)
            batch.mask = batch.mask[index]
            if batch.source_mask is not None:
                batch.source_mask = batch.source_mask[index]
                batch.encoded.last_hidden_state = batch.encoded.last_hidden_state[index]
        for context in batch.lengths.keys() & self._batch_of.keys():
            if self._batch_of[context] is batch:
                self._batch_of[context] = None
        batch.lengths = {member: len(member.tokens) for member in members}
        self._batch_of.update(dict.fromkeys(members, batch))

    def _forward(self, batch: Batch, tokens: Tensor, width: int, keep: bool) -> Tensor:
        inputs: dict[str, Any] = {"use_cache": keep}
        if batch.cache is not None:
            inputs["cache"] = batch.cache
        if "logits_to_keep" in self._accepts:
            inputs["logits_to_keep"] = width
        if batch.encoded:
            inputs["decoder_input_ids"] = tokens
            inputs["encoder_outputs"] = batch.encoded
            inputs["attention_mask"] = batch.source_mask
        else:
            inputs["input_ids"] = tokens
            # Past the prompt, only attention layers have padding to hide.
            if self._padding and (batch.cache is None or not all(batch.cache.is_linear)):
                inputs["attention_mask"] = batch.mask
                if "position_ids" in self._accepts:
                    positions = (batch.mask.cumsum(1) - 1).clamp(min=0)
                    inputs["position_ids"] = positions[:, -tokens.shape[1] :]
        output = self._network(**inputs)
        if keep:
            batch.cache = output.cache
        return output.logits[:, -width:].float()

    def _pad(self, rows: Sequence[Sequence[int]], side: str) -> tuple[Tensor, Tensor]:
        def padded(rows: list[Tensor]) -> Tensor:
            return torch.nn.utils.rnn.pad_sequence(rows, True, padding_side=side).to(self._device)

        tensors = [torch.tensor(row) for row in rows]
        return padded(tensors), padded([torch.ones_like(row) for row in tensors])
