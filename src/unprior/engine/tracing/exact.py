"""Fills a grid exactly, with a run for each cell, or two if it is patched along paths."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unprior.engine.hooks.editing import Edit, HookedContext, Recording
from unprior.engine.hooks.sites import HEAD_SITES, Address
from unprior.engine.tracing.chunk import Cell, Chunk, PairRuns
from unprior.engine.tracing.grid_layout import GridLayout, Receiver, comes_after
from unprior.engine.tracing.tracer import Trace, Tracer, in_chunks, read_nothing, variant


class _Sender(NamedTuple):
    """One cell's patch, in one pair."""

    run: PairRuns
    column: int
    edit: Edit
    start: int

    def variant(self, edits: Iterable[Sequence[Edit]]) -> Trace:
        """A new branch of the pair's run, with some edits for each of its contexts."""
        branch = [(self.start, object())]
        return [variant(*each, branch) for each in zip(self.run.base, edits, strict=True)]


def base_addresses(tracer: Tracer, layout: GridLayout) -> set[Address]:
    """What is recorded of the run that is patched."""
    sent = {(layout.site, layer) for layer in layout.layers}
    edited = [*sent, *(receiver[:2] for receiver in layout.receivers)]
    resumed = {
        (point, layer)
        for site, layer in edited
        for point in ("resid_pre", tracer.extent(layer, site=site).first_point)
    }
    last = max((receiver.layer for receiver in layout.receivers), default=-1)
    return sent | resumed | {("attn_out", n) for n in range(min(layout.layers), last + 1)}


def patch_cells(chunk: Chunk, cells: Sequence[Cell]) -> None:
    """Fill some cells of the pairs' grids or, given none, all."""
    tracer, layout, bases = chunk.tracer, chunk.layout, [run.base for run in chunk.runs]
    base = chunk.recording(bases, base_addresses(tracer, layout))
    chunk.start_grids(chunk.measure(bases, tracer.extent(), hold=True))
    wanted: dict[int, list[int]] = defaultdict(list)
    for row, column in cells:
        wanted[row].append(column)
    for row, layer in enumerate(layout.layers):
        columns = wanted[row] if cells else range(len(layout.positions))
        ends = [x for x in layout.receivers if comes_after(x, layout.site, layer)]
        if not columns or (layout.receivers and not ends):
            continue
        senders = list(_senders(chunk, layer, columns))
        values: Iterable[float] = ()
        if ends:
            values = _along_paths(chunk, base, senders, layer, ends)
        elif variants := [x.variant([[x.edit]] * len(x.run.base)) for x in senders]:
            values = chunk.measure(variants, tracer.extent(layer, site=layout.site))
        for sender, value in zip(senders, values, strict=True):
            sender.run.result.patched.numpy()[row, sender.column] = value


def _senders(chunk: Chunk, layer: int, columns: Sequence[int]) -> Iterator[_Sender]:
    """The patches that can change a pair's metric."""
    site, units, points = chunk.layout.site, chunk.layout.units, chunk.tracer.points
    channels = {x: points.channels(site, layer, units[x] if units else None) for x in columns}
    values, only_last = chunk.donated.states[site, layer], points.stays_in_place(site, layer)
    for run in chunk.runs:
        differences = chunk.differences(run, run.base[0], [layer])[0]
        differs = differences.unflatten(1, (points.units(site, layer), -1)).ne(0).any(2).T.tolist()
        given, first = run.donated[0].rows, len(run.prompt) - 1 if only_last else 0
        for column in columns:
            unit, group = (units[column], run.groups[0]) if units else (0, run.groups[column])
            if rows := {x: given[x] for x in group if x >= first and differs[unit][x - run.start]}:
                edit = Edit(site, layer, rows, values, channels[column])
                yield _Sender(run, column, edit, min(rows))


def _along_paths(
    chunk: Chunk, base: Recording, senders: list[_Sender], layer: int, receivers: list[Receiver]
) -> Iterator[float]:
    """Record the receivers under each sender, with attention frozen. Then patch only those."""
    tracer, site = chunk.tracer, chunk.layout.site
    first = next(x for x in receivers if not any(comes_after(x, *y[:2]) for y in receivers))
    last = max(receiver.layer for receiver in receivers)
    sends_by_attention = site in (*HEAD_SITES, "attn_out")
    frozen = [
        number
        for number in range(layer + sends_by_attention, last + 1)
        if comes_after(("attn_out", number), site, layer)
    ]

    def sending(edit: Edit, own: HookedContext) -> list[Edit]:
        return [edit, *(Edit("attn_out", n, own.rows, base.states["attn_out", n]) for n in frozen)]

    def receiving(recording: Recording, sent: HookedContext) -> list[Edit]:
        states = recording.states
        return [Edit(x.site, x.layer, sent.rows, states[x[:2]], x.channels) for x in receivers]

    def tokens(sender: _Sender, _: _Sender) -> int:
        return len(sender.run.prompt) - tracer.first_recorded(sender.start)

    addresses = {receiver[:2] for receiver in receivers}
    for some in in_chunks(senders, tokens, tracer.tokens_at_once(addresses)):
        sent = [x.variant(sending(x.edit, own) for own in x.run.base) for x in some]
        recording = tracer.recording(sent, [each.start for each in some], addresses)
        tracer.run(sent, read_nothing, tracer.extent(layer, last, [0], site))
        received = [
            x.variant(receiving(recording, context) for context in trace)
            for x, trace in zip(some, sent, strict=True)
        ]
        yield from chunk.measure(received, tracer.extent(first.layer, site=first.site))
