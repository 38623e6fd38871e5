"""The behavioural study of one model, from stimuli to a finished run folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from unprior.runs.folder import Progress, Record, RunFolder
from unprior.runs.report import Report
from unprior.stroop.behaviour.effects import effects_of, summarise
from unprior.stroop.behaviour.regression import regress, with_scoring
from unprior.stroop.behaviour.report import behaviour_report
from unprior.stroop.prompts import chat_of
from unprior.stroop.settings import NOT_SETTINGS, MeasureOptions
from unprior.stroop.stimuli import Stimuli, load_stimuli, origin_of
from unprior.stroop.trials import (
    check_fit,
    example_tokens,
    plan_trials,
    read_sentences,
    score_trials,
)

if TYPE_CHECKING:
    from unprior.engine import Model

COMMAND = "stroop measure"
SCORES = "scores.jsonl"
# A batch is large enough to share prefixes, and small enough that a kill loses little.
BATCH_WORDS = 1200
PROMPT_WORDS = 25


@dataclass(frozen=True)
class Study:
    effects: pd.DataFrame
    summary: Record
    report: Report


def measure(
    model: "Model | Callable[[], Model]",
    out: str | Path,
    options: MeasureOptions | None = None,
    stimuli: Stimuli | None = None,
    progress: Progress | None = None,
) -> Study:
    """Measure interference into the run folder `out`, resuming whatever it already holds.

    `model` may be a function that loads it, to be called once files and folder have been checked.
    `stimuli` takes the place of the items and styles that `options` would select.
    """
    options = options or MeasureOptions()
    origin = origin_of(options, stimuli)
    stimuli = stimuli or load_stimuli(options)
    distances = sorted({0, *options.distance}, reverse=True)
    trials = plan_trials(stimuli, distances, read_sentences(options.filler, options.encoding))
    first_item = [trial for trial in trials.values() if trial.item == stimuli.items[0]]
    for trial in first_item:
        trial.prompts(None)  # refuses a style with no room for filler
    settings = options.model_dump(exclude=NOT_SETTINGS) | {"distance": distances[::-1]}

    with RunFolder(out, COMMAND, settings, inputs=trials) as run:
        loaded = model() if callable(model) else model
        chat = chat_of(loaded, options.chat)
        check_fit(loaded, chat, trials.values())
        run.begin(loaded, example_tokens(loaded, chat, trials))
        batch_size = max(1, BATCH_WORDS // (PROMPT_WORDS + distances[0]))
        rows = run.complete(
            SCORES, trials, partial(score_trials, loaded, chat), batch_size, progress
        )
        effects = effects_of(rows)
        summary = {
            "model": run.manifest["model"],
            "chat": chat is not None,
            "tuning": options.tuning or ("instruct" if loaded.has_chat_template else "base"),
            "stimuli": origin,
            "styles_quoting_target": [each.name for each in stimuli.styles if each.quotes_target],
            **summarise(effects),
            "regression": regress(with_scoring(effects, "sum")),
        }
        example = next(trial for trial in first_item if trial.distance == 0)
        report = behaviour_report(effects, summary, example.prompts(chat))
        run.write_csv("effects.csv", effects.to_dict("records"))
        run.finish(summary, report.html())
    return Study(effects, summary, report)
