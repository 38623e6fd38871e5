"""`PatchGrid`: the result of `patch`, with its intervals, its table and its heat map."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from unprior.engine.hooks.sites import unit_of
from unprior.engine.tracing.chunk import Cell, PairResult
from unprior.engine.tracing.grid_layout import EncodedPair, GridLayout
from unprior.figures import MOST_LABELS, as_svg, draw_heat_map, label_columns, visible

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

CONFIDENCE = 0.95


class Confirmation(NamedTuple):
    """How attribution's estimates agree with exact patching, in the cells that were confirmed."""

    cells: int
    correlation: float
    """Pearson's, of the two changes in the metric."""
    same_sign: float
    """The share of cells."""
    largest_error: float
    """In the metric's unit."""


@dataclass(frozen=True, eq=False, repr=False)
class PatchGrid:
    """The result of `patch`. Its numbers are means over the pairs, and `pairs` has each one's.

    They are in the metric's unit. By default that is the margin, log P(target) - log P(distractor).
    """

    layout: GridLayout
    encoded: Sequence[EncodedPair]
    results: Sequence[PairResult]
    noise: float
    """A gap between two margins that is this small may be rounding alone."""
    spelling: dict[int, str]
    """The text of each of the prompts' tokens."""
    confirmed: Tensor | None = None
    """[pair, layer, column]: after attribution, exact margins in some cells, and NaN elsewhere."""

    @property
    def layers(self) -> list[int]:
        return self.layout.layers

    @property
    def positions(self) -> list[list[int]]:
        """For each column, the positions patched together."""
        return self.layout.positions

    @property
    def tokens(self) -> list[str]:
        """The patched prompt's, by position. Of several pairs, the first of the longest."""
        return [self.spelling[token] for token in self.layout.sides(self._longest)[1]]

    @cached_property
    def pair_margins(self) -> Tensor:
        """[pair, layer, column]."""
        return torch.stack([result.patched for result in self.results])

    @cached_property
    def margins(self) -> Tensor:
        """[layer, position], or [layer, head] or [layer, neuron] at a site that has them."""
        return _mean(self.pair_margins)

    @cached_property
    def pairs(self) -> list["PatchGrid"]:
        """A grid for each pair."""
        exact = [None] * len(self.results) if self.confirmed is None else self.confirmed.split(1)
        return [
            replace(self, encoded=[pair], results=[result], confirmed=own)
            for pair, result, own in zip(self.encoded, self.results, exact, strict=True)
        ]

    @cached_property
    def clean(self) -> float:
        return _mean(self._ends[0]).item()

    @cached_property
    def corrupted(self) -> float:
        return _mean(self._ends[1]).item()

    @property
    def degenerate(self) -> bool:
        """Whether the clean and corrupted margins are too close for `recovery` to mean anything."""
        return abs(self.clean - self.corrupted) <= self.noise

    @property
    def recovery(self) -> Tensor:
        """0 at the corrupted margin and 1 at the clean one; NaN throughout if `degenerate`."""
        gap = torch.nan if self.degenerate else self.clean - self.corrupted
        return (self.margins - self.corrupted) / gap

    @property
    def effect(self) -> Tensor:
        """The share of the way to the donor that a patch goes. In denoising it is `recovery`."""
        return self._effect_of(self.margins)

    @property
    def interval(self) -> tuple[Tensor, Tensor]:
        """The bounds of a 95% t interval for `margins`, over pairs. NaN for a single pair."""
        reach = _reach(self.pair_margins)
        return self.margins - reach, self.margins + reach

    @property
    def effect_interval(self) -> tuple[Tensor, Tensor]:
        """The same for `effect`, which is a ratio of two means, by the delta method."""
        donors, bases = self._sides
        gaps, effect = donors - bases, self.effect
        reach = _reach(self.pair_margins - bases - effect * gaps) / gaps.mean().abs()
        return effect - reach, effect + reach

    @property
    def exact(self) -> Tensor:
        """`margins` where they were patched exactly, and NaN where they are only estimates."""
        if self.layout.method == "exact":
            return self.margins
        unknown = torch.full_like(self.margins, torch.nan)
        return unknown if self.confirmed is None else _mean(self.confirmed)

    @property
    def agreement(self) -> Confirmation | None:
        """How well attribution foretold the cells that `confirm` patched exactly."""
        if self.confirmed is None:
            return None
        known, base = self.confirmed[0].isfinite(), self._sides[1].mean()
        both = torch.stack([self.margins[known], self.exact[known]]) - base
        return Confirmation(
            cells=both.shape[1],
            correlation=both.corrcoef()[0, 1].item() if both.shape[1] > 2 else math.nan,
            same_sign=(both[0].sign() == both[1].sign()).float().mean().item(),
            largest_error=(both[0] - both[1]).abs().max().item(),
        )

    def top(self, count: int) -> list[Cell]:
        """The rows and columns of the cells that move the margin most, either way."""
        sizes = (self.margins - self._sides[1].mean()).abs()
        order = sizes.flatten().argsort(descending=True, stable=True)[:count]
        return [divmod(cell, sizes.shape[1]) for cell in order.tolist()]

    def with_confirmed(self, cells: Sequence[Cell], exact: Sequence[PairResult]) -> "PatchGrid":
        """This grid, with the exact results of some cells beside its estimates."""
        confirmed = torch.full_like(self.pair_margins, torch.nan)
        rows, columns = zip(*cells, strict=True)
        confirmed[:, rows, columns] = torch.stack([each.patched[rows, columns] for each in exact])
        return replace(self, confirmed=confirmed)

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each cell."""
        import pandas as pd

        names: dict[str, Sequence[object]] = {unit_of(self.layout.site): self.layout.units or ()}
        if not self.layout.units:
            names["position"] = [x[0] if len(x) == 1 else tuple(x) for x in self.positions]
            names["token"] = [self._words(group, str) for group in self.positions]
        numbers = {"margin": self.margins} | dict(zip(("low", "high"), self.interval, strict=True))
        numbers["effect"] = self.effect
        numbers["effect_low"], numbers["effect_high"] = self.effect_interval
        if self.confirmed is not None:
            numbers |= {"exact_margin": self.exact, "exact_effect": self._effect_of(self.exact)}
        return pd.DataFrame(
            {"layer": [layer for layer in self.layers for _ in self.positions]}
            | {name: [*labels] * len(self.layers) for name, labels in names.items()}
            | {name: values.flatten().numpy() for name, values in numbers.items()}
        )

    def draw(self, figure: "Figure") -> None:
        """Draw the heat map on an empty matplotlib figure. Dots mark the cells confirmed."""
        values, unit = self.effect, "Effect (share of the gap)"
        if self.degenerate:
            values, unit = self.margins - self._sides[1].mean(), "Change (the prompts score alike)"
        columns, name = self._shown(values)
        axes = draw_heat_map(figure, values[:, columns], unit, self.layers)
        if units := self.layout.units:
            label_columns(axes, [str(units[column]) for column in columns])
        else:
            groups = [self.positions[column] for column in columns]
            labels = [f"{self._words(x, visible)} ({', '.join(map(str, x))})"[:40] for x in groups]
            label_columns(axes, labels, [any(map(self._differs, group)) for group in groups])
        if self.confirmed is not None:
            rows, places = self.exact[:, columns].isfinite().nonzero().T.tolist()
            axes.scatter(places, rows, s=14, c="black", edgecolors="white", linewidths=0.6)
        axes.set_xlabel(name)
        axes.set_title(self.description, loc="left", fontsize=10)

    @property
    def description(self) -> str:
        layout, count = self.layout, len(self.results)
        how = " along paths" if layout.receivers else ""
        how += ", estimated by attribution" * (layout.method == "attribution")
        pairs = f"mean of {count:,} pairs" if count > 1 else "one pair"
        return f"{layout.direction.capitalize()} at {layout.site}{how}: {pairs}"

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.margins.shape))
        ends = f"clean={self.clean:.3f}, corrupted={self.corrupted:.3f}"
        return f"PatchGrid({self.description!r}, {size}, {ends})"

    def _repr_html_(self) -> str:
        return as_svg(self.draw, self.inches)

    @property
    def inches(self) -> tuple[float, float]:
        """A size that suits the heat map."""
        return 8.5, min(5.5, 1.8 + 0.18 * len(self.layers)) + 0.8 * (not self.layout.units)

    @cached_property
    def _longest(self) -> EncodedPair:
        return max(self.encoded, key=lambda pair: len(pair.clean))

    @cached_property
    def _ends(self) -> Tensor:
        """[2, pair]: the clean margins, and the corrupted ones."""
        return torch.tensor([result[:2] for result in self.results], dtype=torch.float32).T

    @cached_property
    def _sides(self) -> tuple[Tensor, Tensor]:
        """The margins of the donors and of the prompts that are patched, as [pair, 1, 1]."""
        clean, corrupted = self._ends[..., None, None]
        return (clean, corrupted) if self.layout.direction == "denoising" else (corrupted, clean)

    def _effect_of(self, margins: Tensor) -> Tensor:
        donor, base = map(_mean, self._sides)
        return (margins - base) / (torch.nan if self.degenerate else donor - base)

    def _words(self, positions: Sequence[int], show: Callable[[str], str]) -> str:
        prompt = self.layout.sides(self._longest)[1]
        return "+".join(show(self.spelling[prompt[at]]) for at in positions if at >= -len(prompt))

    def _differs(self, position: int) -> bool:
        pair = self._longest
        return position >= -len(pair.clean) and pair.clean[position] != pair.corrupted[position]

    def _shown(self, values: Tensor) -> tuple[list[int], str]:
        """The columns to draw, of a grid that may be too wide to read, and the axis's name."""
        name, columns = unit_of(self.layout.site).capitalize(), list(range(values.shape[1]))
        if len(columns) <= MOST_LABELS or name == "Head":
            return columns, name
        if name == "Neuron":
            largest = values.abs().amax(0).topk(MOST_LABELS - 1).indices.sort().values.tolist()
            return largest, f"The {len(largest)} neurons with the largest effects"
        first = next((column for column in columns if values[:, column].any()), 0)
        return columns[max(0, first - 2) :], name


def _mean(values: Tensor) -> Tensor:
    return values.double().mean(0).float()


def _reach(values: Tensor) -> Tensor:
    """Half the width of the t interval for the mean over the first dimension."""
    if len(values) < 2:
        return torch.full_like(values[0], torch.nan)
    from scipy.special import stdtrit

    return (
        float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * values.std(0) / len(values) ** 0.5
    )
