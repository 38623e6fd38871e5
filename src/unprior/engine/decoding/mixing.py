"""From a row of logits for each context to a row for each request."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from unprior.engine.decoding.request import Mix, Request


@dataclass(frozen=True)
class Batched:
    """A mix that keeps no state, and also takes [contexts, requests, vocab].

    On a GPU, requests with equal ones are mixed in one call.
    """

    mix: Mix

    def __call__(self, logits: Tensor) -> Tensor:
        return self.mix(logits)


def first_rows(requests: Sequence[Request]) -> list[int]:
    return [0, *accumulate(len(request.contexts) for request in requests[:-1])]


def mixed(requests: Sequence[Request], logits: Tensor, *, together: bool) -> Tensor:
    """A mix that fails sets its requests' `error`."""
    firsts = first_rows(requests)
    result = logits if len(logits) == len(requests) else logits[firsts]
    alike: dict[tuple[Batched, int], list[int]] = defaultdict(list)
    for row, (request, first) in enumerate(zip(requests, firsts, strict=True)):
        if together and isinstance(request.mix, Batched):
            alike[request.mix, len(request.contexts)].append(row)
        elif request.mix:
            with _failing([request]):
                if request.mixed is None:
                    own = logits[first : first + len(request.contexts)]
                    request.mixed = request.mix(own).clone()
                result[row] = request.mixed
    for (mix, contexts), rows in alike.items():
        index = torch.tensor([[firsts[row] + at for row in rows] for at in range(contexts)])
        with _failing([requests[row] for row in rows]):
            result[rows] = mix(logits[index])
    return result


@contextmanager
def _failing(requests: Sequence[Request]) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a mix is its caller's code, and may fail in any way
        for request in requests:
            request.error = error
