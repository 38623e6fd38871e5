"""Fills a grid for each of many pairs: exactly, along paths, or by attribution."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unprior.engine.hooks.editing import Edit, HookedContext, Recording, stacked
from unprior.engine.hooks.sites import HEAD_SITES, Address
from unprior.engine.model import Model
from unprior.engine.tokenization import shared_length
from unprior.engine.tracing.grid_layout import EncodedPair, GridLayout, Receiver, comes_after
from unprior.engine.tracing.metrics import metric_reader, read_logits, read_margins
from unprior.engine.tracing.tracer import Reader, Trace, Tracer, in_chunks, read_nothing, variant

MOST_PAIRS = 64  # at once: each may keep a row of logits

Cell = tuple[int, int]  # a row and a column of the grid


class PairResult(NamedTuple):
    """One pair's metric, in its two prompts and under each patch."""

    clean: float
    corrupted: float
    patched: Tensor  # [layer, column]

    @staticmethod
    def from_lists(clean: Any, corrupted: Any, patched: Any) -> "PairResult":
        return PairResult(clean, corrupted, torch.tensor(patched, dtype=torch.float32))


def patch_pairs(
    model: Model, layout: GridLayout, pairs: Sequence[EncodedPair], cells: Sequence[Cell] = ()
) -> list[PairResult]:
    """Each pair's grid. Given `cells`, only those are patched, and exactly."""
    estimating = layout.method == "attribution" and not cells
    sent, kept = _addresses(layout, estimating)
    tracer = Tracer(model, [site for site, _ in kept], gradients=estimating)
    runs = [_PairRuns.of(layout, pair) for pair in pairs]

    def tokens(run: _PairRuns, before: _PairRuns) -> int:
        start = tracer.first_recorded(run.start)
        return len(run.prompt) - min(start, shared_length(run.prompt, before.prompt))

    # Neighbours share openings, and answers of one token need only two logits.
    order = sorted(runs, key=lambda run: (run.has_long_answer, run.prompt))
    budget = tracer.tokens_at_once([*sent, *kept, *(sent if estimating else ())]) // 2
    for together in in_chunks(order, tokens, budget, MOST_PAIRS):
        chunk = _Chunk(tracer, layout, together, estimating)
        if estimating:
            chunk.estimate()
        else:
            chunk.patch(cells)
        chunk.close()
    return [run.result for run in runs]


def _addresses(layout: GridLayout, estimating: bool) -> tuple[set[Address], set[Address]]:
    """What is recorded of the donor's run, and of the run that is patched."""
    sent: set[Address] = {(layout.site, layer) for layer in layout.layers}
    if estimating:
        return sent, sent
    ends = [receiver.layer for receiver in layout.receivers]
    resumed = {("resid_pre", layer) for layer in (*layout.layers, *ends)}
    frozen = {("attn_out", n) for n in range(min(layout.layers), max(ends, default=-1) + 1)}
    return sent, sent | resumed | frozen


@dataclass(eq=False)
class _PairRuns:
    """A pair's two runs: the donor's, and that of the `prompt` which is patched."""

    pair: EncodedPair
    donor: list[int]
    prompt: list[int]
    groups: list[list[int]]
    """For each column, its positions from where the prompts part. Before it the runs are one."""
    start: int
    donated: Trace = None  # type: ignore[assignment]
    base: Trace = None  # type: ignore[assignment]
    result: PairResult = None  # type: ignore[assignment]

    @staticmethod
    def of(layout: GridLayout, pair: EncodedPair) -> "_PairRuns":
        donor, prompt = layout.sides(pair)
        agreed, length = shared_length(donor, prompt), len(prompt)
        groups = [
            sorted({at for p in group if (at := p + length if p < 0 else p) >= agreed})
            for group in (layout.positions[:1] if layout.units else layout.positions)
        ]
        start = min((group[0] for group in groups if group), default=length - 1)
        return _PairRuns(pair, donor, prompt, groups, start)

    @property
    def has_long_answer(self) -> bool:
        return any(len(answer) > 1 for answer in self.pair.answers)


class _Sender(NamedTuple):
    """One cell's patch, in one pair."""

    run: _PairRuns
    column: int
    edit: Edit
    start: int

    def variant(self, edits: Iterable[Sequence[Edit]]) -> Trace:
        """A new branch of the pair's run, with some edits for each of its contexts."""
        branch = [(self.start, object())]
        return [variant(*each, branch) for each in zip(self.run.base, edits, strict=True)]


class _Chunk:
    """Some pairs, whose unpatched runs are recorded and stay cached."""

    def __init__(
        self, tracer: Tracer, layout: GridLayout, runs: list[_PairRuns], estimating: bool
    ) -> None:
        self._tracer, self._points, self._layout, self._runs = tracer, tracer.points, layout, runs
        self._read, self._vocabulary = self._reader()
        for run in runs:
            answers = run.pair.answers if layout.metric == "margin" else []
            run.donated, run.base = (
                tracer.trace(tokens, answers, run.pair.number) for tokens in (run.donor, run.prompt)
            )
        sent, kept = _addresses(layout, estimating)
        self._donated, given = self._record([run.donated for run in runs], sent, gradients=False)
        if estimating:
            self._cache_openings()
        self._base, own = self._record([run.base for run in runs], kept, gradients=estimating)
        shape = len(layout.layers), len(layout.positions)
        for run, *values in zip(runs, given, own, strict=True):
            clean, corrupted = values if layout.direction == "denoising" else values[::-1]
            unchanged = torch.full(shape, values[1], dtype=torch.float32)
            run.result = PairResult(clean, corrupted, unchanged)

    def close(self) -> None:
        self._tracer.release()
        for run in self._runs:
            run.donated = run.base = []  # frees the recordings

    def _cache_openings(self) -> None:
        """Compute what lies before the patches now, so that the backward pass need not keep it."""
        openings = [
            self._tracer.trace(run.prompt[: run.start], [])
            for run in self._runs
            if self._tracer.first_recorded(run.start) > shared_length(run.donor, run.prompt)
        ]
        if openings:
            self._tracer.run(openings, read_nothing, self._tracer.extent(vocabulary=[0]), hold=True)

    def _reader(self) -> tuple[Reader, list[int] | None]:
        """How to measure, and the tokens whose logits are enough for that."""
        pairs = [run.pair for run in self._runs]
        if self._layout.metric != "margin":
            traces = [self._tracer.trace(pair.clean, []) for pair in pairs]
            logits = self._tracer.run(traces, read_logits, self._tracer.extent(), hold=True)
            return metric_reader(self._layout.metric, pairs, logits), None
        if any(run.has_long_answer for run in self._runs):
            return read_margins, None
        return read_margins, sorted({answer[0] for pair in pairs for answer in pair.answers})

    def _record(
        self, traces: list[Trace], addresses: set[Address], *, gradients: bool
    ) -> tuple[Recording, list[float]]:
        starts = [run.start for run in self._runs]
        recording = self._tracer.recording(traces, starts, addresses, gradients=gradients)
        return recording, self._measure(traces, 0, hold=not gradients)

    def _measure(self, traces: list[Trace], first_layer: int, *, hold: bool = False) -> list[float]:
        extent = self._tracer.extent(first_layer, vocabulary=self._vocabulary)
        return self._tracer.run(traces, self._read, extent, hold=hold).float().tolist()

    def _differences(self, run: _PairRuns, context: HookedContext, layers: list[int]) -> Tensor:
        """The donor's activations less the context's: [layer, position from the start, width]."""
        given, own = (
            self._stacked(recording.states, run, each, layers)
            for recording, each in ((self._donated, run.donated[0]), (self._base, context))
        )
        return given - own

    def _stacked(
        self, kept: dict[Address, Tensor], run: _PairRuns, context: HookedContext, layers: list[int]
    ) -> Tensor:
        rows = [context.rows[position] for position in range(run.start, len(run.prompt))]
        return stacked(kept, self._layout.site, layers, rows).float()

    def estimate(self) -> None:
        """To first order, a patch changes the metric by (donor - own) · gradient."""
        layout, layers = self._layout, self._layout.layers
        count = self._points.units(layout.site, layers[0])
        for run in self._runs:
            for context in run.base:
                gradients = self._stacked(self._base.gradients, run, context, layers)
                products = self._differences(run, context, layers) * gradients
                effects = products.unflatten(2, (count, -1)).sum(3).cpu()  # [layer, position, unit]
                for column, group in enumerate(run.groups):
                    if not group:
                        continue
                    total = effects[:, [position - run.start for position in group]].sum(1)
                    if layout.units:
                        run.result.patched.add_(total[:, layout.units])
                    else:
                        run.result.patched[:, column] += total[:, 0]

    def patch(self, cells: Sequence[Cell]) -> None:
        wanted: dict[int, list[int]] = defaultdict(list)
        for row, column in cells:
            wanted[row].append(column)
        for row, layer in enumerate(self._layout.layers):
            columns = wanted[row] if cells else range(len(self._layout.positions))
            ends = [x for x in self._layout.receivers if comes_after(x, self._layout.site, layer)]
            if not columns or (self._layout.receivers and not ends):
                continue
            senders = [each for run in self._runs for each in self._senders(run, layer, columns)]
            work = self._along_paths(senders, layer, ends) if ends else self._alone(senders, layer)
            for sender, value in zip(senders, work, strict=True):
                sender.run.result.patched[row, sender.column] = value

    def _senders(self, run: _PairRuns, layer: int, columns: Sequence[int]) -> Iterator[_Sender]:
        """The patches that can change the pair's metric."""
        site, units, points = self._layout.site, self._layout.units, self._points
        differences = self._differences(run, run.base[0], [layer])[0]
        differs = differences.unflatten(1, (points.units(site, layer), -1)).ne(0).any(2).T.tolist()
        values, given = self._donated.states[site, layer], run.donated[0].rows
        for column in columns:
            unit, group = (units[column], run.groups[0]) if units else (None, run.groups[column])
            rows = {at: given[at] for at in group if differs[unit or 0][at - run.start]}
            if rows and (len(run.prompt) - 1 in rows or not points.stays_in_place(site, layer)):
                edit = Edit(site, layer, rows, values, points.channels(site, layer, unit))
                yield _Sender(run, column, edit, min(rows))

    def _alone(self, senders: list[_Sender], layer: int) -> list[float]:
        variants = [each.variant([[each.edit]] * len(each.run.base)) for each in senders]
        return self._measure(variants, layer) if variants else []

    def _along_paths(
        self, senders: list[_Sender], layer: int, receivers: list[Receiver]
    ) -> Iterator[float]:
        """Record the receivers under each sender, with attention frozen. Then patch only those."""
        tracer, site = self._tracer, self._layout.site
        first, last = min(x.layer for x in receivers), max(x.layer for x in receivers)
        sends_by_attention = site in (*HEAD_SITES, "attn_out")
        frozen = [
            number
            for number in range(layer + sends_by_attention, last + 1)
            if comes_after(("attn_out", number), site, layer)
        ]

        def sending(edit: Edit, base: HookedContext) -> list[Edit]:
            states = self._base.states
            return [edit, *(Edit("attn_out", n, base.rows, states["attn_out", n]) for n in frozen)]

        def receiving(recording: Recording, sent: HookedContext) -> list[Edit]:
            states = recording.states
            return [Edit(x.site, x.layer, sent.rows, states[x[:2]], x.channels) for x in receivers]

        def tokens(sender: _Sender, _: _Sender) -> int:
            return len(sender.run.prompt) - tracer.first_recorded(sender.start)

        addresses = {receiver[:2] for receiver in receivers}
        for some in in_chunks(senders, tokens, tracer.tokens_at_once(addresses)):
            sent = [x.variant(sending(x.edit, base) for base in x.run.base) for x in some]
            recording = tracer.recording(sent, [each.start for each in some], addresses)
            tracer.run(sent, read_nothing, tracer.extent(layer, last, vocabulary=[0]))
            received = [
                x.variant(receiving(recording, context) for context in trace)
                for x, trace in zip(some, sent, strict=True)
            ]
            yield from self._measure(received, first)
