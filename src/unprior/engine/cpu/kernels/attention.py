"""Attention on the prefix tree, which reads the KV cache where it lies.

A task is a tile of consecutive tokens and one key head. Keys that several of its tokens share are
fetched once for all of them, a block at a time, under a running softmax.
"""
# mypy: ignore-errors

import math

from numba import int64

from unprior.engine.cpu.kernels.matmul import transpose
from unprior.engine.cpu.kernels.tile import FLOAT32, LINE, TILE_ROWS, tile
from unprior.engine.cpu.kernels.vectors import (
    LANES,
    at_least,
    exp,
    floats,
    from_bits,
    inlined,
    integers,
    kernel,
    largest,
    load,
    load_some,
    multiply_add,
    prefetch,
    splat,
    store,
    store_some,
    total,
    within,
)

BLOCK = 128  # keys
WORTH_SHARING = 8  # keys
SAME_PATH = 2**40  # what a token shares with the one before it in its span
AHEAD = 8  # keys
LOWEST = -3e38  # not infinity, from which a masked score could not be taken


def scratch_size(rows: int, key_size: int, value_size: int) -> int:
    """For a task of so many queries."""
    return (rows + 2 * BLOCK + 2 * TILE_ROWS) * (key_size + value_size + 3 * LANES + BLOCK)


@inlined
def _padded(count):
    return -(-count // LANES) * LANES


@kernel
def _product(rows, x, stride, panel, depth, sums, sums_stride):
    tile(FLOAT32, rows, x, stride, panel, depth, panel, int64(0), sums, sums_stride)


@kernel
def _fetch(slots, count, width, keys, key_size, values, value_size, rows, key_panels, value_panels):
    """Copy a block's keys and values out of the cache, as panels."""
    for start in range(0, count, LANES):
        some = min(LANES, count - start)
        for key in range(start, start + some):
            slot, later = slots[key] * width, slots[min(key + AHEAD, count - 1)] * width
            for at in range(0, key_size, LINE):
                prefetch(keys + (later + at))
            for at in range(0, value_size, LINE):
                prefetch(values + (later + at))
            for at in range(0, key_size, LANES):
                store(
                    rows + ((key - start) * key_size + at),
                    load_some(keys + (slot + at), key_size - at),
                )
            for at in range(0, value_size, LANES):
                store(
                    value_panels + (at * BLOCK + key * LANES),
                    load_some(values + (slot + at), value_size - at),
                )
        transpose(rows, key_size, key_panels + start * key_size, int64(LANES), some, key_size)


@kernel
def _weigh(scores, count, start, end, state):
    """Turn one query's scores from `start` to `end` into weights, and zero the rest.

    `state` is its largest score so far, and its sum of weights. Returns what the older shrink by.
    """
    top = splat(state[0])
    for at in range(0, count, LANES):
        part = load(scores + at)
        if at < start or at + LANES > end:
            part = within(part, start - at, end - at, -math.inf)
            store(scores + at, part)
        top = at_least(top, part)
    best, weights = largest(top), splat(0)
    for at in range(0, count, LANES):
        part = exp(load(scores + at) - splat(best))
        store(scores + at, part)
        weights = weights + part
    shrink = splat(1) if best == state[0] else exp(splat(state[0] - best))
    state[0] = best
    store(state + LANES, multiply_add(load(state + LANES), shrink, weights))
    return shrink


def attend(task, scratch, arguments):
    query, out, cache, table = (
        floats(arguments[0]),
        floats(arguments[1]),
        floats(arguments[2]),
        integers(arguments[3]),
    )
    plan, firsts, tokens, most = (
        integers(arguments[4]),
        integers(arguments[5]),
        arguments[6],
        arguments[7],
    )
    heads, sharing, key_size, value_size = arguments[8], arguments[9], arguments[10], arguments[11]
    scale = splat(from_bits(arguments[12]))
    positions, offsets, shared = plan, plan + tokens, plan + 2 * tokens
    head, begin = task % heads, task // heads * most
    finish, width = min(begin + most, tokens), heads * (key_size + value_size)
    keys, values = cache + head * key_size, cache + (heads * key_size + head * value_size)

    # Each query has a row: itself, its output, its largest score and its sum of weights.
    output = _padded(key_size)
    state = output + _padded(value_size)
    stride, done = state + 2 * LANES, state + 1  # and beside the score, how deep it has attended
    scores, sums = scratch, scratch + TILE_ROWS * BLOCK
    key_rows = sums + TILE_ROWS * LANES
    key_panels = key_rows + (LANES + 1) * output
    value_panels = key_panels + BLOCK * output
    queries = value_panels + BLOCK * _padded(value_size)
    for row in range((finish - begin) * sharing):
        number = ((begin + row // sharing) * heads + head) * sharing + row % sharing
        for at in range(0, stride, LANES):
            part = (
                load_some(query + (number * key_size + at), key_size - at) * scale
                if at < key_size
                else splat(0)
            )
            store(queries + (row * stride + at), part)
        queries[row * stride + state] = LOWEST

    token = begin
    while token < finish:
        # The longest run of tokens from here that share the next keys, and how many those are.
        low, high, end = (
            int(queries[(token - begin) * sharing * stride + done]),
            SAME_PATH,
            token + 1,
        )
        deepest, nearest = positions[token] + 1, firsts[token]
        while end < finish and shared[end] >= low + WORTH_SHARING:
            high, deepest, nearest = (
                min(high, shared[end]),
                max(deepest, positions[end] + 1),
                min(nearest, firsts[end]),
            )
            end += 1
        top, rows = (token - begin) * sharing, (end - token) * sharing
        tiles, limit = -(-rows // TILE_ROWS), min(high, deepest)

        for block in range(max(low, nearest), limit, BLOCK):
            count = min(BLOCK, limit - block)
            slots = table + (offsets[token] + block)
            _fetch(
                slots,
                count,
                width,
                keys,
                key_size,
                values,
                value_size,
                key_rows,
                key_panels,
                value_panels,
            )
            row = top
            for number in range(tiles):
                height, asking, seen = (rows + number) // tiles, queries + row * stride, 0
                for at in range(height):
                    seen = max(
                        seen, min(count, positions[begin + (row + at) // sharing] + 1 - block)
                    )
                for key in range(0, seen, LANES):
                    panel = key_panels + key * key_size
                    _product(height, asking, stride, panel, key_size, scores + key, int64(BLOCK))
                for at in range(height if seen else 0):
                    owner, own = begin + (row + at) // sharing, asking + at * stride
                    visible = min(count, positions[owner] + 1 - block)
                    shrink = _weigh(
                        scores + at * BLOCK, seen, firsts[owner] - block, visible, own + state
                    )
                    for part in range(output, state, LANES):
                        store(own + part, load(own + part) * shrink)
                for part in range(0, value_size if seen else 0, LANES):
                    panel = value_panels + part * BLOCK
                    _product(height, scores, int64(BLOCK), panel, seen, sums, int64(LANES))
                    for at in range(height):
                        target = asking + (at * stride + output + part)
                        store(target, load(target) + load(sums + at * LANES))
                row += height

        for row in range(top, top + rows, sharing):
            queries[row * stride + done] = limit
        if high == SAME_PATH:
            token = end

    for row in range((finish - begin) * sharing):
        number = ((begin + row // sharing) * heads + head) * sharing + row % sharing
        own = queries + row * stride
        weights = splat(total(load(own + (state + LANES))))
        for at in range(0, value_size, LANES):
            store_some(
                out + (number * value_size + at),
                load(own + (output + at)) / weights,
                value_size - at,
            )
