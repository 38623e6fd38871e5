"""The log-probabilities of continuations that are already tokens."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unprior.engine.batching import read_in_batches
from unprior.engine.model import Model
from unprior.engine.runner import Context, Runner, inference, summed


class Scored(NamedTuple):
    prompt: Sequence[int]
    continuation: Sequence[int]
    given: Sequence[int] = ()
    """How the reply begins, before the continuation. It is read and not scored."""


@inference()
def score_tokens(
    model: Model, items: Sequence[Scored], progress: Callable[[int, int], None] | None = None
) -> list[float]:
    model.packer.before_reading(sum(len(part) for item in items for part in item))
    return _scores(model, items, progress)


def _scores(
    model: Model, items: Sequence[Scored], progress: Callable[[int, int], None] | None = None
) -> list[float]:
    order = sorted(range(len(items)), key=lambda index: _place(model, items[index]))
    scores, done = [0.0] * len(items), 0

    def read(runner: Runner, batch: list[Context]) -> list[tuple[int, float]]:
        indices = order[done : done + len(batch)]
        continuations = [items[index].continuation for index in indices]
        sums = summed(runner.run(batch, last=True), continuations)
        return [*zip(indices, sums[:, 0].tolist(), strict=True)]

    for totals in read_in_batches(model, (_context(model, items[index]) for index in order), read):
        for index, total in totals:
            # No mask hides NaN, so it may have come from another text of the batch.
            spread = math.isnan(total) and len(totals) > 1
            scores[index] = _scores(model, [items[index]])[0] if spread else total
        done += len(totals)
        if progress:
            progress(done, len(items))
    return scores


def _place(model: Model, item: Scored) -> tuple[int, Sequence[int], Sequence[int], Sequence[int]]:
    """Brings together common prefixes, and decoder inputs of like length, which share a batch."""
    length = len(item.given) + len(item.continuation) if model.is_encoder_decoder else 0
    return length, item.prompt, item.given, item.continuation


def _context(model: Model, item: Scored) -> Context:
    context = model.context(item.prompt)
    context.tokens += [*item.given, *item.continuation[:-1]]
    context.reads = len(item.continuation)
    return context
