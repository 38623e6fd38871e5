"""The small steps of a Llama layer. A task is one token."""
# mypy: ignore-errors

import math

from unprior.engine.cpu.kernels.vectors import (
    LANES,
    exp,
    floats,
    from_bits,
    integers,
    load_some,
    multiply_add,
    splat,
    store_some,
    total,
)


def rms_norm(token, _, arguments):
    """Normalise each of a token's `parts`."""
    source, target, parts, width = (
        floats(arguments[0]),
        floats(arguments[1]),
        arguments[2],
        arguments[3],
    )
    weight, epsilon = floats(arguments[4]), from_bits(arguments[5])
    for start in range(token * parts * width, (token + 1) * parts * width, width):
        squares = splat(0)
        for at in range(0, width, LANES):
            x = load_some(source + (start + at), width - at)
            squares = multiply_add(x, x, squares)
        scale = splat(1 / math.sqrt(total(squares) / width + epsilon))
        for at in range(0, width, LANES):
            x = load_some(source + (start + at), width - at) * scale
            store_some(target + (start + at), x * load_some(weight + at, width - at), width - at)


def rotate(token, _, arguments):
    """Rotary positions, in place."""
    states, heads, size = floats(arguments[0]), arguments[1], arguments[2]
    cosines, sines = floats(arguments[3]) + token * size, floats(arguments[4]) + token * size
    half = size // 2
    for start in range(token * heads * size, (token + 1) * heads * size, size):
        for at in range(0, half, LANES):
            one, other, count = states + (start + at), states + (start + half + at), half - at
            cos, sin = load_some(cosines + at, count), load_some(sines + at, count)
            x, y = load_some(one, count), load_some(other, count)
            store_some(one, x * cos - y * sin, count)
            store_some(other, y * cos + x * sin, count)


def scatter(token, _, arguments):
    """Copy a token's row to its slot of the KV cache."""
    source, width = floats(arguments[0]) + token * arguments[1], arguments[1]
    target = floats(arguments[2]) + integers(arguments[4])[token] * arguments[3]
    for at in range(0, width, LANES):
        store_some(target + at, load_some(source + at, width - at), width - at)


def gated_silu(token, _, arguments):
    """Multiply `up` by the SiLU of `gate`, in place."""
    width = arguments[2]
    gate, up = floats(arguments[0]) + token * width, floats(arguments[1]) + token * width
    for at in range(0, width, LANES):
        x = load_some(gate + at, width - at)
        result = x / (splat(1) + exp(splat(0) - x)) * load_some(up + at, width - at)
        store_some(up + at, result, width - at)
