"""The whole step from logits to tokens, for rows that each have their own settings and state."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from unprior.sampling import filters
from unprior.sampling.draw import best, draw, noise_width
from unprior.sampling.protection import Protection
from unprior.sampling.settings import Sampling
from unprior.sampling.xtc import TopChoices, judge


@dataclass(eq=False)
class Sampler:
    """One row's sampling state. It is read anew at each step, so any of it may change between."""

    settings: Sampling
    random: np.random.Generator
    history: list[int] = field(default_factory=list)
    """The prompt's tokens, then those chosen."""
    excluded: dict[int, float] = field(default_factory=dict)
    """The tokens that XTC removed at the last step, with their probabilities."""


def sample(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> list[int]:
    """Choose a token for each row of float32 `logits` [batch, vocab], which may be overwritten."""
    rows_of: dict[Sampling, list[int]] = defaultdict(list)
    for row, sampler in enumerate(samplers):
        rows_of[sampler.settings].append(row)

    for settings, rows in rows_of.items():
        alike = [samplers[row] for row in rows]
        shaped = shape(logits if len(rows_of) == 1 else logits[rows], alike, protection)
        if settings.temperature == 0:
            tokens = best(shaped)
        else:
            tokens = draw(shaped, _uniform(alike, noise_width(logits.shape[1]), logits.device))
        for sampler, token in zip(alike, tokens, strict=True):
            sampler.history.append(token)
    return [sampler.history[-1] for sampler in samplers]


def shape(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> Tensor:
    """Everything before the draw, in the paper's order, for rows with the same settings."""
    settings = samplers[0].settings
    tempered = settings.temperature not in (0, 1)
    if settings.repetition_penalty != 1:
        seen = [sampler.history for sampler in samplers]
        filters.apply_repetition_penalty(logits, seen, settings.repetition_penalty)
    if tempered and not settings.temperature_last:
        filters.apply_temperature(logits, settings.temperature)
    if settings.top_k > 0:
        filters.apply_top_k(logits, settings.top_k)
    if settings.top_p < 1:
        filters.apply_top_p(logits, settings.top_p)
    if settings.min_p > 0:
        filters.apply_min_p(logits, settings.min_p)
    if settings.typical_p < 1:
        filters.apply_typical(logits, settings.typical_p)
    if settings.eta_cutoff > 0:
        filters.apply_eta(logits, settings.eta_cutoff)

    # Flipped even with XTC off, so that one seed gives the same draws under any XTC setting.
    fires = _uniform(samplers, 1, logits.device)[:, 0] < settings.xtc_probability
    for sampler in samplers:
        sampler.excluded = {}
    if settings.xtc_probability > 0:
        protected = protection.mask(settings.protected_words, logits.shape[1], logits.device)
        choices = judge(logits, settings.xtc_threshold, fires, protected)
        logits = choices.remove_from(logits)
        _record(choices, samplers)

    if tempered and settings.temperature_last:
        filters.apply_temperature(logits, settings.temperature)
    return logits


def _uniform(samplers: Sequence[Sampler], width: int, device: torch.device) -> Tensor:
    numbers = np.stack([sampler.random.random(width, dtype=np.float32) for sampler in samplers])
    return torch.from_numpy(numbers).to(device, non_blocking=device.type == "cuda")


def _record(choices: TopChoices, samplers: Sequence[Sampler]) -> None:
    cells = choices.excluded.nonzero(as_tuple=True)
    columns = (cells[0], choices.ids[cells], choices.probabilities[cells])
    for row, token, probability in zip(*(column.tolist() for column in columns), strict=True):
        samplers[row].excluded[token] = probability
