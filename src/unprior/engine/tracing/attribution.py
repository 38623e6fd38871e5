"""Estimates a grid: to first order, a patch changes the metric by (donor - own) · gradient."""

from unprior.engine.hooks.editing import HookedContext
from unprior.engine.tracing.chunk import Chunk, PairRuns
from unprior.engine.tracing.tracer import variant


def estimate(chunk: Chunk) -> None:
    """Fill the pairs' grids, from a backward pass through each band of layers, top first.

    Short prompts take one band. Otherwise each is run again from the stream that enters it, and
    hands its gradients there to the band below.
    """
    tracer, layout, bases = chunk.tracer, chunk.layout, [run.base for run in chunk.runs]
    bands = tracer.bands(max(len(x.prompt) - tracer.first_recorded(x.start) for x in chunk.runs))
    bands = [band for band in bands if band.stop > min(layout.layers)]
    if entries := [("resid_pre", band.start) for band in bands if band.start]:
        chunk.recording(bases, entries)
        chunk.measure(bases, tracer.extent())
    seed = None
    for band in reversed(bands):
        layers = [layer for layer in layout.layers if layer in band]
        traces = [[variant(context, (), ()) for context in base] for base in bases]
        ends = [x for x in entries if x[1] in (band.start, band.stop)]
        addresses = [*ends, *((layout.site, layer) for layer in layers)]
        recording = chunk.recording(traces, addresses, gradients=True)
        recording.seed = seed
        values = chunk.measure(traces, tracer.extent(band.start, band.stop - 1))
        if band is bands[-1]:
            chunk.start_grids(values)
        for run, trace in zip(chunk.runs, traces, strict=True):
            for context in trace if layers else ():
                _add_estimates(chunk, run, context, band)
        if band.start:
            seed = ends[0], recording.gradients[ends[0]]


def _add_estimates(chunk: Chunk, run: PairRuns, context: HookedContext, band: range) -> None:
    layout, grid = chunk.layout, run.result.patched
    rows = [row for row, layer in enumerate(layout.layers) if layer in band]
    layers = [layout.layers[row] for row in rows]
    gradients = chunk.stacked(context.recording.gradients, run, context, layers)  # type: ignore[union-attr]
    products = chunk.differences(run, context, layers) * gradients
    count = chunk.tracer.points.units(layout.site, layers[0])
    effects = products.unflatten(2, (count, -1)).sum(3).cpu()  # [layer, position, unit]
    for column, group in enumerate(run.groups):
        if not group:
            continue
        total = effects[:, [position - run.start for position in group]].sum(1)
        if layout.units:
            grid[rows] += total[:, layout.units]
        else:
            grid[rows, column] += total[:, 0]
