"""The sites at which activations are read and changed, and where a given network has them."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, get_args

import torch

from unprior.engine.settings import Site
from unprior.errors import UsageError

SITES: tuple[Site, ...] = get_args(Site)  # in the order in which a layer computes them
HEAD_INPUTS = ("query", "key", "value")
HEAD_SITES = (*HEAD_INPUTS, "head")

# What a sublayer adds to the stream, after any norm or scaling, lies between two hook points.
BETWEEN = {"attn_out": ("resid_pre", "resid_mid"), "mlp_out": ("resid_mid", "resid_post")}

Address = tuple[str, int]  # a site and a layer
Channels = slice | list[int]
ALL = slice(None)


@dataclass
class LayerPoints:
    """Which of a layer's modules hold each hook point."""

    extras: int | None
    """How many values the layer returns beside the stream, if it returns a tuple."""
    inputs: dict[str, str] = field(default_factory=dict)
    """By hook point, the module whose input it is."""
    outputs: dict[str, str] = field(default_factory=dict)
    """By hook point, the module whose output it is."""
    channels: dict[str, Channels] = field(default_factory=dict)
    """The part of that output, where one module gives queries, keys and values."""
    widths: dict[str, int] = field(default_factory=dict)
    """Of each site that the layer has."""
    head_size: int = 0


@dataclass(frozen=True)
class HookPoints:
    """A network's hook points, and the shortcuts that its forward pass allows."""

    architecture: str
    blocks: str
    """The name of the list of layers."""
    layers: list[LayerPoints]
    last_modules: dict[str, str] = field(default_factory=dict)
    """The last layer's modules that work token by token, each by the first site that it feeds."""
    resumable: bool = False
    """Whether the stream is all that a layer passes on, so that a pass can skip layers."""
    skips_attention: bool = False
    """Whether an attention module gives just its output projection of the heads."""
    narrows: bool = False
    """Whether the logits of a few tokens can be computed alone."""

    def has(self, site: str, layer: int) -> bool:
        return site in self.layers[layer].widths

    def width(self, site: str, layer: int) -> int:
        """Refuses a site that the layer lacks."""
        if not self.has(checked_site(site), layer):
            sites = ", ".join(other for other in SITES if self.has(other, layer))
            raise UsageError(
                f"layer {layer} of this {self.architecture} model has no {site}: it has {sites}"
            )
        return self.layers[layer].widths[site]

    def units(self, site: str, layer: int) -> int:
        """How many heads or neurons lie side by side at a site."""
        width = self.width(site, layer)
        if site in HEAD_SITES:
            return width // self.layers[layer].head_size
        return width if site == "neuron" else 1

    def channels(self, site: str, layer: int, units: Any) -> Channels:
        """The part of a site's width that some heads or neurons take. None stands for all."""
        count = self.units(site, layer)
        if units is None:
            return ALL
        size, chosen = self.width(site, layer) // count, as_indices(units, count, unit_of(site))
        if len(chosen) == 1:
            return slice(chosen[0] * size, (chosen[0] + 1) * size)
        return [unit * size + at for unit in chosen for at in range(size)]

    def chosen(self, site: str, layers: Any) -> list[int]:
        """The layers that a user names, or all for None, if they have the site in one width."""
        depth = len(self.layers)
        numbers = as_indices(range(depth) if layers is None else layers, depth, "layer")
        if len({self.width(site, layer) for layer in numbers}) != 1:
            raise UsageError(f"name one or more layers, whose {site} has the same width")
        return numbers

    def is_difference(self, site: str, layer: int) -> bool:
        """Whether the site has no hook point of its own, and lies `BETWEEN` two."""
        return site in BETWEEN and site not in self.layers[layer].outputs

    def stays_in_place(self, site: str, layer: int) -> bool:
        """Whether no attention follows, so that a change reaches no other position."""
        return layer == len(self.layers) - 1 and site not in ("resid_pre", "key", "value")


def checked_site(site: object) -> Site:
    if not isinstance(site, str):
        raise UsageError(f"site should be a string, got {site!r:.60}")
    if site not in SITES:
        raise UsageError(f"unknown site {site!r}: choose from {', '.join(SITES)}")
    return site


def unit_of(site: str) -> str:
    """What a grid's columns are, at this site."""
    return "head" if site in HEAD_SITES else "neuron" if site == "neuron" else "position"


def several(given: Any) -> list[Any]:
    """The things given, where one may stand alone."""
    is_one = (
        isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0
    )
    return [given] if is_one else list(given)


def whole_numbers(given: Any, name: str) -> list[int]:
    numbers = several(given)
    if any(isinstance(x, bool) or getattr(x, "dtype", None) is torch.bool for x in numbers):
        raise UsageError(f"a {name} should be a whole number, got a mask: give its indices")
    try:  # a row of a grid's table holds its layer and its head as floats
        return [
            operator.index(int(x) if isinstance(x, float) and x.is_integer() else x)
            for x in numbers
        ]
    except TypeError:
        raise UsageError(
            f"a {name} should be a whole number, got {given!r:.60}: "
            "for several, give a list or a range"
        ) from None


def as_indices(given: Any, size: int, name: str, beyond: int = 0) -> list[int]:
    """Checked indices. Negative ones count back from `size`, and others may go `beyond` it."""
    numbers = whole_numbers(given, name)
    for index in numbers:
        if not -size <= index < size + beyond:
            raise UsageError(f"there is no {name} {index}: choose from 0 to {size + beyond - 1}")
    return [index + size if index < 0 else index for index in numbers]
