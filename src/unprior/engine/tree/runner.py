"""The runner on the prefix tree, whose passes compute only the tokens that are new."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from unprior.engine.runners.base import Context, PassTokens, Readout
from unprior.engine.runners.limits import Limits, limits_for
from unprior.engine.tokenization import shared_length
from unprior.engine.tree.attention import TreePass, forward
from unprior.engine.tree.kv_cache import KVCache
from unprior.engine.tree.prefix_tree import ROOT, PrefixTree
from unprior.engine.tree.slot_table import Queries, SlotTable, TreePath, leading, ranges
from unprior.sampling.transfer import indices


class _Lockstep(NamedTuple):
    """A run in which each context computed one token of its own, as in decoding."""

    contexts: list[Context]
    order: np.ndarray
    queries: Queries
    kept: np.ndarray


class TreeRunner:
    def __init__(
        self, network: PreTrainedModel, keep: int = 0, limits: Limits | None = None
    ) -> None:
        """`network` must have the tree as its attention. Up to `keep` tokens stay cached, idle."""
        self._network = network
        self._device = network.device
        self._limits = limits or limits_for(self._device)
        vocab = network.config.get_text_config().vocab_size
        self._most_reads = max(1, self._limits.logit_values // vocab)
        self._tree, self._table, self._cache = PrefixTree(keep), SlotTable(), KVCache(keep)
        self._paths: dict[Context, TreePath] = {}
        self._lockstep: _Lockstep | None = None

    @property
    def held(self) -> int:
        return self._tree.held

    @property
    def token_bytes(self) -> int:
        """What a token takes in the cache, which is known after the first run."""
        return self._cache.token_bytes

    def cost(self, context: Context, last: bool = False) -> int:
        edges = context.edges
        known = self._known(edges)
        return self._tree.cost(int(known[-1]) if len(known) else ROOT, edges[len(known) :])

    def open(self, context: Context) -> None:
        path, edges = TreePath(), context.edges
        self._table.append(path, self._known(edges))
        self._tree.hold(path.end)
        self._extend(path, edges[path.length :])
        path.order = self._table.of(path).astype(np.int32).tobytes()
        if self._paths and (newest := next(reversed(self._paths.values())).order) == path.order:
            path.order = newest  # an object compares with itself at once
        self._paths[context] = path

    def close(self, context: Context) -> None:
        path = self._paths.pop(context)
        self._tree.release(path.end)
        self._table.free(path)
        self._lockstep = None

    def cached(self, context: Context) -> int:
        slots = self._table.of(self._paths[context])[: -context.reads]
        return int(np.count_nonzero(self._tree.computed[slots]))

    def prepare(self, context: Context, most_tokens: int) -> int | None:
        done = self.cached(context)
        if (left := len(context.tokens) - context.reads - done) <= most_tokens:
            return left
        if most_tokens:
            positions, offset = np.arange(done, done + most_tokens), self._paths[context].offset
            none = np.zeros_like(positions)
            queries = self._queries([context], np.array([offset]), none, positions)
            self._compute(queries, none[:0], [context], none)
        return None

    def welcomes(self, spare_share: float) -> bool:
        return True

    def run(self, contexts: Sequence[Context], *, last: bool = False) -> Iterator[Readout]:
        paths = self._grown(contexts)
        offsets = np.array([path.offset for path in paths])
        lengths = np.array([path.length for path in paths])
        reads = np.array([context.reads for context in contexts])
        single, before = reads.max() == 1, self._lockstep
        if single and before and (step := self._next_step(before, contexts, offsets, lengths)):
            logits = self._compute(step.queries, step.kept, contexts, step.order)
            self._lockstep = step
            yield Readout(logits, [*range(len(paths))], [*range(len(paths))])
            return

        order = np.array(sorted(range(len(paths)), key=[path.order for path in paths].__getitem__))
        owners, positions = self._due(offsets[order], lengths[order], reads[order])
        owners = order[owners]

        slots = self._table.slots[offsets[owners] + positions]
        by_slot, read_slots = slots.argsort(), ranges(offsets + lengths - reads, reads)
        answers = by_slot[slots.searchsorted(self._table.slots[read_slots], sorter=by_slot)]
        for start, end in self._passes(len(slots), answers):
            numbers = np.flatnonzero((start <= answers) & (answers < end))
            # Logits come in the order of their reads, which saves sorting them.
            kept = answers[numbers[_first_of_each(answers[numbers])]] - start
            row_of = np.zeros(end - start, dtype=np.int64)
            row_of[kept] = np.arange(len(kept))
            queries = self._queries(contexts, offsets, owners[start:end], positions[start:end])
            logits = self._compute(queries, kept, contexts, owners[start:end])
            if single and np.array_equal(owners[start:end], order) and end - start == len(slots):
                self._lockstep = _Lockstep(list(contexts), order, queries, kept)
            if len(kept):
                yield Readout(logits, numbers.tolist(), row_of[answers[numbers] - start].tolist())

    def _next_step(
        self,
        before: _Lockstep,
        contexts: Sequence[Context],
        offsets: np.ndarray,
        lengths: np.ndarray,
    ) -> _Lockstep | None:
        """If the same contexts have each gained a token, all that was worked out still holds."""
        positions, order = before.queries.lengths, before.order
        if before.contexts != contexts or not np.array_equal(lengths[order], positions + 1):
            return None
        offsets, tokens = offsets[order], [contexts[at].tokens[-1] for at in order.tolist()]
        slots = self._table.slots[offsets + positions]
        queries = before.queries._replace(
            tokens=tokens, positions=positions, slots=slots, offsets=offsets, lengths=positions + 1
        )
        return before._replace(queries=queries)

    def _known(self, edges: Sequence[Hashable]) -> np.ndarray:
        """The slots shared with the newest context: a quick way through a long common opening."""
        newest = next(reversed(self._paths), None)
        if newest is None:
            return self._table.slots[:0]
        return self._table.of(self._paths[newest])[: shared_length(edges, newest.edges)]

    def _extend(self, path: TreePath, edges: Sequence[Hashable]) -> None:
        slot, step = path.end, self._tree.step
        self._table.append(path, [slot := step(slot, edge) for edge in edges])

    def _grown(self, contexts: Sequence[Context]) -> list[TreePath]:
        """The contexts' paths, with slots for the tokens that they have gained."""
        paths, table, step = [self._paths[each] for each in contexts], self._table, self._tree.step
        for context, path in zip(contexts, paths, strict=True):
            length = len(context.tokens)
            if length == path.length + 1 <= path.room:  # as at nearly every decoding step
                path.end = step(path.end, context.edges[-1])
                table.slots[path.offset + path.length], path.length = path.end, length
            elif length > path.length:
                self._extend(path, context.edges[path.length :])
        return paths

    def _due(
        self, offsets: np.ndarray, lengths: np.ndarray, reads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The path and position of each slot that is read or not computed, ancestors first."""
        table, computed, starts = self._table.slots, self._tree.computed, lengths - reads
        if not (computed[table[offsets + starts - 1]] | (starts == 0)).all():
            done = leading(lambda at: computed[table[offsets + at]], starts)
            shared = self._table.shared_lengths(offsets, lengths)  # the path before brings these
            starts = np.minimum(starts, np.maximum(done, shared))
        owners = np.arange(len(starts)).repeat(lengths - starts)
        positions = ranges(starts, lengths - starts)
        distinct = _first_of_each(table[offsets[owners] + positions])
        return owners[distinct], positions[distinct]

    def _passes(self, count: int, answers: np.ndarray) -> Iterator[tuple[int, int]]:
        """Cut the tokens into even passes, within the limits on tokens and on logits."""
        if torch.is_grad_enabled():  # gradients do not flow from one pass to another
            yield 0, count
            return
        size, start = math.ceil(count / math.ceil(count / self._limits.pass_tokens)), 0
        read = np.flatnonzero(np.bincount(answers))
        while start < count:
            full = read[read.searchsorted(start) + self._most_reads - 1 :]
            end = min(start + size, int(full[0]) + 1 if len(full) else count)
            yield start, end
            start = end

    def _queries(
        self,
        contexts: Sequence[Context],
        offsets: np.ndarray,
        owners: np.ndarray,
        positions: np.ndarray,
    ) -> Queries:
        """A pass of tokens, each given by its context's number and its position there."""
        places = zip(owners.tolist(), positions.tolist(), strict=True)
        tokens = [contexts[owner].tokens[position] for owner, position in places]
        slots = self._table.slots[offsets[owners] + positions]
        ends = np.append(np.flatnonzero(owners[1:] != owners[:-1]), len(owners) - 1)
        counts = ends - np.append(-1, ends[:-1])
        offsets, lengths = offsets[owners[ends]], positions[ends] + 1
        shared = self._table.shared_lengths(offsets, lengths)
        return Queries(tokens, positions, slots, counts, offsets, lengths, shared)

    def _compute(
        self, queries: Queries, kept: np.ndarray, contexts: Sequence[Context], owners: np.ndarray
    ) -> Tensor:
        self._cache.size = self._tree.size
        with contexts[0].during(PassTokens(contexts, owners, queries.positions, kept)):
            logits = self._forward(queries, kept)
        if logits.requires_grad:
            self._cache.layers = {name: each.detach() for name, each in self._cache.layers.items()}
        self._tree.computed[queries.slots] = True
        return logits

    def _forward(self, queries: Queries, kept: np.ndarray) -> Tensor:
        """Run the network, and return the float32 logits of the tokens `kept`."""
        attending = TreePass(self._cache, queries, self._table.slots, self._limits)
        inputs = (indices(each, self._device) for each in (queries.tokens, queries.positions, kept))
        return forward(self._network, attending, *inputs).float()


def _first_of_each(values: np.ndarray) -> np.ndarray:
    """Where each distinct value first stands, in order."""
    return np.sort(np.unique(values, return_index=True)[1])
