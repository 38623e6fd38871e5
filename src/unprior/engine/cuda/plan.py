"""Plans one pass's attention as work items: each a tile of queries against a stretch of one path.

A stretch that several rows share is one item for all of them, so its keys are read once, as in
Hydragen and cascade attention. A long stretch is cut up to fill the card. A query gets a part from
each of its items, and its parts are then merged.
"""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from unprior.engine.cuda.layers import UNLIMITED
from unprior.engine.tree.slot_table import Queries, ranges

ITEM_FIELDS = 6  # the path's offset, first depth, end depth, first token, end token, part
WORTH_SHARING = 64  # keys
SHARING_LEVELS = 3  # such as a system prompt, a document and a question
LEAST_PIECE = 128  # keys
REPLAN_AFTER = 32  # steps, since the rows' last pieces grow
PROGRAMS = 512  # enough to fill a card


class PlanShape(NamedTuple):
    """The sizes of a plan, which are all that a recorded graph depends on."""

    layers: int
    tokens: int
    items: int
    parts: int
    tile: int
    """The most tokens in an item."""

    @property
    def sections(self) -> list[int]:
        """Each is even, so that all start on 16 bytes, and one build of a kernel serves them."""
        tokens = self.tokens + self.tokens % 2
        return [2 * self.layers, tokens, tokens, tokens, tokens + 2, self.items * ITEM_FIELDS]


class WorkItems(NamedTuple):
    items: np.ndarray  # [items, ITEM_FIELDS]
    first_parts: np.ndarray  # [tokens + 1]


class Plan:
    """Views of one int64 tensor on the device, so that a pass costs one copy."""

    def __init__(self, packed: Tensor, shape: PlanShape) -> None:
        self.shape = shape
        sections = packed[: sum(shape.sections)].split(shape.sections)
        self.addresses, tokens, positions, self.slots, self.first_parts, self.items = sections
        self.tokens, self.positions = tokens[: shape.tokens], positions[: shape.tokens]


def pack(shape: PlanShape, addresses: list[int], queries: Queries, work: WorkItems) -> np.ndarray:
    """What a `Plan` views. Padding has no slot and no parts, and its items have no tokens."""
    contents: list[Any] = [addresses, queries.tokens, queries.positions, queries.slots]
    contents += work.first_parts, work.items.ravel()
    fills = 0, 0, 0, -1, work.first_parts[-1], 0
    packed, start = np.repeat(np.array(fills, dtype=np.int64), shape.sections), 0
    for values, size in zip(contents, shape.sections, strict=True):
        packed[start : start + len(values)] = values
        start += size
    return packed


def plan_work(queries: Queries, tile: int, heads: int) -> WorkItems:
    firsts = np.append(0, queries.counts.cumsum())  # each span's first token
    rounds = _stretches(queries, tile)
    first, end, low, high = map(np.concatenate, zip(*rounds, strict=True))
    tiles = -((firsts[first] - firsts[end]) // tile)
    piece = max(LEAST_PIECE, -(-int(tiles @ (high - low)) * heads // PROGRAMS))
    pieces = np.maximum(1, -((low - high) // piece))

    parts, levels = np.zeros_like(queries.counts), []  # by span; by stretch
    done = 0
    for starts, ends, *_ in rounds:
        levels.append(parts[starts])
        own, done = pieces[done : done + len(starts)], done + len(starts)
        parts[ranges(starts, ends - starts)] += own.repeat(ends - starts)

    stretch = np.arange(len(first)).repeat(tiles * pieces)
    cut, tiled = np.divmod(ranges(np.zeros_like(first), tiles * pieces), tiles[stretch])
    depth, token = low[stretch] + cut * piece, firsts[first][stretch] + tiled * tile
    # A span's last piece has no end but its tokens' positions, so the items also fit later steps.
    is_last = (stretch >= len(first) - len(parts)) & (cut == pieces[stretch] - 1)
    items = [
        queries.offsets[first][stretch],
        *(depth, np.where(is_last, UNLIMITED, np.minimum(depth + piece, high[stretch]))),
        *(token, np.minimum(token + tile, firsts[end][stretch])),
        np.concatenate(levels)[stretch] + cut,
    ]
    # A prompt's last tokens have the most keys, so they start first.
    return WorkItems(np.stack(items, 1)[::-1], np.append(0, parts.repeat(queries.counts).cumsum()))


def still_fits(planned: Queries, queries: Queries) -> bool:
    """Whether the items of an earlier pass serve: the same rows go on, and no path has moved."""
    return (
        queries.shared is planned.shared
        and queries.lengths[0] - planned.lengths[0] < REPLAN_AFTER
        and np.array_equal(queries.offsets, planned.offsets)
    )


def _stretches(queries: Queries, tile: int) -> list[tuple[np.ndarray, ...]]:
    """Rounds of (first span, end span, first depth, end depth). The last round is unshared."""
    short = queries.counts < tile  # a span that fills its own tiles gains nothing by sharing
    shared = np.append(queries.shared * (short & np.roll(short, 1)), 0)
    done, rounds = np.zeros_like(queries.lengths), []
    for _ in range(SHARING_LEVELS):
        joined = shared >= np.append(done, 0) + WORTH_SHARING  # to the span before
        if not joined.any():
            break
        first, last = np.flatnonzero(joined[1:] != joined[:-1]).reshape(-1, 2).T
        fork = np.minimum.reduceat(np.where(joined, shared, queries.lengths.max()), first)
        rounds.append((first, last + 1, done[first], fork))
        done[ranges(first, last + 1 - first)] = fork.repeat(last + 1 - first)
    spans = np.arange(len(done))
    return [*rounds, (spans, spans + 1, done, queries.lengths)]
