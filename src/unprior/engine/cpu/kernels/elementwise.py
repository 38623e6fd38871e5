"""The small steps of a layer. A task is one token. One that `rounds` writes bfloat16."""
# mypy: ignore-errors

import math

from unprior.engine.cpu.kernels.vectors import (
    LANES,
    exp,
    load_some,
    multiply_add,
    splat,
    store_as,
    store_some,
    total,
    unpack,
)


def rms_norm(token, _, arguments):
    """Normalise each of a token's `parts`."""
    source, target, parts, width, weight, epsilon, rounds = unpack(arguments, "FFnnFxn")
    for start in range(token * parts * width, (token + 1) * parts * width, width):
        squares = splat(0)
        for at in range(0, width, LANES):
            x = load_some(source + (start + at), width - at)
            squares = multiply_add(x, x, squares)
        scale = splat(1 / math.sqrt(total(squares) / width + epsilon))
        for at in range(0, width, LANES):
            x = load_some(source + (start + at), width - at) * scale
            store_as(rounds, target, start + at, x * load_some(weight + at, width - at), width - at)


def rotate(token, _, arguments):
    """Rotary positions, in place."""
    states, heads, size, cosines, sines = unpack(arguments, "FnnFF")
    cosines, sines = cosines + token * size, sines + token * size
    half = size // 2
    for start in range(token * heads * size, (token + 1) * heads * size, size):
        for at in range(0, half, LANES):
            one, other, count = states + (start + at), states + (start + half + at), half - at
            cos, sin = load_some(cosines + at, count), load_some(sines + at, count)
            x, y = load_some(one, count), load_some(other, count)
            store_some(one, x * cos - y * sin, count)
            store_some(other, y * cos + x * sin, count)


def scatter(token, _, arguments):
    """Copy a token's keys and values to its slot of the KV cache."""
    keys, values, width, cache, slots, rounds = unpack(arguments, "FFnFIn")
    start = 2 * slots[token] * width
    for source in keys + token * width, values + token * width:
        for at in range(0, width, LANES):
            store_as(rounds, cache, start + at, load_some(source + at, width - at), width - at)
        start += width


def gelu(token, _, arguments):
    """GELU in its tanh form, which is x times the sigmoid of a cubic."""
    source, target, width = unpack(arguments, "FFn")
    source, target, slope = source + token * width, target + token * width, -math.sqrt(8 / math.pi)
    for at in range(0, width, LANES):
        x = load_some(source + at, width - at)
        cubic = x * multiply_add(x * x, splat(0.044715 * slope), splat(slope))
        store_some(target + at, x / (splat(1) + exp(cubic)), width - at)


def gated_silu(token, _, arguments):
    """Multiply `up` by the SiLU of `gate`."""
    gate, up, target, width, rounds = unpack(arguments, "FFFnn")
    gate, up = gate + token * width, up + token * width
    for at in range(0, width, LANES):
        x = load_some(gate + at, width - at)
        result = x / (splat(1) + exp(splat(0) - x)) * load_some(up + at, width - at)
        store_as(rounds, target, token * width + at, result, width - at)
