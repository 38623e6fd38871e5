"""The draw: one token for each row, from random numbers that the row brings."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

BLOCK = 128  # divides most vocabularies
NO_TOKEN = -1  # for a row that holds NaN or is all -inf


def noise_width(vocab: int) -> int:
    """How many uniform numbers one draw takes."""
    return BLOCK + math.ceil(vocab / BLOCK)


def draw(logits: Tensor, noise: Tensor) -> Tensor:
    """Sample from logits [batch, vocab], given uniform noise [batch, noise_width(vocab)].

    The Gumbel-max trick picks a block of the vocabulary, and then a token in it. Its winner changes
    only on a near tie, so rounding, which differs from batch to batch, almost never shows. With a
    cumulative sum, every boundary in the tail would move.
    """
    probabilities, (rows, vocab) = logits.softmax(1, dtype=torch.float32), logits.shape
    if vocab % BLOCK:
        probabilities = pad(probabilities, (0, -vocab % BLOCK))
    blocks = probabilities.view(rows, -1, BLOCK)
    times = -noise.clamp(min=1e-30).log()

    lead, block = (blocks.sum(2) / times[:, BLOCK:]).max(1)
    within = (blocks[torch.arange(rows, device=block.device), block] / times[:, :BLOCK]).argmax(1)
    return _checked(block * BLOCK + within, lead)


def best(logits: Tensor) -> Tensor:
    top, tokens = logits.max(1)
    return _checked(tokens, top)


def leave_only(logits: Tensor, rows: Sequence[int], tokens: Sequence[int]) -> None:
    """Make each row's token certain, so that another engine's draw can give nothing else."""
    logits[list(rows)] = -torch.inf
    logits[list(rows), list(tokens)] = 0


def _checked(tokens: Tensor, scores: Tensor) -> Tensor:
    return tokens.masked_fill(~scores.isfinite(), NO_TOKEN)
