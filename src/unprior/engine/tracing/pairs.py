"""Fills a grid for each of many pairs, in chunks whose recordings fit in memory."""

from collections.abc import Sequence

from unprior.engine.hooks.sites import SITES
from unprior.engine.model import Model
from unprior.engine.tokenization import shared_length
from unprior.engine.tracing.attribution import estimate
from unprior.engine.tracing.chunk import Cell, Chunk, PairResult, PairRuns
from unprior.engine.tracing.exact import base_addresses, patch_cells
from unprior.engine.tracing.grid_layout import EncodedPair, GridLayout
from unprior.engine.tracing.tracer import Tracer, in_chunks

MOST_PAIRS = 64  # at once: each may keep a row of logits


def patch_pairs(
    model: Model, layout: GridLayout, pairs: Sequence[EncodedPair], cells: Sequence[Cell] = ()
) -> list[PairResult]:
    """Each pair's grid. Given `cells`, only those are patched, and exactly."""
    estimating = layout.method == "attribution" and not cells
    tracer = Tracer(model, SITES if layout.receivers else [layout.site], gradients=estimating)
    runs = [PairRuns.of(layout, pair) for pair in pairs]

    def tokens(run: PairRuns, before: PairRuns) -> int:
        start = tracer.first_recorded(run.start)
        return len(run.prompt) - min(start, shared_length(run.prompt, before.prompt))

    sent = [(layout.site, layer) for layer in layout.layers]
    own = sent * 2 if estimating else base_addresses(tracer, layout)  # states, and gradients
    # Neighbours share openings, and answers of one token need only two logits.
    order = sorted(runs, key=lambda run: (run.has_long_answer, run.prompt))
    for some in in_chunks(order, tokens, tracer.tokens_at_once([*sent, *own]) // 2, MOST_PAIRS):
        chunk = Chunk(tracer, layout, some)
        if estimating:
            estimate(chunk)
        else:
            patch_cells(chunk, cells)
        chunk.close()
    return [run.result for run in runs]
