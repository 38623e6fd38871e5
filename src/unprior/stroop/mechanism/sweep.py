"""One trial's sweep: every group of positions, patched at every point along the stream."""

from collections.abc import Mapping
from dataclasses import dataclass

from unprior.engine import Patch, margin
from unprior.errors import UsageError
from unprior.runs.folder import Record
from unprior.stroop.effects import margins_of
from unprior.stroop.mechanism.alignment import Examinee, Question, counterparts
from unprior.stroop.mechanism.sites import GROUPS, RESIDUAL_SITES, Point
from unprior.stroop.trials import Trial, score_trials


@dataclass(frozen=True)
class Pair:
    """A trial's conflict prompt, and the neutral prompt that is patched into it."""

    corrupted: Question
    clean: Question
    neutral: str
    interference: float


def obstacle(examinee: Examinee, trial: Trial) -> str | None:
    """Why the trial cannot be patched, if it cannot."""
    try:
        for neutral in (None, *trial.item.neutrals):
            examinee.question(trial, neutral)
    except UsageError as error:
        return str(error)
    return None


def pair_up(examinee: Examinee, trial: Trial) -> Pair:
    """Clean is the neutral nearest the neutrals' mean margin; of the word's length, if any is."""
    [scores] = score_trials(examinee.model, examinee.chat, [trial])
    effect = margins_of(scores)
    corrupted = examinee.question(trial)
    controls = {neutral: examinee.question(trial, neutral) for neutral in trial.item.neutrals}

    def rank(neutral: str) -> tuple[bool, float]:
        target, distractor = scores["neutrals"][neutral]
        distance = abs(target - distractor - effect["neutral_margin"])
        # Two neutrals are equally far from their mean, and rounding should not choose between them.
        return controls[neutral].cuts != corrupted.cuts, round(distance, 6)

    neutral = min(controls, key=rank)
    return Pair(corrupted, controls[neutral], neutral, effect["interference"])


def sweep(examinee: Examinee, points: Mapping[Point, Point], trial: Trial) -> Record:
    """`points` is from `stream_points`. `patched` holds each group's margins, in that order."""
    pair = pair_up(examinee, trial)
    clean, corrupted = (examinee.run(each, RESIDUAL_SITES) for each in (pair.clean, pair.corrupted))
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
