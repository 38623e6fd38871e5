"""Reads many contexts once, in batches that halve when memory runs out."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import torch

from unprior.engine.limits import after_overflow, limits_for
from unprior.engine.model import Model
from unprior.engine.runner import Context, Runner, open_in_batches

Result = TypeVar("Result")


def read_in_batches(
    model: Model, contexts: Iterable[Context], read: Callable[[Runner, list[Context]], Result]
) -> Iterator[Result]:
    """What `read` makes of each batch of open contexts, in order."""
    backend, limits, most_rows = model.backend(), limits_for(model.device), sys.maxsize
    coming = iter(contexts)
    unread: deque[Context] = deque()

    def remaining() -> Iterator[Context]:
        yield from list(unread)
        for context in coming:
            unread.append(context)
            yield context

    most_tokens = model.batch_tokens()
    while True:
        runner = backend.new_runner(limits=limits)
        with suppress(torch.OutOfMemoryError):
            for batch in open_in_batches(runner, remaining(), most_tokens, most_rows):
                yield read(runner, batch)
                for _ in batch:
                    unread.popleft()
            return
        tokens = len(batch[0].source) + len(batch[0].tokens)
        limits, most_rows = after_overflow(limits, len(batch), tokens, model.device)
