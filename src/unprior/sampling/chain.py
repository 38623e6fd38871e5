"""The whole step from logits to tokens, for rows that each have their own settings and state."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from unprior.sampling import filters
from unprior.sampling.draw import best, draw, noise_width
from unprior.sampling.dry import Repeats
from unprior.sampling.fences import Fences
from unprior.sampling.protection import Protection
from unprior.sampling.settings import Sampling
from unprior.sampling.xtc import TopChoices, xtc_mask

UNDRAWABLE = (
    "no token can be drawn, because the logits hold NaN or are all -inf: "
    "if the model runs in float16, load it in bfloat16 or float32"
)


@dataclass(eq=False)
class Sampler:
    """One row's sampling state. Its settings are read anew at each step; its history only grows."""

    settings: Sampling
    random: np.random.Generator
    history: list[int] = field(default_factory=list)
    """The prompt's tokens, then those chosen."""
    prompt_length: int = 0
    watched: bool = False
    """Whether to fill in `could_act` and `excluded`."""
    could_act: bool = False
    """Whether XTC had something to exclude at the last step, whatever the coin or the pause."""
    excluded: dict[int, float] = field(default_factory=dict)
    """The tokens that XTC removed at the last step, with their probabilities."""
    fences: Fences = field(default_factory=Fences)
    repeats: Repeats = field(default_factory=Repeats)
    _packed: "array[int]" = field(default_factory=lambda: array("q"), init=False)

    def begin(self, prompt: Sequence[int], continued: bool = True) -> None:
        """Start a sample. A reply, which is not `continued`, starts outside any code block."""
        self.history, self.prompt_length = list(prompt), len(prompt)
        self.fences, self.repeats = Fences(start=0 if continued else len(prompt)), Repeats()
        self._packed = array("q")

    def packed_history(self) -> Sequence[int]:
        """The history in a form that numpy reads at once, where a list would take milliseconds."""
        self._packed.extend(self.history[len(self._packed) :])
        return self._packed


def choose(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> list[int]:
    """A token for each row of float32 `logits` [batch, vocab], which may be overwritten.

    A row with nothing to draw gets `NO_TOKEN`, and the others go on.
    """
    for _, alike, processed in process_groups(logits, samplers, protection):
        if alike[0].settings.temperature == 0:
            tokens = best(processed)
        else:
            tokens = draw(processed, _uniform(alike, noise_width(logits.shape[1]), logits.device))
        for sampler, token in zip(alike, tokens, strict=True):
            sampler.history.append(token)
    return [sampler.history[-1] for sampler in samplers]


@contextmanager
def undone_on_error(samplers: Sequence[Sampler]) -> Iterator[None]:
    """A step that fails midway can then be repeated, with the same draws."""
    marks = [(len(each.history), each.random.bit_generator.state) for each in samplers]
    try:
        yield
    except Exception:
        for sampler, (length, state) in zip(samplers, marks, strict=True):
            del sampler.history[length:]
            sampler.random.bit_generator.state = state
        raise


def process_groups(
    logits: Tensor, samplers: Sequence[Sampler], protection: Protection
) -> Iterator[tuple[list[int], list[Sampler], Tensor]]:
    """For each group with the same settings: its rows, its samplers and its processed logits."""
    rows_of: dict[Sampling, list[int]] = defaultdict(list)
    for row, sampler in enumerate(samplers):
        rows_of[sampler.settings].append(row)
    for rows in rows_of.values():
        alike = [samplers[row] for row in rows]
        yield (
            rows,
            alike,
            process_logits(logits if len(rows_of) == 1 else logits[rows], alike, protection),
        )


def process_logits(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> Tensor:
    """Everything before the draw, in the paper's order, for rows with the same settings."""
    settings = samplers[0].settings
    tempered = settings.temperature not in (0, 1)
    _penalise(logits, samplers, protection)
    if tempered and not settings.temperature_last:
        filters.apply_temperature(logits, settings.temperature)
    _truncate(logits, settings)
    logits = _exclude_top_choices(logits, samplers, protection)
    if tempered and settings.temperature_last:
        filters.apply_temperature(logits, settings.temperature)
    return logits


def _penalise(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> None:
    settings = samplers[0].settings
    if settings.logit_bias:
        bias = {token: -size for token, size in settings.logit_bias}
        filters.apply_penalties(logits, [bias] * len(samplers))
    if settings.repetition_penalty != 1:
        seen = [sampler.packed_history() for sampler in samplers]
        filters.apply_repetition_penalty(logits, seen, settings.repetition_penalty)
    if settings.presence_penalty or settings.frequency_penalty:
        filters.apply_penalties(logits, [*map(_count_penalties, samplers)])
    if settings.dry_multiplier:
        vocabulary = protection.vocabulary
        dry = [each.repeats.penalties(each.history, settings, vocabulary) for each in samplers]
        filters.apply_penalties(logits, dry)


def _count_penalties(sampler: Sampler) -> dict[int, float]:
    once, each_time = sampler.settings.presence_penalty, sampler.settings.frequency_penalty
    counts = Counter(sampler.history[sampler.prompt_length :])
    return {token: once + each_time * count for token, count in counts.items()}


def _truncate(logits: Tensor, settings: Sampling) -> None:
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


def _exclude_top_choices(
    logits: Tensor, samplers: Sequence[Sampler], protection: Protection
) -> Tensor:
    settings = samplers[0].settings
    fires = [_fires(sampler, protection) for sampler in samplers]
    for sampler in samplers:
        sampler.could_act, sampler.excluded = False, {}
    if not (any(fires) or (settings.xtc_threshold and any(each.watched for each in samplers))):
        return logits
    protected = protection.mask(settings.protected_words, logits.shape[1], logits.device)
    coins = torch.tensor(fires, device=logits.device)
    choices = xtc_mask(logits, settings.xtc_threshold, coins, protected)
    if any(sampler.watched for sampler in samplers):
        _record(choices, samplers)
    return choices.remove_from(logits) if any(fires) else logits


def _fires(sampler: Sampler, protection: Protection) -> bool:
    # Flipped even with XTC off or paused, so that one seed gives the same draws under any setting.
    if sampler.random.random(dtype=np.float32) >= np.float32(sampler.settings.xtc_probability):
        return False
    return not (
        sampler.settings.xtc_pause_in_code
        and sampler.fences.open_after(sampler.history, protection.vocabulary)
    )


def _uniform(samplers: Sequence[Sampler], width: int, device: torch.device) -> Tensor:
    numbers = np.stack([sampler.random.random(width, dtype=np.float32) for sampler in samplers])
    return torch.from_numpy(numbers).to(device, non_blocking=device.type == "cuda")


def _record(choices: TopChoices, samplers: Sequence[Sampler]) -> None:
    for sampler, could_act in zip(samplers, choices.could_act.tolist(), strict=True):
        sampler.could_act = could_act
    cells = choices.excluded.nonzero(as_tuple=True)
    columns = (cells[0], choices.ids[cells], choices.probabilities[cells])
    for row, token, probability in zip(*(column.tolist() for column in columns), strict=True):
        samplers[row].excluded[token] = probability
