"""The points that a model's residual stream has, and which of them need a patch of their own."""

from collections.abc import Sequence
from itertools import pairwise

import torch

from unprior.engine import Model, Patch, Run, rounding_noise
from unprior.stroop.mechanism.sites import RESIDUAL_SITES, Point

PROBES = ([5, 9, 4], [11, 6, 13])
PROBE_ANSWERS = [[token] for token in range(8)]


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
