"""Shares a common opening on the padded path, by forking and joining the model's own caches.

The tree cannot branch a recurrent or convolutional state, but a whole row of a cache can be copied.
"""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from unprior.engine.tokenization import shared_length

MOST_NESTING = 64  # of openings within openings that are told apart

Family = tuple[int, range]  # the length of an opening, and the rows that have it


class Forking(NamedTuple):
    """What the self-check found out about forking a model's cache."""

    stepwise: bool
    """Whether it can go on from a state only a token at a time, as transformers' Mamba 1."""
    state_tokens: int = 0
    """The memory of a row's recurrent states, in tokens."""


def families(
    rows: Sequence[Sequence[int]], limits: Sequence[int], least_saving: int
) -> list[Family]:
    """Group sorted rows by the openings that save the most tokens. No row shares past its limit."""
    pairs = zip(pairwise(rows), pairwise(limits), strict=True)
    common = [max(0, min(shared_length(*two), *most)) for two, most in pairs]

    def best(span: range, depth: int) -> tuple[int, list[Family]]:
        if len(span) == 1:
            return 0, [(0, span)]
        length = min(common[span.start : span.stop - 1])
        saving = length * (len(span) - 1) - least_saving
        if depth == MOST_NESTING:
            return max(saving, 0), [(length * (saving > 0), span)]
        cuts = [span.start, *(at + 1 for at in span[:-1] if common[at] == length), span.stop]
        parts = [best(range(*ends), depth + 1) for ends in pairwise(cuts)]
        apart = sum(part[0] for part in parts), [each for part in parts for each in part[1]]
        return (saving, [(length, span)]) if saving > apart[0] else apart

    return best(range(len(rows)), 0)[1] if rows else []


def catching_up(behind: Sequence[int]) -> Iterator[tuple[list[int], int]]:
    """Passes, as (rows, tokens), that advance each row by exactly so many tokens.

    A recurrent state cannot skip padding in mid-text. Each pass halves the most that is left.
    """
    left = list(behind)
    while most := max(left):
        size = min(each for each in left if each > most // 2)
        yield [row for row, each in enumerate(left) if each >= size], size
        left = [each - size if each >= size else each for each in left]


def forked(cache: Any, rows: Tensor) -> Any:
    """A new cache of these rows. The old one stays as it is."""
    replaced = {id(each): each for layer in cache.layers for each in _states(layer).values()}
    cache = copy.deepcopy(cache, replaced)
    cache.reorder_cache(rows)
    return cache


def joined(caches: Sequence[Any]) -> Any:
    """The rows of all, padded on the left to the first, which is the longest and is reused."""
    for layers in zip(*(cache.layers for cache in caches), strict=True):
        for (kind, number), first in _states(layers[0]).items():
            parts = [_states(layer)[kind, number] for layer in layers]
            if number is None:
                parts = [pad(part, (0, 0, first.shape[2] - part.shape[2], 0)) for part in parts]
                setattr(layers[0], kind, torch.cat(parts))
            else:
                getattr(layers[0], kind)[number] = torch.cat(parts)
    return caches[0]


def cache_bytes(cache: DynamicCache) -> tuple[int, int]:
    """What one token's keys and values take, and what one row's other states take."""
    states = [each for layer in cache.layers for each in _states(layer).items()]
    return (
        sum(state[0, :, 0].nbytes for (_, number), state in states if number is None),
        sum(state[0].nbytes for (_, number), state in states if number is not None),
    )


def _states(layer: Any) -> dict[tuple[str, int | None], Tensor]:
    """Keys and values [rows, heads, tokens, size], and numbered states [rows, ...]."""
    states: dict[tuple[str, int | None], Any] = {
        (kind, None): getattr(layer, kind, None) for kind in ("keys", "values")
    }
    for kind in ("conv_states", "recurrent_states"):
        states |= {(kind, number): each for number, each in getattr(layer, kind, {}).items()}
    return {name: state for name, state in states.items() if state is not None}
