"""Runs prompts on a hooked network: records them, then runs variants that branch from them.

A patch changes nothing below its layer or before its first position. So a variant is a branch of
the prefix tree that starts there, and whose pass resumes from that layer.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

import psutil
import torch
from torch import Tensor

from unprior.engine.hooks.editing import Edit, HookedContext, Recording
from unprior.engine.hooks.hook_points import with_hook_points
from unprior.engine.hooks.hooks import Extent
from unprior.engine.hooks.sites import SITES, Address
from unprior.engine.hooks.user_hooks import global_hooks
from unprior.engine.model import Model, checked_model
from unprior.engine.runners.base import Readout, Runner, inference, open_in_batches, summed
from unprior.engine.runners.limits import MIB, after_overflow, limits_for
from unprior.errors import UsageError

RECORDED_BYTES = 256 * MIB  # at once
GRAPH_BYTES = 384 * MIB  # what one backward pass keeps
GRAPH_WIDTHS = 32  # about what it keeps for a token and a layer, in widths of the stream

Trace = list[HookedContext]
"""One run of a prompt: a context for each distinct way in which its answers go on."""
Reader = Callable[[Iterable[Readout], Sequence[HookedContext]], Tensor]
"""Gives [contexts, ...], which is then summed over each trace's contexts."""
Branch = Sequence[tuple[int, Hashable]]
Item = TypeVar("Item")


class Tracer:
    """One runner for any number of traces, so that what they have in common is computed once."""

    def __init__(
        self, model: Model, sites: Iterable[str] = SITES, *, gradients: bool = False
    ) -> None:
        """It reads and changes only `sites`, and `resid_pre`."""
        backend = checked_model(model).backend()
        self.points, backend = with_hook_points(backend, SITES if gradients else sites)
        if backend.path != "tree" or backend.rope_switch:  # a model's own cache skips no layer
            backend = replace(backend, path="uncached", forks=None, cuda=None)
        self._backend = replace(backend, cuda=None) if gradients else backend
        if gradients and any(weight.is_inference() for weight in backend.network.parameters()):
            raise UsageError(
                "attribution needs gradients, and this model's weights were made under "
                "torch.inference_mode(): load it outside of that, or use the exact method"
            )
        unhooked = not (backend.guard.hooks or global_hooks())
        self._narrows = self.points.narrows and unhooked
        self._skips_attention = self.points.skips_attention and unhooked
        self._on_tree = backend.path == "tree" and unhooked  # a hook may move a context off it
        self._gradients, self.device = gradients, model.device
        self.value_bytes, self._cached_tokens = backend.network.dtype.itemsize, model.token_budget()
        self._batch_tokens, self._limits = model.batch_tokens(), limits_for(model.device)
        self._runner: Runner | None = None
        self._held: list[HookedContext] = []
        self._most_rows, self._last_rows = sys.maxsize, 1

    def trace(
        self, prompt: Sequence[int], answers: Sequence[Sequence[int]], pair: int = 0
    ) -> Trace:
        switch, longest = self._backend.rope_switch, max(map(len, answers), default=1)
        if len(prompt) <= (switch or 0) < len(prompt) + longest - 1:
            raise UsageError(
                f"an answer crosses position {switch}, where this model changes how "
                "it encodes the whole prompt: make the prompt a few tokens longer or shorter"
            )
        leads: dict[tuple[int, ...], dict[int, Sequence[int]]] = defaultdict(dict)
        for number, answer in enumerate(answers):
            leads[tuple(answer[:-1])][number] = answer
        return [
            HookedContext(
                [*prompt, *lead], len(lead) + 1, points=self.points, answers=own, pair=pair
            )
            for lead, own in (leads or {(): {}}).items()
        ]

    def first_recorded(self, start: int) -> int:
        """Off the tree every pass computes whole contexts, and needs all of their states."""
        return start if self._on_tree else 0

    def recording(
        self,
        traces: Iterable[Trace],
        starts: Iterable[int],
        addresses: Iterable[Address],
        *,
        gradients: bool = False,
    ) -> Recording:
        """Have the traces' next run keep their activations, each from a position on."""
        recording = Recording(addresses, self.device, gradients=gradients)
        # A shared token would sum its contexts' gradients, and LongRoPE encodes it by their length.
        apart = gradients or self._backend.path != "tree"
        for trace, start in zip(traces, starts, strict=True):
            for context in trace:
                recording.add(context, self.first_recorded(start), apart=apart)
        return recording

    def tokens_at_once(self, addresses: Iterable[Address]) -> int:
        """How many tokens may be recorded at these addresses, and stay cached."""
        width = sum(self.points.width(*address) for address in addresses)
        return min(self._cached_tokens // 2, RECORDED_BYTES // (width * self.value_bytes))

    def extent(
        self,
        first_layer: int = 0,
        last_layer: int = sys.maxsize,
        vocabulary: Sequence[int] | None = None,
        site: str = "resid_pre",
    ) -> Extent:
        """As much as this model can leave out, if the first layer's earliest edit is at `site`."""
        vocabulary, point = vocabulary if self._narrows else None, "resid_pre"
        if not self.points.resumable:
            return Extent(vocabulary=vocabulary)
        if site == "resid_post":
            point = site
        elif self._skips_attention and SITES.index(site) >= SITES.index("head"):
            point = "head" if self.points.has("head", first_layer) else point
        return Extent(first_layer, last_layer, vocabulary, point)

    def bands(self, tokens: int) -> list[range]:
        """The layers, in runs whose backward pass over so many tokens fits `GRAPH_BYTES`."""
        depth = size = len(self.points.layers)
        if self.points.resumable:
            size = min(depth, max(1, GRAPH_BYTES // self._graph_bytes(tokens, 1)))
        needed, free = self._graph_bytes(tokens, size), psutil.virtual_memory().available
        if self.device.type == "cpu" and needed > free:  # which raises no error of its own
            raise UsageError(
                f"attribution over {tokens:,} tokens takes about {needed / 1e9:.1f} GB, "
                f"and {free / 1e9:.1f} GB is free: name `positions` nearer the prompt's end"
            )
        return [range(depth)[first : first + size] for first in range(0, depth, size)]

    def run(
        self, traces: Sequence[Trace], read: Reader, extent: Extent, *, hold: bool = False
    ) -> Tensor:
        """What `read` makes of each trace. Held ones stay cached for variants, until `release`."""
        contexts = [context for trace in traces for context in trace]
        for context in contexts:
            context.extent = extent
        parts: list[Tensor] = []
        with self._mode():
            while len(contexts) > (done := sum(map(len, parts))):
                with suppress(torch.OutOfMemoryError):
                    self._run(contexts[done:], read, hold, parts)
                    break
                self._shrink(contexts[sum(map(len, parts))])
        values = torch.cat(parts)
        if len(contexts) == len(traces):
            return values
        lengths = torch.tensor([len(trace) for trace in traces], device=values.device)
        return torch.segment_reduce(values, "sum", lengths=lengths)

    def release(self) -> None:
        for context in self._held if self._runner else ():
            self._runner.close(context)  # type: ignore[union-attr]
        self._held = []

    def _run(
        self, contexts: list[HookedContext], read: Reader, hold: bool, parts: list[Tensor]
    ) -> None:
        runner, recording = self._started(), contexts[0].recording
        most_tokens = self._batch_tokens
        if backward := recording if recording and recording.with_gradients else None:
            first, last, *_ = contexts[0].extent
            each = self._graph_bytes(1, len(self.points.layers[first:][: last + 1 - first]))
            most_tokens = min(self._limits.pass_tokens, GRAPH_BYTES // each)
        for batch in open_in_batches(runner, contexts, most_tokens, self._most_rows):
            self._last_rows = len(batch)
            with torch.set_grad_enabled(bool(backward)):
                values = read(runner.run(batch, last=True), batch)
                if backward:
                    backward.backward(values.sum())
            parts.append(values.detach())
            for context in batch if hold else ():
                self._held.append(replace(context, recording=None))
                runner.open(self._held[-1])

    def _graph_bytes(self, tokens: int, layers: int) -> int:
        return tokens * layers * GRAPH_WIDTHS * self.points.width("resid_pre", 0) * self.value_bytes

    def _started(self) -> Runner:
        """The runner. A new one first computes again what the last one held."""
        if self._runner is None:
            runner = self._backend.new_runner(limits=self._limits)
            for context in self._held:
                runner.open(context)
                read_nothing(runner.run([context], last=True), [])
            self._runner = runner
        return self._runner

    def _shrink(self, failed: HookedContext) -> None:
        """Go on in batches and passes of half the size, after memory has run out."""
        self._runner = None  # a pass that broke off leaves its cache half written
        if failed.recording:
            failed.recording.forget_graph()
        limits, rows = after_overflow(
            self._limits, self._last_rows, len(failed.tokens), self.device
        )
        if self._last_rows > 1:
            self._most_rows = rows
        self._limits, self._last_rows = limits, 1

    @contextmanager
    def _mode(self) -> Iterator[None]:
        """What is cached in inference mode could take no part in a backward pass."""
        with inference(), torch.inference_mode(not self._gradients), torch.no_grad():
            yield


def variant(base: HookedContext, edits: Sequence[Edit], branch: Branch) -> HookedContext:
    """A recorded context under edits. Variants share states as far as their tags are equal."""
    return replace(base, edits=edits, branch=(*base.branch, *branch), base=base, recording=None)


def read_answers(
    count: int, readouts: Iterable[Readout], contexts: Sequence[HookedContext]
) -> Tensor:
    """[contexts, answer, 2]: the summed log-probability and logit, or 0 for another's answer.

    Under a vocabulary, only differences between one position's log-probabilities mean anything.
    """
    vocabulary = contexts[0].extent.vocabulary
    column = {token: at for at, token in enumerate(vocabulary or ())}
    firsts = accumulate((context.reads for context in contexts), initial=0)
    uses: dict[int, list[int]] = defaultdict(list)  # answers that go on alike share their reads
    cells, continuations, used = [], [], 0
    for number, (context, first) in enumerate(zip(contexts, firsts, strict=False)):
        for answer, tokens in context.answers.items():
            cells.append(number * count + answer)
            continuations.append([column[token] for token in tokens] if vocabulary else tokens)
            for read in range(first, first + len(tokens)):
                uses[read].append(used)
                used += 1

    def for_each_answer(readout: Readout) -> Readout:
        rows = [row for read, row in zip(*readout[1:], strict=True) for _ in uses[read]]
        return Readout(readout.logits, [use for read in readout.reads for use in uses[read]], rows)

    values = torch.zeros(len(contexts) * count, 2, dtype=torch.float64)
    values[cells] = summed(map(for_each_answer, readouts), continuations)
    return values.view(len(contexts), count, 2)


def read_nothing(readouts: Iterable[Readout], contexts: Sequence[HookedContext]) -> Tensor:
    for _ in readouts:
        pass
    return torch.zeros(len(contexts))


def in_chunks(
    items: Sequence[Item], cost: Callable[[Item, Item], int], budget: int, most: int = sys.maxsize
) -> Iterator[list[Item]]:
    """Runs of items within a budget. `cost` gets the item before too. A run's first is free."""
    chunk: list[Item] = []
    spent = 0
    for item in items:
        spent += cost(item, chunk[-1]) if chunk else 0
        if spent > budget or len(chunk) == most:
            yield chunk
            chunk, spent = [], 0
        chunk.append(item)
    if chunk:
        yield chunk
