"""Matrix products in float32, on weights that are widened as they are read.

A weight is cut into panels of `LANES` outputs. A panel is stored transposed, in 32-bit words that
each hold the weights of one, two or four consecutive inputs. Every output is summed in the same
order, so it has the same bits in any batch, whether the panels were kept or made on the way.
"""
# mypy: ignore-errors

from numba import int64

from unprior.engine.cpu.kernels.tile import (
    BFLOAT16,
    FLOAT32,
    INT8,
    PAIRS,
    PER_WORD,
    TILE_ROWS,
    tile,
    widen,
)
from unprior.engine.cpu.kernels.vectors import (
    LANES,
    floats,
    kernel,
    load,
    load_some,
    store_some,
    transpose_8x8,
    unpack,
)

MOST_DEPTH = 768  # inputs summed in one go, so that a panel's part stays in the nearest cache
MOST_PANELS = 4  # in one task
WIDEN_FROM = 24  # rows, which repay widening a panel once for all of them
SCRATCH = 2 * MOST_PANELS * MOST_DEPTH * LANES


@kernel
def transpose(source, source_stride, target, target_stride, rows, columns):
    """Of 32-bit words. The rows and columns are the source's."""
    whole_rows, whole_columns = rows // 8 * 8, columns // 8 * 8
    for column in range(0, whole_columns, 8):
        for row in range(0, whole_rows, 8):
            transpose_8x8(
                source + (row * source_stride + column),
                source_stride,
                target + (column * target_stride + row),
                target_stride,
            )
    for row in range(rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            target[column * target_stride + row] = source[row * source_stride + column]


def repack(task, _, arguments):
    """Turn one panel's rows of a weight into the panel, or back."""
    rows, panels, outputs, words, back = unpack(arguments, "FFnnn")
    start, count = task * LANES * words, min(LANES, outputs - task * LANES)
    if back:
        transpose(panels + start, int64(LANES), rows + start, words, words, count)
    else:
        transpose(rows + start, words, panels + start, int64(LANES), count, words)


def linear_kernel(kind):
    """The kernel for one kind of weight. A task multiplies all rows by a `group` of panels."""
    count = PER_WORD[kind]
    factors = 1 if kind == PAIRS else count  # words of a row to each word of a panel

    def linear(task, scratch, arguments):
        x, out, rows, adds, group = unpack(arguments, "FFnnn")
        weight, packed, outputs, inputs, bias, scales = unpack(arguments + 5, "Fnnnnn")
        first, words = task * group * LANES, inputs // count
        end = min(first + group * LANES, outputs)
        depth = -(-inputs // (32 * -(-inputs // MOST_DEPTH))) * 32 // count  # in words
        tiles, stride = -(-rows // TILE_ROWS), words * factors
        step = -(-LANES // tiles) if packed else 0
        widens = kind > BFLOAT16 and rows >= WIDEN_FROM  # bfloat16 widens for nothing
        sums, wide = scratch + SCRATCH, scratch + SCRATCH // 2

        for start in range(0, words, depth):
            length = min(depth, words - start)
            panels, pitch = weight + (first * words + start * LANES), words
            if not packed:
                panels, pitch = scratch, length
                for column in range(first, end, LANES):
                    source, target = (
                        weight + (column * words + start),
                        scratch + (column - first) * length,
                    )
                    transpose(source, words, target, int64(LANES), min(LANES, end - column), length)
            if widens:
                for column in range(0, end - first, LANES):
                    for word in range(length):
                        target = wide + (column * length + word * LANES) * count
                        widen(kind, panels + (column * pitch + word * LANES), target)
                panels, pitch = wide, length * count

            # The part that follows a panel's, in this task or else in the next.
            later = LANES * (length if start + length < words else group * words - start)
            row = 0
            for number in range(tiles):
                height = (rows + number) // tiles  # as even as can be, since low tiles are slow
                part = x + (row * stride + start * factors)
                for column in range(first, end, LANES):
                    panel, width = panels + (column - first) * pitch, end - column
                    ahead = panel + (later + length * number * step) if step else panel
                    if widens:
                        tile(FLOAT32, height, part, stride, panel, pitch, ahead, step, sums, LANES)
                    else:
                        tile(kind, height, part, stride, panel, length, ahead, step, sums, LANES)
                    for at in range(height):
                        result, target = (
                            load(sums + at * LANES),
                            out + ((row + at) * outputs + column),
                        )
                        if kind == INT8:
                            result = result * load_some(floats(scales) + column, width)
                        if bias and not start:
                            result = result + load_some(floats(bias) + column, width)
                        if adds or start:
                            result = result + load_some(target, width)
                        store_some(target, result, width)
                row += height

    linear.__name__ += str(kind)
    return linear
