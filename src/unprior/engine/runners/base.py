"""The `Runner` interface: what scoring and decoding ask of a model, on any path."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from unprior.sampling.transfer import indices


@dataclass(eq=False)
class Context:
    """Tokens that may grow between runs."""

    tokens: list[int]
    reads: int = 1
    """How many of the last positions the caller wants logits for."""
    source: Sequence[int] = ()
    """The encoder's input, for an encoder-decoder model."""
    branch: tuple[tuple[int, Hashable], ...] = ()
    """Positions and their tags. From each on, only contexts with the same tag share states."""

    @property
    def edges(self) -> Sequence[Hashable]:
        """The tokens with their tags: contexts share states as far as these agree."""
        if not self.branch:
            return self.tokens
        edges: list[Hashable] = [*self.tokens]
        for position, tag in self.branch:
            if position < len(edges):
                edges[position] = edges[position], tag
        return edges

    def during(self, tokens: "PassTokens") -> AbstractContextManager[None]:
        """A runner calls this on one context of each forward pass, and runs the pass within it."""
        return nullcontext()


class PassTokens(NamedTuple):
    """The tokens of one forward pass, row by row."""

    contexts: Sequence[Context]
    owners: Any
    """An array: for each token, the number of a context that holds it."""
    positions: Any
    """An array: for each token, its position there. Padding lies outside the context."""
    read: Any = None
    """In a pass of one row, the tokens whose logits are wanted."""


AnyContext = TypeVar("AnyContext", bound=Context)


class Readout(NamedTuple):
    """Some of a run's logits. A run's reads are numbered through its contexts, in order."""

    logits: Tensor  # float32 [distinct positions, vocab]
    reads: list[int]
    rows: list[int]  # where each of those reads is in `logits`


class Runner(Protocol):
    """Runs a model over contexts, and remembers what it computed until they are closed."""

    @property
    def held(self) -> int:
        """Tokens that the open contexts keep in memory."""

    def cost(self, context: Context, last: bool = False) -> int:
        """Tokens that opening `context` would add to `held` or, for a `last` run, to its work."""

    def open(self, context: Context) -> None: ...

    def close(self, context: Context) -> None: ...

    def run(self, contexts: Sequence[Context], *, last: bool = False) -> Iterator[Readout]:
        """Compute the reads of open contexts. `last` promises that none of them will grow."""

    def cached(self, context: Context) -> int:
        """How many of an open context's first tokens a run would not have to compute."""

    def prepare(self, context: Context, most_tokens: int) -> int | None:
        """How many unread tokens a run of `context` would compute, if that is within `most_tokens`.

        Otherwise this computes so many ahead, and gives None. A runner that cannot do so gives 0.
        """

    def welcomes(self, spare_share: float) -> bool:
        """Whether new contexts should join now, with this share of the batch's room to spare."""


@contextmanager
def inference() -> Iterator[None]:
    """No gradients, and the model's own precision whatever autocast the caller is under."""
    with (
        torch.inference_mode(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        _without_cudnn_attention(),
    ):
        yield


@contextmanager
def _without_cudnn_attention() -> Iterator[None]:
    """cuDNN makes a plan for each new shape, and nearly every pass has one."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        if enabled:
            torch.backends.cuda.enable_cudnn_sdp(True)


def read_all(runner: Runner, contexts: Sequence[Context], last: bool = False) -> Tensor:
    """One run's logits as a fresh tensor [reads, vocab]."""
    readouts = list(runner.run(contexts, last=last))
    rows = [0] * sum(context.reads for context in contexts)
    offset = 0
    for readout in readouts:
        for read, row in zip(readout.reads, readout.rows, strict=True):
            rows[read] = offset + row
        offset += len(readout.logits)
    logits = torch.cat([each.logits for each in readouts]) if readouts[1:] else readouts[0].logits
    return logits if rows == list(range(offset)) else logits[indices(rows, logits.device)]


def summed(readouts: Iterable[Readout], continuations: Sequence[Sequence[int]]) -> Tensor:
    """The summed log-probability and logit of the tokens that each context reads: [contexts, 2]."""
    targets = [token for continuation in continuations for token in continuation]
    values = torch.empty(len(targets), 2, dtype=torch.float64)
    found = []  # read only at the end, so that a GPU need not wait for the host between passes
    for logits, reads, rows in readouts:
        cells = tuple(indices([rows, [targets[read] for read in reads]], logits.device))
        found.append((reads, torch.stack([logits.log_softmax(1)[cells], logits[cells]], 1)))
    for reads, pairs in found:
        values[reads] = pairs.cpu().double()
    lengths = torch.tensor([len(continuation) for continuation in continuations])
    return torch.segment_reduce(values, "sum", lengths=lengths)


def open_in_batches(
    runner: Runner, contexts: Iterable[AnyContext], most_tokens: int, most_rows: int = sys.maxsize
) -> Iterator[list[AnyContext]]:
    """Each batch is open until the next is asked for."""
    batch: list[AnyContext] = []
    added = 0  # not counting the first context, which brings in any long common prefix
    for context in contexts:
        added += runner.cost(context, last=True) if batch else 0
        if added > most_tokens or len(batch) == most_rows:
            yield batch
            for finished in batch:
                runner.close(finished)
            batch, added = [], 0
        runner.open(context)
        batch.append(context)
    if batch:
        yield batch
    for finished in batch:
        runner.close(finished)
