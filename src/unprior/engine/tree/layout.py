"""Arranges one pass's queries into a few rectangular attention calls.

Queries that share most of their ancestors form a group, whose keys are fetched once and told apart
by a mask. Queries that share little stay apart, like the rows of an ordinary batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unprior.engine.runners.limits import Limits
from unprior.engine.tree.prefix_tree import Path

FETCH_COST = 12  # fetching a key takes about as long as comparing it with this many queries


class Span(NamedTuple):
    """Positions to compute along one path, in rising order. The path ends at the last of them."""

    path: Path
    positions: np.ndarray


class Block(NamedTuple):
    """One attention call: groups, padded to the same numbers of queries and keys."""

    queries: np.ndarray  # [groups, queries], indices into the pass's tokens
    slots: np.ndarray  # [groups, keys]
    key_positions: np.ndarray  # [groups, keys]
    ancestry: np.ndarray  # [groups, queries, keys], true where the key is on the query's path
    real: np.ndarray  # [groups, queries], false for padding


@dataclass
class Group:
    first_query: int
    queries: int = 0
    keys: int = 0
    members: list[tuple[Span, int]] = field(default_factory=list)
    """Each span, and how many slots it shares with the one before."""


def lay_out(spans: Sequence[Span], limits: Limits) -> list[Block]:
    """Spans in depth-first order, their tokens numbered in that order, give the best groups."""
    groups = sorted(_group(spans), key=lambda group: (group.queries, group.keys), reverse=True)
    blocks, batch, keys = [], [groups[0]], groups[0].keys
    for group in groups[1:]:
        wider = max(keys, group.keys)
        together = (len(batch) + 1) * _cost(batch[0].queries, wider)
        apart = len(batch) * _cost(batch[0].queries, keys) + _cost(group.queries, group.keys)
        if together > apart + limits.call_cost or (len(batch) + 1) * wider > limits.gather_keys:
            blocks.append(_block(batch))
            batch, wider = [], group.keys
        batch.append(group)
        keys = wider
    return [*blocks, _block(batch)]


def _cost(queries: int, keys: int) -> int:
    return (queries + FETCH_COST) * keys


def _group(spans: Sequence[Span]) -> list[Group]:
    groups = [Group(first_query=0)]
    for span in spans:
        group, queries, shared = groups[-1], len(span.positions), 0
        if group.members:
            shared = _shared_length(group.members[-1][0].path, span.path)
            together = _cost(group.queries + queries, group.keys + len(span.path) - shared)
            if together > _cost(group.queries, group.keys) + _cost(queries, len(span.path)):
                group, shared = Group(group.first_query + group.queries), 0
                groups.append(group)
        group.members.append((span, shared))
        group.queries += queries
        group.keys += len(span.path) - shared
    return groups


def _shared_length(one: Path, other: Path) -> int:
    length = min(len(one), len(other))
    return int(np.count_nonzero(one[:length] == other[:length]))  # paths that part never meet


def _block(groups: list[Group]) -> Block:
    groups = sorted(groups, key=lambda group: group.first_query)
    counts = np.array([[group.queries] for group in groups])
    height, width = counts.max(), max(group.keys for group in groups)
    slots = np.empty((len(groups), width), dtype=np.int64)
    key_positions = np.zeros_like(slots)
    ancestry = np.zeros((len(groups), height, width), dtype=bool)

    depths, query_positions = np.arange(width), np.zeros((len(groups), height, 1), dtype=np.int64)
    for index, group in enumerate(groups):
        on_path, depth, row, used = ancestry[index], key_positions[index], 0, 0
        for (path, positions), shared in group.members:
            rows, fresh = slice(row, row + len(positions)), slice(used, used + len(path) - shared)
            slots[index, fresh], depth[fresh] = path[shared:], depths[shared : len(path)]
            if shared:
                on_path[rows, :used] = on_path[row - 1, :used] & (depth[:used] < shared)
            on_path[rows, fresh], query_positions[index, rows, 0] = True, positions
            row, used = rows.stop, fresh.stop
        slots[index, used:] = slots[index, 0]  # an unwritten slot may hold NaN, which no mask hides
    ancestry &= key_positions[:, None] <= query_positions

    firsts = np.array([[group.first_query] for group in groups])
    steps = np.arange(height)
    return Block(
        firsts + np.minimum(steps, counts - 1), slots, key_positions, ancestry, steps < counts
    )
