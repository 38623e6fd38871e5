"""The innermost loop of every product: a few rows times one panel, summed in registers.

It is built as LLVM code, a small function for each kind of weight and number of rows. Written in
Python and inlined, it loses registers to the code around it, and half its speed.
"""
# mypy: ignore-errors

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from unprior.engine.cpu.kernels import vectors
from unprior.engine.cpu.kernels.vectors import FLOATS, INT, LANES, POINTER, WORDS

# The kinds of weight. With `PAIRS`, both the weights and the rows are bfloat16.
FLOAT32, PAIRS, BFLOAT16, FLOAT16, INT8 = range(5)
PER_WORD = 1, 2, 2, 2, 4  # weights in 32 bits, by kind
TILE_ROWS = 8 if LANES == 32 else 6  # AVX-512 has twice the registers
LINE = 16  # words in a line of the cache


@intrinsic(prefer_literal=True)
def tile(_, kind, rows, x, stride, panel, words, ahead, step, sums, sums_stride):
    """Multiply `rows` of `x` by so many `words` of a panel, and write `sums`. `kind` is a constant.

    On the way it prefetches from `ahead` on, `step` further at each word.
    """

    def lower(context, builder, _, values):
        done = builder.append_basic_block()
        switch = builder.switch(values[1], done)
        for height in range(1, TILE_ROWS + 1):
            switch.add_case(height, block := builder.append_basic_block())
            builder.position_at_end(block)
            builder.call(_loop(builder.module, kind.literal_value, height, values[2:]), values[2:])
            builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(kind, INT, *(POINTER, INT) * 4), lower


@intrinsic(prefer_literal=True)
def widen(_, kind, source, target):
    """Write one row of a panel's words as one, two or four rows of float32."""

    def lower(context, builder, _, values):
        for index in range(PER_WORD[kind.literal_value]):
            weights = _weights(builder, kind.literal_value, values[1], index)
            vectors.store_at(
                builder, builder.gep(values[2], [cgutils.intp_t(index * LANES)]), weights
            )
        return context.get_dummy_value()

    return types.void(kind, POINTER, POINTER), lower


def _loop(module: ir.Module, kind: int, height: int, like: list[Any]) -> ir.Function:
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in like])
    function = ir.Function(module, signature, module.get_unique_name(f"tile_{kind}_{height}"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optsize")  # no unrolling
    builder = ir.IRBuilder(function.append_basic_block())
    x, stride, panel, words, ahead, step, target, target_stride = function.args

    def moved(pointer, count, times):
        return builder.gep(pointer, [builder.mul(count, count.type(times))])

    factors, add = (1, vectors.add_pairs) if kind == PAIRS else (PER_WORD[kind], vectors.fused)
    rows = [moved(x, stride, row) for row in range(height)]
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in rows]
    with cgutils.for_range(builder, words) as loop:
        word = loop.index
        for line in range(0, LANES, LINE):
            at = builder.add(builder.mul(word, step), word.type(line))
            vectors.prefetch_at(builder, builder.gep(ahead, [at]))
        for index in range(factors):
            weights = _weights(builder, kind, moved(panel, word, LANES), index)
            for row, total in zip(rows, sums, strict=True):
                at = builder.gep(moved(row, word, factors), [word.type(index)])
                factor = vectors.spread(builder, builder.load(at))
                builder.store(add(builder, factor, weights, builder.load(total)), total)
            builder.fence("seq_cst", "singlethread")  # so that the words are read again, not held
    for row, total in enumerate(sums):
        vectors.store_at(builder, moved(target, target_stride, row), builder.load(total))
    builder.ret_void()
    return function


def _weights(builder: ir.IRBuilder, kind: int, source: Any, index: int) -> Any:
    """One of the weights in each of `LANES` words, in float32."""
    words = builder.load(builder.bitcast(source, WORDS.as_pointer()), align=1)

    def each(number):
        return WORDS([number] * LANES)

    if kind == INT8:
        return builder.sitofp(
            builder.ashr(builder.shl(words, each(24 - 8 * index)), each(24)), FLOATS
        )
    if kind == FLOAT16:
        halves = builder.trunc(
            builder.lshr(words, each(16 * index)), ir.VectorType(ir.IntType(16), LANES)
        )
        return builder.fpext(builder.bitcast(halves, ir.VectorType(ir.HalfType(), LANES)), FLOATS)
    if kind == BFLOAT16:
        words = builder.and_(words, each(-(2**16))) if index else builder.shl(words, each(16))
    return builder.bitcast(words, FLOATS)
