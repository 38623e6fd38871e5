"""The plain paths: ordinary batches, with the model's own attention and cache."""

import inspect
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel

from unprior.engine.runners import forking
from unprior.engine.runners.base import Context, PassTokens, Readout
from unprior.engine.runners.limits import Limits, limits_for
from unprior.engine.tokenization import shared_length

PASSES_TO_FORK = 6  # about as many as `fork_saving` repays
ROW_OVERHEAD = 64  # in tokens, for padding


@dataclass(eq=False)
class PaddedBatch:
    """Contexts that started together, and what the model keeps for them."""

    lengths: dict[Context, int]  # in row order
    cache: Any
    mask: Tensor  # [rows, columns], 0 at padding
    rows: list[Context]  # for each row, a context that it holds the tokens of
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
        forks: forking.Forking | None = None,
        alone: bool = False,
    ) -> None:
        """Without `padding` only contexts of one length share a batch, and `alone` none do.

        With `forks`, a common opening is computed once.
        """
        self._forks, self._overhead = forks, ROW_OVERHEAD + (forks.state_tokens if forks else 0)
        self._opening: tuple[list[int], Any] = [], None  # the latest, and its cache
        self._tagged: dict[Hashable, int] = {}
        self._network, self._padding, self._caching = network, padding, caching
        self._device = network.device
        self._limits = limits or limits_for(self._device)
        self._vocab = network.config.get_text_config(decoder=True).vocab_size
        self._accepts = set(inspect.signature(network.forward).parameters)
        if alone:  # exactly the plain call
            self._limits = replace(self._limits, pass_tokens=0)
            self._accepts.discard("logits_to_keep")
        self._batch_of: dict[Context, PaddedBatch | None] = {}

    @property
    def held(self) -> int:
        return sum(map(self.cost, self._batch_of))

    def cost(self, context: Context, last: bool = False) -> int:
        length = len(context.source) + len(context.tokens)
        if last and self._forks:
            shared = shared_length(context.tokens, next(reversed(self._batch_of), context).tokens)
            return length - shared * (shared >= ROW_OVERHEAD) + ROW_OVERHEAD // 4
        return length + self._overhead

    def cache_bytes(self) -> tuple[int, int]:
        """What a token's keys and values take, and a row's other states. Known after a run."""
        return forking.cache_bytes(next(filter(None, self._batch_of.values())).cache)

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

    def run(self, contexts: Sequence[Context], *, last: bool = False) -> Iterator[Readout]:
        reads: dict[Context, range] = {}
        batches: dict[PaddedBatch | None, list[Context]] = defaultdict(list)
        total = 0
        for context in contexts:
            reads[context] = range(total, total + context.reads)
            total += context.reads
            batch = self._batch_of[context]
            grew_by_one = batch and len(context.tokens) == batch.lengths[context] + 1
            batches[batch if grew_by_one and context.reads == 1 else None].append(context)

        newcomers = batches.pop(None, [])
        for opening, family in self._families(newcomers, last):
            for members in self._split(family, last, opening):
                logits, rows = self._start(members, opening, self._caching and not last)
                yield Readout(logits, [read for member in members for read in reads[member]], rows)
        if self._forks and not last:
            self._join_batches(newcomers)
        for batch, members in batches.items():
            assert batch is not None
            logits = self._continue(batch, members)
            yield Readout(logits, [reads[member][0] for member in members], [*range(len(members))])

    def _families(self, contexts: list[Context], last: bool) -> list[tuple[int, list[Context]]]:
        """Contexts by the length of the opening that they are forked from, which may be 0."""
        if not self._forks:
            return [(0, contexts)]
        copies: dict[tuple[int, ...], list[Context]] = defaultdict(list)
        for context in contexts:
            copies[tuple(self._edges(context))].append(context)
        rows, latest = sorted(copies), self._opening[0]
        reads = [max(each.reads for each in copies[row]) for row in rows]
        least = 0 if last else max(reads, default=0)  # kept rows are read in one pass, unpadded
        unread = [len(row) - max(own, least) for row, own in zip(rows, reads, strict=True)]
        found, others = [], []
        for length, span in forking.families(rows, unread, self._limits.fork_saving):
            members = [each for row in span for each in copies[rows[row]]]
            if not length and shared_length(
                latest, rows[span[0]][: max(0, unread[span[0]])]
            ) == len(latest):
                length = len(latest) * (len(latest) > self._limits.fork_saving)
            steps = max(len(rows[row]) for row in span) - length if self._forks.stepwise else 0
            if length and length * len(span) * PASSES_TO_FORK > steps * self._limits.fork_saving:
                found.append((length, members))
            else:
                others += members
        return [*found, (0, others)]

    def _edges(self, context: Context) -> list[int]:
        """The context's edges as numbers, which can be sorted."""
        if not context.branch:
            return context.tokens
        return [
            self._tagged.setdefault(edge, -1 - len(self._tagged)) if edge is not token else token
            for edge, token in zip(context.edges, context.tokens, strict=True)
        ]

    def _split(self, contexts: list[Context], last: bool, opening: int) -> Iterator[list[Context]]:
        """Batches of similar length, within the limits on one pass."""
        most_tokens = self._limits.pass_tokens * (2 if last else 8)
        most_logits = self._limits.logit_values * (4 if self._device.type == "cpu" else 1)
        batch: list[Context] = []
        reads = 0
        shape = partial(self._shape, last=last)
        for context in sorted(contexts, key=shape):
            chosen = "logits_to_keep" in self._accepts and not context.source
            length = len(context.tokens) - opening
            wanted = context.reads if chosen else length
            rows, reads = len(batch) + 1, max(reads, wanted)
            ragged = len(context.tokens) - len(batch[0].tokens) if batch and opening and last else 0
            if batch and (
                shape(context)[0] != shape(batch[0])[0]
                or rows * (len(context.source) + length) > most_tokens
                or rows * (reads + ragged) * self._vocab > most_logits
                or (opening and rows * (opening + self._overhead) > self._limits.forked_tokens)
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

    def _start(self, members: list[Context], opening: int, keep: bool) -> tuple[Tensor, list[int]]:
        """Compute each distinct context once; its copies then fork the cache."""
        row_of: dict[Hashable, int] = {}
        keys = ((tuple(each.source), tuple(each.tokens), each.branch) for each in members)
        rows = [row_of.setdefault(key, len(row_of)) for key in keys]
        distinct = [*dict(zip(rows, members, strict=True)).values()]
        after = [0] * len(members)  # the padding that follows each
        if opening:
            batch, tokens = self._fork(distinct, opening, keep)
            if not keep:
                after = [opening + tokens.shape[1] - len(each.tokens) for each in members]
        elif members[0].source:
            tokens, mask = self._pad([each.tokens for each in distinct], "right")
            encoded = self._encode([each.source for each in distinct])
            batch = PaddedBatch({}, None, mask, distinct, *encoded)
            after = [tokens.shape[1] - len(each.tokens) for each in members]
        else:
            tokens, mask = self._pad([each.tokens for each in distinct], "left")
            batch = PaddedBatch({}, None, mask, distinct)

        width = max(member.reads + padding for member, padding in zip(members, after, strict=True))
        logits = self._forward(batch, tokens, width, keep or bool(opening))
        if keep:
            self._select(batch, members, rows)
        return logits.flatten(0, 1), [
            (row + 1) * width - padding - back
            for member, row, padding in zip(members, rows, after, strict=True)
            for back in range(member.reads, 0, -1)
        ]

    def _fork(
        self, contexts: list[Context], opening: int, keep: bool
    ) -> tuple[PaddedBatch, Tensor]:
        """A batch that has read the rows' opening, and the tokens of the pass that ends them."""
        rows, edges = [each.tokens for each in contexts], self._edges(contexts[0])[:opening]
        if self._opening[0] != edges:
            self._opening = [], None  # frees it
            tokens, mask = self._pad([rows[0][:opening]], "left")
            self._forward(first := PaddedBatch({}, None, mask, contexts[:1]), tokens, 1, keep=True)
            self._opening = edges, first.cache
        mask = torch.ones(1, opening, dtype=torch.long, device=self._device)
        batch = self._rows_of(PaddedBatch({}, self._opening[1], mask, contexts), [0] * len(rows))
        batch.rows = contexts
        if not keep:  # what follows a row's end changes nothing that is read
            return batch, self._pad([row[opening:] for row in rows], "right")[0]

        width = min(map(len, rows)) - opening  # all rows end together, in a pass of this width
        done = [opening] * len(rows)
        for moving, size in forking.catching_up([len(row) - opening - width for row in rows]):
            resting = [row for row in range(len(rows)) if row not in moving]
            ahead = self._rows_of(batch, moving)
            chunk = [rows[row][done[row] : done[row] + size] for row in moving]
            self._forward(ahead, torch.tensor(chunk, device=self._device), 1, keep=True)
            batch = _joined([ahead, self._rows_of(batch, resting)])
            batch = self._rows_of(batch, [*map([*moving, *resting].index, range(len(rows)))])
            done = [at + size * (row in moving) for row, at in enumerate(done)]
        return batch, torch.tensor([row[-width:] for row in rows], device=self._device)

    def _rows_of(self, batch: PaddedBatch, rows: list[int]) -> PaddedBatch:
        index = torch.tensor(rows, device=self._device)
        contexts = [batch.rows[row] for row in rows]
        return PaddedBatch({}, forking.forked(batch.cache, index), batch.mask[index], contexts)

    def _join_batches(self, contexts: list[Context]) -> None:
        """Batches that started together decode as one, where that adds little padding."""
        batches = dict.fromkeys(filter(None, map(self._batch_of.get, contexts)))
        left = sorted(batches, key=lambda batch: -batch.mask.shape[1])
        while left:
            least = left[0].mask.shape[1] * 3 // 4 - ROW_OVERHEAD
            alike = [batch for batch in left if batch.mask.shape[1] >= least]
            whole, left = _joined(alike), left[len(alike) :]
            self._batch_of.update(dict.fromkeys(whole.lengths, whole))

    def _encode(self, sources: list[Sequence[int]]) -> tuple[Any, Tensor]:
        """Each distinct source goes through the encoder once."""
        row_of: dict[tuple[int, ...], int] = {}
        rows = [row_of.setdefault(tuple(source), len(row_of)) for source in sources]
        tokens, mask = self._pad([*row_of], "right")
        encoded = self._network.get_encoder()(tokens, attention_mask=mask)
        encoded.last_hidden_state = encoded.last_hidden_state[rows]
        return encoded, mask[rows]

    def _continue(self, batch: PaddedBatch, members: list[Context]) -> Tensor:
        row_of = {context: row for row, context in enumerate(batch.lengths)}
        self._select(batch, members, [row_of[member] for member in members])
        tokens = torch.tensor([member.tokens[-1:] for member in members], device=self._device)
        return self._forward(batch, tokens, width=1, keep=True)[:, 0]

    def _select(self, batch: PaddedBatch, members: list[Context], rows: list[int]) -> None:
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
        batch.rows = members
        batch.lengths = {member: len(member.tokens) for member in members}
        self._batch_of.update(dict.fromkeys(members, batch))

    def _forward(self, batch: PaddedBatch, tokens: Tensor, width: int, keep: bool) -> Tensor:
        if self._forks and self._forks.stepwise and batch.cache is not None and tokens.shape[1] > 1:
            steps = (self._forward(batch, column, 1, keep) for column in tokens.split(1, 1))
            return torch.cat([*deque(steps, width)], 1)
        inputs: dict[str, Any] = {"use_cache": keep}
        if batch.cache is not None:
            inputs["cache"] = batch.cache
            batch.mask = pad(batch.mask, (0, tokens.shape[1]), value=1)
        positions = (batch.mask.cumsum(1) - 1)[:, -tokens.shape[1] :]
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
                    inputs["position_ids"] = positions.clamp(min=0)
        owners = np.arange(len(tokens)).repeat(tokens.shape[1])
        with batch.rows[0].during(PassTokens(batch.rows, owners, positions.flatten())):
            output = self._network(**inputs)
        if keep:
            batch.cache = output.cache
        return output.logits[:, -width:].float()

    def _pad(self, rows: Sequence[Sequence[int]], side: str) -> tuple[Tensor, Tensor]:
        def padded(rows: list[Tensor]) -> Tensor:
            return torch.nn.utils.rnn.pad_sequence(rows, True, padding_side=side).to(self._device)

        tensors = [torch.tensor(row) for row in rows]
        return padded(tensors), padded([torch.ones_like(row) for row in tensors])


def _joined(batches: list[PaddedBatch]) -> PaddedBatch:
    """The rows of all, in order. The first is the widest."""
    if len(batches) == 1:
        return batches[0]
    width = batches[0].mask.shape[1]
    return PaddedBatch(
        {context: length for batch in batches for context, length in batch.lengths.items()},
        forking.joined([batch.cache for batch in batches]),
        torch.cat([pad(batch.mask, (width - batch.mask.shape[1], 0)) for batch in batches]),
        [context for batch in batches for context in batch.rows],
    )
