"""Arranges one pass's queries into a few rectangular calls of PyTorch's attention.

Queries that share most of their ancestors form a group, whose keys are fetched once and told apart
by a mask. Queries that share little stay apart, like the rows of an ordinary batch.
"""

from typing import NamedTuple

import numpy as np

from unprior.engine.runners.limits import Limits
from unprior.engine.tree.slot_table import Queries, ranges

FETCH_COST = 12  # fetching a key takes about as long as comparing it with this many queries
SPAN_TOKENS = 128  # a long span is cut up, so that its early tokens skip the later keys


class AttentionCall(NamedTuple):
    """Groups, padded to the same numbers of queries and keys."""

    queries: np.ndarray  # [groups, queries], indices into the pass's tokens
    slots: np.ndarray  # [groups, keys]
    key_positions: np.ndarray  # [groups, keys]
    ancestry: np.ndarray  # [groups, queries, keys], true where the key is on the query's path
    real: np.ndarray  # [groups, queries], false for padding


QueryGroup = tuple[int, int, int, int, int]  # queries, keys, first query, first span, spans


def lay_out(queries: Queries, table: np.ndarray, limits: Limits) -> list[AttentionCall]:
    queries = _cut_up(queries)
    groups = sorted(_group(queries), reverse=True)
    batches, width = [groups[:1]], groups[0][1]
    for group in groups[1:]:
        batch, wider = batches[-1], max(width, group[1])
        cost = batch[0][0] + FETCH_COST  # of each key, at the batch's height
        together = (len(batch) + 1) * cost * wider
        apart = len(batch) * cost * width + (group[0] + FETCH_COST) * group[1]
        if together > apart + limits.call_cost or (len(batch) + 1) * wider > limits.gather_keys:
            batches.append([])
            wider = group[1]
        batches[-1].append(group)
        width = wider
    return [_call(batch, queries, table) for batch in batches]


def _cut_up(queries: Queries) -> Queries:
    if queries.counts.max() <= SPAN_TOKENS:
        return queries
    pieces = -(-queries.counts // SPAN_TOKENS)
    number = ranges(np.zeros_like(pieces), pieces)
    counts = np.minimum(SPAN_TOKENS, queries.counts.repeat(pieces) - number * SPAN_TOKENS)
    lengths = queries.positions[counts.cumsum() - 1] + 1
    shared = np.minimum(
        np.where(number, np.roll(lengths, 1), queries.shared.repeat(pieces)), lengths
    )
    offsets = queries.offsets.repeat(pieces)
    return queries._replace(counts=counts, offsets=offsets, lengths=lengths, shared=shared)


def _group(queries: Queries) -> list[QueryGroup]:
    """A span joins the group before it, if that costs less than attending alone."""
    groups: list[QueryGroup] = []
    height = width = first_query = first = 0
    spans = (each.tolist() for each in (queries.counts, queries.lengths, queries.shared))
    for span, (count, length, shared) in enumerate(zip(*spans, strict=True)):
        together = (height + count + FETCH_COST) * (width + length - shared)
        if together > (height + FETCH_COST) * width + (count + FETCH_COST) * length:
            groups.append((height, width, first_query, first, span - first))
            first_query, first, height, width, shared = first_query + height, span, 0, 0, 0
        height, width = height + count, width + length - shared
    return [*groups, (height, width, first_query, first, len(queries.counts) - first)]


def _call(groups: list[QueryGroup], queries: Queries, table: np.ndarray) -> AttentionCall:
    columns = np.array(sorted(groups, key=lambda group: group[2])).T[:, :, None]
    heights, widths, first_queries, first_spans, sizes = columns
    steps, members = np.arange(heights.max()), np.arange(sizes.max() + 1)
    asking = first_queries + np.minimum(steps, heights - 1)

    # Each member brings the keys that it does not share. One more brings the padding.
    spans = first_spans + np.minimum(members, sizes - 1)
    shared = queries.shared[spans] * (members > 0)
    fresh = (queries.lengths[spans] - shared) * (members < sizes)
    fresh[:, -1:], shared[:, -1] = widths.max() - widths, 0
    shape, fresh = (len(groups), -1), fresh.ravel()
    # Padding repeats a key, as an unwritten slot may hold NaN, which no mask hides.
    depths = ranges(shared.ravel(), fresh).reshape(shape) * (np.arange(widths.max()) < widths)
    slots = table[queries.offsets[spans].repeat(fresh).reshape(shape) + depths]

    # A query sees an earlier member's keys as deep as all the members in between agree.
    later = members[:, None] < members
    reach = np.minimum.accumulate(np.where(later, shared[:, None], 2**30), axis=2) * ~later.T
    member = np.searchsorted(queries.counts.cumsum(), asking, side="right") - first_spans
    reach = np.take_along_axis(reach, member[:, None], axis=2)  # [groups, members, queries]
    reach = np.minimum(reach, queries.positions[asking][:, None] + 1).astype(np.int32)
    reach = reach.reshape(-1, len(steps)).repeat(fresh, axis=0).reshape(*shape, len(steps))
    ancestry = (depths[:, :, None].astype(np.int32) < reach).transpose(0, 2, 1)
    return AttentionCall(asking, slots, depths, ancestry, steps < heights)
