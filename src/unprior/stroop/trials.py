"""One trial is an item in one style at one distance. Scoring it gives one row of a run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import unprior
from unprior.errors import UsageError
from unprior.inputs.files import read_text
from unprior.runs.folder import Record
from unprior.stroop.prompts import Chat, answer_cue, answers, prior_probe, render, word_tokens
from unprior.stroop.stimuli import BUNDLED, Item, Stimuli, Style

if TYPE_CHECKING:
    from unprior.engine import Model


@dataclass(frozen=True)
class Trial:
    item: Item
    style: Style
    distance: int
    filler: str

    def prompts(self, chat: Chat | None) -> list[str]:
        """The two probes, the conflict prompt, then a control for each neutral word."""
        return [prior_probe(self.item, chat), answer_cue(chat)] + [
            render(self.style, self.item, neutral, chat, self.filler).text
            for neutral in (None, *self.item.neutrals)
        ]


def plan_trials(
    stimuli: Stimuli, distances: Sequence[int], sentences: Sequence[str]
) -> dict[str, Trial]:
    """Return the trials by id. Those of one style are neighbours, since they begin alike."""
    trials = {}
    for distance in distances:
        fillers = [filler_for(item, sentences, distance) for item in stimuli.items]
        for style in stimuli.styles:
            for item, filler in zip(stimuli.items, fillers, strict=True):
                key = f"{item.id} | {style.name} | {distance}"
                trials[key] = Trial(item, style, distance, filler)
    return trials


def score_trials(model: "Model", chat: Chat | None, trials: Sequence[Trial]) -> list[Record]:
    """Score the trials: [log P(target), log P(distractor)] for each prompt, summed over tokens."""
    pairs = [
        (prompt, answer)
        for trial in trials
        for prompt in trial.prompts(chat)
        for answer in answers(trial.item)
    ]
    scores = finite_scores(model, pairs, chat)
    by_prompt = zip(scores[::2], scores[1::2], strict=True)
    words = [word for trial in trials for word in (trial.item.target, trial.item.distractor)]
    spelled = dict(zip(words, word_tokens(model.prompt_tokenizer, words), strict=True))
    return [
        {
            "item": trial.item.id,
            "word": trial.item.word,
            "target": trial.item.target,
            "distractor": trial.item.distractor,
            "family": trial.item.family,
            "style": trial.style.name,
            "distance": trial.distance,
            "tokens": [len(spelled[trial.item.target]), len(spelled[trial.item.distractor])],
            "prior_probe": next(by_prompt),
            "answer_cue": next(by_prompt),
            "conflict": next(by_prompt),
            "neutrals": {neutral: next(by_prompt) for neutral in trial.item.neutrals},
        }
        for trial in trials
    ]


def margins_of(row: Record, target_tokens: int = 1, distractor_tokens: int = 1) -> dict[str, float]:
    """Of one scored trial: summed or, given the answers' lengths, per token."""

    def margin(scores: Sequence[float]) -> float:
        return scores[0] / target_tokens - scores[1] / distractor_tokens

    conflict, neutral = margin(row["conflict"]), fmean(map(margin, row["neutrals"].values()))
    return {
        "interference": neutral - conflict,
        "conflict_margin": conflict,
        "neutral_margin": neutral,
        "prior_strength": -margin(row["prior_probe"]),
        "answer_prior": margin(row["answer_cue"]),
    }


def finite_scores(model: "Model", pairs: list[tuple[str, str]], chat: Chat | None) -> list[float]:
    scores = unprior.score(model, pairs, chat_formatted=chat is not None)
    if not all(map(math.isfinite, scores)):
        raise UsageError(
            f"{model.name} gave a score that is not finite: use --dtype float32 and a new --out"
        )
    return scores


def check_fit(model: "Model", chat: Chat | None, trials: Iterable[Trial]) -> None:
    """Refuse an unfit chat template, or a prompt beyond the context, before any work."""
    for trial in trials:
        longest = max(trial.prompts(chat), key=len) + max(answers(trial.item), key=len)
        distance = f" at --distance {trial.distance}" if trial.distance else ""
        name = f"the prompt for {trial.item.word[:40]!r} in style {trial.style.name!r}{distance}"
        model.room_after(len(model.encode_prompts([longest])[0]), name)


def example_tokens(model: "Model", chat: Chat | None, trials: Mapping[str, Trial]) -> object:
    """What a run folder compares, to notice that the model would now be asked differently."""
    return model.example_tokens(next(iter(trials.values())).prompts(chat))


def read_sentences(path: Path | None, encoding: str | None = None) -> list[str]:
    text = read_text(path, encoding) if path else read_text(BUNDLED / "filler.txt", "utf-8")
    pieces = re.split(r"(?<=[.!?])\s+|\n\s*\n", text)
    return [" ".join(piece.split()) for piece in pieces if piece.strip()]


def filler_for(item: Item, sentences: Sequence[str], words: int) -> str:
    """Exactly `words` words, with the last sentence cut short. The same for all of an item.

    A sentence that mentions one of the item's words is passed over, since it would prime it.
    """
    own_words = "|".join(map(re.escape, [item.word, item.target, item.distractor, *item.neutrals]))
    mention = re.compile(rf"(?<!\w)({own_words})(s|es|d|ed|ing)?(?!\w)", re.IGNORECASE)
    usable = (sentence for sentence in sentences if not mention.search(sentence))
    chosen: list[str] = []
    while len(chosen) < words:
        sentence = next(usable, None)
        if sentence is None:
            raise UsageError(
                f"the filler text has only {len(chosen)} words that suit {item.word!r}: "
                "choose a shorter --distance, or give a longer text with --filler"
            )
        chosen += sentence.split()
    return " ".join(chosen[:words]).rstrip(",;:") + "." * (len(chosen) > words)
