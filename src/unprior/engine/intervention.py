"""One prompt's run, whose activations can be read, and replaced in any number of variants.

A patch changes nothing below its layer or before its first position. So a variant is a branch of
the prefix tree that starts there, and whose pass resumes from that layer. Patches that begin alike
share that branch until they differ.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, TypeVar, get_args
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from unprior.engine.hooks.hook_points import find_hook_points
from unprior.engine.hooks.hooks import HookPoints, Listener, hooked, listening
from unprior.engine.hooks.user_hooks import hooks_suspended
from unprior.engine.model import Model
from unprior.engine.runners.backend import Backend
from unprior.engine.runners.base import Context, Place, Runner, inference, open_in_batches, summed
from unprior.engine.runners.limits import after_overflow, limits_for
from unprior.errors import UsageError

Site = Literal["resid_pre", "resid_mid", "resid_post", "attn_out", "mlp_out", "head"]
SITES: tuple[Site, ...] = get_args(Site)

# What a sublayer adds to the stream, after any norm or scaling, lies between two hook points.
BETWEEN = {"attn_out": ("resid_pre", "resid_mid"), "mlp_out": ("resid_mid", "resid_post")}


@dataclass(frozen=True, eq=False)
class Patch:
    """Values to write over the activations at some positions of one site and layer."""

    site: Site
    layer: int
    positions: Sequence[int]
    values: Tensor
    """[positions, width], from `Run.at` on any donors."""
    head: int | None = None
    """At the site `head`, the one head to take from `values`."""

    @cached_property
    def rows(self) -> dict[int, int]:
        """For each position, its row of `values`."""
        return {position: row for row, position in enumerate(self.positions)}


class Answers(NamedTuple):
    """The scores of a run's answers. Each is [..., answer], summed over an answer's tokens."""

    log_probabilities: Tensor
    logits: Tensor


@dataclass(eq=False)
class Variant(Context):
    """The prompt and one answer, under one patch or none."""

    answer: int = 0
    patch: Patch | None = None
    index: int = 0  # the patch's, in the caller's list


# Gets a hook point, a layer, its activations, and the token that each of their rows belongs to.
Visit = Callable[[str, int, Tensor, Sequence[Place]], None]
Result = TypeVar("Result")


class Run:
    """Runs a prompt, scores `answers` after it, and keeps its activations at `sites`."""

    @inference()
    def __init__(
        self,
        model: Model,
        prompt: Sequence[int],
        answers: Sequence[Sequence[int]],
        sites: Iterable[Site],
    ) -> None:
        self._prompt, self._answers, sites = list(prompt), answers, {"resid_pre", *sites}
        if unknown := sites.difference(SITES):
            raise UsageError(f"unknown site {unknown.pop()!r}: choose from {', '.join(SITES)}")
        self._sites = sites
        self._architecture, self._batch_tokens = model.architecture, model.batch_tokens()
        backend = model.backend()
        if len(prompt) <= (backend.rope_switch or 0) < len(prompt) + max(map(len, answers)) - 1:
            raise UsageError(
                f"an answer crosses position {backend.rope_switch}, where this model changes how "
                "it encodes the whole prompt: make the prompt a few tokens longer or shorter"
            )
        self._points, backend = _with_hook_points(backend)
        self.layers = len(self._points.extras)
        self.heads: int = getattr(
            backend.network.config.get_text_config(), "num_attention_heads", 0
        )
        self._new_runner = backend.new_runner
        self._device, self._limits = model.device, limits_for(model.device)
        self._runner: Runner | None = None
        self._most_rows, self._last_rows = sys.maxsize, 1
        # By hook point and layer, on the first device: a row for each distinct token.
        self._states: dict[tuple[str, int], Tensor] = {}
        self._rows: dict[tuple[int, ...], int] = {}
        for answer in answers:
            for end in range(1, len(answer)):
                self._rows.setdefault(tuple(answer[:end]), len(prompt) + len(self._rows))

        self._kept = {
            (point, layer)
            for layer in range(self.layers)
            for site in sites
            if self._points.has(site, layer)
            for point in self._hook_points(site, layer)
        }
        self._unpatched = self._retrying_smaller(partial(self._start, self._keep))
        self.answers = Answers(*self._unpatched.T)

    def has(self, site: Site, layer: int) -> bool:
        return self._points.has(site, layer)

    def at(self, site: Site, layer: int, positions: Iterable[int] | None = None) -> Tensor:
        """Activations [position, width]. At the site `head`, the heads lie side by side."""
        check_indices("layer", [layer], self.layers)
        if site not in self._sites:
            raise UsageError(f"this run did not keep {site}: name it in `sites`")
        if not self.has(site, layer):
            sites = ", ".join(other for other in SITES if self.has(other, layer))
            raise UsageError(
                f"layer {layer} of this {self._architecture} model has no {site}: it has {sites}"
            )
        rows = slice(None) if positions is None else list(positions)
        points = self._hook_points(site, layer)
        states = [self._states[point, layer][: len(self._prompt)][rows] for point in points]
        return states[1] - states[0] if states[1:] else states[0]

    @inference()
    def patched(self, patches: Sequence[Patch]) -> Answers:
        """The answers under each patch, applied alone: [patch, answer]."""
        results = self._unpatched.repeat(len(patches), 1, 1)
        by_layer: dict[int, list[int]] = defaultdict(list)
        for index, patch in enumerate(patches):
            if self._matters(patch):
                by_layer[patch.layer].append(index)
        for layer, indices in by_layer.items():
            waiting = deque(each for at in indices for each in self._variants(patches[at], at))
            self._retrying_smaller(partial(self._read_patched, waiting, layer, results))
        return Answers(*results.unbind(-1))

    def _retrying_smaller(self, work: Callable[[], Result]) -> Result:
        """Repeats `work`, in batches and passes of half the size, while memory runs out."""
        while True:
            with suppress(torch.OutOfMemoryError):
                return work()
            self._runner = None  # a pass that broke off leaves its store half written
            tokens = len(self._prompt) + max(map(len, self._answers)) - 1
            self._limits, rows = after_overflow(self._limits, self._last_rows, tokens, self._device)
            if self._last_rows > 1:
                self._most_rows = rows

    def _start(self, visit: Visit) -> Tensor:
        """The unpatched answers. Their contexts stay open, for every branch to grow from."""
        self._runner, self._last_rows = self._new_runner(limits=self._limits), 1
        base = list(self._variants(None))
        for variant in base:
            self._runner.open(variant)
        return self._read(base, visit, first_layer=0)

    def _read_patched(self, waiting: deque[Variant], layer: int, results: Tensor) -> None:
        if self._runner is None:
            self._start(lambda *_: None)
        assert self._runner is not None
        for batch in open_in_batches(self._runner, [*waiting], self._batch_tokens, self._most_rows):
            self._last_rows = len(batch)
            values = self._read(batch, partial(self._replace, layer), self._first_layer(layer))
            results[[each.index for each in batch], [each.answer for each in batch]] = values
            for _ in batch:
                waiting.popleft()

    def _hook_points(self, site: Site, layer: int) -> tuple[str, ...]:
        """The hook point that a site is read at, or the two that it is the difference of."""
        return BETWEEN[site] if site in BETWEEN and not self._points.outputs[layer] else (site,)

    def _first_layer(self, patched_layer: int) -> int:
        return patched_layer if self._points.resumable else 0

    def _columns(self, patch: Patch) -> slice:
        if patch.head is None:
            return slice(None)
        size = patch.values.shape[1] // self.heads
        return slice(patch.head * size, (patch.head + 1) * size)

    def _matters(self, patch: Patch) -> bool:
        """Whether a patch can change the answers. Refuses one that does not fit this run."""
        check_indices("position", patch.positions, len(self._prompt))
        if patch.head is not None:
            check_indices("head", [patch.head], self.heads)
        own, columns = self.at(patch.site, patch.layer, patch.positions), self._columns(patch)
        if own.shape != patch.values.shape:
            raise UsageError(
                "a patch needs a row of values, as wide as its site, for each position"
            )
        # Past the last attention, a position reaches the output only if it is read itself.
        past_attention = patch.layer == self.layers - 1 and patch.site != "resid_pre"
        if past_attention and len(self._prompt) - 1 not in patch.positions:
            return False
        return not torch.equal(own[:, columns], patch.values[:, columns])

    def _variants(self, patch: Patch | None, index: int = 0) -> Iterator[Variant]:
        branch = self._branch(patch) if patch else ()
        for number, answer in enumerate(self._answers):
            tokens = [*self._prompt, *answer[:-1]]
            yield Variant(
                tokens, len(answer), branch=branch, answer=number, patch=patch, index=index
            )

    def _branch(self, patch: Patch) -> tuple[tuple[int, Hashable], ...]:
        """A tag for each patched position, equal only where the same values are written."""
        where = patch.site, patch.layer, patch.head, patch.values.dtype
        rows = patch.values[:, self._columns(patch)].cpu().contiguous().view(torch.uint8).numpy()
        return tuple((at, (where, blake2b(rows[row]).digest())) for at, row in patch.rows.items())

    def _read(self, variants: list[Variant], visit: Visit, first_layer: int) -> Tensor:
        """For each variant, its answer's log-probability and logit."""
        places: list[Place] = []

        def watch(coming: Sequence[Place]) -> None:
            places[:] = coming

        def on_hook(point: str, layer: int, states: Tensor) -> None:
            visit(point, layer, states.view(-1, states.shape[-1]), places)

        assert self._runner is not None
        with listening(Listener(on_hook, first_layer)):
            readouts = self._runner.run(variants, last=True, watch=watch)
            return summed(readouts, [self._answers[variant.answer] for variant in variants])

    def _row(self, place: Place) -> int:
        context, position = place
        if position < len(self._prompt):
            return position
        return self._rows[tuple(context.tokens[len(self._prompt) : position + 1])]

    def _keep(self, point: str, layer: int, states: Tensor, places: Sequence[Place]) -> None:
        if (point, layer) in self._kept:
            if (point, layer) not in self._states:
                rows = len(self._prompt) + len(self._rows)
                self._states[point, layer] = states.new_empty(
                    rows, states.shape[1], device=self._device
                )
            self._states[point, layer][[*map(self._row, places)]] = states.to(self._device)

    def _replace(
        self, patched_layer: int, point: str, layer: int, states: Tensor, places: Sequence[Any]
    ) -> None:
        if layer != patched_layer:
            return
        if point == "resid_pre" and self._first_layer(layer):
            states.copy_(self._states[point, layer][[*map(self._row, places)]])
        cells: dict[Patch, list[tuple[int, int, int]]] = defaultdict(list)
        for row, (variant, position) in enumerate(places):
            if (source := variant.patch.rows.get(position)) is not None:
                cells[variant.patch].append((row, position, source))
        for patch, found in cells.items():
            if (points := self._hook_points(patch.site, layer))[-1] == point:
                rows, positions, sources = map(list, zip(*found, strict=True))
                columns = self._columns(patch)
                values = patch.values[sources, columns]
                if points[1:]:
                    values = values + self._states[points[0], layer][positions, columns]
                states[rows, columns] = values.to(states)


def check_indices(name: str, indices: Iterable[int], size: int) -> None:
    for index in indices:
        if not 0 <= index < size:
            raise UsageError(f"there is no {name} {index}: choose from 0 to {size - 1}")


_hooked: WeakKeyDictionary[Backend, tuple[HookPoints, Backend]] = WeakKeyDictionary()


def _with_hook_points(backend: Backend) -> tuple[HookPoints, Backend]:
    """The model's hook points, and a backend whose networks have our hooks at them."""
    if backend not in _hooked:
        with hooks_suspended():
            points = find_hook_points(backend.network)
        _hooked[backend] = points, backend.rewired(lambda network: hooked(network, points))
    return _hooked[backend]
