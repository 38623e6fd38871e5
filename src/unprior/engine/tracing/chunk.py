"""Some pairs that are patched together, and what the exact and the estimated grid both need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unprior.engine.hooks.editing import HookedContext, Recording, stacked
from unprior.engine.hooks.hooks import Extent
from unprior.engine.hooks.sites import Address
from unprior.engine.tokenization import shared_length
from unprior.engine.tracing.grid_layout import EncodedPair, GridLayout
from unprior.engine.tracing.metrics import metric_reader, read_logits, read_margins
from unprior.engine.tracing.tracer import Reader, Trace, Tracer, read_nothing

Cell = tuple[int, int]  # a row and a column of the grid


class PairResult(NamedTuple):
    """One pair's metric, in its two prompts and under each patch."""

    clean: float
    corrupted: float
    patched: Tensor  # [layer, column]

    @staticmethod
    def from_lists(clean: Any, corrupted: Any, patched: Any) -> "PairResult":
        return PairResult(clean, corrupted, torch.tensor(patched, dtype=torch.float32))


@dataclass(eq=False)
class PairRuns:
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
    def of(layout: GridLayout, pair: EncodedPair) -> "PairRuns":
        donor, prompt = layout.sides(pair)
        agreed, length = shared_length(donor, prompt), len(prompt)
        groups = [
            sorted({at for p in group if (at := p + length if p < 0 else p) >= agreed})
            for group in (layout.positions[:1] if layout.units else layout.positions)
        ]
        start = min((group[0] for group in groups if group), default=length - 1)
        return PairRuns(pair, donor, prompt, groups, start)

    @property
    def has_long_answer(self) -> bool:
        return any(len(answer) > 1 for answer in self.pair.answers)


class Chunk:
    """Some pairs, with their openings cached and their donors' activations recorded."""

    def __init__(self, tracer: Tracer, layout: GridLayout, runs: list[PairRuns]) -> None:
        self.tracer, self.layout, self.runs = tracer, layout, runs
        openings = [
            tracer.trace(run.prompt[: run.start], [])
            for run in runs
            if tracer.first_recorded(run.start)
        ]
        if openings:  # so that no later pass records them, or keeps them for its gradients
            tracer.run(openings, read_nothing, tracer.extent(vocabulary=[0]), hold=True)
        self._read, self._vocabulary = self._reader()
        for run in runs:
            answers = run.pair.answers if layout.metric == "margin" else []
            run.donated, run.base = (
                tracer.trace(tokens, answers, run.pair.number) for tokens in (run.donor, run.prompt)
            )
        donors = [run.donated for run in runs]
        self.donated = self.recording(donors, [(layout.site, layer) for layer in layout.layers])
        self._donor_values = self.measure(donors, tracer.extent())

    def recording(
        self, traces: list[Trace], addresses: Iterable[Address], *, gradients: bool = False
    ) -> Recording:
        """Have a trace for each pair keep its activations, from the pair's first patch on."""
        starts = [run.start for run in self.runs]
        return self.tracer.recording(traces, starts, addresses, gradients=gradients)

    def measure(self, traces: list[Trace], extent: Extent, *, hold: bool = False) -> list[float]:
        """Each trace's metric."""
        extent = extent._replace(vocabulary=self._vocabulary)
        return self.tracer.run(traces, self._read, extent, hold=hold).float().tolist()

    def start_grids(self, unpatched: list[float]) -> None:
        """Give each pair a result, in which every cell holds the metric under no patch."""
        shape = len(self.layout.layers), len(self.layout.positions)
        for run, *values in zip(self.runs, self._donor_values, unpatched, strict=True):
            clean, corrupted = values if self.layout.direction == "denoising" else values[::-1]
            unchanged = torch.full(shape, values[1], dtype=torch.float32)
            run.result = PairResult(clean, corrupted, unchanged)

    def differences(self, run: PairRuns, context: HookedContext, layers: list[int]) -> Tensor:
        """The donor's activations less a recorded context's, as from `stacked`."""
        given, own = (
            self.stacked(each.recording.states, run, each, layers)  # type: ignore[union-attr]
            for each in (run.donated[0], context)
        )
        return given - own

    def stacked(
        self, kept: dict[Address, Tensor], run: PairRuns, context: HookedContext, layers: list[int]
    ) -> Tensor:
        """What is kept of a context at the grid's site: [layer, position from the start, width]."""
        rows = [context.rows[position] for position in range(run.start, len(run.prompt))]
        return stacked(kept, self.layout.site, layers, rows).float()

    def close(self) -> None:
        self.tracer.release()
        del self.donated
        for run in self.runs:
            run.donated = run.base = []  # frees the recordings

    def _reader(self) -> tuple[Reader, Sequence[int] | None]:
        """How to measure, and the tokens whose logits are enough for that."""
        tracer, pairs = self.tracer, [run.pair for run in self.runs]
        if self.layout.metric != "margin":
            traces = [tracer.trace(pair.clean, []) for pair in pairs]
            logits = tracer.run(traces, read_logits, tracer.extent())
            return metric_reader(self.layout.metric, pairs, logits), None
        if any(run.has_long_answer for run in self.runs):
            return read_margins, None
        tokens = sorted({answer[0] for pair in pairs for answer in pair.answers})
        return read_margins, tracer.extent(vocabulary=tokens).vocabulary
