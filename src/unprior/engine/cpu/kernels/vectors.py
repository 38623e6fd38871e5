"""What the kernels need and Numba lacks: vectors of float32, pointer arithmetic, atomic counters.

They are LLVM's own portable operations, so they compile for any processor. Those for bfloat16
arithmetic are not, and are used only where `HAS_BFLOAT16`.
"""
# mypy: ignore-errors

import math
import operator
from collections.abc import Callable
from itertools import starmap
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Two registers on x86. A tile's sums then fill twelve or more, which keeps both multipliers busy.
LANES = 32 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16
HAS_BFLOAT16 = bool(
    LANES == 32 and torch.cpu.get_capabilities().get("avx512_bf16") and not numba.config.CPU_NAME
)

_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
FLOATS, WORDS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_WORD, LANES)
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel = numba.njit(_nrt=False, **_OPTIONS)
inlined = numba.njit(_nrt=False, forceinline=True, **_OPTIONS)


class _VectorType(types.Type):
    """`LANES` float32 values in registers."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, FLOATS)


VECTOR, POINTER = _VectorType("vector"), types.CPointer(types.float32)
INTEGERS, INT, FLOAT = types.CPointer(types.int64), types.int64, types.float32


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function of an LLVM builder and values into one that kernels can call."""

    def define(build: Callable[..., Any]) -> Any:
        def lower(context, builder, _, values):
            return build(builder, *values) or context.get_dummy_value()

        typers = (
            lambda _, a: (signature, lower),
            lambda _, a, b: (signature, lower),
            lambda _, a, b, c: (signature, lower),
            lambda _, a, b, c, d: (signature, lower),
        )
        return intrinsic(typers[len(signature.args) - 1])

    return define


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_WORD, len(order))(order))


def spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _WORD(0))
    return _shuffle(builder, one, one, [0] * LANES)


def _as_words(builder: Any, number: Any) -> Any:
    return spread(builder, builder.trunc(number, _WORD))


def _below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", WORDS([*range(LANES)]), _as_words(builder, count))


def _at(builder: Any, pointer: Any, kind: Any = FLOATS) -> Any:
    return builder.bitcast(pointer, kind.as_pointer())


def store_at(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, _at(builder, pointer), align=1)


def fused(builder: Any, *values: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, *values)


def prefetch_at(builder: Any, pointer: Any) -> None:
    """Ask for a line of memory ahead of its use. Any address is safe."""
    for_reading, keep_long, as_data = _WORD(0), _WORD(3), _WORD(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, keep_long, as_data)


store = _operation(types.void(POINTER, VECTOR))(store_at)
multiply_add = _operation(VECTOR(VECTOR, VECTOR, VECTOR))(fused)
prefetch = _operation(types.void(POINTER))(prefetch_at)
floats = _operation(POINTER(INT))(lambda b, address: b.inttoptr(address, _FLOAT.as_pointer()))
splat = _operation(VECTOR(FLOAT))(spread)
load = _operation(VECTOR(POINTER))(lambda b, pointer: b.load(_at(b, pointer), align=1))


@_operation(VECTOR(POINTER, INT))
def _load_masked(builder, pointer, count):
    values = _at(builder, pointer), _WORD(1), _below(builder, count), FLOATS(None)
    return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, *values)


@_operation(types.void(POINTER, VECTOR, INT))
def _store_masked(builder, pointer, vector, count):
    values = vector, _at(builder, pointer), _WORD(1), _below(builder, count)
    _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *values)


@inlined
def load_some(pointer, count):
    """Read no further than `count` values. The other lanes are zero."""
    return load(pointer) if count >= LANES else _load_masked(pointer, count)


@inlined
def store_some(pointer, vector, count):
    if count >= LANES:
        store(pointer, vector)
    else:
        _store_masked(pointer, vector, count)


@_operation(VECTOR(VECTOR, INT, INT, FLOAT))
def within(builder, vector, start, end, other):
    """The lanes from `start` to `end`, and `other` in the rest."""
    kept = builder.and_(builder.not_(_below(builder, start)), _below(builder, end))
    return builder.select(kept, vector, spread(builder, other))


@_operation(VECTOR(VECTOR, VECTOR))
def at_least(builder, vector, floor):
    """A NaN in `vector` stays, as it must for a broken model to be noticed."""
    return builder.select(builder.fcmp_ordered("<", vector, floor), floor, vector)


@_operation(VECTOR(VECTOR, VECTOR))
def at_most(builder, vector, ceiling):
    return builder.select(builder.fcmp_ordered(">", vector, ceiling), ceiling, vector)


def _reduction(join: Callable[..., Any]) -> Any:
    def build(builder, vector):
        while half := vector.type.count // 2:
            parts = ([*range(at, at + half)] for at in (0, half))
            vector = join(builder, *(_shuffle(builder, vector, vector, part) for part in parts))
        return builder.extract_element(vector, _WORD(0))

    return _operation(FLOAT(VECTOR))(build)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda b, one, other: b.select(b.fcmp_ordered("<", one, other), other, one))


@_operation(VECTOR(VECTOR, INT))
def _shifted_left(builder, vector, bits):
    moved = builder.shl(builder.bitcast(vector, WORDS), _as_words(builder, bits))
    return builder.bitcast(moved, FLOATS)


_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a float32's exponent, rounded, in the low bits
_LOG2_HEAD = 355 / 512  # ln 2 in so few bits that its multiples are exact
_TAYLOR = tuple(1 / math.factorial(power) for power in range(6, -1, -1))


@inlined
def exp(x):
    """Within float32's rounding from -87 to 88, which it treats as the largest. Lower gives 0."""
    x = at_most(at_least(x, splat(-88)), splat(88))
    exponent = multiply_add(x, splat(1 / math.log(2)), splat(_ROUNDER))
    whole = exponent - splat(_ROUNDER)
    rest = multiply_add(whole, splat(-_LOG2_HEAD), x)
    rest = multiply_add(whole, splat(_LOG2_HEAD - math.log(2)), rest)
    series = splat(1 / 5040)
    for power in range(7):
        series = multiply_add(series, rest, splat(_TAYLOR[power]))
    return series * _shifted_left(exponent, 23)


def _halves(builder: Any, vector: Any) -> list[Any]:
    return [_shuffle(builder, vector, vector, [*range(at, at + 16)]) for at in range(0, LANES, 16)]


def add_pairs(builder: Any, first: Any, second: Any, total: Any) -> Any:
    """Add the products of words that each hold two bfloat16."""
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    parts = total, builder.bitcast(second, WORDS), builder.bitcast(first, WORDS)
    halves = zip(*(_halves(builder, each) for each in parts), strict=True)
    sums = [_call(builder, name, half[0].type, *half) for half in halves]
    return _shuffle(builder, *sums, [*range(LANES)])


@_operation(VECTOR(VECTOR))
def _rounded(builder, vector):
    """`LANES` bfloat16, in the first half of the words."""
    kind, (low, high) = ir.VectorType(ir.IntType(16), LANES), _halves(builder, vector)
    halves = _call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", kind, high, low)
    return builder.bitcast(_shuffle(builder, halves, halves, [*range(2 * LANES)]), FLOATS)


@inlined
def store_as(rounds, array, at, vector, count):
    """Store no more than `count` values from `at` on, in bfloat16 if it `rounds`."""
    if HAS_BFLOAT16 and rounds:
        store_some(array + at // 2, _rounded(vector), min(count, LANES) // 2)
    else:
        store_some(array + at, vector, count)


@_operation(VECTOR(VECTOR, VECTOR))
def paired(builder, first, second):
    """Words that each hold one of the first `LANES` bfloat16 of both."""
    order = [lane + start for lane in range(LANES) for start in (0, 2 * LANES)]
    both = (builder.bitcast(x, ir.VectorType(ir.IntType(16), 2 * LANES)) for x in (first, second))
    return builder.bitcast(_shuffle(builder, *both, order), FLOATS)


@_operation(types.void(POINTER, INT, POINTER, INT))
def transpose_8x8(builder, source, source_stride, target, target_stride):
    def row(pointer, stride, number):
        start = builder.gep(pointer, [builder.mul(stride, stride.type(number))])
        return _at(builder, start, ir.VectorType(_FLOAT, 8))

    def both(first, second, order, step):
        return [_shuffle(builder, first, second, [at + s for at in order]) for s in (0, step)]

    rows = [builder.load(row(source, source_stride, at), align=1) for at in range(8)]
    twos = [
        v for at in (0, 2, 4, 6) for v in both(*rows[at : at + 2], [0, 8, 1, 9, 4, 12, 5, 13], 2)
    ]
    fours = [
        v
        for at in (0, 1, 4, 5)
        for v in both(twos[at], twos[at + 2], [0, 1, 8, 9, 4, 5, 12, 13], 2)
    ]
    for at in range(4):
        for half, column in enumerate(
            both(fours[at], fours[at + 4], [0, 1, 2, 3, 8, 9, 10, 11], 4)
        ):
            builder.store(column, row(target, target_stride, at + 4 * half), align=1)


fetch_add = _operation(INT(INTEGERS, INT))(lambda b, at, n: b.atomic_rmw("add", at, n, "acq_rel"))
peek = _operation(INT(INTEGERS))(lambda b, at: b.load_atomic(at, "acquire", 8))


@_operation(types.void(INT, INT, POINTER, INTEGERS))
def call_task(builder, address, *values):
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, kind.as_pointer()), values)


@intrinsic(prefer_literal=True)
def unpack(_, words, letters):
    """A step's arguments: `n` is a number, `x` a float, `F` and `I` point to floats and numbers."""
    kinds = [{"n": INT, "x": FLOAT, "F": POINTER, "I": INTEGERS}[c] for c in letters.literal_value]

    def lower(context, builder, signature, values):
        def read(number, kind):
            word, wanted = builder.gep(values[0], [_WORD(number)]), context.get_value_type(kind)
            if kind == FLOAT:
                return builder.bitcast(builder.trunc(builder.load(word), _WORD), wanted)
            return builder.load(_at(builder, word, wanted))

        return context.make_tuple(
            builder, signature.return_type, [*starmap(read, enumerate(kinds))]
        )

    return types.Tuple(kinds)(INTEGERS, letters), lower


def _define(symbol: Callable[..., Any], signature: Any, build: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: signature if (a, b) == signature.args else None)
    lower_builtin(symbol, *signature.args)(lambda _, builder, __, values: build(builder, *values))


for _symbol in "add", "sub", "mul", "truediv":
    _build = getattr(ir.IRBuilder, "f" + _symbol.removeprefix("true"))
    _define(getattr(operator, _symbol), VECTOR(VECTOR, VECTOR), _build)
for _kind in POINTER, INTEGERS:
    _define(operator.add, _kind(_kind, INT), lambda b, pointer, count: b.gep(pointer, [count]))
