"""What `score` and the decoder ask of a model, whichever path computes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor


@dataclass(eq=False)
class Context:
    """Tokens that may grow between runs."""

    tokens: list[int]
    reads: int = 1
    """How many of the last positions the caller wants logits for."""
    source: Sequence[int] = ()
    """The encoder's input, for an encoder-decoder model."""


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

    def cost(self, context: Context) -> int:
        """Tokens that opening `context` would add to `held`."""

    def open(self, context: Context) -> None: ...

    def close(self, context: Context) -> None: ...

    def run(self, contexts: Sequence[Context], *, last: bool = False) -> Iterator[Readout]:
        """Compute the reads of open contexts. `last` promises that none of them will grow."""

    def welcomes(self, spare_share: float) -> bool:
        """Whether new contexts should join now, with this share of the batch's room to spare."""


def read_all(runner: Runner, contexts: Sequence[Context]) -> Tensor:
    """One run's logits as a fresh tensor [reads, vocab]."""
    readouts = list(runner.run(contexts))
    rows = [0] * sum(context.reads for context in contexts)
    offset = 0
    for readout in readouts:
        for read, row in zip(readout.reads, readout.rows, strict=True):
            rows[read] = offset + row
        offset += len(readout.logits)
    logits = torch.cat([each.logits for each in readouts]) if readouts[1:] else readouts[0].logits
    return logits if rows == list(range(offset)) else logits[rows]
