"""Attention on the prefix tree, which reads the KV cache where it lies.

A task is a tile of consecutive tokens and one key head. Keys that several of its tokens share are
fetched once for all of them, a block at a time, under a running softmax. Where it `rounds`, the
cache, both products' factors and the outputs are bfloat16, two to a word. Sums are still float32.
"""
# mypy: ignore-errors

import math
from collections import namedtuple

from numba import int64

from unprior.engine.cpu.kernels.matmul import transpose
from unprior.engine.cpu.kernels.tile import FLOAT32, LINE, PAIRS, TILE_ROWS, tile
from unprior.engine.cpu.kernels.vectors import (
    HAS_BFLOAT16,
    LANES,
    at_least,
    exp,
    inlined,
    kernel,
    largest,
    load,
    load_some,
    multiply_add,
    paired,
    prefetch,
    splat,
    store,
    store_as,
    total,
    unpack,
    within,
)

BLOCK = 256  # keys
WORTH_SHARING = 8  # keys
SAME_PATH = 2**40  # what a token shares with the one before it in its span
AHEAD = 12  # keys
LOWEST = -3e38  # not infinity, from which a masked score could not be taken


# A query's row in the scratch holds the query, then its output, and then its state: the largest
# score, how deep it has attended, and from the next vector on, its sum of weights.
Row = namedtuple("Row", "key_size value_size output state stride rounds")
Block = namedtuple("Block", "start count keys values")  # at a depth, as panels


def scratch_size(rows: int, key_size: int, value_size: int) -> int:
    """For a task of so many queries."""
    return (rows + 2 * BLOCK) * (key_size + value_size + 4 * LANES) + TILE_ROWS * (BLOCK + LANES)


@inlined
def _padded(count):
    return -(-count // LANES) * LANES


@inlined
def _words(row, count):
    return (count + 1) // 2 if row.rounds else count


@inlined
def _product(row, rows, x, stride, panel, depth, sums, sums_stride):
    ahead, words = panel + 8 * LANES, _words(row, depth)
    if HAS_BFLOAT16 and row.rounds:
        tile(PAIRS, rows, x, stride, panel, words, ahead, LANES, sums, sums_stride)
    else:
        tile(FLOAT32, rows, x, stride, panel, words, ahead, LANES, sums, sums_stride)


@kernel
def _fetch(block, slots, slot_count, width, keys, values, row, spare):
    """Copy a block's keys and values out of the cache."""
    words, value_words = _words(row, row.key_size), _words(row, row.value_size)
    for start in range(0, block.count, LANES):
        some = min(LANES, block.count - start)
        for key in range(start, start + some):
            slot, later = slots[key] * width, slots[min(key + AHEAD, slot_count - 1)] * width
            for at in range(0, words, LINE):
                prefetch(keys + (later + at))
            for at in range(0, value_words, LINE):
                prefetch(values + (later + at))
            for at in range(0, words, LANES):
                part = load_some(keys + (slot + at), words - at)
                store(spare + ((key - start) * words + at), part)
            if not row.rounds:
                for at in range(0, value_words, LANES):
                    part = load_some(values + (slot + at), value_words - at)
                    store(block.values + (at * BLOCK + key * LANES), part)
            elif key % 2 == 0:  # an odd last one is paired with itself, at no weight
                other = slots[min(key + 1, block.count - 1)] * width
                for at in range(0, value_words, LANES // 2):
                    count = min(LANES // 2, value_words - at)
                    one = load_some(values + (slot + at), count)
                    part = paired(one, load_some(values + (other + at), count))
                    store(block.values + (at * BLOCK + key // 2 * LANES), part)
        transpose(spare, words, block.keys + start * words, int64(LANES), some, words)


@kernel
def _weigh(row, scores, count, start, end, state):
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
        store_as(row.rounds, scores, at, part, LANES)
        weights = weights + part
    shrink = splat(1) if best == state[0] else exp(splat(state[0] - best))
    state[0] = best
    store(state + LANES, multiply_add(load(state + LANES), shrink, weights))
    return shrink


@kernel
def _attend_block(block, queries, rows, sharing, positions, firsts, row, scores):
    """Add a block to the outputs of `rows` queries, of which each token has `sharing`."""
    tiles, top, sums = -(-rows // TILE_ROWS), 0, scores + TILE_ROWS * BLOCK
    for number in range(tiles):
        height, asking, seen = (rows + number) // tiles, queries + top * row.stride, 0
        first, top = top, top + height
        for token in range(first // sharing, (top - 1) // sharing + 1):
            seen = max(seen, min(block.count, positions[token] + 1 - block.start))
        if not seen:
            continue
        for key in range(0, seen, LANES):
            panel, target = block.keys + key * _words(row, row.key_size), scores + key
            _product(row, height, asking, row.stride, panel, row.key_size, target, int64(BLOCK))
        for at in range(height):
            token, own = (first + at) // sharing, asking + at * row.stride
            start, end = firsts[token] - block.start, min(seen, positions[token] + 1 - block.start)
            shrink = _weigh(row, scores + at * BLOCK, seen, start, end, own + row.state)
            for part in range(row.output, row.state, LANES):
                store(own + part, load(own + part) * shrink)
        for part in range(0, row.value_size, LANES):
            panel = block.values + _words(row, part * BLOCK)
            _product(row, height, scores, int64(BLOCK), panel, seen, sums, int64(LANES))
            for at in range(height):
                target = asking + (at * row.stride + row.output + part)
                store(target, load(target) + load(sums + at * LANES))


def attend(task, scratch, arguments):
    query, out, cache, table, positions, firsts, tokens, most = unpack(arguments, "FFFIIInn")
    heads, sharing, key_size, value_size, scale, rounds = unpack(arguments + 8, "nnnnxn")
    offsets, shared = positions + tokens, positions + 2 * tokens
    head, begin = task % heads, task // heads * most
    finish, state = min(begin + most, tokens), _padded(key_size) + _padded(value_size)
    row = Row(key_size, value_size, _padded(key_size), state, state + 2 * LANES, rounds)
    width, keys = _words(row, heads * (key_size + value_size)), cache + _words(row, head * key_size)
    values = cache + _words(row, heads * key_size + head * value_size)

    first = (begin * heads + head) * sharing  # among the queries of the pass
    spare = scratch + TILE_ROWS * (BLOCK + LANES)
    key_panels = spare + (LANES + 1) * row.output
    value_panels, queries = key_panels + BLOCK * row.output, key_panels + BLOCK * state
    for at in range((finish - begin) * sharing):
        source = query + (first + at // sharing * heads * sharing + at % sharing) * key_size
        own = queries + at * row.stride
        for part in range(0, key_size, LANES):
            scaled = load_some(source + part, key_size - part) * splat(scale)
            store_as(rounds, own, part, scaled, LANES)
        for part in range(row.output, row.stride, LANES):
            store(own + part, splat(0))
        own[state] = LOWEST

    token = begin
    while token < finish:
        # The longest run of tokens from here that share the next keys, and how deep those go.
        own, end = queries + (token - begin) * sharing * row.stride, token + 1
        low, fork = int(own[state + 1]), SAME_PATH
        deepest, nearest = positions[token] + 1, firsts[token]
        while end < finish and shared[end] >= low + WORTH_SHARING:
            deepest, nearest = max(deepest, positions[end] + 1), min(nearest, firsts[end])
            fork, end = min(fork, shared[end]), end + 1
        rows, high = (end - token) * sharing, min(fork, deepest)
        for start in range(max(low, nearest), high, BLOCK):
            block = Block(start, min(BLOCK, high - start), key_panels, value_panels)
            slots = table + (offsets[token] + start)
            _fetch(block, slots, high - start, width, keys, values, row, spare)
            _attend_block(
                block, own, rows, sharing, positions + token, firsts + token, row, scratch
            )
        for at in range(0, rows, sharing):
            own[at * row.stride + state + 1] = high
        if fork == SAME_PATH:
            token = end

    for at in range((finish - begin) * sharing):
        start = (first + at // sharing * heads * sharing + at % sharing) * value_size
        own = queries + at * row.stride
        weights = splat(total(load(own + (state + LANES))))
        for part in range(0, value_size, LANES):
            result = load(own + (row.output + part)) / weights
            store_as(rounds, out, start + part, result, value_size - part)
