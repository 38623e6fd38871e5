"""What a grid of patches is asked for, checked against the pairs and the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from unprior.engine.hooks.hook_points import with_hook_points
from unprior.engine.hooks.sites import (
    SITES,
    Channels,
    HookPoints,
    as_indices,
    checked_site,
    several,
    unit_of,
    whole_numbers,
)
from unprior.engine.model import Model
from unprior.engine.settings import Patching, Site
from unprior.errors import UsageError


class EncodedPair(NamedTuple):
    """A clean and a corrupted prompt of one length, and their target and distractor, in tokens."""

    number: int
    clean: list[int]
    corrupted: list[int]
    answers: list[list[int]]


class Receiver(NamedTuple):
    """Where a path ends."""

    site: str
    layer: int
    channels: Channels


@dataclass(frozen=True)
class GridLayout:
    """The cells of a grid, and how each is patched and measured. It can be pickled."""

    site: Site
    layers: list[int]
    positions: list[list[int]]
    """For each column, the positions patched together. Negative ones count from each pair's end."""
    units: list[int] | None
    """For each column, its head or neuron, at a site that has them."""
    direction: str
    method: str
    metric: str | Callable[..., Any]
    receivers: list[Receiver]

    def sides(self, pair: EncodedPair) -> tuple[list[int], list[int]]:
        """The prompt that gives its activations, and the one that is patched."""
        sides = pair.clean, pair.corrupted
        return sides if self.direction == "denoising" else sides[::-1]


def lay_out_grid(
    model: Model, lengths: Sequence[int], options: Patching, metric: Any = None
) -> GridLayout:
    """The layout for pairs of these lengths. `metric` is a function, in place of the options'."""
    points, site = with_hook_points(model.backend())[0], checked_site(options.site)
    layers = points.chosen(site, options.layers)
    columns, units = _columns(options.positions, set(lengths)), None
    if (unit := unit_of(site)) != "position":
        count, chosen = points.units(site, layers[0]), getattr(options, f"{unit}s")
        units = as_indices(range(count) if chosen is None else chosen, count, unit)
        columns = [sorted(set().union(*columns))] * len(units)
    for name in ("head", "neuron"):
        if getattr(options, f"{name}s") is not None and unit != name:
            raise UsageError(f"the site {site} has no {name}s: use the site {name!r}")
    if not columns:
        raise UsageError(f"the grid has no columns: name one or more {unit}s")
    layout = GridLayout(
        site,
        layers,
        columns,
        units,
        options.direction,
        options.method,
        metric or options.metric,
        [],
    )
    return _with_receivers(layout, points, options.receivers)


def _columns(given: Any, lengths: set[int]) -> list[list[int]]:
    """Pairs of several lengths are lined up at their ends, unless positions say otherwise."""
    if given is None:
        return [[at] for at in (range(-max(lengths), 0) if len(lengths) > 1 else range(*lengths))]
    groups = [whole_numbers(group, "position") for group in several(given)]
    resolved = [as_indices(group, min(lengths), "position") for group in groups]
    return [sorted(set(group)) for group in (groups if len(lengths) > 1 else resolved)]


def _with_receivers(layout: GridLayout, points: HookPoints, given: Sequence[Any]) -> GridLayout:
    receivers = [_receiver(points, *each) for each in given]
    if not receivers:
        return layout
    if not any(comes_after(each, layout.site, min(layout.layers)) for each in receivers):
        raise UsageError("no receiver comes after a sender: name a receiver in a later layer")
    for layer in range(min(layout.layers), max(each.layer for each in receivers) + 1):
        points.width("attn_out", layer)  # to be held fixed
    return replace(layout, receivers=receivers)


def _receiver(points: HookPoints, site: str, layer: int = -1, units: Any = None) -> Receiver:
    if site == "attn_out":
        raise UsageError("path patching holds attn_out fixed: name the receiver `head` instead")
    site = "resid_post" if site == "logits" else site
    [layer] = points.chosen(site, [layer])
    if units is not None and unit_of(site) == "position":
        raise UsageError(f"the receiver {site} has no heads or neurons: give only its layer")
    return Receiver(site, layer, points.channels(site, layer, units))


def comes_after(later: Sequence[Any], site: Any, layer: int) -> bool:
    """Whether a site and layer, given first, are computed after these."""
    return (later[1], SITES.index(later[0])) > (layer, SITES.index(site))
