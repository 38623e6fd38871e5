"""The fast path: contexts live in a prefix tree, and a pass computes only tokens that are new."""

import math
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from unprior.engine.runners.base import Context, Place, Readout, Watch
from unprior.engine.runners.limits import Limits, limits_for
from unprior.engine.tree.attention import Store, TreePass, current_pass
from unprior.engine.tree.layout import Span, lay_out
from unprior.engine.tree.prefix_tree import EMPTY, Path, PrefixTree

SPAN_TOKENS = 128  # a long prompt is cut up, so that its early tokens skip the later keys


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
        self._tree, self._keep = PrefixTree(keep), keep
        self._paths: dict[Context, Path] = {}
        self._store: Store = {}

    @property
    def held(self) -> int:
        return self._tree.held

    @property
    def token_bytes(self) -> int:
        """What a token takes in the store, which is known after the first run."""
        return sum(tensor[0].nbytes for tensor in self._store.values())

    def cost(self, context: Context) -> int:
        return self._tree.cost(_edges(context))

    def open(self, context: Context) -> None:
        self._paths[context] = self._tree.extend(EMPTY, _edges(context))

    def close(self, context: Context) -> None:
        self._tree.release(self._paths.pop(context))

    def cached(self, context: Context) -> int:
        slots = self._paths[context][: -context.reads].tolist()
        missing = (at for at, slot in enumerate(slots) if slot not in self._tree.computed)
        return next(missing, len(slots))

    def prepare(self, context: Context, most_tokens: int) -> int | None:
        done = self.cached(context)
        if (left := len(context.tokens) - context.reads - done) <= most_tokens:
            return left
        if most_tokens:
            slots = self._paths[context][done : done + most_tokens].tolist()
            self._forward({slot: (context, at) for at, slot in enumerate(slots, done)}, kept=[])
            self._tree.computed.update(slots)
        return None

    def welcomes(self, spare_share: float) -> bool:
        return True

    def run(
        self, contexts: Sequence[Context], *, last: bool = False, watch: Watch | None = None
    ) -> Iterator[Readout]:
        readers: dict[int, list[int]] = defaultdict(list)  # slot -> the reads that it answers
        read = 0
        for context in contexts:
            path = self._paths[context]
            path = self._paths[context] = self._tree.extend(path, context.tokens[len(path) :])
            for slot in path[-context.reads :].tolist():
                readers[slot].append(read)
                read += 1

        for queries in self._passes(self._queries(contexts), readers):
            if watch:
                watch([*queries.values()])
            kept: list[int] = []
            reads, rows = [], []
            for index, slot in enumerate(queries):
                if slot in readers:
                    reads += readers[slot]
                    rows += [len(kept)] * len(readers[slot])
                    kept.append(index)
            logits = self._forward(queries, kept)
            self._tree.computed.update(queries)
            if kept:
                yield Readout(logits, reads, rows)

    def _queries(self, contexts: Sequence[Context]) -> dict[int, Place]:
        """By slot and depth first, the tokens that are read or have never been computed."""
        queries: dict[int, Place] = {}
        for context in sorted(contexts, key=lambda context: self._paths[context].tobytes()):
            path = self._paths[context]
            start = len(path) - context.reads
            while start and (slot := int(path[start - 1])) not in queries:
                if slot in self._tree.computed:
                    break
                start -= 1
            for position, slot in enumerate(path[start:].tolist(), start):
                queries.setdefault(slot, (context, position))
        return queries

    def _passes(
        self, queries: dict[int, Place], readers: dict[int, list[int]]
    ) -> Iterator[dict[int, Place]]:
        size = math.ceil(len(queries) / math.ceil(len(queries) / self._limits.pass_tokens))
        batch: dict[int, Place] = {}
        reads = 0
        for slot, query in queries.items():
            batch[slot] = query
            reads += slot in readers
            if len(batch) == size or reads == self._most_reads:
                yield batch
                batch, reads = {}, 0
        if batch:
            yield batch

    def _forward(self, queries: dict[int, Place], kept: list[int]) -> Tensor:
        runs: list[tuple[Context, list[int]]] = []
        for context, position in queries.values():
            if not runs or runs[-1][0] is not context or len(runs[-1][1]) == SPAN_TOKENS:
                runs.append((context, []))
            runs[-1][1].append(position)
        spans = [Span(self._paths[context][: at[-1] + 1], np.array(at)) for context, at in runs]
        positions = np.concatenate([span.positions for span in spans])
        tokens = [context.tokens[position] for context, position in queries.values()]

        blocks = lay_out(spans, self._limits)
        size = self._tree.size
        # Growing copies the store. On a CPU, room costs no memory until it is written.
        room = size + 1024 if self._device.type == "cpu" else size // 4 + 256
        capacity = min(size + room, self._keep if size <= self._keep else sys.maxsize)
        tree_pass = TreePass(self._store, size, capacity, np.array([*queries]), positions, blocks)
        outer = current_pass.set(tree_pass)
        try:
            output = self._network(
                input_ids=torch.tensor([tokens], device=self._device),
                position_ids=torch.from_numpy(positions)[None].to(self._device),
                cache=tree_pass,
                use_cache=True,
                logits_to_keep=torch.tensor(kept, dtype=torch.long, device=self._device),
            )
        finally:
            current_pass.reset(outer)
        return output.logits[0].float()


def _edges(context: Context) -> Sequence[Hashable]:
    if not context.branch:
        return context.tokens
    edges: list[Hashable] = [*context.tokens]
    for position, tag in context.branch:
        edges[position] = edges[position], tag
    return edges
