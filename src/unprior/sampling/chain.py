"""The sampler chain: from logits to tokens, for rows with their own settings and state."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from unprior.sampling import filters
from unprior.sampling.adaptive import MovingAverage, adaptive_logits
from unprior.sampling.draw import best, draw, noise_width
from unprior.sampling.dry import Repeats
from unprior.sampling.pause import Pause
from unprior.sampling.protection import Protection
from unprior.sampling.reasoning import ReplyFormat
from unprior.sampling.settings import Sampling
from unprior.sampling.transfer import indices, to_device, to_host, wait_for
from unprior.sampling.xtc import TopChoices, xtc_mask

UNDRAWABLE = (
    "no token can be drawn, because the logits hold NaN or are all -inf: "
    "if the model runs in float16, load it in bfloat16 or float32"
)
# Each option's filter, and the value at which it is off.
_TRUNCATIONS: dict[str, tuple[Callable[..., object], int]] = {
    "top_n_sigma": (filters.apply_top_n_sigma, 0),
    "top_k": (filters.apply_top_k, 0),
    "top_p": (filters.apply_top_p, 1),
    "min_p": (filters.apply_min_p, 0),
    "typical_p": (filters.apply_typical, 1),
    "eta_cutoff": (filters.apply_eta, 0),
}


@dataclass(eq=False)
class Sampler:
    """One row's sampling state. Settings are read at each step; only `begin` cuts history."""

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
    pause: Pause = field(default_factory=Pause)
    repeats: Repeats = field(default_factory=Repeats)
    average: MovingAverage = field(default_factory=MovingAverage)
    """For adaptive-p. It follows `history`, so it outlasts the `begin` of a rewind."""
    pending: np.ndarray | None = field(default=None, init=False)
    """The random numbers of a step that was not committed, for when it is repeated."""
    _packed: "array[int]" = field(default_factory=lambda: array("q"), init=False)

    def begin(
        self, prompt: Sequence[int], continued: bool = True, reply_format: ReplyFormat | None = None
    ) -> None:
        """Start a sample. A reply, which is not `continued`, starts outside any code block."""
        self.history, self.prompt_length = list(prompt), len(prompt)
        self.pause, self.repeats = Pause(0 if continued else len(prompt), reply_format), Repeats()
        self._packed = array("q")

    def packed_history(self) -> Sequence[int]:
        """The history in a form that numpy reads at once, where a list would take milliseconds."""
        self._packed.extend(self.history[len(self._packed) :])
        return self._packed


class Choice:
    """A token for each row of float32 `logits` [batch, vocab], which may be overwritten.

    Making one never waits for the device, and changes no sampler's history. So a step that fails
    before `commit` can be repeated, with the same draws.
    """

    def __init__(self, logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> None:
        self._samplers, self._protection = samplers, protection
        self._watched: list[tuple[Sequence[Sampler], TopChoices | None]] = []
        self._adapted: list[tuple[Sequence[Sampler], Tensor, Tensor]] = []
        groups = _rows_by_settings(samplers)
        if len(groups) == 1:
            tokens = self._draw(logits, samplers)
        else:
            tokens = logits.new_empty(len(samplers), dtype=torch.long)
            for rows in groups:
                index = indices(rows, logits.device)
                tokens[index] = self._draw(logits[index], [samplers[row] for row in rows])
        self.tokens = tokens
        """On the device. A row with nothing to draw has `NO_TOKEN`."""
        self._on_host = to_host(tokens)

    def commit(self) -> list[int]:
        """Add the tokens to their samplers' histories. Call it after `wait_for` the device."""
        for samplers, drawn, shares in self._adapted:
            for each, token, share in zip(samplers, drawn.tolist(), shares.tolist(), strict=True):
                each.average.add(each.history, token, share, each.settings)
        tokens = self._on_host.tolist()
        for sampler, token in zip(self._samplers, tokens, strict=True):
            sampler.history.append(token)
            sampler.pending = None
        for samplers, choices in self._watched:
            _record(choices, samplers)
        return tokens

    def _draw(self, logits: Tensor, samplers: Sequence[Sampler]) -> Tensor:
        greedy = samplers[0].settings.temperature == 0
        # The coin is flipped even with XTC off, so that a seed draws alike under any setting.
        numbers = _uniform(samplers, 1 if greedy else 1 + noise_width(logits.shape[1]))
        logits, choices = process_logits(logits, samplers, self._protection, numbers[:, 0])
        if any(sampler.watched for sampler in samplers):
            self._watched.append((samplers, choices and TopChoices(*map(to_host, choices))))
        if greedy:
            return best(logits)
        noise = to_device(numbers, logits.device)[:, 1:]
        if samplers[0].settings.adaptive_target:
            return self._draw_adaptively(logits, samplers, noise)
        return draw(logits, noise)

    def _draw_adaptively(
        self, logits: Tensor, samplers: Sequence[Sampler], noise: Tensor
    ) -> Tensor:
        aims = [each.average.target(each.history, each.settings) for each in samplers]
        targets = to_device(np.array(aims, dtype=np.float32), logits.device)
        probabilities = logits.softmax(1)
        tokens = draw(adaptive_logits(probabilities, targets), noise)
        shares = probabilities.gather(1, tokens.clamp(min=0)[:, None])[:, 0]
        self._adapted.append((samplers, to_host(tokens), to_host(shares)))
        return tokens


def choose(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> list[int]:
    """Make a `Choice`, and commit it."""
    choice = Choice(logits, samplers, protection)
    wait_for(logits.device)
    return choice.commit()


def _rows_by_settings(samplers: Sequence[Sampler]) -> list[list[int]]:
    identities = [id(sampler.settings) for sampler in samplers]  # hashing settings is slow
    if len(set(identities)) == 1:
        return [[*range(len(samplers))]]
    by_identity: dict[int, list[int]] = defaultdict(list)
    for row, identity in enumerate(identities):
        by_identity[identity].append(row)
    groups: dict[Sampling, list[int]] = defaultdict(list)
    for rows in by_identity.values():
        groups[samplers[rows[0]].settings] += rows
    return list(groups.values())


def _uniform(samplers: Sequence[Sampler], width: int) -> np.ndarray:
    numbers = np.empty((len(samplers), width), dtype=np.float32)
    for sampler, row in zip(samplers, numbers, strict=True):
        if sampler.pending is None:
            sampler.pending = sampler.random.random(dtype=np.float32, out=row)
        else:
            row[:] = sampler.pending
    return numbers


def process_logits(
    logits: Tensor, samplers: Sequence[Sampler], protection: Protection, coins: np.ndarray
) -> tuple[Tensor, TopChoices | None]:
    """Apply everything before the draw, in the paper's order, to rows with the same settings.

    `coins` has a uniform number for each row. Also returns XTC's decision, if it had to make one.
    """
    settings = samplers[0].settings
    tempered = settings.temperature not in (0, 1)
    _penalise(logits, samplers, protection)
    if tempered and not settings.temperature_last:
        filters.apply_temperature(logits, settings.temperature)
    _truncate(logits, settings)
    logits, choices = _exclude_top_choices(logits, samplers, protection, coins)
    if tempered and settings.temperature_last:
        filters.apply_temperature(logits, settings.temperature)
    return logits, choices


def _penalise(logits: Tensor, samplers: Sequence[Sampler], protection: Protection) -> None:
    settings = samplers[0].settings
    if settings.logit_bias:
        bias = {token: -size for token, size in settings.logit_bias}
        filters.apply_penalties(logits, [bias] * len(samplers))
    if settings.repetition_penalty != 1:
        seen = [sampler.packed_history() for sampler in samplers]
        if latest := settings.penalty_range():
            seen = [each[-latest:] for each in seen]
        filters.apply_repetition_penalty(logits, seen, settings.repetition_penalty)
    if settings.presence_penalty or settings.frequency_penalty:
        filters.apply_penalties(logits, [*map(_count_penalties, samplers)])
    if settings.dry_multiplier:
        vocabulary = protection.vocabulary
        dry = [each.repeats.penalties(each.history, settings, vocabulary) for each in samplers]
        filters.apply_penalties(logits, dry)


def _count_penalties(sampler: Sampler) -> dict[int, float]:
    once, each_time = sampler.settings.presence_penalty, sampler.settings.frequency_penalty
    counts = Counter(sampler.history[sampler.prompt_length :][-sampler.settings.penalty_range() :])
    return {token: once + each_time * count for token, count in counts.items()}


def _truncate(logits: Tensor, settings: Sampling) -> None:
    for name in settings.truncation_order():
        apply, off = _TRUNCATIONS[name]
        if (value := getattr(settings, name)) != off:
            apply(logits, value)


def _exclude_top_choices(
    logits: Tensor, samplers: Sequence[Sampler], protection: Protection, coins: np.ndarray
) -> tuple[Tensor, TopChoices | None]:
    settings = samplers[0].settings
    fires = coins < np.float32(settings.xtc_probability)
    vocabulary, in_code = protection.vocabulary, settings.xtc_pause_in_code
    for row in np.flatnonzero(fires).tolist():
        sampler = samplers[row]
        if sampler.pause.holds(sampler.history, sampler.prompt_length, vocabulary, in_code):
            fires[row] = False
    if not (fires.any() or (settings.xtc_threshold and any(each.watched for each in samplers))):
        return logits, None
    protected = protection.mask(settings.protected_words, logits.shape[1], logits.device)
    choices = xtc_mask(logits, settings.xtc_threshold, to_device(fires, logits.device), protected)
    return choices.remove_from(logits) if fires.any() else logits, choices


def _record(choices: TopChoices | None, samplers: Sequence[Sampler]) -> None:
    could_act = choices.could_act.tolist() if choices else [False] * len(samplers)
    for sampler, could in zip(samplers, could_act, strict=True):
        sampler.could_act, sampler.excluded = could, {}
    if choices:
        cells = choices.excluded.nonzero(as_tuple=True)
        columns = (cells[0], choices.ids[cells], choices.probabilities[cells])
        for row, token, probability in zip(*(column.tolist() for column in columns), strict=True):
            samplers[row].excluded[token] = probability
