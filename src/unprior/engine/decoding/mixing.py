"""Mixes the logits of a request's contexts into one row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from unprior.engine.decoding.request import Mix, Request
from unprior.sampling.transfer import indices


@dataclass(frozen=True)
class Batched:
    """A mix that keeps no state, and also takes [contexts, requests, vocab].

    On a GPU, requests with equal ones are mixed in one call.
    """

    mix: Mix

    def __call__(self, logits: Tensor) -> Tensor:
        return self.mix(logits)


def first_rows(requests: Sequence[Request], rows: int) -> Sequence[int]:
    """Where each request's contexts start, among `rows` of them."""
    if rows == len(requests):
        return range(rows)
    return [0, *accumulate(len(request.contexts) for request in requests[:-1])]


def any_keeps_state(requests: Sequence[Request]) -> bool:
    return any(not isinstance(request.mix, Batched) for request in requests if request.mix)


def mixed(requests: Sequence[Request], logits: Tensor, *, together: bool) -> Tensor:
    """Return a row of logits for each request. A mix that fails sets its requests' `error`."""
    firsts = first_rows(requests, len(logits))
    result = logits if len(logits) == len(requests) else logits[indices(firsts, logits.device)]
    alike: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row, request in enumerate(requests):
        if request.mix is None:
            continue
        if together and isinstance(request.mix, Batched):
            alike[id(request.mix), len(request.contexts)].append(row)
        else:
            with _failing([request]):
                if request.mixed is None:
                    own = logits[firsts[row] : firsts[row] + len(request.contexts)]
                    request.mixed = request.mix(own).clone()
                result[row] = request.mixed
    groups: dict[tuple[Any, int], list[int]] = defaultdict(list)  # hashing a mix is slow
    for (_, contexts), rows in alike.items():
        groups[requests[rows[0]].mix, contexts] += rows
    for (mix, contexts), rows in groups.items():
        sources = [[firsts[row] + at for row in rows] for at in range(contexts)]
        index = indices([rows, *sources], logits.device)
        with _failing([requests[row] for row in rows]):
            result[index[0]] = mix(logits[index[1:]])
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
