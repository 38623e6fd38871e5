"""Each term's Stroop interference: how far the term itself draws a model to its usual meaning."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from unprior.runs.folder import Record
from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.wordings import meaning_question
from unprior.stroop.audit.words import new_words
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.mentions import renamed
from unprior.stroop.prompts import Chat, chat_of, opening
from unprior.stroop.trials import finite_scores

if TYPE_CHECKING:
    from unprior.engine import Model

DEFINITION_WORDS = 30
WORDS_A_SIDE = 3
BATCH_TERMS = 24
NEUTRAL = "item"


def interference_of(asker: Asker, model: "Model", entries: Sequence[Entry]) -> dict[str, float]:
    """Return the figure for each term that has words for both meanings.

    The defined meaning's are the definition's first, and the usual meaning's come from what the
    model says of the term with no document. A glossary may give either.
    """
    prompts = [prompt_for(meaning_question(entry)) for entry in entries]
    tasks = {}
    for entry, bare in zip(
        entries, asker.replies("bare", "Asking without it", prompts), strict=True
    ):
        definition = asker.as_text(" ".join(entry.definition.split()[:DEFINITION_WORDS]))
        targets = entry.targets or new_words(definition, entry.name)[:WORDS_A_SIDE]
        usual = (
            entry.distractors
            or new_words(bare.text, f"{entry.name} {entry.definition}")[:WORDS_A_SIDE]
        )
        if targets and usual:
            tasks[entry.term] = replace(
                entry, definition=definition, targets=tuple(targets), distractors=tuple(usual)
            )
    if not tasks:
        return {}
    work, progress = partial(_measure, model, chat_of(model, asker.chat)), asker.stages("Scoring")
    rows = asker.run.complete("interference.jsonl", tasks, work, BATCH_TERMS, progress)
    return {row["id"]: row["neutral_margin"] - row["margin"] for row in rows}


def _measure(model: "Model", chat: Chat | None, entries: list[Entry]) -> list[Record]:
    """A margin is log P(any target) - log P(any distractor), under the term or a neutral name."""
    pairs = [
        (_prompt(entry, name, chat), f" {word}")
        for entry in entries
        for name in (entry.name, NEUTRAL.title() if entry.name[0].isupper() else NEUTRAL)
        for word in (*entry.targets, *entry.distractors)
    ]
    scores = iter(finite_scores(model, pairs, chat))

    def margin(entry: Entry) -> float:
        defined, usual = (
            [*islice(scores, len(each))] for each in (entry.targets, entry.distractors)
        )
        return float(np.logaddexp.reduce(defined) - np.logaddexp.reduce(usual))

    return [
        {"target": each.targets, "distractor": each.distractors}
        | {"margin": margin(each), "neutral_margin": margin(each)}
        for each in entries
    ]


def _prompt(entry: Entry, name: str, chat: Chat | None) -> str:
    definition = renamed(entry.definition, entry.name, name).rstrip(".;")
    statement = f'In this Agreement, "{name}" means {definition}.'
    cue = f"In this Agreement, a word related to {name} is"
    return (opening(statement, chat) or statement + "\n") + cue
