"""The log-probabilities of continuations that are already tokens."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unprior.engine.model import Model
from unprior.engine.runner import Context, inference, open_in_batches, summed


class Scored(NamedTuple):
    prompt: Sequence[int]
    continuation: Sequence[int]
    given: Sequence[int] = ()
    """How the reply begins, before the continuation. It is read and not scored."""


@inference()
def score_tokens(
    model: Model, items: Sequence[Scored], progress: Callable[[int, int], None] | None = None
) -> list[float]:
    runner = model.backend().new_runner()
    order = sorted(range(len(items)), key=lambda index: _place(model, items[index]))
    scores, done = [0.0] * len(items), 0
    contexts = (_context(model, items[index]) for index in order)
    for batch in open_in_batches(runner, contexts, model.batch_tokens()):
        indices = order[done : done + len(batch)]
        sums = summed(
            runner.run(batch, last=True), [items[index].continuation for index in indices]
        )
        for index, total in zip(indices, sums[:, 0].tolist(), strict=True):
            scores[index] = total
        done += len(batch)
        if progress:
            progress(done, len(items))
    return scores


def _place(model: Model, item: Scored) -> tuple[int, Sequence[int], Sequence[int], Sequence[int]]:
    """Brings together common prefixes, and decoder inputs of one length, which share a batch."""
    length = len(item.given) + len(item.continuation) if model.is_encoder_decoder else 0
    return length, item.prompt, item.given, item.continuation


def _context(model: Model, item: Scored) -> Context:
    context = model.context(item.prompt)
    context.tokens += [*item.given, *item.continuation[:-1]]
    context.reads = len(item.continuation)
    return context
