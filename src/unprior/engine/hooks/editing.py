"""Contexts that carry edits and have their activations recorded, on a hooked network.

A runner announces each pass to its contexts. That is all that it knows of patching.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge

from unprior.engine.hooks.hooks import Extent, Listener, listening
from unprior.engine.hooks.sites import ALL, BETWEEN, SITES, Address, Channels, HookPoints
from unprior.engine.runners.base import Context, PassTokens
from unprior.sampling.transfer import indices

STARTS = {first: site for site, (first, _) in BETWEEN.items()}
ENDS = {last: site for site, (_, last) in BETWEEN.items()}


class Onward(NamedTuple):
    """Every position from one on, with the same row for each."""

    start: int

    def get(self, position: int) -> int | None:
        return 0 if position >= self.start else None


@dataclass(eq=False, slots=True)
class Edit:
    """A patch as it applies to one context: (`values`, or what is there) × `scale` + `add`."""

    site: str
    layer: int
    rows: Mapping[int, int] | Onward
    """For each position that it changes, the row of `values` and `add`."""
    values: Tensor | None = None  # [rows, the site's whole width]
    channels: Channels = field(default_factory=lambda: ALL)
    scale: float = 1
    add: Tensor | None = None

    @property
    def change(self) -> Hashable:
        """Equal for edits that differ only in `rows`, which can then be applied in one go."""
        tensors = id(self.values), id(self.add), id(self.channels)
        return self.site, self.layer, self.scale, *tensors

    def apply(self, states: Tensor, tokens: list[int], rows: list[int]) -> None:
        """Change some `tokens` of `states` [tokens, width] in place."""
        cells = self._cells(tokens, states)
        new = states[cells] if self.values is None else self._part(self.values, rows, states)
        if self.scale != 1:
            new = new * self.scale
        states[cells] = new if self.add is None else new + self._part(self.add, rows, states)

    def _part(self, source: Tensor, rows: list[int], like: Tensor) -> Tensor:
        return source[self._cells(rows, source)].to(like)

    def _cells(self, rows: list[int], tensor: Tensor) -> tuple[Any, Any]:
        if isinstance(self.channels, slice):
            return indices(rows, tensor.device), self.channels
        return indices(rows, tensor.device)[:, None], indices(self.channels, tensor.device)


@dataclass(eq=False, kw_only=True)
class HookedContext(Context):
    """A context for a hooked network. Those of one pass have the same `extent` and `recording`."""

    points: HookPoints
    edits: Sequence[Edit] = ()
    extent: Extent = field(default_factory=Extent)
    recording: "Recording | None" = None
    rows: Mapping[int, int] = field(default_factory=dict)
    """For each recorded position, its row in the recording."""
    base: "HookedContext | None" = None
    """The same tokens with no edits, whose recording stands in for what a pass skips."""
    answers: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """By their numbers, the answers that its reads score."""
    pair: int = 0

    def during(self, tokens: PassTokens) -> AbstractContextManager[None]:
        return listening(_PassEditor(self, tokens).listener())


class Recording:
    """Some contexts' activations at some addresses, with a row for each distinct token."""

    def __init__(
        self, addresses: Iterable[Address], device: torch.device, *, gradients: bool = False
    ) -> None:
        self.addresses, self._device, self.with_gradients = set(addresses), device, gradients
        self.states: dict[Address, Tensor] = {}
        self.gradients: dict[Address, Tensor] = {}
        self.seed: tuple[Address, Tensor] | None = None
        """For passes that end below the logits, the metric's gradients there, by the same rows."""
        self._seeded: list[Tensor] = []  # one for each pass
        self._rows: dict[Hashable, int] = {}
        self._openings: dict[Hashable, int] = {}
        self._tag = object()
        self._watched: list[tuple[Address, GradientEdge, Channels, Tensor, Tensor]] = []

    def add(self, context: HookedContext, start: int, *, apart: bool) -> None:
        """Record a context from a position on. A tag there has even cached tokens computed.

        One that is kept `apart` shares no rows with others.
        """
        context.branch += ((start, object() if apart else self._tag),)
        edges, rows = context.edges, {}
        row = self._openings.setdefault(tuple(edges[:start]), -1 - len(self._openings))
        for position in range(start, len(edges)):
            row = rows[position] = self._rows.setdefault((row, edges[position]), len(self._rows))
        context.recording, context.rows = self, rows

    def write(self, address: Address, states: Tensor, tokens: Tensor, rows: Tensor) -> None:
        self._put(self.states, address, states.detach(), tokens, rows)

    def watch(
        self, address: Address, source: Tensor, channels: Channels, tokens: Tensor, rows: Tensor
    ) -> None:
        """Note the tensor whose gradient is the address's, before any later change in place."""
        self._watched.append((address, get_gradient_edge(source), channels, tokens, rows))
        if self.seed and self.seed[0] == address:
            states = source.flatten(0, -2)[tokens.to(source.device)]
            self._seeded.append((states * self.seed[1][rows].to(source.device)).sum())

    def backward(self, total: Tensor) -> None:
        """Keep the gradients of `total`, at the tokens computed since the last call."""
        watched, totals = self._watched, self._seeded or [total]
        self.forget_graph()
        found = torch.autograd.grad(totals, [edge for _, edge, *_ in watched])
        for (address, _, channels, tokens, rows), gradient in zip(watched, found, strict=True):
            self._put(self.gradients, address, gradient.flatten(0, -2)[:, channels], tokens, rows)

    def forget_graph(self) -> None:
        self._watched, self._seeded = [], []

    def _put(
        self, into: dict[Address, Tensor], address: Address, new: Tensor, *where: Tensor
    ) -> None:
        tokens, rows = where
        if address not in into:
            into[address] = new.new_empty(len(self._rows), new.shape[1], device=self._device)
        into[address][rows] = new[tokens.to(new.device)].to(self._device)


def stacked(
    kept: Mapping[Address, Tensor], site: str, layers: Iterable[int], rows: Sequence[int]
) -> Tensor:
    """Some rows of a recording's states or gradients: [layer, row, width]."""
    tensors = [kept[site, layer] for layer in layers]
    index = indices(rows, tensors[0].device)
    result = tensors[0].new_empty(len(tensors), len(rows), tensors[0].shape[1])
    for tensor, part in zip(tensors, result, strict=True):  # stacking would hold it all twice
        torch.index_select(tensor, 0, index, out=part)
    return result


_Cells = tuple[Edit, list[int], list[int]]  # an edit, a pass's tokens, and its rows for them


class _PassEditor:
    """Does, at each hook point of one pass, what the pass's contexts ask for."""

    def __init__(self, first: HookedContext, tokens: PassTokens) -> None:
        self._first, self._read, self._recording = first, tokens.read, first.recording
        owners: list[Any] = [tokens.contexts[owner] for owner in tokens.owners.tolist()]
        self._places = list(zip(owners, tokens.positions.tolist(), strict=True))

        cells: dict[tuple[int, Hashable], _Cells] = {}
        for context, span in groupby(range(len(owners)), owners.__getitem__):
            places = [(token, self._places[token][1]) for token in span]
            for order, edit in enumerate(context.edits):
                _, changed, rows = cells.setdefault((order, edit.change), (edit, [], []))
                for token, position in places:
                    if (row := edit.rows.get(position)) is not None:
                        changed.append(token)
                        rows.append(row)
        self._edits: dict[Address, list[_Cells]] = {}
        for _, (edit, changed, rows) in sorted(cells.items(), key=lambda item: item[0][0]):
            if changed:
                self._edits.setdefault((edit.site, edit.layer), []).append((edit, changed, rows))

        self._active = set(self._edits)
        if self._recording:
            self._active |= self._recording.addresses
            found = [(at, x.rows[p]) for at, (x, p) in enumerate(self._places) if p in x.rows]
            self._recorded = torch.tensor(found, dtype=torch.long).view(-1, 2).T
        self._before: Any = None

    def listener(self) -> Listener:
        points, last = self._first.points, len(self._first.points.layers) - 1
        whole = [x for x, n in (self._recording.addresses if self._recording else ()) if n == last]
        whole += ["neuron"] * (("neuron", last) in self._edits)  # which lie within the MLP
        reach = max(map(SITES.index, whole), default=0)
        sites = (site for site in points.last_modules if SITES.index(site) > reach)
        needed = {} if self._read is None else dict.fromkeys(sites, self._read)
        return Listener(self._visit, self._first.extent, needed)

    def _visit(self, point: str, layer: int, source: Tensor) -> None:
        first, active = self._first, self._active
        if layer == first.extent.first_layer and point in ("resid_pre", first.extent.first_point):
            self._begin(point, layer, source)
        if (site := ENDS.get(point, ""), layer) in active and first.points.is_difference(
            site, layer
        ):
            stream = source.view(-1, source.shape[-1])
            before = self._before.to(stream.device)
            added = stream.detach() - before
            if changed := self._handle((site, layer), added, source, ALL):
                stream[changed] = before[changed] + added[changed]
        if (point, layer) in active:
            channels = first.points.layers[layer].channels.get(point, ALL)
            whole = source.view(-1, source.shape[-1])
            states = whole[:, channels]
            if self._handle((point, layer), states, source, channels) and isinstance(
                channels, list
            ):
                whole[:, channels] = states  # a list of channels gave a copy
        if (STARTS.get(point), layer) in active:
            self._before = source.detach().flatten(0, -2).clone()

    def _begin(self, point: str, layer: int, stream: Tensor) -> None:
        base = self._first.base
        if (point, layer) != ("resid_pre", 0) and base and base.recording:
            states = base.recording.states[point, layer]
            rows = [context.base.rows[position] for context, position in self._places]
            stream.view(-1, stream.shape[-1]).copy_(states[indices(rows, states.device)])
        if self._recording and self._recording.with_gradients and not stream.requires_grad:
            stream.requires_grad_()

    def _handle(
        self, address: Any, states: Tensor, source: Tensor, channels: Channels
    ) -> list[int]:
        """Edit `states` [tokens, width] and record them. Returns the tokens that were edited."""
        edits = self._edits.get(address, ())
        for edit, tokens, rows in edits:
            edit.apply(states, tokens, rows)
        if (recording := self._recording) and address in recording.addresses:
            recording.write(address, states, *self._recorded)
            if recording.with_gradients:
                recording.watch(address, source, channels, *self._recorded)
        return list({token for _, tokens, _ in edits for token in tokens})
