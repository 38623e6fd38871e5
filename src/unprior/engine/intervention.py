"""`Patch`, which changes a model's activations, and `Run`, which tries many on one prompt."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from hashlib import blake2b
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unprior.engine.hooks.editing import Edit, HookedContext, Onward
from unprior.engine.hooks.hook_points import with_hook_points
from unprior.engine.hooks.sites import SITES as SITES
from unprior.engine.hooks.sites import (
    Channels,
    HookPoints,
    as_indices,
    checked_site,
    several,
    unit_of,
    whole_numbers,
)
from unprior.engine.model import Model, checked_model
from unprior.engine.runners.backend import Backend
from unprior.engine.settings import Site
from unprior.engine.tracing.tracer import Trace, Tracer, read_answers, variant
from unprior.errors import UsageError


@dataclass(frozen=True, eq=False)
class Patch:
    """A change at one site: the activations become (`values`, or themselves) × `scale` + `add`.

    `values` and `add` are a number, a vector, a row for each position, or [layer, position, width]
    as from `activations`. A vector is as wide as the site, or as the chosen heads or neurons.
    """

    site: Site
    layer: int | Sequence[int]
    positions: int | Sequence[int] | slice | None = None
    """Negative ones count from the prompt's end. None, or an open slice, goes on past it."""
    values: Any = None
    head: int | Sequence[int] | None = None
    """At the sites `query`, `key`, `value` and `head`, the heads to change. By default, all."""
    _: KW_ONLY
    neuron: int | Sequence[int] | None = None
    scale: float | None = None
    add: Any = None

    def __post_init__(self) -> None:
        checked_site(self.site)
        if self.values is None and self.scale is None and self.add is None:
            raise UsageError("a Patch needs values, scale or add: scale=0 knocks a site out")
        if self.scale is not None and not (
            isinstance(self.scale, Real) and math.isfinite(self.scale)
        ):
            raise UsageError(f"scale should be a finite number, got {self.scale!r:.60}")
        for unit in ("head", "neuron"):
            if getattr(self, unit) is not None and unit_of(self.site) != unit:
                raise UsageError(f"the site {self.site} has no {unit}s: use the site {unit!r}")
        if isinstance(self.positions, Iterator):  # it is read once for each prompt
            object.__setattr__(self, "positions", list(self.positions))

    def edits(self, points: HookPoints, length: int, beyond: int = 0) -> Iterator[Edit]:
        """The patch on a prompt of `length` tokens, after which up to `beyond` more follow."""
        positions, goes_on = self._positions(length, beyond)
        units = self.head if self.neuron is None else self.neuron
        layers = as_indices(self.layer, len(points.layers), "layer")
        for number, layer in enumerate(layers):
            shape = len(layers), len(positions), points.width(self.site, layer)
            channels = points.channels(self.site, layer, units)
            tensors = [
                _as_rows(getattr(self, name), name, number, shape, channels)
                for name in ("values", "add")
            ]
            rows: dict[int, int] | Onward = {at: row for row, at in enumerate(positions)}
            if goes_on is not None and all(x is None or len(x) == 1 for x in tensors):
                rows = Onward(goes_on)
            else:
                tensors = [x if x is None else x.expand(len(positions), -1) for x in tensors]
            scale = 1 if self.scale is None else float(self.scale)
            yield Edit(self.site, layer, rows, tensors[0], channels, scale, tensors[1])

    def _positions(self, length: int, beyond: int) -> tuple[Sequence[int], int | None]:
        """The positions and, if they have no end, the first."""
        span = slice(None) if self.positions is None else self.positions
        if not isinstance(span, slice):
            return as_indices(span, length, "position", beyond), None
        if span.step is not None:
            raise UsageError("a slice of positions takes no step: give a list or a range")
        [start] = whole_numbers(span.start or 0, "position")
        start = max(0, start + length) if start < 0 else start
        if span.stop is None:
            return range(start, length), start
        [stop] = whole_numbers(span.stop, "position")
        return range(start, stop + length if stop < 0 else min(stop, length + beyond)), None


def _as_rows(
    given: Any, name: str, number: int, shape: tuple[int, int, int], channels: Channels
) -> Tensor | None:
    """`values` or `add` at one of a patch's layers, as [1 or its positions, the site's width]."""
    if given is None:
        return None
    try:
        tensor = torch.atleast_2d(torch.as_tensor(given).detach())
    except (TypeError, ValueError, RuntimeError):
        raise UsageError(f"{name} should be a tensor or a number, got {given!r:.60}") from None
    layers, count, width = shape
    if tensor.ndim == 3 and len(tensor) in (1, layers):
        tensor = tensor[number % len(tensor)]
    chosen = len(range(width)[channels] if isinstance(channels, slice) else channels)
    if (
        tensor.ndim > 2
        or len(tensor) not in (1, count)
        or tensor.shape[1] not in (1, chosen, width)
    ):
        widths = " or ".join(map(str, dict.fromkeys([width, chosen])))
        raise UsageError(
            f"{name} has the shape {list(torch.as_tensor(given).shape)}: give a vector of width "
            f"{widths}, a row of that width for each position, or the shape {[*shape]}"
        )
    if tensor.shape[1] in (1, width):
        return tensor.expand(-1, width)
    whole = tensor.new_zeros(len(tensor), width)
    whole[:, channels] = tensor
    return whole


def checked_patches(patches: object) -> list[Patch]:
    given = [] if patches is None else several(patches)
    for each in given:
        if not isinstance(each, Patch):
            raise UsageError(f"patches should be a list of unprior.Patch, got {each!r:.60}")
    return given


def _tags(edits: Iterable[Edit]) -> Iterator[tuple[int, Hashable]]:
    """A tag for each position at which an edit acts or begins, equal only for equal changes."""
    for order, edit in enumerate(edits):  # scaling and adding do not commute
        onward = isinstance(edit.rows, Onward)
        what = order, edit.site, edit.layer, str(edit.channels), edit.scale, onward
        parts = [
            None if x is None else (x.dtype, x[:, edit.channels].cpu().contiguous())
            for x in (edit.values, edit.add)
        ]
        rows = {edit.rows.start: 0} if isinstance(edit.rows, Onward) else edit.rows
        for position, row in rows.items():
            digests = (x and (x[0], _digest(x[1][row])) for x in parts)
            yield position, (what, *digests)


def _digest(values: Tensor) -> bytes:
    plain = values.clone(memory_format=torch.contiguous_format)
    return blake2b(plain.view(torch.uint8).numpy().data).digest()


class PatchedModel(Model):
    """A model under patches: every context that it makes carries them."""

    def __init__(self, model: Model, patches: Sequence[Patch], beyond: int) -> None:
        vars(self).update(vars(model))
        self._points, self._hooked = with_hook_points(model.backend(), [x.site for x in patches])
        self._patches, self._beyond = patches, beyond
        self._by_length: dict[int, tuple[list[Edit], Any]] = {}

    def backend(self) -> Backend:
        return self._hooked

    def context(self, prompt: Sequence[int]) -> HookedContext:
        if (length := len(prompt)) not in self._by_length:
            edits = [x for p in self._patches for x in p.edits(self._points, length, self._beyond)]
            self._by_length[length] = edits, tuple(_tags(edits))
        edits, branch = self._by_length[length]
        return HookedContext(list(prompt), branch=branch, points=self._points, edits=edits)


def under_patches(
    model: Model, patches: object, prompts: Iterable[Sequence[int]], beyond: int
) -> Model:
    """The model with the patches applied, once they are known to fit all of the `prompts`."""
    if not (given := checked_patches(patches)):
        return model
    patched = PatchedModel(checked_model(model), given, beyond)
    for prompt in {len(prompt): prompt for prompt in prompts}.values():
        patched.context(prompt)
    return patched


class Answers(NamedTuple):
    """The scores of a run's answers. Each is [..., answer], summed over an answer's tokens."""

    log_probabilities: Tensor
    logits: Tensor


class Run:
    """Runs a prompt, scores `answers` after it, and keeps its activations at `sites`."""

    def __init__(
        self,
        model: Model,
        prompt: Sequence[int],
        answers: Sequence[Sequence[int]],
        sites: Iterable[Site],
    ) -> None:
        self._sites = {"resid_pre", *map(checked_site, sites)}
        self._tracer = tracer = Tracer(model)
        self._points, self._length = tracer.points, len(prompt)
        self.layers = len(self._points.layers)
        attending = (layer for layer in range(self.layers) if self.has("head", layer))
        self.heads = next((self._points.units("head", layer) for layer in attending), 0)

        self._trace, self._read = tracer.trace(prompt, answers), partial(read_answers, len(answers))
        kept = [(site, n) for site in self._sites for n in range(self.layers) if self.has(site, n)]
        self._recording = tracer.recording([self._trace], [0], kept)
        [self._unpatched] = tracer.run([self._trace], self._read, tracer.extent(), hold=True)
        self.answers = Answers(*self._unpatched.T)

    def has(self, site: Site, layer: int) -> bool:
        return self._points.has(site, layer)

    def at(self, site: Site, layer: int, positions: Iterable[int] | None = None) -> Tensor:
        """Activations [position, width]. Heads lie side by side."""
        [layer] = self._points.chosen(site, [layer])
        if site not in self._sites:
            raise UsageError(f"this run did not keep {site}: name it in `sites`")
        chosen = range(self._length) if positions is None else positions
        rows = [self._trace[0].rows[at] for at in as_indices(chosen, self._length, "position")]
        return self._recording.states[site, layer][rows]

    def patched(self, patches: Sequence[Patch | Sequence[Patch]]) -> Answers:
        """The answers under each patch alone, or each list of them together: [patch, answer]."""
        by_layer: dict[int, dict[int, Trace]] = defaultdict(dict)
        for number, together in enumerate(map(checked_patches, patches)):
            edits = [edit for each in together for edit in each.edits(self._points, self._length)]
            if any(map(self._matters, edits)):
                layer = min(edit.layer for edit in edits)
                # Skipped layers leave no keys, so a branch serves only passes that start alike.
                branch: list[tuple[int, Hashable]] = [
                    (position, (layer, tag)) for position, tag in _tags(edits)
                ]
                if min(position for position, _ in branch) >= self._length:
                    branch.append((self._length - 1, layer))  # which is read, and so computed
                by_layer[layer][number] = [variant(base, edits, branch) for base in self._trace]
        results = self._unpatched.repeat(len(patches), 1, 1)
        for layer, variants in by_layer.items():
            extent = self._tracer.extent(first_layer=layer)
            results[[*variants]] = self._tracer.run([*variants.values()], self._read, extent)
        return Answers(*results.unbind(-1))

    def _matters(self, edit: Edit) -> bool:
        """Whether an edit may change the answers."""
        if isinstance(edit.rows, Onward):
            return True
        if self._points.stays_in_place(edit.site, edit.layer) and self._length - 1 not in edit.rows:
            return False
        only_sets = edit.scale == 1 and edit.add is None and edit.site in self._sites
        if edit.values is None or not only_sets:
            return bool(edit.rows)
        own = self.at(edit.site, edit.layer, edit.rows)[:, edit.channels]  # type: ignore[arg-type]
        return not torch.equal(own, edit.values[[*edit.rows.values()]][:, edit.channels].to(own))
