"""What is patched: groups of positions, at points along the residual stream."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch

from unprior.engine import Model, Patch, Run, Site, rounding_noise

ROLES = ("subject", "target", "query")
PAIRS = {f"{a} + {b}": (a, b) for at, a in enumerate(ROLES) for b in ROLES[at + 1 :]}
TRIPLET = "triplet"
GROUPS: dict[str, tuple[str, ...]] = {role: (role,) for role in ROLES} | PAIRS | {TRIPLET: ROLES}

RESIDUAL_SITES: tuple[Site, ...] = ("resid_pre", "resid_mid", "resid_post")
PROBES = ([5, 9, 4], [11, 6, 13])
PROBE_ANSWERS = [[token] for token in range(8)]


class Point(NamedTuple):
    site: Site
    layer: int

    def __str__(self) -> str:
        return f"{self.site} of layer {self.layer}"

    @property
    def depth(self) -> float:
        """The point's depth in layers, from 0 at the embeddings."""
        return self.layer + RESIDUAL_SITES.index(self.site) / 2

    @property
    def names(self) -> list["Point"]:
        """The point's names: a layer's `resid_pre` is also the `resid_post` of the one below."""
        has_twin = self.site == "resid_pre" and self.layer > 0
        return [Point("resid_post", self.layer - 1), self] if has_twin else [self]


def stream_points(model: Model) -> dict[Point, Point]:
    """In order, each point and the one that is patched for it. Refuses a model with no stream.

    An MLP sees one position at a time, so replacing its input is replacing the layer's output.
    That halves the work, where a trial confirms it: RWKV also mixes positions there.
    """
    donor, run = (Run(model, tokens, PROBE_ANSWERS, RESIDUAL_SITES) for tokens in PROBES)
    inner = (Point(site, layer) for layer in range(run.layers) for site in RESIDUAL_SITES[:2])
    points = [*(point for point in inner if run.has(*point)), Point("resid_post", run.layers - 1)]
    after = {point: later for point, later in pairwise(points) if point.site == "resid_mid"}

    def outcomes(where: Sequence[Point]) -> torch.Tensor:
        patches = [Patch(*point, [1], donor.at(*point, [1])) for point in where]
        return run.patched(patches).log_probabilities

    at_middle, at_output = outcomes([*after]), outcomes([*after.values()])
    alike = torch.allclose(at_middle, at_output, rtol=0, atol=rounding_noise(model))
    return {point: after.get(point, point) if alike else point for point in points}
