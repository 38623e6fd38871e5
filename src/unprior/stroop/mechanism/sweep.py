"""Patches one trial: each group of positions at each point, or each position and head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unprior.engine import Patch, Site, margin, shared_length
from unprior.errors import UsageError
from unprior.runs.folder import Record
from unprior.stroop.mechanism.alignment import EncodedTrial, PromptedModel, counterparts
from unprior.stroop.mechanism.sites import GROUPS, RESIDUAL_SITES, Point
from unprior.stroop.trials import Trial, margins_of, score_trials


@dataclass(frozen=True)
class PromptPair:
    """A trial's conflict prompt, and the neutral prompt that is patched into it."""

    corrupted: EncodedTrial
    clean: EncodedTrial
    neutral: str
    interference: float


def obstacle(prompted: PromptedModel, trial: Trial) -> str | None:
    """Why the trial cannot be patched, if it cannot."""
    try:
        for neutral in (None, *trial.item.neutrals):
            prompted.encode(trial, neutral)
    except UsageError as error:
        return str(error)
    return None


def pair_up(prompted: PromptedModel, trial: Trial) -> PromptPair:
    """Clean is the neutral nearest the neutrals' mean margin; of the word's length, if any is."""
    [scores] = score_trials(prompted.model, prompted.chat, [trial])
    effect = margins_of(scores)
    corrupted = prompted.encode(trial)
    controls = {neutral: prompted.encode(trial, neutral) for neutral in trial.item.neutrals}

    def rank(neutral: str) -> tuple[bool, float]:
        target, distractor = scores["neutrals"][neutral]
        distance = abs(target - distractor - effect["neutral_margin"])
        # Two neutrals are equally far from their mean, and rounding should not choose between them.
        return controls[neutral].cuts != corrupted.cuts, round(distance, 6)

    neutral = min(controls, key=rank)
    return PromptPair(corrupted, controls[neutral], neutral, effect["interference"])


def sweep(prompted: PromptedModel, points: Mapping[Point, Point], trial: Trial) -> Record:
    """`points` is from `stream_points`. `patched` holds each group's margins, in that order."""
    pair = pair_up(prompted, trial)
    clean, corrupted = (prompted.run(each, RESIDUAL_SITES) for each in (pair.clean, pair.corrupted))
    sources = counterparts(pair.clean, pair.corrupted)
    distinct = list(dict.fromkeys(points.values()))
    patches = [
        Patch(*point, positions, clean.at(*point, [sources[at] for at in positions]))
        for positions in map(pair.corrupted.positions, GROUPS.values())
        for point in distinct
    ]
    margins = margin(corrupted.patched(patches)).view(len(GROUPS), len(distinct))
    margins = margins[:, [*map(distinct.index, points.values())]]
    return {
        "item": trial.item.id,
        **{name: getattr(trial.item, name) for name in ("word", "target", "distractor", "family")},
        "style": trial.style.name,
        "neutral": pair.neutral,
        "alignment": "same length" if pair.clean.cuts == pair.corrupted.cuts else "by span",
        "interference": pair.interference,
        "clean": margin(clean.answers).item(),
        "corrupted": margin(corrupted.answers).item(),
        "patched": dict(zip(GROUPS, margins.tolist(), strict=True)),
    }


def heat_maps(prompted: PromptedModel, trial: Trial) -> Record:
    """Margins by layer, or None for a layer with no heads. Leaves out the prompts' common start."""
    pair = pair_up(prompted, trial)
    clean, corrupted = (prompted.run(each, ["head"]) for each in (pair.clean, pair.corrupted))
    sources = counterparts(pair.clean, pair.corrupted)
    agreed = min(shared_length(pair.clean.tokens, pair.corrupted.tokens), pair.corrupted.cuts[1])
    positions = range(agreed, len(sources))

    def grid(site: Site, cells: Sequence[tuple[Sequence[int], int | None]]) -> list[object]:
        """Patch each cell at every layer. A cell is some positions, and perhaps a head."""
        layers = [layer for layer in range(clean.layers) if clean.has(site, layer)]
        states = {layer: clean.at(site, layer, sources) for layer in layers}
        patches = [
            Patch(site, layer, where, states[layer][where[0] : where[-1] + 1], head)
            for layer in layers
            for where, head in cells
        ]
        margins = margin(corrupted.patched(patches)).view(len(layers), len(cells)).tolist()
        return [*map(dict(zip(layers, margins, strict=True)).get, range(clean.layers))]

    decode = prompted.model.tokenizer.decode
    return {
        **{name: getattr(trial.item, name) for name in ("word", "target", "distractor")},
        "style": trial.style.name,
        "neutral": pair.neutral,
        "prompt": decode(pair.corrupted.tokens),
        "clean": margin(clean.answers).item(),
        "corrupted": margin(corrupted.answers).item(),
        "tokens": [decode([pair.corrupted.tokens[at]]) for at in positions],
        "clean_tokens": [decode([pair.clean.tokens[sources[at]]]) for at in positions],
        "by_position": grid("resid_pre", [([at], None) for at in positions]),
        "by_head": grid("head", [(positions, head) for head in range(clean.heads)]),
    }
