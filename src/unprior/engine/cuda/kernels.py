"""Attention over the prefix tree in three Triton kernels: write, attend by work items, merge.

Keys and values are read in place, through the slot table. The kernels take the addresses of the
KV cache and of that table from device memory, so a recorded graph serves any runner, and survives
the growth of both.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from unprior.engine.cuda.layers import AttentionLayer
from unprior.engine.cuda.plan import ITEM_FIELDS, Plan

LOG2_E = tl.constexpr(1.4426950408889634)
LEAST = tl.constexpr(-1e30)  # finite, so that a query that sees no key of an item gives no NaN
FIELDS = tl.constexpr(ITEM_FIELDS)
COPIED_VALUES = 2048  # by one program of `write` or `merge`
FUSED: dict[str, int] = {"enable_fp_fusion": True}  # Triton warns that its default will change


@triton.jit(do_not_specialize=["layer", "tokens"])
def write(
    K, V, ADDRESSES, SLOTS, layer, tokens, k_token, k_head, v_token, v_head,
    HEADS: tl.constexpr, KEY: tl.constexpr, VALUE: tl.constexpr,
    KEY_BLOCK: tl.constexpr, VALUE_BLOCK: tl.constexpr, ROWS: tl.constexpr,
):  # fmt: skip
    """Copy keys and values to their slots. A row is one head of a token; padding has slot -1."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    token, head = (row // HEADS)[:, None], (row % HEADS)[:, None]
    slot = tl.load(SLOTS + token, token < tokens, -1)
    cache = tl.load(ADDRESSES + 2 * layer).to(tl.pointer_type(K.dtype.element_ty))
    rows = tl.multiple_of(cache, 16) + slot * (HEADS * (KEY + VALUE))
    k, v = tl.arange(0, KEY_BLOCK)[None, :], tl.arange(0, VALUE_BLOCK)[None, :]
    in_key, in_value = (slot >= 0) & (k < KEY), (slot >= 0) & (v < VALUE)
    key = tl.load(K + token * k_token + head * k_head + k, in_key)
    value = tl.load(V + token * v_token + head * v_head + v, in_value)
    tl.store(rows + head * KEY + k, key, in_key)
    tl.store(rows + HEADS * KEY + head * VALUE + v, value, in_value)


@triton.jit(do_not_specialize=["layer", "window", "chunk"])
def attend(
    Q, PARTS, LSE, ADDRESSES, ITEMS, POSITIONS, FIRST_PARTS,
    layer, q_token, q_head, window, chunk, scale, cap,
    HEADS: tl.constexpr, GROUP: tl.constexpr, KEY: tl.constexpr, VALUE: tl.constexpr,
    KEY_BLOCK: tl.constexpr, VALUE_BLOCK: tl.constexpr,
    ROWS: tl.constexpr, STEP: tl.constexpr, CAPPED: tl.constexpr,
):  # fmt: skip
    """Flash attention of one item's queries, for one key head, over its stretch of one path.

    Gives each query a part: its output over that stretch alone, and the log of its weights' sum.
    """
    head, item = tl.program_id(0), ITEMS + tl.program_id(1) * FIELDS
    first, last = tl.load(item + 3), tl.load(item + 4)
    if last > first:
        cache = tl.load(ADDRESSES + 2 * layer).to(tl.pointer_type(Q.dtype.element_ty))
        cache = tl.multiple_of(cache, 16)
        path = tl.load(ADDRESSES + 2 * layer + 1).to(tl.pointer_type(tl.int64)) + tl.load(item)
        row, k, v = tl.arange(0, ROWS), tl.arange(0, KEY_BLOCK), tl.arange(0, VALUE_BLOCK)
        in_key, in_value = (k < KEY)[None, :], (v < VALUE)[None, :]
        real = first + row // GROUP < last
        token, query_head = tl.minimum(first + row // GROUP, last - 1), head * GROUP + row % GROUP
        query_at = token * q_token + query_head.to(tl.int64) * q_head
        query = tl.load(Q + query_at[:, None] + k[None, :], in_key, 0.0)

        position = tl.load(POSITIONS + token).to(tl.int32)
        lowest = tl.maximum(position - window + 1, position // chunk * chunk)
        start = tl.maximum(tl.load(item + 1).to(tl.int32), tl.min(lowest))
        stop = tl.minimum(tl.load(item + 2).to(tl.int32), tl.max(position) + 1)
        highest = tl.minimum(position, stop - 1)

        top = tl.full([ROWS], LEAST, tl.float32)
        total, out = tl.zeros([ROWS], tl.float32), tl.zeros([ROWS, VALUE_BLOCK], tl.float32)
        for base in range(start, stop, STEP):
            depth = base + tl.arange(0, STEP)
            slot = tl.load(path + tl.minimum(depth, stop - 1))  # an unwritten slot may hold NaN
            rows = cache + (slot * (HEADS * (KEY + VALUE)))[:, None]
            key = tl.load(rows + head * KEY + k[None, :], in_key, 0.0)
            scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
            if CAPPED:
                scores = cap * (2 * tl.sigmoid(2 * scores / cap) - 1)  # tanh
            seen = (depth[None, :] >= lowest[:, None]) & (depth[None, :] <= highest[:, None])
            scores = tl.where(seen, scores * LOG2_E, -float("inf"))
            new_top = tl.maximum(top, tl.max(scores, 1))
            weights, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
            value = tl.load(rows + HEADS * KEY + head * VALUE + v[None, :], in_value, 0.0)
            out = out * decay[:, None]
            out = tl.dot(weights.to(value.dtype), value, out, input_precision="ieee")
            total, top = total * decay + tl.sum(weights, 1), new_top

        total = tl.maximum(total, 1e-30)
        part = (tl.load(FIRST_PARTS + token) + tl.load(item + 5)) * (HEADS * GROUP) + query_head
        tl.store(LSE + part, top + tl.log2(total), real)
        cells = PARTS + part[:, None] * VALUE + v[None, :]
        tl.store(cells, out / total[:, None], real[:, None] & in_value)


@triton.jit(do_not_specialize=["tokens"])
def merge(
    OUT, SINKS, PARTS, LSE, FIRST_PARTS, tokens,
    QUERY_HEADS: tl.constexpr, VALUE: tl.constexpr, VALUE_BLOCK: tl.constexpr,
    ROWS: tl.constexpr, HAS_SINKS: tl.constexpr,
):  # fmt: skip
    """Average each query's parts by their weights. A sink is one more part, of zeros."""
    row, v = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, VALUE_BLOCK)
    token, head, in_value = row // QUERY_HEADS, row % QUERY_HEADS, (v < VALUE)[None, :]
    first = tl.load(FIRST_PARTS + token, token < tokens, 0)
    count = (tl.load(FIRST_PARTS + token + 1, token < tokens, 0) - first).to(tl.int32)
    top, total = tl.full([ROWS], LEAST, tl.float32), tl.zeros([ROWS], tl.float32)
    if HAS_SINKS:
        top, total = tl.maximum(top, tl.load(SINKS + head).to(tl.float32) * LOG2_E), total + 1
    out = tl.zeros([ROWS, VALUE_BLOCK], tl.float32)
    for level in range(0, tl.max(count)):
        part, has = (first + level) * QUERY_HEADS + head, level < count
        lse = tl.load(LSE + part, has, -float("inf"))
        new_top = tl.maximum(top, lse)
        weight, decay = tl.exp2(lse - new_top), tl.exp2(top - new_top)
        values = tl.load(PARTS + part[:, None] * VALUE + v[None, :], has[:, None] & in_value, 0.0)
        out = out * decay[:, None] + values * weight[:, None]
        total, top = total * decay + weight, new_top
    out = (out / tl.maximum(total, 1e-30)[:, None]).to(OUT.dtype.element_ty)
    tl.store(OUT + row[:, None] * VALUE + v[None, :], out, (token < tokens)[:, None] & in_value)


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, int]
    arguments: tuple[Any, ...]
    options: dict[str, int]


def most_tile(layer: AttentionLayer, *, long_pass: bool) -> int:
    """The most tokens in an item. Blocks must fit a consumer card's 99 kB of shared memory."""
    rows = (128 if long_pass else 64) if layer.dtype.itemsize == 2 else 32  # or registers spill
    rows = min(rows, 2**15 // _row_bytes(layer))
    return max(1, rows // layer.group)


def launches(
    layer: AttentionLayer, number: int, plan: Plan, *tensors: Any
) -> tuple[list[Launch], Tensor]:
    """The calls that `tree_attention` makes, and the tensor that they fill."""
    query, key, value, sinks = tensors
    tokens, query_heads, _ = query.shape
    sizes = layer.key_size, layer.value_size, _block(layer.key_size), _block(layer.value_size)
    out = query.new_empty(tokens, query_heads, layer.value_size)
    lse = query.new_empty(plan.shape.parts, query_heads, dtype=torch.float32)
    parts = lse.new_empty(*lse.shape, layer.value_size)

    rows = _block(plan.shape.tile * layer.group)
    step = max(16, min(64, 2**14 // _row_bytes(layer)))
    stages = 3 if rows <= 64 and step == 64 else 2
    copied = max(1, COPIED_VALUES // max(sizes[2:]))
    writing = (
        *(key, value, plan.addresses, plan.slots, number, tokens),
        *(*key.stride()[:2], *value.stride()[:2], layer.heads, *sizes, copied),
    )
    attending = (
        *(query, parts, lse, plan.addresses, plan.items, plan.positions, plan.first_parts),
        *(number, *query.stride()[:2], layer.window, layer.chunk, layer.scale, layer.cap),
        *(layer.heads, layer.group, *sizes, rows, step, bool(layer.cap)),
    )
    merging = (
        *(out, lse if sinks is None else sinks, parts, lse, plan.first_parts, tokens),
        *(query_heads, *sizes[1::2], copied, sinks is not None),
    )
    pipeline = FUSED | {"num_warps": 8 if rows > 64 else 4, "num_stages": stages}
    return [
        Launch(write, (triton.cdiv(tokens * layer.heads, copied), 1), writing, FUSED),
        Launch(attend, (layer.heads, plan.shape.items), attending, pipeline),
        Launch(merge, (triton.cdiv(tokens * query_heads, copied), 1), merging, FUSED),
    ], out


def tree_attention(
    layer: AttentionLayer,
    number: int,
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sinks: Tensor | None,
) -> Tensor:
    """Cache a pass's keys and values, and attend. Tensors are [tokens, heads, head size].

    `number` is the layer's place among the plan's addresses.
    """
    states = (each if each.stride(2) == 1 else each.contiguous() for each in (query, key, value))
    calls, out = launches(layer, number, plan, *states, sinks)
    with torch.cuda.device_of(query):  # Triton launches on the current device
        for kernel, grid, arguments, options in calls:
            kernel[grid](*arguments, **options)
    return out


def _block(size: int) -> int:
    return max(16, 1 << (size - 1).bit_length())  # what `tl.dot` takes


def _row_bytes(layer: AttentionLayer) -> int:
    return _block(max(layer.key_size, layer.value_size)) * layer.dtype.itemsize
